"""The operator's side of a push."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from functools import partial

import msgspec
from tqdm import tqdm

from agent.updates import protocol
from agent.updates.fleet import FIRST_ANSWER_S, POLL_S, REPEAT_S, SILENCE, Fleet, Result
from agent.updates.protocol import CHUNK_BYTES, CHUNK_HEADER, Offer, Report

log = logging.getLogger(__name__)

GONE_AFTER_S = 10.0


class Transfer:
    """One device's push. `send` takes a topic's leaf and a payload."""

    def __init__(self, device: str, offer: Offer, data: bytes, send: Callable[[str, bytes], None]) -> None:
        self.device, self._offer, self._data, self._send = device, offer, data, send
        self.received = 0
        self._report: Report | None = None
        self._in_flight: int | None = None  # the offset of the last chunk sent
        self._sent_t, self._heard_t, self._advanced_t = -math.inf, -math.inf, time.monotonic()

    def hear(self, report: Report) -> None:
        if (report.serial, report.checksum) != (self._offer.serial, self._offer.checksum):
            return
        self._heard_t = now = time.monotonic()
        if report != self._report or report.state == "checking":  # the device limits that itself
            self._advanced_t = now
        if self._report is None and report.received:
            log.info("%r has %d%% already.", self.device, 100 * report.received // len(self._data))
        self._report = report
        self.received = report.received if report.state == "receiving" else len(self._data)
        # On a slow link a chunk and the repeated offer get the same answer. Only one may be acted on.
        if report.state == "receiving" and (start := report.received) != self._in_flight:
            header = CHUNK_HEADER.pack(self._offer.serial, start)
            self._send(protocol.CHUNK, header + self._data[start : start + CHUNK_BYTES])
            self._in_flight, self._sent_t = start, now

    def poll(self, timeout_s: float) -> Result | None:
        now, report = time.monotonic(), self._report
        if report and (report.state == "good" or report.state == "rolled back" or report.state == "refused"):
            return Result(self.device, report.state, report.reason)
        if report is None and now - self._advanced_t > min(timeout_s, FIRST_ANSWER_S):
            return Result(self.device, "no answer", SILENCE)
        if report and now - self._advanced_t > timeout_s:
            if report.state == "probation" and now - self._heard_t < GONE_AFTER_S:
                return Result(
                    self.device, "probation", "It has the bundle, but has not tracked long enough to judge."
                )
            return Result(
                self.device, "no answer", f"It was last in the state {report.state}. Push again to resume."
            )
        if now - self._sent_t > REPEAT_S:
            self._send(protocol.OFFER, msgspec.json.encode(self._offer))
            self._in_flight, self._sent_t = None, now
        return None


def roll_out(
    fleet: Fleet, offer: Offer, data: bytes, stages: list[list[str]], first: int
) -> Iterator[Result]:
    """The `first` devices must all pass their probation. Later, any rejection stops the next stage."""
    pioneers = [device for stage in stages for device in stage][:first]
    doubtful: list[str] = []
    for devices in (pioneers, *([device for device in stage if device not in pioneers] for stage in stages)):
        if doubtful:
            reason = f"The push stopped, because it did not prove good on {', '.join(doubtful)}."
            yield from (Result(device, "not sent", reason) for device in devices)
        elif devices:
            for result in _push(fleet, offer, data, devices):
                if result.result in ("rolled back", "refused") or (
                    devices is pioneers and result.result != "good"
                ):
                    doubtful.append(result.device)
                yield result


def _push(fleet: Fleet, offer: Offer, data: bytes, devices: list[str]) -> Iterator[Result]:
    log.info(
        "Pushing to %s.", ", ".join(map(repr, devices)) if len(devices) < 6 else f"{len(devices)} devices"
    )
    transfers = [Transfer(device, offer, data, partial(fleet.send, device)) for device in devices]
    unfinished = {transfer.device: transfer for transfer in transfers}
    total = len(data) * len(devices)
    with tqdm(desc="Sending", total=total, unit="B", unit_scale=True, leave=False, disable=None) as bar:
        while unfinished:
            round_ends_t = time.monotonic() + POLL_S  # not at each answer, which is quadratic in the fleet
            while time.monotonic() < round_ends_t:
                match fleet.next_answer():
                    case device, Report() as report if device in unfinished:
                        unfinished[device].hear(report)
            bar.update(sum(transfer.received for transfer in transfers) - bar.n)
            for transfer in list(unfinished.values()):
                if result := transfer.poll(fleet.timeout_s):
                    del unfinished[transfer.device]
                    bar.clear()
                    yield result
