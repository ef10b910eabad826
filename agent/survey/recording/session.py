"""The sensors held open for a survey, and the take that is being recorded."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date

import msgspec
import numpy as np
from paho.mqtt.client import MQTTMessage

from agent.config import Config, Spot, Stream
from agent.runtime.feed import READ_TIMEOUT_S
from agent.runtime.health import SensorHealth
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.inputs import Inputs
from agent.runtime.mqtt.messages import Odometry, Pose, Status
from agent.runtime.mqtt.sensors import sensor_feeds
from agent.runtime.mqtt.topics import device_topic
from agent.survey.anchors import Anchor
from agent.survey.editing import infos, mend, refuse_repeated_name
from agent.survey.labels import checked_name
from agent.survey.plans import load_plans
from agent.survey.recording.modes import Driven, Mode, Roaming, Standing, Walking
from agent.survey.recording.recorder import Outcome, Recorder
from agent.survey.route import Point
from agent.survey.store import KEPT, Survey, sole_recorder
from agent.survey.take import TakeInfo
from firmware_bridge import readings
from firmware_bridge.devices.wifi.settings import MIN_SCAN_INTERVAL_S, WifiSettings
from firmware_bridge.errors import UserError
from firmware_bridge.floors import find_floor
from models.recording import MAX_LABEL_GAP_S

log = logging.getLogger(__name__)

TICK_S = 0.05
MOTION_IS_FRESH_S = 5.0
MAX_SHOWN_POINTS = 1500
AGENT_HOLDS_SENSORS = (
    "`wayfix run` is running and holds the sensors. Stop it, or its service, while you survey."
)


class Progress(msgspec.Struct, frozen=True):
    number: int
    mode: str
    elapsed_s: float
    seconds: float | None
    counts: list[str]
    point: Point | None
    stretches: list[list[Point]]  # of its route, on the floor where it is now
    waypoints: list[Point]
    marked: int
    floor: str | None  # where it is now
    anchors: list[Anchor]
    coverage: str | None  # of a take with no poses, whose route is dead reckoning
    obstacles: list[str]  # what it lacks now
    doubts: list[str]  # so far


class Session:
    """Made by `open_session`. Its own thread writes the take, so no prompt or interrupt disturbs that."""

    def __init__(self, survey: Survey, config: Config) -> None:
        if not config.sensor:
            raise UserError(
                "The configuration has no [[sensor]]. `wayfix init` finds those that are attached."
            )
        self.survey, self.config = survey, config
        self.outcome: Outcome | None = None  # of the last take
        self._feeds = sensor_feeds(config, [_scanning_often(stream) for stream in config.streams])
        self._plans = load_plans(survey.folder)
        self._connection = Connection(config.mqtt, is_needed=False)
        self._inputs = Inputs(config, self._connection, ("odometry", "pose", "anchor"))
        self._connection.subscribe(device_topic(config.site, config.device, "status"), self._hear_status)
        self._agent_is_online = False
        self._pose_t = self._motion_t = -math.inf
        self._recorder: Recorder | None = None
        self._changed = threading.Condition()

    def health(self) -> dict[str, SensorHealth]:
        return {str(feed.stream): feed.health() for feed in self._feeds}

    @property
    def hears_poses(self) -> bool:
        return time.monotonic() - self._pose_t <= MAX_LABEL_GAP_S

    def obstacles(self, mode: Mode | None = None) -> list[str]:
        """What a take would lack now."""
        health = self.health()
        has_failed = any(sensor.state == "failed" for sensor in health.values())
        if has_failed and self._agent_is_online:
            return [AGENT_HOLDS_SENSORS]
        found = [
            f"{name} is {sensor.state}. {sensor.problem or ''}".strip()
            for name, sensor in health.items()
            if sensor.state not in ("ok", "slow")
        ]
        if has_failed and not self._connection.is_connected:  # so the agent's status cannot tell
            found.append("If `wayfix run` or its service holds the sensors, stop it.")
        if isinstance(mode, Roaming) and (lack := self._lack_of_motion(mode)):
            found.append(lack)
        return found

    def _lack_of_motion(self, mode: Roaming) -> str | None:
        """A moving take needs poses, or else what `map` can find its path from."""
        odometry, pose = (
            device_topic(self.config.site, self.config.device, leaf) for leaf in ("odometry", "pose")
        )
        offline = (
            "" if self._connection.is_connected else self._connection.problem or "Connecting to the broker."
        )
        if isinstance(mode, Driven):
            if self.hears_poses:
                return None
            if refused := self._refused("pose"):
                return f"No usable poses on {pose} ({refused}). Check their fields and clock."
            if mode.route.points:
                return f"No poses. {offline or f'They have stopped on {pose}.'}"
        if time.monotonic() - self._motion_t <= MOTION_IS_FRESH_S:
            return None
        if refused := self._refused("odometry"):
            return f"No usable odometry on {odometry} ({refused}). Check its fields and clock."
        lack, otherwise = (
            ("No poses, odometry or IMU", f"publish poses on {pose}")
            if isinstance(mode, Driven)
            else ("No odometry or IMU", "walk between waypoints")
        )
        cure = f'Publish {{"x", "y", "heading"}} on {odometry}, add an IMU as a [[sensor]], or {otherwise}.'
        return f"{lack}, so the path would be unknown. {cure} {offline}".strip()

    def _refused(self, leaf: str) -> str:
        return ", ".join(reason for reason in list(self._inputs.dropped) if reason.startswith(leaf))

    def begin(
        self, mode: Mode, name: str | None = None, visit: str | None = None, floor: str | None = None
    ) -> None:
        with self._changed:
            if self._recorder:
                raise UserError(f"Take {self._recorder.number} is being recorded. Stop it first.")
            info = TakeInfo(
                date.today().isoformat() if visit is None else checked_name(visit, "visit"),
                f"{mode.word}{self.survey.next_number()}" if name is None else checked_name(name, "take"),
                mode.point,
                mode.place,
                self.config.simulated,
            )
            if name is not None:
                refuse_repeated_name(self.survey, info)
            if _mixes_places_with_coordinates(mode, self.survey):
                mode.doubts.append(
                    "This survey mixes places that have no coordinates with takes that have them, which "
                    "`train` refuses. Give every place a point, or keep such places in their own survey."
                )
            if floor is None and isinstance(mode, Roaming) and mode.start:
                floor = mode.start.floor
            if floor is not None:
                mode.floor = self.survey.enter_floor(floor)
                info = msgspec.structs.replace(info, floor=mode.floor)
            if not isinstance(mode, Standing):  # a moving take gets its odometry and poses from the broker
                self._connection.need()
            streams = [feed.stream for feed in self._feeds]
            self.outcome, self._recorder = None, Recorder(self.survey, info, mode, streams, time.monotonic())

    def mark(self, ago_s: float = 0.0) -> tuple[bool, str]:
        """The walk has reached its next waypoint. Returns whether that labelled a leg, and how it went."""
        now = time.monotonic()
        with self._changed:
            self._collect()
            recorder = self._recorder
            if not (recorder and isinstance(recorder.mode, Walking)):
                raise UserError("No walk is being recorded.")
            truth, said = recorder.mode.mark(now - ago_s - recorder.began_t)
            recorder.label(truth)
            recorder.save(now, at_once=True)
            if recorder.is_done(now):
                self._finish(recorder)
            return bool(truth), said

    def anchor(self, spot: Spot, ago_s: float = 0.0) -> str:
        """The body is there now, or was a moment ago."""
        t = time.monotonic() - ago_s
        with self._changed:
            recorder = self._recording()
            anchor = recorder.anchor(max(t, recorder.began_t), spot)
            return f"Anchor {anchor}." if anchor else "That anchor is there already."

    def withdraw_anchor(self) -> str:
        with self._changed:
            return f"Removed the anchor {self._recording().withdraw_anchor()}."

    def _recording(self) -> Recorder:
        if not self._recorder:
            raise UserError("No take is being recorded.")
        return self._recorder

    def stop(self) -> Outcome | None:
        """End the take, if one is being recorded, and keep what it has."""
        with self._changed:
            self._tick(stop=True)
            return self.outcome

    def wait(self, timeout_s: float) -> Outcome | None:
        """The take's outcome, once it has ended."""
        with self._changed:
            return self._changed.wait_for(lambda: self.outcome, timeout_s)

    def progress(self) -> Progress | None:
        with self._changed:
            if not (recorder := self._recorder):
                return None
            mode = recorder.mode
            waypoints, marks = (mode.waypoints, mode.marks) if isinstance(mode, Walking) else ([], [])
            counts = list(map(str, recorder.tallies.values()))
            floor = mode.route.floors[-1] if mode.route.floors else mode.floor
            route, coverage = mode.route, None
            elapsed_s = time.monotonic() - recorder.began_t
            anchors = list(mode.anchors) if isinstance(mode, Roaming) else []
            if isinstance(mode, Roaming) and not route.points:
                sketch, floor = mode.sketch(), mode.floor_now
                route = sketch.thinned(MAX_SHOWN_POINTS).route()
                coverage = mode.coverage(elapsed_s, sketch)
            stretches = [points for its, points in route.stretches() if its == floor]
            obstacles, doubts = self.obstacles(mode), mode.doubts + self._lost_anchors()
        stride = 1 + sum(map(len, stretches)) // (MAX_SHOWN_POINTS + 1)
        return Progress(
            recorder.number,
            mode.word,
            elapsed_s,
            mode.seconds,
            counts,
            mode.point,
            [[*points[:-1:stride], points[-1]] for points in stretches],
            waypoints,
            len(marks),
            floor,
            anchors,
            coverage,
            obstacles,
            doubts,
        )

    @contextmanager
    def running(self) -> Iterator[None]:
        closing = threading.Event()
        pump = threading.Thread(target=self._pump, args=(closing,), name="survey", daemon=True)
        self._connection.start()
        for feed in self._feeds:
            feed.start()
        pump.start()
        try:
            yield
        finally:
            closing.set()
            self.stop()
            for feed in self._feeds:
                feed.stop()
            self._connection.close()
            for feed in self._feeds:
                feed.join(4 * READ_TIMEOUT_S)

    def _pump(self, closing: threading.Event) -> None:
        known: list[str] = []
        while not closing.wait(TICK_S):
            with self._changed:
                self._tick()
                obstacles = (
                    self.obstacles(self._recorder.mode) + self._lost_anchors() if self._recorder else []
                )
            for obstacle in set(obstacles).difference(known):
                log.warning("%s", obstacle)
            known = obstacles

    def _lost_anchors(self) -> list[str]:
        refused = self._refused("anchor")
        return [f"Dropped messages ({refused}). Send x and y, or a [[dock]]'s name."] if refused else []

    def _tick(self, stop: bool = False) -> None:
        recorder = self._recorder
        try:
            self._collect()
            if recorder and (stop or recorder.is_done(time.monotonic())):
                self._finish(recorder)
            elif recorder:
                recorder.save(time.monotonic())
        except Exception as error:  # such as a full disk: the surveyor must hear of it, not walk on
            if recorder is None:
                raise
            log.debug("Recording failed", exc_info=True)
            self._end(recorder.abandon(error))

    def _collect(self) -> None:
        arrivals = sorted(
            (arrival for feed in self._feeds for arrival in feed.take()), key=lambda a: a.chunk.t
        )
        messages = self._inputs.take()
        self._pose_t = max([self._pose_t, *(t for t, message in messages if type(message) is Pose)])
        heard = [*(message for _, message in messages), *(r for each in arrivals for r in each.readings)]
        if any(isinstance(one, Odometry | readings.Odometry | readings.Inertial) for one in heard):
            self._motion_t = time.monotonic()
        if recorder := self._recorder:
            for arrival in arrivals:
                recorder.hear_sensor(arrival)
            for t, message in messages:
                recorder.hear_robot(t, message)

    def _finish(self, recorder: Recorder) -> None:
        causes = {
            str(feed.stream): feed.health().problem or feed.monitor.why_silent(time.monotonic())
            for feed in self._feeds
            if feed.health().state != "ok"
        }
        recorder.mode.doubts += [
            *self._doubts_about_labels(recorder),
            *self._inputs.problems,
            *self._lost_anchors(),
        ]
        self._end(recorder.finish(time.monotonic(), causes))

    def _doubts_about_labels(self, recorder: Recorder) -> Iterator[str]:
        mode, labels = recorder.mode, recorder.mode.labels()
        for floor in set(labels.floors):
            name = find_floor(floor or "", self._plans)
            if name is not None and not self._plans[name].covers(np.array(labels.on(floor))).all():
                yield "It lies off the floor plan. Labels must be in metres, in the plan's frame."
                break
        if (
            (labels.points or mode.place)
            and not any([mode.floor, *labels.floors])
            and self.survey.floor_names()
        ):
            yield (
                "It has no floor, though this survey has floors. Give it one with "
                f"`wayfix survey {self.survey.folder} relabel {recorder.number} --floor NAME`."
            )

    def _end(self, outcome: Outcome) -> None:
        self.outcome, self._recorder = outcome, None
        self._changed.notify_all()

    def _hear_status(self, message: MQTTMessage) -> None:
        with suppress(msgspec.DecodeError):
            is_fresh = not message.retain  # a retained status may have outlived its agent
            self._agent_is_online = is_fresh and msgspec.json.decode(message.payload, type=Status).online


@contextmanager
def open_session(survey: Survey, config: Config) -> Iterator[Session]:
    """A take that is still being recorded at the end is finished and kept."""
    session = Session(survey, config)
    with sole_recorder(survey.folder):
        mend(survey)
        if any(info.simulated != config.simulated for info in _kept(survey)):
            theirs, ours = ("real", "simulated") if config.simulated else ("simulated", "real")
            raise UserError(
                f"{survey.folder} holds {theirs} takes, and these sensors are {ours}. Begin another survey."
            )
        with session.running():
            yield session


def _kept(survey: Survey) -> list[TakeInfo]:
    return [info for path, info in infos(survey).items() if path.parent.name == KEPT]


def _mixes_places_with_coordinates(mode: Mode, survey: Survey) -> bool:
    if mode.place and not mode.point:
        return any(info.point for info in _kept(survey))
    return type(mode) is not Mode and any(info.place and not info.point for info in _kept(survey))


def _scanning_often(stream: Stream) -> Stream:
    """The surveyor is waiting for the scans, so the connection's comfort comes second."""
    if not isinstance(stream.settings, WifiSettings):
        return stream
    return Stream(stream.kind, msgspec.structs.replace(stream.settings, scan_interval_s=MIN_SCAN_INTERVAL_S))
