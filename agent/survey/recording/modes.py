"""The ways to label a take. Times are the take's own, in seconds from its start."""

import bisect
import math

import numpy as np
from msgspec.structs import replace

from agent.config import Spot
from agent.runtime.mqtt.messages import Input, Odometry, Pose
from agent.survey.anchors import Anchor, has_gaps_in_floors
from agent.survey.labels import (
    checked_name,
    checked_point,
    counted,
    describe_anchors,
    describe_floors,
    describe_label,
)
from agent.survey.reckoning import DeadReckoning, Sketch
from agent.survey.recording.legs import MAX_ODOMETRY_GAP_S, MAX_SPEED_M_S, Mark, leg_between
from agent.survey.recording.tally import Tally
from agent.survey.route import Point, Route
from firmware_bridge.device import Chunk
from firmware_bridge.errors import UserError
from firmware_bridge.logs.tables import table_chunk, table_chunks
from models.recording import MAX_LABEL_GAP_S

STANDING_S = 5.0
LONGEST_S = 24 * 3600.0
# How much longer a standing take waits for a sensor that has given too little.
GRACE_S, GRACE_FOR_SCANS_S = 5.0, 45.0
MAX_SWAY_M = 0.2
MAX_WAYPOINTS = 1000
DOUBLE_PRESS_S = 0.5
MAX_POSE_JUMP_M = 0.5  # beyond what the highest speed explains
WELL_LABELLED = 0.9
REPEATED_ANCHOR_S = 1.0  # a robot may report its dock many times a second


class Mode:
    """A take with no labels, which goes on for `seconds`, or until it is stopped."""

    word = "unlabelled"  # begins the take's default name
    point: Point | None = None
    place: str | None = None
    floor: str | None = None  # the take's

    def __init__(self, seconds: float | None = None) -> None:
        if seconds is not None and not 0 < seconds <= LONGEST_S:
            raise UserError(f"A take cannot last {seconds:g} s. Give more than 0, and at most {LONGEST_S:g}.")
        self.seconds = seconds
        self.route = Route()  # as labelled so far
        self.doubts: list[str] = []

    def hear(self, t: float, message: Input) -> list[Chunk]:
        """The truth that follows from a message of the robot's."""
        return []

    def labels(self) -> Route:
        """Its route, or its point."""
        return Route([self.point], [self.floor]) if self.point else self.route

    def is_done(self, now_s: float, tallies: list[Tally]) -> bool:
        return now_s >= (self.seconds or LONGEST_S)

    def conclude(self, now_s: float) -> str:
        """Note any last doubts, and describe the label."""
        label = str(self.route) if self.route.points else describe_label(self.point, self.place)
        return label + describe_floors(self.route.floors or [self.floor])


class Standing(Mode):
    word = "point"

    def __init__(self, point: Point | None, place: str | None, seconds: float = STANDING_S) -> None:
        super().__init__(seconds)
        if point is None and place is None:
            raise UserError("Say where the take is: a point, or a place's name.")
        self.point = point and checked_point(point)
        self.place = None if place is None else checked_name(place, "place")
        self._wheels_began: Point | None = None
        self._sway_m = 0.0

    def hear(self, t: float, message: Input) -> list[Chunk]:
        if isinstance(message, Odometry):
            self._wheels_began = self._wheels_began or (message.x, message.y)
            self._sway_m = max(self._sway_m, math.dist(self._wheels_began, (message.x, message.y)))
        return []

    def is_done(self, now_s: float, tallies: list[Tally]) -> bool:
        waits_s = [
            GRACE_FOR_SCANS_S if tally.is_slow else GRACE_S for tally in tallies if not tally.has_enough
        ]
        return super().is_done(now_s - max(waits_s, default=0.0), tallies)

    def conclude(self, now_s: float) -> str:
        if self.point and self._sway_m > MAX_SWAY_M:
            self.doubts.append(
                f"Odometry says that the robot moved {self._sway_m:.1f} m. It should stand still."
            )
        return super().conclude(now_s)


class Walking(Mode):
    """The take begins on the first waypoint, and ends on the last."""

    word = "walk"

    def __init__(self, waypoints: list[Point]) -> None:
        super().__init__()
        if not 2 <= len(waypoints) <= MAX_WAYPOINTS:
            raise UserError(f"A walk needs 2 to {MAX_WAYPOINTS} waypoints, not {len(waypoints)}.")
        self.waypoints = [checked_point(point) for point in waypoints]
        self.marks = [Mark(0.0, *waypoints[0])]
        self._odometry: list[tuple[float, float, float, float]] = []
        self._unlabelled_until_s = -math.inf

    def hear(self, t: float, message: Input) -> list[Chunk]:
        if isinstance(message, Odometry):
            self._odometry.append((t, message.x, message.y, message.heading))
        return []

    def mark(self, now_s: float) -> tuple[list[Chunk], str]:
        """The next waypoint has been reached. Returns the truth of the leg to it, and how that went."""
        start, end = self.marks[-1], Mark(now_s, *self.waypoints[len(self.marks)])
        if end.t - start.t < DOUBLE_PRESS_S:
            return [], f"That was too soon after waypoint {len(self.marks)}, so it does not count."
        self.marks.append(end)
        odometry = np.reshape(sorted(self._odometry), (-1, 4))
        self._odometry = [row for row in self._odometry if row[0] >= end.t - MAX_ODOMETRY_GAP_S]
        try:
            leg = leg_between(start, end, odometry)
        except UserError as error:
            self.doubts.append(f"The leg to waypoint {len(self.marks)} has no labels: {error}.")
            # Training would bridge a shorter gap with a straight line, which is the very leg that is refused.
            self._unlabelled_until_s = self.route.last_t + MAX_LABEL_GAP_S
            return [], self.doubts[-1]
        is_new = leg.t > max(self.route.last_t, self._unlabelled_until_s)
        t, (x, y, heading) = leg.t[is_new], leg.pose[is_new].T
        if not len(t):
            self.doubts.append(
                f"The leg to waypoint {len(self.marks)} has no labels: it is too near the gap."
            )
            return [], self.doubts[-1]
        for at, point in zip(t.tolist(), zip(x.tolist(), y.tolist(), strict=True), strict=True):
            self.route.extend(at, point, self.floor)
        chunks = list(table_chunks({"t": t, "x": x, "y": y, "heading": heading}))
        return chunks, f"Waypoint {len(self.marks)} of {len(self.waypoints)}, by {leg.by}."

    def is_done(self, now_s: float, tallies: list[Tally]) -> bool:
        return len(self.marks) == len(self.waypoints) or super().is_done(now_s, tallies)

    def conclude(self, now_s: float) -> str:
        if len(self.marks) < len(self.waypoints):
            self.doubts.append(f"The labels end at waypoint {len(self.marks)}. Begin the next walk there.")
        return super().conclude(now_s)


class Roaming(Mode):
    """A take that goes anywhere, with a few anchors or none. `map` finds its path later."""

    word = "walk"

    def __init__(self, seconds: float | None = None, start: Spot | None = None) -> None:
        super().__init__(seconds)
        self.start = start
        self.anchors: list[Anchor] = []  # in time order
        self.reckoning = DeadReckoning()

    @property
    def floor_now(self) -> str | None:
        return (self.anchors[-1].floor if self.anchors else None) or self.floor

    def pin(self, t: float, x: float, y: float, heading: float | None, floor: str | None) -> Anchor | None:
        """A new anchor, on the floor of the one before unless it says. None if it merely repeats that one."""
        floor = floor or self.floor_now
        anchor = Anchor(t, x, y, heading, None if floor == self.floor else floor)
        last = self.anchors[-1] if self.anchors else None
        if last and abs(t - last.t) < REPEATED_ANCHOR_S and replace(last, t=t) == anchor:
            return None
        bisect.insort(self.anchors, anchor, key=lambda each: each.t)
        return anchor

    def sketch(self) -> Sketch:
        return self.reckoning.sketch(self.anchors, self.floor)

    def coverage(self, now_s: float, sketch: Sketch) -> str:
        said = "no anchor yet"
        if self.anchors:
            ago_s = max(0.0, now_s - self.anchors[-1].t)
            said = f"{counted(len(self.anchors), 'anchor')}, the last {ago_s:.0f} s ago"
        if len(sketch.t):
            return f"{self.reckoning.travelled_m:.0f} m, covering about {sketch.covered_m2} m²; {said}"
        return said

    def labels(self) -> Route:
        points = [(anchor.x, anchor.y) for anchor in self.anchors]
        floors = [anchor.floor or self.floor for anchor in self.anchors]
        return Route(self.route.points + points, self.route.floors + floors)

    def conclude(self, now_s: float) -> str:
        if has_gaps_in_floors(self.anchors, self.floor):
            self.doubts.append("Its first anchors have no floor, and are left out. Next time, give --floor.")
        if self.route.points:
            return super().conclude(now_s)
        label = describe_anchors(self.anchors, self.floor) if self.anchors else super().conclude(now_s)
        metres = self.reckoning.travelled_m
        return f"{label}, about {metres:.0f} m" if metres else label


class Driven(Roaming):
    """The robot's poses label it, if any come."""

    word = "drive"

    def __init__(self, seconds: float | None = None, start: Spot | None = None) -> None:
        super().__init__(seconds, start)
        self._last: Mark | None = None
        self._labelled_s = 0.0
        self._has_jumped = self._has_gaps = False

    def hear(self, t: float, message: Input) -> list[Chunk]:
        last = self._last
        if not isinstance(message, Pose) or (last and t <= last.t):
            return []
        floor = message.floor or self.floor
        if last and floor == self.route.floors[-1]:
            if t - last.t <= MAX_LABEL_GAP_S:
                self._labelled_s += t - last.t
            else:
                self._has_gaps = True
            reach_m = MAX_POSE_JUMP_M + MAX_SPEED_M_S * (t - last.t)
            if math.dist(last[1:], (message.x, message.y)) > reach_m and not self._has_jumped:
                self._has_jumped = True
                self.doubts.append(f"The pose jumped at {t:.0f} s. If the robot was lost, remove the take.")
        self._last = Mark(t, message.x, message.y)
        self.route.extend(t, (message.x, message.y), floor)
        heading = math.nan if message.heading is None else message.heading
        named = {"floor": message.floor} if message.floor else {}
        return [table_chunk(t=t, x=message.x, y=message.y, heading=heading, **named)]

    def conclude(self, now_s: float) -> str:
        have_stopped = self._has_gaps or now_s - self.route.last_t > MAX_LABEL_GAP_S
        if self.route.points and (have_stopped or self._labelled_s < WELL_LABELLED * now_s - MAX_LABEL_GAP_S):
            self.doubts.insert(
                0, f"Poses label only {self._labelled_s:.0f} s of {now_s:.0f}. Publish `pose` every second."
            )
        return super().conclude(now_s)
