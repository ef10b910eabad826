"""The running state of any published method."""

import math
from collections.abc import Callable

import msgspec
import numba
import numpy as np

from firmware_bridge.readings import Images, Reading
from models.network import Network
from models.senses.published.answers import Answer, Calibration
from models.senses.published.taps import CsiImages, CsiTap, FieldTap, Tap, Views, ViewsTap, inputs_at
from models.senses.sense import FeatureRows, Features, Measurement, Persistence, Sense, SenseModel, Window
from models.site.prior import Site

INPUT_LIMIT = np.float32(5)  # standard deviations; it sets the step of the int8 inputs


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


class PublishedSense(Sense):
    telling_m = 0.2

    def __init__(self, model: SenseModel, site: Site) -> None:
        self._site = site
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
        self.period_s = 1 / max(link.rate_hz for link in settings.sensors.csi.used)
        self.persistence = Persistence(0.0, settings.calibration.memory_s)
        self._outputs = int(np.prod(self._network.output["shape"]))
        self._has_heard, self._newest_t = False, -math.inf

    def hear(self, reading: Reading) -> None:
        for tap in self._taps:
            if isinstance(reading, tap.reads):
                tap.hear(reading[-1:] if isinstance(reading, Images) else reading)
                self._has_heard = True

    def take_features(self, now: float) -> FeatureRows:
        """One row: the network's output for the newest window, and then that window's amplitudes."""
        if not (self._has_heard and (inputs := self._newest_inputs())):
            return {}
        row = np.concatenate([self._network(*inputs), inputs[0].ravel()])
        return {0: (np.array([self._newest_t - self._lag_s]), row[None])}

    def differ(self, newest: Features, pooled: Features) -> bool:
        shape = self._network.inputs[0]["shape"][1:]
        images = (features[0][self._outputs :].reshape(shape) for features in (newest, pooled))
        return bool(amplitude_change(*images) > self._settings.still_distance)

    def measure(self, window: Window) -> Measurement:
        settings, output = self._settings, window.features[0][: self._outputs]
        measurement = settings.answer.measurement(output, settings.calibration, self._site)
        measurement.answer = settings.answer.decode(output)
        return measurement

    def _newest_inputs(self) -> list[np.ndarray]:
        self._has_heard, standardised = False, []
        newest_t = max((trace.t.item(-1) for trace in self._traces if len(trace.t)), default=-math.inf)
        if newest_t > self._newest_t:
            self._newest_t = newest_t
            inputs, is_whole = inputs_at(self._taps, np.array([newest_t]))
            if is_whole[0]:
                standardised = [standardise(x[0], s) for x, s in zip(inputs, self._scaling, strict=True)]
        for trace in self._traces:
            trace.forget()
        return standardised
