"""The survey's side of the view: it turns the page's requests into calls of the session and the editor."""

import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec

from agent.config import Spot, convert, load_config
from agent.survey.labels import checked_name
from agent.survey.recording.modes import STANDING_S, Driven, Mode, Roaming, Standing, Walking
from agent.survey.recording.session import Session, open_session
from agent.survey.route import Point
from agent.survey.store import REMOVED, Survey, take_number
from agent.tools.view.edits import Edits
from agent.tools.view.take_list import TakeList
from firmware_bridge.errors import UserError

MAX_DELAY_S = 10.0  # the page gives up a little later, and nothing may begin after it has said so
MAX_START_DELAY_S = 2.0


class Request(msgspec.Struct, forbid_unknown_fields=True):
    action: str
    tapped_t: float | None = None  # on our monotonic clock, as the page reckons it
    number: int | None = None  # of a take or an edit
    points: list[Point] = []
    name: str | None = None  # of a place or a zone
    zone: str | None = None  # the one to change
    visit: str | None = None
    floor: str | None = None
    seconds: float = STANDING_S
    t: float | None = None  # a moment of the take
    anchor: int = 0  # of the take, from 1

    @property
    def delay_s(self) -> float:
        return 0.0 if self.tapped_t is None else max(time.monotonic() - self.tapped_t, 0.0)


class Desk:
    """It opens the sensors only when asked, so that watching a survey's plan takes nothing from the agent."""

    def __init__(self, survey: Survey, config_file: Path) -> None:
        self._survey, self._config_file = survey, config_file
        self._config = load_config(config_file)
        self._take_list, self._edits = TakeList(survey), Edits(survey, config_file)
        self._session: Session | None = None
        self._held = ExitStack()
        self._lock = threading.RLock()
        self._requests = 0

    def state(self) -> dict[str, Any]:
        """What changes by the second. `contents` is out of date when its `revision` is not this one."""
        session = self._session
        progress = session and session.progress()
        return {
            "revision": f"{self._revision()} {self._take_list.revision()}",
            "sensors": session and session.health(),
            "obstacles": session.obstacles() if session and not progress else [],
            "progress": progress,
            "outcome": session and session.outcome,
        }

    def contents(self) -> dict[str, Any]:
        revision, (list_revision, takes) = self._revision(), self._take_list.takes()
        if self._session:  # only we can be recording, and the state shows that
            takes = [take for take in takes if not take.get("is_growing")]
        with suppress(UserError, OSError):  # it may be half saved in an editor
            self._config = load_config(self._config_file)
        return {
            "revision": f"{revision} {list_revision}",
            "folder": self._survey.folder.resolve().name,
            "takes": takes,
            "removed": [
                {"number": take_number(path), "name": path.stem.partition("-")[2]}
                for path in self._survey.take_files(REMOVED)
            ],
            "zones": self._config.zone,
            "docks": self._config.dock,
            "last_edit": self._edits.last,
        }

    def _revision(self) -> str:
        config_time = self._config_file.exists() and self._config_file.stat().st_mtime_ns
        return f"{self._requests} {config_time}"

    def handle(self, body: bytes) -> str:
        """Returns what to tell the surveyor."""
        try:
            request = msgspec.json.decode(body, type=Request)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise UserError(f"The request is malformed: {error}.") from None
        with self._lock:
            if request.delay_s > MAX_DELAY_S:
                raise UserError(
                    f"That took {request.delay_s:.0f} s to arrive, so it was not done. Try again."
                )
            try:
                return self._act(request)
            finally:
                self._requests += 1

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
                return self._connected().anchor(self._spot(request), request.delay_s)
            case "unanchor", None:
                return self._connected().withdraw_anchor()
            case "mark", _:
                is_labelled, said = self._connected().mark(request.delay_s)
                if not is_labelled:
                    raise UserError(said)
                return said
            case "stop", _:
                self._connected().stop()
            case _:
                return self._edit(request)
        return ""

    def _edit(self, request: Request) -> str:
        edits = self._edits
        match request.action, request.number:
            case "anchor", int(number) if request.t is not None:
                return edits.add_anchor(number, request.t, self._spot(request))
            case "unanchor", int(number):
                return edits.remove_anchor(number, request.anchor)
            case "relabel", int(number):
                return edits.move(number, request.points[0] if request.points else None, request.floor)
            case "remove", int(number):
                return edits.remove(number)
            case "restore", int(number):
                return edits.restore(number)
            case "undo", int(number):
                return edits.undo(number)
            case "zone", _:
                return edits.add_zone(checked_name(request.name or "", "zone"), request.points, request.floor)
            case "rename zone", _ if request.zone:
                return edits.rename_zone(request.zone, checked_name(request.name or "", "zone"))
            case "remove zone", _ if request.zone:
                return edits.remove_zone(request.zone)
        raise UserError(f"There is no action {request.action!r}, or it needs a take's number or a zone.")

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
        if request.points and request.delay_s > MAX_START_DELAY_S:
            mode.doubts.append(
                f"It began {request.delay_s:.0f} s after the tap, because the network was slow. "
                "If you had moved by then, remove the take."
            )
        session.begin(mode, visit=request.visit, floor=request.floor)
