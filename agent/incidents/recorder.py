"""The flight recorder: it notes every tick in the ring, and has the ring written after an incident."""

import logging
import math
import re
import threading
from collections import deque
from typing import TYPE_CHECKING, Any

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.config import Stream
from agent.incidents.checkpoint import Checkpoints
from agent.incidents.chronicle import Chronicle
from agent.incidents.journal import CLOCK, Entry, Event, Heard
from agent.incidents.ring import Ring
from agent.incidents.saving import Incident, save
from agent.runtime.feed import Arrival
from agent.runtime.layout import KINDS_OF
from agent.runtime.mqtt.inputs import MAX_BYTES
from agent.runtime.mqtt.messages import Recorded, RecordRequest, Status
from agent.runtime.mqtt.payloads import decoded
from agent.runtime.part import Part, Tick
from agent.runtime.state import INCIDENTS, state_dir
from agent.survey.kept_takes import as_table, readings_from_broker
from firmware_bridge.errors import UserError

if TYPE_CHECKING:
    from agent.runtime.agent import Agent

log = logging.getLogger(__name__)

# What follows an incident helps to explain it: so wait until tracking has held again, but not for long.
AFTERMATH_S, LONGEST_AFTERMATH_S = 15.0, 45.0
LEAD_IN_S = 10.0  # that an incident keeps, even if memory is short
# These spare the flash memory: between two writes, and before the same fault of a sensor counts again.
WRITE_GAP_S, ASKED_GAP_S, REPEAT_GAP_S = 60.0, 10.0, 600.0
MOST_TRIGGERS = 100
CLOSE_TIMEOUT_S = 5.0

_ENCODER = msgspec.msgpack.Encoder(enc_hook=lambda numpy_number: numpy_number.item())


class FlightRecorder(Part):
    """It comes after the chronicle among the parts. Only a thread of its own touches the disk."""

    def __init__(self, agent: "Agent", chronicle: Chronicle) -> None:
        self._agent, self._chronicle, settings = agent, chronicle, agent.config.recorder
        self._folder = state_dir(agent.config) / INCIDENTS
        self._left_out = () if settings.pictures else KINDS_OF["camera"]
        self._lacks_pictures = any(feed.stream.kind in self._left_out for feed in agent.feeds)
        self.ring = Ring(round(settings.memory_mb * 1e6))
        self._streams: dict[str, tuple[int, Stream]] = {}
        self._checkpoints: Checkpoints | None = None
        self._status: Status | None = None
        self._requests: deque[RecordRequest] = deque(maxlen=1)
        self._triggers: list[tuple[float, str]] = []  # that wait to be written
        self._quiet_until: dict[str, float] = {}  # by fault
        self._is_asked = False
        self._first_t = self._upset_t = self._written_t = -math.inf
        self._writer: threading.Thread | None = None
        self._recorded: Recorded | None = None
        self._problem: str | None = None
        agent.connection.subscribe(agent.topic("record"), self._receive)

    def tick(self, tick: Tick) -> None:
        status = None if self._agent.status is self._status else self._agent.status
        events = [*self._chronicle.events, *self._new_problems(status), *self._take_request()]
        self._status = self._agent.status
        self._note(tick, events, status)
        self._heed(tick, events)
        while (until := self.ring.surplus_until(tick.now)) is not None:
            if until > self._first_t - LEAD_IN_S:
                self._write(tick.now)
            self.ring.drop_oldest()
        if self._is_due(tick.now):
            self._write(tick.now)

    def status(self) -> dict[str, Any]:
        return {"incident": self._recorded, "problems": [self._problem] if self._problem else []}

    def close(self) -> None:
        self.wait(CLOSE_TIMEOUT_S)
        self._write(math.inf)
        self.wait(CLOSE_TIMEOUT_S)

    def wait(self, timeout_s: float | None = None) -> None:
        """Until what is being written is on the disk."""
        if self._writer:
            self._writer.join(timeout_s)

    def _receive(self, message: MQTTMessage) -> None:
        """Any message asks, since a person in trouble should not have to mind its form."""
        if not message.retain:  # which would ask again at every connection
            request = decoded(message.payload, RecordRequest) if len(message.payload) <= MAX_BYTES else None
            self._requests.append(request or RecordRequest())

    def _take_request(self) -> list[Event]:
        if not self._requests or self._is_asked:
            return []
        note = self._requests.pop().note
        return [Event("request", f"Someone asked for a recording{f': {note!r}' if note else ''}.", True)]

    def _new_problems(self, status: Status | None) -> list[Event]:
        """A sensor's fault and a wrong clock are incidents. The agent has logged them all."""
        if status is None:
            return []
        known, sensors = (
            self._status.problems if self._status else [],
            tuple(f"{s} is " for s in status.sensors),
        )
        new = [text for text in status.problems if text not in known]
        return [Event("problem", text, text.startswith(sensors) or bool(CLOCK.search(text))) for text in new]

    def _note(self, tick: Tick, events: list[Event], status: Status | None) -> None:
        arrivals = [Arrival(*as_table(reading), [reading]) for reading in readings_from_broker(tick)]
        arrivals += [arrival for arrival in tick.arrivals if arrival.stream.kind not in self._left_out]
        heard = [Heard(self._number(a.stream), a.chunk.t, list(map(len, a.readings))) for a in arrivals]
        engine = getattr(self._agent.engine, "serving", self._agent.engine)  # of the two in a probation
        entry = Entry(
            now=tick.now,
            fix=tick.fix,
            senses=self._chronicle.senses,
            heard=heard,
            hints=tick.hints,
            ahead_t=tick.ahead_t,
            slept_s=tick.slept_s,
            wheels_late_s=engine.dead_reckoning.clock.seconds,
            events=events,
            status=status,
        )
        if self._checkpoints is None or self._checkpoints.engine is not engine:
            self._checkpoints, entry.has_new_engine = Checkpoints(engine), True
        if entry.has_new_engine or self.ring.needs_stretch(tick.now):
            stretch = self.ring.begin_stretch(tick.now)
            if not self._lacks_pictures:  # an engine remembers what its cameras last saw
                entry.checkpoint = self._checkpoints.take(self.ring.checkpoint_room)
                stretch.checkpoint_bytes = len(entry.checkpoint or b"")
        encoded = _ENCODER.encode(entry) if entry.checkpoint else _encoded(entry)  # too large to copy
        self.ring.add(encoded, _encoded([arrival.chunk.data for arrival in arrivals]))

    def _number(self, stream: Stream) -> int:
        return self._streams.setdefault(str(stream), (len(self._streams), stream))[0]

    def _heed(self, tick: Tick, events: list[Event]) -> None:
        for event in events:
            if event.is_incident and not self._repeats(event, tick.now):
                self._first_t = self._first_t if self._triggers else tick.now
                self._is_asked |= event.kind == "request"
                self._triggers = [*self._triggers, (tick.fix.t, event.text)][:MOST_TRIGGERS]
        if tick.fix.state != "tracking" or any(event.is_incident for event in events):
            self._upset_t = tick.now

    def _repeats(self, event: Event, now: float) -> bool:
        if event.kind not in ("sense", "problem"):
            return False
        self._quiet_until = {fault: t for fault, t in self._quiet_until.items() if t > now}
        if (fault := re.sub(r"\d", "", event.text)) in self._quiet_until:
            return True
        self._quiet_until[fault] = now + REPEAT_GAP_S
        return False

    def _is_due(self, now: float) -> bool:
        if self._is_asked:
            return now >= self._written_t + ASKED_GAP_S
        is_over = now >= min(self._upset_t + AFTERMATH_S, self._first_t + LONGEST_AFTERMATH_S)
        return is_over and now >= self._written_t + WRITE_GAP_S

    def _write(self, now: float) -> None:
        if not self._triggers or (self._writer and self._writer.is_alive()):
            return
        streams = [stream for _, stream in self._streams.values()]
        incident = Incident(
            self.ring.ticks(), streams, self._triggers, self._agent.simulated, self._lacks_pictures
        )
        self._triggers, self._is_asked, self._written_t = [], False, now
        self._writer = threading.Thread(target=self._save, args=(incident,), name="recorder", daemon=True)
        self._writer.start()

    def _save(self, incident: Incident) -> None:
        try:
            path = save(incident, self._folder, self._agent.config)
        except (OSError, UserError) as error:
            cause = error.strerror if isinstance(error, OSError) else str(error).rstrip(".")
            self._problem = f"Cannot keep incidents in {self._folder}: {cause}."
        else:
            self._problem, self._recorded = None, Recorded(*incident.triggers[0])
            log.info("Recorded %s. `wayfix why` explains it.", path)


def _encoded(value: Any) -> bytes:
    """A copy, since the encoder leaves spare room in what it returns."""
    return bytes(memoryview(_ENCODER.encode(value)))
