"""The device's side of collecting: the list of its recent takes, and their bytes."""

import time
from contextlib import suppress
from pathlib import Path

from agent.survey.store import KEPT
from agent.survey.take import Take, is_blank, is_finished
from agent.updates.protocol import CHUNK_BYTES, MOST_LISTED, Fetch, Listed, Parcel
from firmware_bridge.errors import UserError


def parcel_for(fetch: Fetch, folder: Path) -> Parcel:
    """`folder` is the survey of recent takes."""
    if not fetch.file:
        return Parcel(takes=_listing(folder))
    with (folder / KEPT / fetch.file).open("rb") as file:
        file.seek(fetch.offset)
        return Parcel(data=file.read(CHUNK_BYTES))


def _listing(folder: Path) -> list[Listed]:
    """Newest first. The newest may be growing; an older one without an end was cut by a power cut."""
    listed = []
    for age, path in enumerate(sorted(folder.glob(f"{KEPT}/*.mcap"), reverse=True)[:MOST_LISTED]):
        with suppress(OSError, UserError):  # it has just been dropped, or is damaged
            if is_finished(path) or (age and not is_blank(path)):
                info, stat = Take.open(path).info, path.stat()
                listed.append(
                    Listed(path.name, info.visit, info.name, stat.st_size, time.time() - stat.st_mtime)
                )
    return listed
