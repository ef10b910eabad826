"""From readings to a network's inputs. Training asks a tap about a whole take; the agent, about now."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import msgspec
import numba
import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi, Images, Magnetic, Reading
from models.conditioning import Conditioner, Conditioning
from models.kernels.phase import calibrate_phase
from models.senses.csi.links import Link, LinkSorter

SILENT_AFTER_S, SILENT_AFTER_PERIODS = 1.0, 10
FADE_FLOOR = 0.003  # of a packet's mean power: deeper fades and dead antennas show only noise
LEAST_POWER = np.finfo(np.float32).tiny  # has a logarithm
# Readings do not say which channel they came from. Within 5 GHz the choice moves no weight by 0.1%.
NOMINAL_CARRIER_HZ = 5.3e9
FIELD_SAMPLES, FIELD_COLUMNS = 100, 10
VIEW_GRID = (2, 2)  # a view's features are averaged over this many parts of the picture
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Trace:
    """The rows of one source, oldest first, read as windows of `span` rows averaged into `height`."""

    def __init__(self, width: int, span: int, height: int, rate_hz: float) -> None:
        self.t, self._rows = np.empty(0), np.empty((0, width), np.float32)
        self._span, self._height = span, height
        self._silent_after_s = max(SILENT_AFTER_S, SILENT_AFTER_PERIODS / rate_hz)

    def extend(self, t: np.ndarray, rows: np.ndarray) -> None:
        self.t, self._rows = np.concatenate([self.t, t]), np.concatenate([self._rows, rows], dtype=np.float32)

    def forget(self) -> None:
        """Keep only what the next window needs."""
        self.t, self._rows = self.t[-self._span :], self._rows[-self._span :]

    def at(self, times: np.ndarray) -> np.ndarray:
        """(times, height, width), NaN while the source is silent. Too few rows are stretched to fit."""
        windows = np.empty((1, len(times), self._height, self._rows.shape[1]), np.float32)
        self.fill(times, windows, np.arange(self._rows.shape[1], dtype=np.uint32))
        return windows[0]

    def fill(self, times: np.ndarray, images: np.ndarray, columns: np.ndarray) -> None:
        """Write `at(times)` into `columns` of `images` (parts, times, height, width)."""
        _fill(self.t, self._rows, self._span, self._silent_after_s, times, images, columns)


@numba.njit(cache=True, error_model="numpy")
def _fill(
    t: np.ndarray,
    rows: np.ndarray,
    span: int,
    silent_after_s: float,
    times: np.ndarray,
    images: np.ndarray,
    columns: np.ndarray,
) -> None:
    parts, _, height, _ = images.shape
    if parts * len(columns) != rows.shape[1] or len(t) != len(rows):
        raise ValueError("the rows do not fit the images")
    total, mean = np.empty(rows.shape[1]), np.empty(rows.shape[1], np.float32)
    for n in range(len(times)):
        heard = np.searchsorted(t, times[n], side="right")
        count = min(heard, span)
        for line in range(height):
            first = heard - count + count * line // height
            end = heard - count + count * (line + 1) // height
            row = mean
            if count < 1 or times[n] - t[heard - 1] > silent_after_s:
                mean[:] = np.nan
            elif end - first <= 1:
                row = rows[first]
            else:
                total[:] = 0
                for other in range(first, end):
                    for j in range(len(total)):
                        total[j] += rows[other, j]
                for j in range(len(total)):
                    mean[j] = total[j] / (end - first)
            for part in range(parts):
                source, target = row[part * len(columns) :], images[part, n, line]
                for j in range(len(columns)):
                    target[columns[j]] = source[j]


class Tap(ABC):
    sensor: ClassVar[str]
    reads: ClassVar[type[Reading]]
    traces: dict[Any, Trace]

    @abstractmethod
    def hear(self, reading: Any) -> None: ...

    @abstractmethod
    def at(self, times: np.ndarray) -> list[np.ndarray]:
        """Network inputs, each with a row for each time. What was not heard is NaN."""


class CsiWindow(msgspec.Struct, frozen=True):
    link: int
    subcarrier_hz: list[float]
    packets: int
    conditioning: Conditioning | None


class CsiImages(msgspec.Struct, frozen=True, kw_only=True):
    """Images of rows × subcarriers × the chains of every link that has a window."""

    links: list[Link]  # all of the survey's, so that the unused ones are passed over without complaint
    windows: list[CsiWindow]
    rows: int
    with_phase: bool = False
    with_effective: bool = False

    @property
    def used(self) -> list[Link]:
        return [self.links[window.link] for window in self.windows]

    @property
    def lag_s(self) -> float:
        """How long before the newest packet an image's middle lies."""
        packets = [
            (window.packets - 1) / 2 + (window.conditioning.delay_packets if window.conditioning else 0)
            for window in self.windows
        ]
        return float(np.mean(np.divide(packets, [link.rate_hz for link in self.used])))


class CsiTap(Tap):
    """Gives absolute amplitude in dB; then calibrated phase and effective CSI, where they are asked for."""

    sensor, reads = "csi", Csi

    def __init__(self, settings: CsiImages) -> None:
        self._settings, self._sorter = settings, LinkSorter(settings.links)
        self._offsets_hz = {window.link: np.array(window.subcarrier_hz) for window in settings.windows}
        self.traces, self._conditioners = {}, {}
        # Where in an image's row each link's values go: the links' chains lie side by side.
        ends = np.cumsum([link.chains for link in settings.used])
        self._row_shape = (settings.used[0].shape.subcarriers, int(ends[-1]))
        pixels = np.arange(math.prod(self._row_shape), dtype=np.uint32).reshape(self._row_shape)
        self._columns = [of_link.ravel() for of_link in np.split(pixels, ends[:-1], axis=1)]
        for window, link in zip(settings.windows, settings.used, strict=True):
            width = (1 + settings.with_phase) * link.shape.subcarriers * link.chains
            self.traces[window.link] = Trace(width, window.packets, settings.rows, link.rate_hz)
            if window.conditioning:
                self._conditioners[window.link] = Conditioner(window.conditioning, width)

    def hear(self, reading: Csi) -> None:
        for link, t, h in self._sorter.sort(reading):
            if link in self.traces:
                h = h.reshape(*h.shape[:2], -1)
                rows = amplitude_db(h)
                if self._settings.with_phase:
                    rows = np.concatenate([rows, calibrate_phase(h, self._offsets_hz[link])], axis=1)
                rows = rows.reshape(len(h), -1)
                self.traces[link].extend(t, self._conditioners[link](rows) if self._conditioners else rows)

    def at(self, times: np.ndarray) -> list[np.ndarray]:
        shape = (1 + self._settings.with_phase, len(times), self._settings.rows)
        stacked = np.empty((*shape, math.prod(self._row_shape)), np.float32)
        for trace, columns in zip(self.traces.values(), self._columns, strict=True):
            trace.fill(times, stacked, columns)
        images = list(stacked.reshape(*shape, *self._row_shape))
        if self._settings.with_effective:
            offsets_hz = next(iter(self._offsets_hz.values()))
            images.append(20 * np.log10(effective_csi(10 ** (images[0].mean(axis=1) / 20), offsets_hz)))
        return images


def amplitude_db(h: np.ndarray) -> np.ndarray:
    """Of (packets, subcarriers, chains). A site spans tens of dB, which linear amplitudes lose in int8."""
    return 10 * np.log10(_floored_power(np.ascontiguousarray(h, np.complex64)))


@numba.njit(cache=True, error_model="numpy")
def _floored_power(h: np.ndarray) -> np.ndarray:
    power = np.empty(h.shape, np.float32)
    for packet in range(len(h)):
        values, powers, total = h[packet].ravel(), power[packet].reshape(-1), 0.0
        for j in range(len(values)):
            powers[j] = values[j].real * values[j].real + values[j].imag * values[j].imag
            total += powers[j]
        floor = np.float32(FADE_FLOOR * total / len(values)) + LEAST_POWER
        for j in range(len(values)):
            powers[j] += floor
    return power


def effective_csi(amplitude: np.ndarray, offsets_hz: np.ndarray) -> np.ndarray:
    """mean((f_k / f_0) · |H_k|) over the subcarriers of (..., subcarriers, chains)."""
    return ((1 + offsets_hz / NOMINAL_CARRIER_HZ)[:, None] * amplitude).mean(axis=-2, dtype=np.float32)


class FieldTap(Tap):
    """Gives the last 100 samples of each axis, folded into 10 × 10 and stacked into 30 × 10."""

    sensor, reads = "magnetic", Magnetic

    def __init__(self, rate_hz: float) -> None:
        self.traces = {"": Trace(3, FIELD_SAMPLES, FIELD_SAMPLES, rate_hz)}

    def hear(self, reading: Magnetic) -> None:
        self.traces[""].extend(reading.t, reading.field_ut)

    def at(self, times: np.ndarray) -> list[np.ndarray]:
        field = self.traces[""].at(times)
        # The paper's sensor always faces one way. Ours turns, so the newest horizontal field is laid along x.
        level = field[..., 0] + 1j * field[..., 1]
        level *= np.exp(-1j * np.angle(level[:, -1:]))
        return [np.hstack([level.real, level.imag, field[..., 2]]).reshape(len(times), -1, FIELD_COLUMNS, 1)]


class Views(msgspec.Struct, frozen=True, kw_only=True):
    pairs: list[tuple[str, str]]  # two pairs of opposite cameras
    rate_hz: float
    channels: int  # of the backbone's features
    by_texture: bool = True


class ViewsTap(Tap):
    """Gives the fused features of each pair of opposite views (TDE-IFF)."""

    sensor, reads = "camera", Images

    def __init__(self, settings: Views, embed: Callable[[Images], np.ndarray]) -> None:
        self._settings, self._embed = settings, embed
        width = 1 + settings.channels * math.prod(VIEW_GRID)
        self.traces = {name: Trace(width, 1, 1, settings.rate_hz) for pair in settings.pairs for name in pair}

    def hear(self, reading: Images) -> None:
        if reading.name not in self.traces:
            raise UserError(
                f"The bundle expects the cameras {', '.join(self.traces)}, but gets {reading.name!r}. "
                "Name them as in the survey."
            )
        parts = [
            part.mean(axis=(1, 2), dtype=np.float32)
            for band in np.array_split(self._embed(reading), VIEW_GRID[0], axis=1)
            for part in np.array_split(band, VIEW_GRID[1], axis=2)
        ]
        textures = [texture(rgb) if self._settings.by_texture else 1.0 for rgb in reading.rgb]
        self.traces[reading.name].extend(reading.t, np.column_stack([textures, *parts]))

    def at(self, times: np.ndarray) -> list[np.ndarray]:
        pairs = [[self.traces[name].at(times)[:, 0] for name in pair] for pair in self._settings.pairs]
        return [np.stack([fuse(a[:, 1:], a[:, :1], b[:, 1:], b[:, :1]) for a, b in pairs], axis=1)]


def texture(rgb: np.ndarray) -> float:
    """The variance of a picture's grey levels."""
    return float((rgb @ LUMA).var())


def fuse(
    one: np.ndarray, one_texture: np.ndarray, other: np.ndarray, other_texture: np.ndarray
) -> np.ndarray:
    """Two blank views count equally."""
    total = one_texture + other_texture
    share = np.divide(one_texture, total, out=np.full_like(total, 0.5), where=total > 0)
    return share * one + (1 - share) * other


def inputs_at(taps: list[Tap], times: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
    """Every tap's inputs, and whether each time has something in all of them."""
    inputs = [rows for tap in taps for rows in tap.at(times)]
    is_whole = np.ones(len(times), bool)
    for rows in inputs:
        _clear_where_blank(rows.reshape(len(times), -1), is_whole)
    return inputs, is_whole


@numba.njit(cache=True)
def _clear_where_blank(rows: np.ndarray, flags: np.ndarray) -> None:
    for n in range(len(rows)):
        blanks = 0
        while blanks < rows.shape[1] and np.isnan(rows[n, blanks]):
            blanks += 1
        flags[n] &= blanks < rows.shape[1]
