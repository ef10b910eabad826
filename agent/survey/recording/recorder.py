"""One take on its way to the disk."""

from contextlib import suppress

import msgspec

from agent.config import Stream
from agent.files import sync
from agent.runtime.feed import Arrival
from agent.runtime.mqtt.messages import Input, Odometry
from agent.survey.editing import describe_floors
from agent.survey.recording.modes import Mode
from agent.survey.recording.tally import Tally
from agent.survey.store import Survey, take_number
from agent.survey.take import TakeInfo
from firmware_bridge.device import Chunk, Settings
from firmware_bridge.logs.tables import table_chunk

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
        sync(self._writer.path.parent)

    def hear_sensor(self, arrival: Arrival) -> None:
        t = arrival.chunk.t - self.began_t
        if t >= 0:  # an older one, such as a cached scan, was made somewhere else
            self._writer.write(arrival.stream, Chunk(t, arrival.chunk.data))
            for reading in arrival.readings:
                self.tallies[str(arrival.stream)].hear(reading, t)

    def hear_robot(self, monotonic_t: float, message: Input) -> None:
        t = monotonic_t - self.began_t
        if t >= 0:
            if isinstance(message, Odometry):
                self._writer.write(
                    ODOMETRY, table_chunk(t=t, x=message.x, y=message.y, heading=message.heading)
                )
            self.label(self.mode.hear(t, message))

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
        self._writer.close()
        seconds = now - self.began_t
        label, faults, doubts = self.mode.conclude(seconds), [], list(self.mode.doubts)
        label += describe_floors(self.mode.route.floors or [self.mode.floor])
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
        if not any(tally.count for tally in self.tallies.values()):
            self._writer.path.unlink()
            return Outcome(None, "No sensor gave a reading, so no take was kept.", faults, [])
        counts = ", ".join(map(str, self.tallies.values()))
        return Outcome(
            self.number, f"Take {self.number}: {label}, {seconds:.1f} s; {counts}.", faults, doubts
        )

    def abandon(self, error: Exception) -> Outcome:
        with suppress(OSError, ValueError):  # it fails again, or is closed already
            self._writer.close()
        fault = f"Recording failed: {error}. What was saved before is kept."
        return Outcome(self.number, f"Take {self.number} was cut short.", [fault], [])
