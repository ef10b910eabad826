"""The units that each column may have, and the values that are plausible in ours."""

import math
import re

from firmware_bridge.logs.cells import plain

STANDARD_GRAVITY = 9.80665
FIELD_RANGE_UT = (5.0, 200.0)  # the Earth's is 22 to 67
GRAVITY_RANGE_M_S2 = (3.0, 30.0)
PRESSURE_RANGE_HPA = (300.0, 1500.0)  # from the highest summit to the deepest mine
MAX_TURN_RAD_S = 10.0
MAX_WRAPPED_RAD = 2 * math.pi + 0.01


def _units(spellings: dict[str, float]) -> dict[str, float]:
    return {spelling: size for group, size in spellings.items() for spelling in group.split()}


# How many of each unit make one of ours. Dividing by these turns whole milliseconds into the very
# floats that the same times written in seconds give.
_TIME = _units({"s sec secs seconds": 1, "ms msec millis milliseconds": 1e3, "min minutes": 1 / 60})
_TIME |= _units({"us usec micros microseconds": 1e6, "ns nsec nanos nanoseconds": 1e9, "d days": 1 / 86_400})
_LENGTH = _units({"m metres meters": 1, "cm": 1e2, "mm": 1e3, "ft feet": 1 / 0.3048, "in inches": 1 / 0.0254})
_ANGLE = _units({"rad radians": 1, "deg degree degrees °": math.degrees(1)})
_FIELD = _units({"ut microtesla": 1, "nt nanotesla": 1e3, "mt millitesla": 1e-3, "t tesla": 1e-6})
_FIELD |= _units({"g gs gauss": 1e-2, "mg mgauss milligauss": 10})
_ACCELERATION = _units({"m/s2 m/s/s mps2 ms2": 1, "g": 1 / STANDARD_GRAVITY, "mg": 1e3 / STANDARD_GRAVITY})
_ROTATION = _units({"rad/s rads radps": 1, "deg/s °/s degs dps": math.degrees(1)})
_PRESSURE = _units({"hpa mbar mb millibar": 1, "pa pascal": 100, "kpa": 0.1, "bar": 1e-3})

TIMES = ("t", "start")
# The columns that hold numbers. Any other holds text.
UNITS = {
    **dict.fromkeys(TIMES, _TIME),
    **dict.fromkeys(("x", "y", "sigma"), _LENGTH),
    **dict.fromkeys(("heading", "yaw"), _ANGLE),
    **dict.fromkeys(("mx", "my", "mz"), _FIELD),
    **dict.fromkeys(("ax", "ay", "az"), _ACCELERATION),
    **dict.fromkeys(("gx", "gy", "gz"), _ROTATION),
    "dbm": {"dbm": 1.0},
    "hpa": _PRESSURE,
}


def unit_in(cell: str) -> str:
    """A unit as `UNITS` spells it: `[m/s²]` is `m/s2`."""
    return re.sub(r"[\s^()\[\]]", "", plain(cell)).replace("_", "/")
