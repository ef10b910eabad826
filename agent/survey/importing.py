"""Copying log files into takes, and checking that each take's files are on one clock."""

import heapq
import itertools
import logging
import math
from collections.abc import Iterable, Iterator

import numpy as np

from agent.config import Stream
from agent.progress import progress
from agent.runtime.logs import LogFile
from agent.survey.import_summary import Summary
from agent.survey.manifest import ListedTake, Manifest
from agent.survey.plans import save_plan
from agent.survey.store import Survey
from agent.survey.take import TakeInfo
from firmware_bridge.attitude import tilt_deg
from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk
from firmware_bridge.errors import NothingHeard, UserError
from firmware_bridge.floors import in_floor_order
from firmware_bridge.kinds import LABEL_KINDS, device_of, kinds_giving
from firmware_bridge.readings import Inertial, Odometry, Pressure

log = logging.getLogger(__name__)

MAX_TAKE_S = 7 * 24 * 3600
ANCHOR_SLACK_S = 60.0  # a take's only anchor may come before a slow sensor's first reading
AUXILIARY_KINDS = (*LABEL_KINDS, *kinds_giving(Odometry, Pressure))  # they recognise no place

Spans = dict[str, tuple[float, float]]  # the first and last time of each sensor or kind of label


def import_takes(manifest: Manifest, survey: Survey) -> Summary:
    for floor, plan in manifest.floor_plans.items():
        save_plan(plan, survey.folder, floor)
    summary = Summary()
    for listed in progress(manifest.takes, "importing"):
        _import_take(listed, survey, summary)
    summary.floors = in_floor_order(survey.floor_names())
    return summary


def _import_take(listed: ListedTake, survey: Survey, summary: Summary) -> None:
    spans: Spans = {}  # filled as the chunks are read
    sensors = [file for file in listed.files if file.stream.kind not in AUXILIARY_KINDS]
    logs = [_checked_chunks(file, summary, spans, sensors) for file in listed.files]
    chunks: Iterable[tuple[Stream, Chunk]] = heapq.merge(*logs, key=lambda item: item[1].t)
    first = next(iter(chunks))
    # MCAP has no negative times, so a take that begins before 0 is stored with an offset.
    first_t = math.floor(first[1].t - MAX_CHUNK_SPAN_S) if first[1].t < 0 else 0
    info = TakeInfo(
        listed.visit, listed.name, listed.point, listed.place, listed.simulated, first_t, listed.floor
    )
    with survey.write_take(info) as take:
        for stream, chunk in itertools.chain([first], chunks):
            if chunk.t - first[1].t > MAX_TAKE_S:
                raise _clocks_differ(
                    listed, f"{first[0]} starts at {first[1].t:g} s, and {stream} reaches {chunk.t:g} s"
                )
            try:
                take.write(stream, chunk)
            except UserError as error:  # about a floor that its labels name
                raise UserError(f"{listed.files[0].where}: take {listed.name!r}: {error}") from None
    labels = {kind: spans.pop(kind) for kind in LABEL_KINDS if kind in spans}
    if not listed.is_on_one_clock:
        _check_overlap(listed, labels, spans)
    if not spans:
        raise UserError(
            f"{listed.files[0].where}: the take {listed.name!r} has a truth file and no sensor. "
            "Give its sensors' rows the same visit and take."
        )
    if listed.point:
        summary.cover(np.array([listed.point]))
    summary.takes += 1


def _check_overlap(listed: ListedTake, labels: Spans, sensors: Spans) -> None:
    for (kind, labelled), (name, span) in itertools.product(labels.items(), sensors.items()):
        slack_s = ANCHOR_SLACK_S if kind == "anchors" else 0
        if span[1] + slack_s < labelled[0] or span[0] - slack_s > labelled[1]:
            truth, sensor = (f"{first:g} to {last:g} s" for first, last in (labelled, span))
            raise _clocks_differ(listed, f"{kind} covers {truth}, and {name} {sensor}")


def _clocks_differ(listed: ListedTake, evidence: str) -> UserError:
    return UserError(
        f"{listed.files[0].where}: the files of take {listed.name!r} are not on one clock: {evidence}. "
        "Set `start` to the take's time at each file's first record."
    )


def _checked_chunks(
    file: LogFile, summary: Summary, spans: Spans, sensors: list[LogFile]
) -> Iterator[tuple[Stream, Chunk]]:
    """Decode each chunk on its way into the take, to count it and to note the time that the file spans.

    A file in which nothing was heard leaves `sensors`, unless it is the last of them.
    """
    device = device_of(file.stream.kind)
    decoder = device.decoder(file.stream.settings)
    first, last = math.inf, -math.inf
    acceleration_sum, accelerations, has_main_readings = np.zeros(3), 0, False
    try:
        for chunk in file.read(summary.dropped):
            for reading in filter(len, decoder.decode(chunk)):
                summary.count(reading, file.stream.kind)
                has_main_readings |= not isinstance(reading, device.extras)
                first, last = min(first, reading.t[0]), max(last, reading.t[-1])
                if isinstance(reading, Inertial):
                    acceleration_sum += reading.acceleration.sum(axis=0)
                    accelerations += len(reading)
            yield file.stream, chunk
        if first > last:
            reasons = ", ".join(f"{count} {reason}" for reason, count in decoder.dropped.items())
            raise UserError(f"{file.label} holds no usable reading ({reasons or 'it is empty'}).")
    except UserError as error:
        if not isinstance(error, NothingHeard) or len(sensors) < 2:
            raise UserError(f"{file.where}: {error}") from None
        log.warning("%s: %s The rest of the take is kept.", file.where, error)
        summary.dropped["file in which nothing was heard"] += 1
        sensors.remove(file)
        return
    summary.dropped += decoder.dropped
    if not has_main_readings:  # as from a magnetometer's log with motion alone
        summary.readings += accelerations
    if accelerations:
        summary.tilts_deg[str(file.stream)].append(tilt_deg(acceleration_sum / accelerations))
    name = file.stream.kind if file.stream.kind in LABEL_KINDS else str(file.stream)
    earlier = spans.get(name, (first, last))
    spans[name] = (min(first, earlier[0]), max(last, earlier[1]))
