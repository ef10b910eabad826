"""Topic names. Users' names stay text: what MQTT would take for syntax is percent-encoded."""

import re
from functools import lru_cache
from urllib.parse import quote

ROOT = "wayfix"


def level(name: str) -> str:
    return re.sub(r"[%/+#\x00-\x1f\x7f-\x9f]", lambda found: quote(found[0], safe=""), name)


@lru_cache(maxsize=64)  # the agent asks at every fix
def device_topic(site: str, device: str, leaf: str) -> str:
    return f"{ROOT}/{level(site)}/{level(device)}/{leaf}"
