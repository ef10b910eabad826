"""The survey's side of the view: it turns the page's requests into calls of the session and the editor."""

import threading
import tomllib
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec

from agent.config import Config, Spot, convert, load_config
from agent.survey import anchoring, editing
from agent.survey.reckoning import MOTION_KINDS, DeadReckoning
from agent.survey.recording.modes import STANDING_S, Driven, Mode, Roaming, Standing, Walking
from agent.survey.recording.session import Session, open_session
from agent.survey.route import Point
from agent.survey.store import KEPT, REMOVED, Survey, take_number
from agent.survey.take import Take
from agent.toml_text import toml_line
from firmware_bridge.errors import UserError
from firmware_bridge.floors import floor_name

MAX_SKETCH_POINTS = 3000


class Request(msgspec.Struct, forbid_unknown_fields=True):
    action: str
    number: int | None = None  # of a take
    points: list[Point] = []
    name: str | None = None  # of a place or a zone
    visit: str | None = None
    floor: str | None = None
    seconds: float = STANDING_S
    t: float | None = None  # a moment of the take
    anchor: int = 0  # of the take, from 1


class Desk:
    """It opens the sensors only when asked, so that watching a survey's plan takes nothing from the agent."""

    def __init__(self, survey: Survey, config_file: Path) -> None:
        self._survey, self._config_file = survey, config_file
        config = load_config(config_file)
        self._zones, self._docks = config.zone, config.dock
        self._session: Session | None = None
        self._held = ExitStack()
        self._lock = threading.RLock()
        self._entries: dict[tuple[Path, int], dict[str, Any]] = {}
        self._requests = 0

    def state(self) -> dict[str, Any]:
        """What changes by the second. When `revision` changes, `contents` has too."""
        session, shelf = self._session, (self._survey.folder / KEPT).stat().st_mtime_ns
        progress = session and session.progress()
        return {
            "revision": f"{shelf} {self._requests} {progress is None}",
            "sensors": session and session.health(),
            "obstacles": session.obstacles() if session else [],
            "progress": progress,
            "outcome": session and session.outcome,
        }

    def contents(self) -> dict[str, Any]:
        paths = self._survey.take_files()  # first, or a take that begins meanwhile would be listed as empty
        progress = self._session and self._session.progress()
        entries = {}
        for path in paths:
            if not (progress and progress.number == take_number(path)):
                with suppress(FileNotFoundError):  # removed meanwhile
                    key = path, path.stat().st_mtime_ns
                    entries[key] = self._entries.get(key) or _describe(path)
        self._entries = entries
        return {
            "folder": self._survey.folder.resolve().name,
            "takes": list(entries.values()),
            "removed": len(self._survey.take_files(REMOVED)),
            "zones": self._zones,
            "docks": self._docks,
        }

    def handle(self, body: bytes) -> str:
        """Returns what to tell the surveyor."""
        try:
            request = msgspec.json.decode(body, type=Request)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UserError(f"The request is malformed: {error}.") from None
        with self._lock:
            said = self._act(request)
            self._requests += 1
        return said

    def close(self) -> None:
        with self._lock:
            self._session = None
            self._held.close()

    def _act(self, request: Request) -> str:
        point = request.points[0] if request.points else None
        match request.action, request.number:
            case "connect", _:
                if not self._session:
                    session = open_session(self._survey, load_config(self._config_file))
                    self._session = self._held.enter_context(session)
            case "release", _:
                self.close()
            case "stand", _:
                self._begin(Standing(point, request.name, request.seconds), request)
            case "walk", _ if len(request.points) > 1:
                self._begin(Walking(request.points), request)
            case "walk", _:
                self._begin(Roaming(start=point and self._spot(request)), request)
            case "drive", _:
                self._begin(Driven(start=point and self._spot(request)), request)
            case "anchor", None:
                return self._connected().anchor(self._spot(request))
            case "anchor", int(number) if request.t is not None:
                return anchoring.add_anchor(self._survey, number, request.t, self._spot(request))
            case "unanchor", None:
                return self._connected().withdraw_anchor()
            case "unanchor", int(number):
                return anchoring.remove_anchors(self._survey, number, [request.anchor])
            case "mark", _:
                return self._connected().mark()
            case "stop", _:
                self._connected().stop()
            case "relabel", int(number):
                return editing.relabel(self._survey, number, point, request.name, floor=request.floor)
            case "remove", int(number):
                editing.remove(self._survey, [number])
                return f"Removed take {number}."
            case "restore", _:
                return f"Restored take {editing.restore(self._survey, [])[0]}."
            case "zone", _:
                return self._add_zone(
                    editing.checked_name(request.name or "", "zone"), request.points, request.floor
                )
            case _:
                raise UserError(f"There is no action {request.action!r}, or it needs a take's number.")
        return ""

    def _spot(self, request: Request) -> Spot:
        """Only a position, even on a dock: whoever taps there need not be docked."""
        if not request.points:
            raise UserError("An anchor needs a point. Tap one.")
        x, y = request.points[0]
        return convert({"x": x, "y": y, "floor": request.floor}, Spot, "the anchor")

    def _connected(self) -> Session:
        if not self._session:
            raise UserError("Connect the sensors first.")
        return self._session

    def _begin(self, mode: Mode, request: Request) -> None:
        session = self._connected()
        if obstacles := session.obstacles(mode):
            raise UserError("\n".join(obstacles))
        session.begin(mode, visit=request.visit, floor=request.floor)

    def _add_zone(self, name: str, corners: list[Point], floor: str | None) -> str:
        """Appended, so that the file keeps its comments, its owner and its permissions."""
        table = f"\n[[zone]]\n{toml_line('name', name)}\n{toml_line('polygon', corners)}\n"
        if floor:
            table += f"{toml_line('floor', floor_name(floor))}\n"
        try:
            tables = tomllib.loads(self._config_file.read_text("utf-8-sig") + table)
            zones = convert(tables, Config, "the configuration").zone
            with self._config_file.open("a", encoding="utf-8") as file:
                file.write(table)
        except (OSError, tomllib.TOMLDecodeError) as error:
            raise UserError(
                f"Cannot add to {self._config_file} ({error}). Paste this into it:\n{table}"
            ) from None
        self._zones = zones
        return f"Added the zone {name} to {self._config_file}. Reload or restart the agent to use it."


def _describe(path: Path) -> dict[str, Any]:
    entry = editing.entry_of(path)
    described = msgspec.structs.asdict(entry) | {"label": entry.label}
    if entry.route or entry.point or entry.place or entry.problem:
        return described
    reckoning = DeadReckoning()
    for reading in Take.open(path).readings(MOTION_KINDS):
        reckoning.hear(reading)
    sketch = reckoning.sketch(entry.anchors, entry.floor).thinned(MAX_SKETCH_POINTS)
    route, t = sketch.route(), sketch.t.round(2).tolist()
    return described | {"sketch": {"t": t, "route": route.points, "route_floors": route.floors}}
