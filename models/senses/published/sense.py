"""The running state of any published method."""

import math
from collections.abc import Callable

import msgspec
import numba
import numpy as np

from firmware_bridge.readings import Images, Reading
from models.network import Network
from models.senses.evidence import Bounds
from models.senses.published.answers import Answer, Calibration
from models.senses.published.taps import CsiImages, CsiTap, FieldTap, Tap, Views, ViewsTap, inputs_at
from models.senses.sense import Evidence, Focus, Sense, SenseModel

INPUT_LIMIT = np.float32(5)  # standard deviations; it sets the step of the int8 inputs
MOST_POOLED = 1000  # windows; older ones fade


class Sensors(msgspec.Struct, frozen=True):
    """What a network reads. Its first input is always the CSI amplitude."""

    csi: CsiImages
    field_rate_hz: float | None = None
    views: Views | None = None

    def taps(self, embed: Callable[[Images], np.ndarray]) -> list[Tap]:
        taps: list[Tap] = [CsiTap(self.csi)]
        if self.field_rate_hz:
            taps.append(FieldTap(self.field_rate_hz))
        if self.views:
            taps.append(ViewsTap(self.views, embed))
        return taps


class PublishedSettings(msgspec.Struct, frozen=True, kw_only=True):
    sensors: Sensors
    answer: Answer
    calibration: Calibration
    still_distance: float  # the `amplitude_change` that standing still can explain
    site: Bounds


def standardise(rows: np.ndarray, mean_and_gain: np.ndarray) -> np.ndarray:
    """A silent link reads as the survey's mean."""
    if rows.shape[rows.ndim + 1 - mean_and_gain.ndim :] != mean_and_gain.shape[1:]:
        raise ValueError(f"inputs of shape {rows.shape} do not fit their mean")
    mean, gain = mean_and_gain.reshape(2, -1)
    return _standardise(rows.reshape(-1, len(mean)), mean, gain).reshape(rows.shape)


@numba.njit(cache=True)
def _standardise(rows: np.ndarray, mean: np.ndarray, gain: np.ndarray) -> np.ndarray:
    scaled = np.empty(rows.shape, np.float32)
    for n in range(len(rows)):
        for j in range(len(mean)):
            value = (rows[n, j] - mean[j]) * gain[j]
            scaled[n, j] = np.float32(0) if np.isnan(value) else min(max(value, -INPUT_LIMIT), INPUT_LIMIT)
    return scaled


def amplitude_change(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Between standardised images, whatever their gain."""
    return (one - other).mean(axis=-3).var(axis=(-2, -1))


def _mean_with(mean: np.ndarray, newest: np.ndarray, count: int) -> np.ndarray:
    return newest if count == 1 else mean + (newest - mean) / count


class PublishedSense(Sense):
    def __init__(self, model: SenseModel) -> None:
        self._settings = settings = msgspec.convert(model.settings, PublishedSettings)
        self._network = Network(model.networks["network"])
        self._scaling = [model.arrays[f"mean_and_gain{n}"] for n in range(len(self._network.inputs))]
        if settings.sensors.views:
            from models.senses.camera.backbone import Backbone  # brings OpenCV

            self._backbone = Backbone(model.networks["backbone"])
        self._taps = settings.sensors.taps(lambda frames: self._backbone(frames.rgb[0])[None])
        self._traces = [trace for tap in self._taps for trace in tap.traces.values()]
        self.sensors = tuple(tap.sensor for tap in self._taps)
        self.reads = tuple(tap.reads for tap in self._taps)
        self._lag_s = settings.sensors.csi.lag_s
        self.stale_after_s = max(
            Sense.stale_after_s, 3 / max(link.rate_hz for link in settings.sensors.csi.used)
        )
        self._has_heard, self._newest_t, self._observed_t = False, -math.inf, -math.inf
        self._inputs: list[np.ndarray] = []  # of the newest window, until it is observed
        self._pooled, self._pool_output, self._pool_amplitude = 0, np.zeros(1), np.zeros(1)

    def hear(self, reading: Reading) -> None:
        for tap in self._taps:
            if isinstance(reading, tap.reads):
                tap.hear(reading[-1:] if isinstance(reading, Images) else reading)
                self._has_heard = True

    def has_changed(self) -> bool | None:
        self._read_window()
        if not (self._inputs and self._pooled):
            return None
        return bool(amplitude_change(self._inputs[0], self._pool_amplitude) > self._settings.still_distance)

    def empty_pool(self) -> None:
        self._pooled = 0

    def observe(self, standing: bool, focus: Focus | None) -> Evidence | None:
        self._read_window()
        if not self._inputs:
            return None
        settings, output = self._settings, self._network(*self._inputs)
        self._pooled = min(self._pooled + 1, MOST_POOLED)
        self._pool_output = _mean_with(self._pool_output, output, self._pooled)
        self._pool_amplitude = _mean_with(self._pool_amplitude, self._inputs[0], self._pooled)
        elapsed_s, self._observed_t, self._inputs = self._newest_t - self._observed_t, self._newest_t, []

        share = 1.0 if standing else min(elapsed_s / settings.calibration.memory_s, 1.0)
        believed, t = self._pool_output if standing else output, self._newest_t - self._lag_s
        evidence = settings.answer.evidence(t, believed, settings.calibration, settings.site, share)
        evidence.answer = settings.answer.decode(output)
        return evidence

    def _read_window(self) -> None:
        if not self._has_heard:
            return
        self._has_heard = False
        newest_t = max((trace.t.item(-1) for trace in self._traces if len(trace.t)), default=-math.inf)
        if newest_t > self._newest_t:
            self._newest_t = newest_t
            inputs, is_whole = inputs_at(self._taps, np.array([newest_t]))
            if is_whole[0]:
                self._inputs = [standardise(x[0], s) for x, s in zip(inputs, self._scaling, strict=True)]
        for trace in self._traces:
            trace.forget()
