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
from firmware_bridge.device import Chunk
from firmware_bridge.devices.witmotion.decoder import WitMotionDecoder
from firmware_bridge.devices.witmotion.iron import Iron
from firmware_bridge.devices.witmotion.live import WitMotion
from firmware_bridge.devices.witmotion.log import read_log
from firmware_bridge.devices.witmotion.settings import WitMotionSettings
from firmware_bridge.errors import UserError
from firmware_bridge.readings import AT_ORIGIN, Inertial, Magnetic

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


def record_turn(settings: WitMotionSettings) -> np.ndarray:
    """The uncorrected (n, 3) field in the sensor's axes, until the gyroscope sees a full turn, or Ctrl-C."""
    decoder = WitMotionDecoder(msgspec.structs.replace(settings, iron=Iron(), mount=AT_ORIGIN))
    fields = [np.empty((0, 3))]
    if settings.file:  # all of it: a log's rate may be a guess, and with it the angle
        chunks = read_log(settings, Path(settings.file), None, Counter())
        fields += [r.field_ut for chunk in chunks for r in decoder.decode(chunk) if isinstance(r, Magnetic)]
        return np.concatenate(fields)

    turned_rad, last_t = 0.0, math.nan
    with closing(WitMotion(settings)) as sensor, suppress(KeyboardInterrupt):
        log.info("Turn the robot slowly on the spot, through one full circle.")
        with tqdm(total=TURN_DEGREES, bar_format="turned {n}° {bar}", leave=False, disable=None) as bar:
            for reading in (reading for chunk in _listen(sensor) for reading in decoder.decode(chunk)):
                if isinstance(reading, Magnetic):
                    fields.append(reading.field_ut)
                elif isinstance(reading, Inertial):
                    turned_rad += np.nansum(reading.rotation[:, 2] * np.diff(reading.t, prepend=last_t))
                    last_t = reading.t[-1]
                    degrees = round(abs(math.degrees(turned_rad)))
                    if degrees >= TURN_DEGREES:
                        break
                    bar.update(degrees - bar.n)
    return np.concatenate(fields)


def _listen(sensor: WitMotion) -> Iterator[Chunk]:
    deadline = time.monotonic() + MAX_TURN_S
    while (left_s := deadline - time.monotonic()) > 0:
        if chunk := sensor.read(left_s):
            yield chunk


def iron_setting(iron: Iron) -> str:
    return f"iron = {{ offset_ut = {list(iron.offset_ut)}, matrix = {[list(row) for row in iron.matrix]} }}"
