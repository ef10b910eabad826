"""Finding the recording of a time, on the disk or still in the running agent's memory."""

import logging
import time
from contextlib import closing
from pathlib import Path
from threading import Event
from typing import NamedTuple

import msgspec

from agent.config import Config
from agent.incidents.journal import SUFFIX, Summary, read_summary
from agent.incidents.ring import SPAN_S
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.messages import RecordRequest
from agent.runtime.mqtt.topics import device_topic
from agent.runtime.state import INCIDENTS, state_dir
from agent.survey.store import KEPT
from agent.tools.where import AGENT_PATIENCE_S
from agent.tools.why.times import Span, date_and_clock
from firmware_bridge.errors import UserError

log = logging.getLogger(__name__)

NEAR_S = 60.0  # people's watches differ
CONTEXT_S = 15.0  # on either side of a time, which a recording should hold
WRITE_PATIENCE_S, POLL_S = 15.0, 0.1
MOST_LISTED = 20


class Recording(NamedTuple):
    journal: Path
    summary: Summary

    @property
    def span(self) -> Span:
        return Span(self.summary.start, self.summary.end)


def recordings_of(config: Config) -> list[Recording]:
    """Oldest first."""
    found = []
    for path in _journals(config):
        try:
            found.append(Recording(path, read_summary(path)))
        except (UserError, FileNotFoundError) as error:  # one bad file must not hide the others
            log.warning("%s", error)
    return sorted(found, key=lambda recording: recording.summary.end)


def find(config: Config, spans: list[Span]) -> tuple[Recording, Span]:
    """The best recording, and the span that it shows."""
    recordings, now = recordings_of(config), time.time()
    newest_t = max((recording.summary.end for recording in recordings), default=0.0)
    is_in_memory = any(
        span.distance_to(Span(now - SPAN_S, now)) <= NEAR_S and newest_t < span.end + CONTEXT_S
        for span in spans
    )
    if is_in_memory and config.recorder.disk_mb and _ask_agent(config):
        recordings = recordings_of(config)
    for span in spans:
        if near := [recording for recording in recordings if recording.span.distance_to(span) <= NEAR_S]:
            return max(reversed(near), key=lambda recording: _merit(recording, span)), span
    raise UserError(
        f"Nothing was recorded near {date_and_clock(spans[0].start)}. {listing(config, recordings, spans[0])}"
    )


def listing(config: Config, recordings: list[Recording], near: Span | None = None) -> str:
    if not config.recorder.disk_mb and not recordings:
        return "The recorder is off: remove disk_mb = 0 from [recorder]."
    if not recordings:
        return f"{state_dir(config) / INCIDENTS} holds no incident."
    nearest = sorted(recordings, key=lambda r: r.span.distance_to(near) if near else -r.summary.end)
    lines = sorted(recording.summary.triggers[0] for recording in nearest[:MOST_LISTED])
    which = f"{MOST_LISTED} {'nearest' if near else 'newest'} of {len(recordings)} " * (
        len(nearest) > MOST_LISTED
    )
    return "\n".join([f"The {which}incidents are:", *(f"  {date_and_clock(t)}  {text}" for t, text in lines)])


def _merit(recording: Recording, span: Span) -> tuple[float, float]:
    """Recordings overlap. The best holds the time itself, and then most of what led to it and followed."""
    wanted, held = span.widened(CONTEXT_S, 2 * CONTEXT_S), recording.span
    return -held.distance_to(span), round(min(wanted.end, held.end) - max(wanted.start, held.start))


def _journals(config: Config) -> list[Path]:
    folder = state_dir(config) / INCIDENTS / KEPT
    try:
        return [path for path in folder.iterdir() if path.suffix == SUFFIX]
    except FileNotFoundError:
        return []
    except PermissionError:
        raise UserError(f"{state_dir(config)} is closed to other users than the agent's. Use sudo.") from None


def _ask_agent(config: Config) -> bool:
    """Returns whether an agent was running, and wrote what it holds."""
    before, is_running = set(_journals(config)), Event()
    logging.getLogger(Connection.__module__).setLevel(logging.CRITICAL)  # there may well be no broker
    with closing(Connection(config.mqtt)) as connection:
        connection.subscribe(device_topic(config.site, config.device, "position"), lambda _: is_running.set())
        connection.start()
        if not is_running.wait(AGENT_PATIENCE_S + 1 / config.rate_hz):
            return False
        request = msgspec.json.encode(RecordRequest("wayfix why"))
        connection.publish(device_topic(config.site, config.device, "record"), request, qos=1)
        deadline = time.monotonic() + WRITE_PATIENCE_S
        while set(_journals(config)) <= before:
            if time.monotonic() > deadline:
                log.warning("The running agent wrote no recording in %s. See its status.", state_dir(config))
                return False
            time.sleep(POLL_S)
    return True
