"""One take on its way to the disk."""

import logging
from contextlib import suppress
from dataclasses import replace

import msgspec

from agent.config import Spot, Stream
from agent.files import sync
from agent.runtime.feed import Arrival
from agent.runtime.mqtt.messages import AnchorPose, Input, Odometry
from agent.survey.anchors import ANCHORS, Anchor
from agent.survey.editing import changing_anchors
from agent.survey.recording.modes import Mode, Roaming
from agent.survey.recording.tally import Tally
from agent.survey.store import Survey, take_number
from agent.survey.take import TakeInfo
from firmware_bridge.device import Chunk, Settings
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.readings import Reading

log = logging.getLogger(__name__)

SYNC_PERIOD_S = 0.4  # with a tick and a slow disk on top, a crash still costs less than a second
MAX_SILENCE_S = 3.0
TRUTH, ODOMETRY = Stream("truth", Settings()), Stream("odometry", Settings())


class Outcome(msgspec.Struct, frozen=True):
    number: int | None  # None: there was nothing to keep
    summary: str
    faults: list[str]  # the take is not what was asked for
    doubts: list[str]


class Recorder:
    """Its methods take monotonic times; the take's clock starts at `began_t`."""

    def __init__(
        self, survey: Survey, info: TakeInfo, mode: Mode, streams: list[Stream], began_t: float
    ) -> None:
        self.mode, self.began_t = mode, began_t
        self.tallies = {str(stream): Tally(stream) for stream in streams}
        self._writer = survey.write_take(info)
        self.number = take_number(self._writer.path)
        self._synced_t = began_t
        self._survey = survey
        self._wheels = device_of(ODOMETRY.kind).decoder(ODOMETRY.settings)
        self._has_withdrawn_anchors = False
        sync(self._writer.path.parent)
        if isinstance(mode, Roaming) and mode.start:
            self.anchor(began_t, mode.start)

    def hear_sensor(self, arrival: Arrival) -> None:
        t = arrival.chunk.t - self.began_t
        if t >= 0:  # an older one, such as a cached scan, was made somewhere else
            self._writer.write(arrival.stream, Chunk(t, arrival.chunk.data))
            for reading in arrival.readings:
                self.tallies[str(arrival.stream)].hear(reading, t)
                self._reckon(replace(reading, t=reading.t - self.began_t))

    def hear_robot(self, monotonic_t: float, message: Input) -> None:
        t = monotonic_t - self.began_t
        if t < 0:
            return
        if isinstance(message, AnchorPose):
            self._hear_anchor(monotonic_t, message)
            return
        if isinstance(message, Odometry):
            chunk = table_chunk(t=t, x=message.x, y=message.y, heading=message.heading)
            self._writer.write(ODOMETRY, chunk)
            for reading in self._wheels.decode(chunk):
                self._reckon(reading)
        self.label(self.mode.hear(t, message))

    def _hear_anchor(self, monotonic_t: float, message: AnchorPose) -> None:
        if isinstance(self.mode, Roaming):
            try:
                if anchor := self.anchor(monotonic_t, message):
                    log.info("Anchor %s.", anchor)
            except UserError as error:  # one floor too many must not end the take
                log.warning("An anchor is left out. %s", error)

    def _reckon(self, reading: Reading) -> None:
        if isinstance(self.mode, Roaming):
            self.mode.reckoning.hear(reading)

    def anchor(self, monotonic_t: float, spot: Spot | AnchorPose) -> Anchor | None:
        """None if it repeats the one before."""
        floor = spot.floor and self._survey.enter_floor(spot.floor)
        if anchor := self._roaming().pin(monotonic_t - self.began_t, spot.x, spot.y, spot.heading, floor):
            self._writer.write(ANCHORS, anchor.chunk())
        return anchor

    def withdraw_anchor(self) -> Anchor:
        """The newest. A take only grows while it is recorded, so its file loses the anchor at the end."""
        if not (anchors := self._roaming().anchors):
            raise UserError("This take has no anchor to undo.")
        self._has_withdrawn_anchors = True
        return anchors.pop()

    def _roaming(self) -> Roaming:
        if not isinstance(self.mode, Roaming):
            raise UserError("Anchors are for a drive, or a walk with no waypoints.")
        return self.mode

    def label(self, truth: list[Chunk]) -> None:
        for chunk in truth:
            self._writer.write(TRUTH, chunk)

    def save(self, now: float, at_once: bool = False) -> None:
        if at_once or now - self._synced_t >= SYNC_PERIOD_S:
            self._synced_t = now
            self._writer.sync()

    def is_done(self, now: float) -> bool:
        return self.mode.is_done(now - self.began_t, list(self.tallies.values()))

    def finish(self, now: float, causes: dict[str, str]) -> Outcome:
        """`causes` holds what is known to be wrong with each sensor."""
        seconds = now - self.began_t
        label, faults, doubts = self.mode.conclude(seconds), [], list(self.mode.doubts)
        for name, tally in self.tallies.items():
            if not tally.has_enough:
                got = (
                    f"too little: {tally.count} of {tally.needed} {tally.unit}" if tally.count else "nothing"
                )
                faults.append(f"{name} gave {got}. {causes.get(name, '')}".strip())
            elif tally.gap_s(seconds) > MAX_SILENCE_S and not tally.is_slow:
                doubts.append(
                    f"{name} gave nothing for {tally.gap_s(seconds):.0f} s. {causes.get(name, '')}".strip()
                )
            elif tally.weak_links:
                doubts.append(f"{name} hardly heard {', '.join(tally.weak_links)}: off, or out of range.")
        self._writer.keep_warnings(faults + doubts)
        self._writer.close()
        if not any(tally.count for tally in self.tallies.values()):
            self._writer.path.unlink()
            return Outcome(None, "No sensor gave a reading, so no take was kept.", faults, [])
        if self._has_withdrawn_anchors:
            with changing_anchors(self._survey, self.number) as (_, anchors):
                anchors[:] = self._roaming().anchors
        counts = ", ".join(map(str, self.tallies.values()))
        return Outcome(
            self.number, f"Take {self.number}: {label}, {seconds:.1f} s; {counts}.", faults, doubts
        )

    def abandon(self, error: Exception) -> Outcome:
        fault = f"Recording failed: {error}. What was saved before is kept."
        with suppress(OSError, ValueError), self._writer:  # it fails again, or is closed already
            self._writer.keep_warnings([fault])
        return Outcome(self.number, f"Take {self.number} was cut short.", [fault], [])
