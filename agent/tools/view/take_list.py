"""The survey's takes as the page lists them. A terminal may be recording or editing them meanwhile."""

import fcntl
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from agent.survey import listing
from agent.survey.reckoning import MOTION_KINDS, DeadReckoning
from agent.survey.store import KEPT, Survey, take_number
from agent.survey.take import Take, is_finished

MAX_SKETCH_POINTS = 3000
GROWING = "growing"


class TakeList:
    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._entries: dict[tuple[Path, int, int], dict[str, Any]] = {}
        self._unfinished: list[Path] = []  # only these change without the folder's time changing

    def revision(self) -> str:
        """Differs from the one that `takes` gave, once that list is out of date."""
        return f"{self._folder_time()} {[_growth(path) for path in self._unfinished]}"

    def takes(self) -> tuple[str, list[dict[str, Any]]]:
        folder_time, entries, unfinished, takes = self._folder_time(), {}, {}, []
        for path in self._survey.take_files():
            with suppress(FileNotFoundError):  # removed meanwhile
                if not is_finished(path):
                    unfinished[path] = _growth(path)
                if unfinished.get(path) == GROWING:
                    takes.append(_fields(listing.Entry(number=take_number(path))) | {"is_growing": True})
                    continue
                key = path, path.stat().st_mtime_ns, path.stat().st_size
                entries[key] = self._entries.get(key) or _describe(path)
                takes.append(entries[key])
        self._entries, self._unfinished = entries, list(unfinished)
        return f"{folder_time} {list(unfinished.values())}", takes

    def _folder_time(self) -> int:
        return (self._survey.folder / KEPT).stat().st_mtime_ns


def _growth(path: Path) -> str | int | None:
    """`GROWING` while its recorder holds it, and then its size."""
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return path.stat().st_size
    except BlockingIOError:
        return GROWING
    except FileNotFoundError:
        return None


def _fields(entry: listing.Entry) -> dict[str, Any]:
    return msgspec.structs.asdict(entry) | {"label": entry.label}


def _describe(path: Path) -> dict[str, Any]:
    entry = listing.entry_of(path)
    if entry.route or entry.point or entry.place or entry.problem:
        return _fields(entry)
    reckoning = DeadReckoning()
    for reading in Take.open(path).readings(MOTION_KINDS):
        reckoning.hear(reading)
    sketch = reckoning.sketch(entry.anchors, entry.floor).thinned(MAX_SKETCH_POINTS)
    route, t = sketch.route(), sketch.t.round(2).tolist()
    return _fields(entry) | {"sketch": {"t": t, "route": route.points, "route_floors": route.floors}}
