"""Recorded IQ in the Signal Metadata Format: a `.sigmf-meta` file beside a `.sigmf-data` file."""

import os
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec
import numpy as np

from firmware_bridge.device import Chunk
from firmware_bridge.devices.nr.diagnosis import why_no_cell
from firmware_bridge.devices.nr.raster import Tuning
from firmware_bridge.devices.nr.receiver import Receiver, as_frames, seconds
from firmware_bridge.devices.nr.settings import CellSettings
from firmware_bridge.devices.nr.tape import as_complex
from firmware_bridge.errors import NothingHeard, UserError

MAX_META_BYTES = 16 << 20
CHUNK_SPAN_S = 0.1
COMPLEX_DATATYPE = re.compile(r"c(?:(f32|f64|[iu]32|[iu]16)_([lb]e)|([iu]8))")

Index = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class Global(msgspec.Struct, rename=lambda name: f"core:{name}"):
    datatype: str
    sample_rate: float
    num_channels: int = 1
    offset: Index = 0  # the index of the file's first sample
    dataset: Annotated[str, msgspec.Meta(pattern=r"^[^/\x00]*$")] = (
        ""  # the samples' file, if named otherwise
    )


class Capture(msgspec.Struct, rename=lambda name: f"core:{name}"):
    frequency: float | None = None
    header_bytes: int = 0
    sample_start: Index = 0
    global_index: Index | None = None  # the same sample's index in the radio's stream
    datetime: str = ""


class Metadata(msgspec.Struct, rename={"recording": "global"}):
    recording: Global
    captures: list[Capture]


class SampleFile:
    """Reads samples where they are asked for, so a recording of any length takes the same memory."""

    def __init__(self, stream: BinaryIO, dtype: np.dtype) -> None:
        self._stream, self._dtype = stream, dtype
        self.end = os.fstat(stream.fileno()).st_size // dtype.itemsize

    def read(self, first: int, count: int) -> np.ndarray:
        samples = np.zeros(count, np.complex64)
        low, high = max(first, 0), min(first + count, self.end)
        if low < high:
            self._stream.seek(low * self._dtype.itemsize)
            samples[low - first : high - first] = as_complex(
                np.fromfile(self._stream, self._dtype, high - low)
            )
        return samples


def recognises(head: bytes) -> bool:
    return head.lstrip().startswith(b"{") and b'"core:' in head


def read_log(
    settings: CellSettings, file: Path, start: float | None, dropped: Counter[str]
) -> Iterator[Chunk]:
    """Channel estimates, with `start` as the time of the first sample."""
    meta = _metadata(file.with_suffix(".sigmf-meta") if file.suffix == ".sigmf-data" else file)
    try:
        tuning, dtype = _tuning(meta), _dtype(meta.recording.datatype)
        resumes, missing_s = _gaps(meta)
    except UserError as error:
        raise UserError(f"{file}: {error}") from error
    data_file = file.parent / (meta.recording.dataset or file.with_suffix(".sigmf-data").name)
    with _open(data_file, "SigMF keeps the samples there, beside the .sigmf-meta") as stream:
        samples = SampleFile(stream, dtype)
        if not samples.end:
            raise UserError(f"{stream.name} holds no samples. Record it again.")
        receiver = Receiver(tuning, samples.read, settings.pci)
        step = round(CHUNK_SPAN_S * tuning.sample_rate_hz)
        newest_s = 0.0
        for end in [*range(step, samples.end, step), samples.end]:
            heard = receiver.advance(end, final=end == samples.end)
            for gaps_before, group in groupby(heard, lambda ssb: bisect_right(resumes, ssb.start)):
                blocks = list(group)
                newest_s = max(newest_s, max(map(seconds, blocks)) + missing_s[gaps_before])
                yield Chunk((start or 0.0) + newest_s, as_frames(blocks))
        if receiver.last is None:
            cause = why_no_cell(samples.read, samples.end, tuning, settings.pci, "core:sample_rate")
            raise NothingHeard(f"No 5G cell in {file}: {cause}")


def _open(file: Path, cure: str) -> BinaryIO:
    try:
        return file.open("rb")
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. {cure}.") from error


def _metadata(file: Path) -> Metadata:
    cure = "Name the .sigmf-meta file of a recording"
    with _open(file, cure) as stream:
        text = stream.read(MAX_META_BYTES + 1)
    if len(text) > MAX_META_BYTES:
        raise UserError(f"{file} is over {MAX_META_BYTES >> 20} MiB, too large for SigMF metadata. {cure}.")
    try:
        return msgspec.json.decode(text, type=Metadata)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{file} is not usable SigMF metadata: {error}. {cure}.") from error


def _tuning(meta: Metadata) -> Tuning:
    frequencies_hz = {capture.frequency for capture in meta.captures if capture.frequency is not None}
    if len(frequencies_hz) != 1:
        raise UserError(
            f"It states {len(frequencies_hz)} centre frequencies. Give exactly one, as core:frequency in "
            "`captures`; split a recording that was retuned."
        )
    if meta.recording.num_channels != 1 or any(capture.header_bytes for capture in meta.captures):
        raise UserError("It has several channels, or headers among its samples. Export one plain channel.")
    return Tuning(frequencies_hz.pop(), meta.recording.sample_rate)


def _gaps(meta: Metadata) -> tuple[list[int], list[float]]:
    """The samples at which later captures start, and the seconds missing before each capture."""
    rate_hz, missing_s = meta.recording.sample_rate, [0.0]
    for earlier, later in pairwise(meta.captures):
        recorded_s = (later.sample_start - earlier.sample_start) / rate_hz
        passed_s = recorded_s
        if later.global_index is not None:
            first = earlier.sample_start if earlier.global_index is None else earlier.global_index
            passed_s = (later.global_index - first) / rate_hz
        elif earlier.datetime and later.datetime:
            passed_s = _seconds_between(earlier.datetime, later.datetime)
        missing_s.append(missing_s[-1] + max(passed_s - recorded_s, 0.0))
    return [capture.sample_start - meta.recording.offset for capture in meta.captures[1:]], missing_s


def _seconds_between(earlier: str, later: str) -> float:
    try:
        return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()
    except (ValueError, TypeError) as error:  # a TypeError if only one names its zone
        raise UserError("A core:datetime is no time. Write it like 2026-01-31T14:00:00.25Z.") from error


def _dtype(datatype: str) -> np.dtype:
    match = COMPLEX_DATATYPE.fullmatch(datatype)
    if not match:
        raise UserError(
            f"core:datatype {datatype[:20]!r} is not IQ. Use a complex type, such as cf32_le or ci16_le."
        )
    part = match[1] or match[3]
    order, size = ">" if match[2] == "be" else "<", int(part[1:]) // 8
    return np.dtype(f"{order}c{2 * size}" if part[0] == "f" else (f"{order}{part[0]}{size}", 2))
