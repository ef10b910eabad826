"""Recording the turn on the spot from which a magnetometer's iron is fitted."""

import logging
import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import numpy as np
from tqdm import tqdm

from agent.config import Stream
from firmware_bridge.attitude import LEVEL_DEG, tilt_deg
from firmware_bridge.device import Chunk
from firmware_bridge.devices.witmotion.decoder import WitMotionDecoder
from firmware_bridge.devices.witmotion.iron import Z_UP, Iron, Vector
from firmware_bridge.devices.witmotion.live import WitMotion
from firmware_bridge.devices.witmotion.log import read_log
from firmware_bridge.devices.witmotion.settings import WitMotionSettings
from firmware_bridge.errors import UserError
from firmware_bridge.readings import AT_ORIGIN, Inertial, Magnetic, Reading

log = logging.getLogger(__name__)

TURN_DEGREES = 380  # a little over a circle, for the gyroscope's error
MAX_TURN_S = 120.0


def choose_magnetometer(streams: list[Stream], name: str | None) -> WitMotionSettings:
    sensors = [stream.settings for stream in streams if isinstance(stream.settings, WitMotionSettings)]
    if not sensors:
        raise UserError('There is no magnetometer to calibrate. Add a [[sensor]] with kind = "witmotion".')
    chosen = [sensor for sensor in sensors if name in (None, sensor.name)]
    if len(chosen) != 1:
        raise UserError(f"Choose a sensor with --name: {', '.join(repr(sensor.name) for sensor in sensors)}.")
    return chosen[0]


def record_turn(settings: WitMotionSettings) -> tuple[np.ndarray, Vector]:
    """The uncorrected (n, 3) field in the sensor's axes, and which way is up along them."""
    decoder = WitMotionDecoder(msgspec.structs.replace(settings, iron=Iron(), mount=AT_ORIGIN))
    if settings.file:  # all of it: a log's rate may be a guess, and with it the angle
        chunks = read_log(settings, Path(settings.file), None, Counter())
        readings = [reading for chunk in chunks for reading in decoder.decode(chunk)]
    else:
        with closing(WitMotion(settings)) as sensor:
            readings = _one_turn(reading for chunk in _listen(sensor) for reading in decoder.decode(chunk))
    fields = [reading.field_ut for reading in readings if isinstance(reading, Magnetic)]
    return np.concatenate([np.empty((0, 3)), *fields]), _up([r for r in readings if isinstance(r, Inertial)])


def _one_turn(readings: Iterator[Reading]) -> list[Reading]:
    """Until the gyroscope has seen a full turn, about whichever axis, or Ctrl-C."""
    heard, turned_rad, last_t = [], np.zeros(3), math.nan
    log.info("Turn the robot slowly on the spot, through one full circle.")
    with (
        suppress(KeyboardInterrupt),
        tqdm(total=TURN_DEGREES, bar_format="turned {n}° {bar}", leave=False, disable=None) as bar,
    ):
        for reading in readings:
            heard.append(reading)
            if isinstance(reading, Inertial):
                turned_rad += np.nan_to_num(np.diff(reading.t, prepend=last_t)) @ reading.rotation
                last_t = reading.t[-1]
                degrees = round(math.degrees(math.hypot(*turned_rad)))
                if degrees >= TURN_DEGREES:
                    break
                bar.update(degrees - bar.n)
    return heard


def _up(motion: list[Inertial]) -> Vector:
    mean = Inertial.join(motion).acceleration.mean(axis=0) if motion else np.zeros(3)
    if not tilt_deg(mean) >= LEVEL_DEG:  # level, or unknown
        return Z_UP
    x, y, z = (mean / np.linalg.norm(mean)).round(3).tolist()
    return x, y, z


def _listen(sensor: WitMotion) -> Iterator[Chunk]:
    deadline = time.monotonic() + MAX_TURN_S
    while (left_s := deadline - time.monotonic()) > 0:
        if chunk := sensor.read(left_s):
            yield chunk


def iron_setting(iron: Iron) -> str:
    matrix, up = [list(row) for row in iron.matrix], f", up = {list(iron.up)}" * (iron.up != Z_UP)
    return f"iron = {{ offset_ut = {list(iron.offset_ut)}, matrix = {matrix}{up} }}"
