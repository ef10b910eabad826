"""Whether a configuration's sensors can feed a bundle, as far as that is known without the hardware."""

from collections.abc import Iterator
from typing import Any

import msgspec

from agent.config import Stream
from agent.estimator.replay import SENSOR_OF
from firmware_bridge.devices.packets.links import LinkSettings
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import kinds_giving
from models.bundle import Bundle
from models.senses.csi.links import Link

KINDS_OF = {sensor: kinds_giving(reading) for reading, sensor in SENSOR_OF.items()}
# These kinds always give this many subcarriers, and no other hardware does.
SUBCARRIERS = {"intel5300": 30, "sigmf": 60, "nr": 60}


def check_layout(bundle: Bundle, streams: list[Stream]) -> list[str]:
    """Refuse a bundle that no sensor can feed. Otherwise return what it will have to do without."""
    lacks, has_readings = [], False
    for sensor, sources in bundle.layout.items():
        feeding = [stream for stream in streams if stream.kind in KINDS_OF.get(sensor, ())]
        if sensor == "csi":
            unfed = _unfed_links(list(csi_links([model.settings for model in bundle.senses])), feeding)
            unfed &= set(sources)
        elif sensor == "camera":
            unfed = set(sources) - {stream.settings.name for stream in feeding}
        else:
            unfed = set()
        has_readings = has_readings or (bool(feeding) and (not unfed or unfed != set(sources)))
        if not feeding:
            lacks.append(f"{sensor} readings")
        else:
            lacks += [f"{sensor} from {name!r} ({sources.get(name)})" for name in sorted(unfed)]
    has = ", ".join(_describe(stream) for stream in streams)
    if lacks and not has_readings:
        raise UserError(
            f"it expects {' and '.join(lacks)}, but the configuration has {has}. "
            "Set up and name the sensors as in the survey."
        )
    return [f"The bundle expects {lack}, which the configuration does not give." for lack in lacks]


def is_fed(bundle: Bundle, streams: list[Stream]) -> bool:
    try:
        check_layout(bundle, streams)
    except UserError:
        return False
    return True


def csi_links(settings: Any) -> Iterator[Link]:
    """The links in a sense's settings, wherever its method keeps them."""
    if isinstance(settings, dict) and {"name", "shape", "rate_hz"} <= settings.keys():
        yield msgspec.convert(settings, Link)
    elif isinstance(settings, dict | list | tuple):
        for part in settings.values() if isinstance(settings, dict) else settings:
            yield from csi_links(part)


def _unfed_links(links: list[Link], streams: list[Stream]) -> set[str]:
    names = {link.name for link in links}

    def feeds(stream: Stream, link: Link) -> bool:
        count = link.shape.subcarriers
        if stream.kind in SUBCARRIERS:
            fits = count == SUBCARRIERS[stream.kind]
        else:
            fits = stream.kind == "csi" or count not in SUBCARRIERS.values()
        given = _link_names(stream)
        return fits and (given is None or link.name in given or (given == [""] and len(names) == 1))

    return names - {link.name for link in links if any(feeds(stream, link) for stream in streams)}


def _link_names(stream: Stream) -> list[str] | None:
    """None if only its readings can tell."""
    if not isinstance(stream.settings, LinkSettings):
        return None
    return list(stream.settings.links.values()) or [stream.settings.name]


def _describe(stream: Stream) -> str:
    names = list(filter(None, _link_names(stream) or []))
    return f"{stream.kind} ({', '.join(names)})" if names else str(stream)
