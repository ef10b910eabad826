"""What a table's header says: which column is which, and in what unit."""

import math
import re
from functools import cache
from typing import NamedTuple

from firmware_bridge.logs.cells import plain

STANDARD_GRAVITY = 9.80665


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
TRANSMITTERS = "access points"  # in place of a name: every column that holds one transmitter's strengths
MAC = r"[0-9a-f]{2}(?:[:.-]?[0-9a-f]{2}){5}"


def _axes(letter: str, quantity: str) -> dict[str, tuple[str, ...]]:
    return {letter + axis: (f"(?:{quantity})[ _.]?{axis}",) for axis in "xyz"}


_ELAPSED = "seconds[ _]?elapsed"  # Sensor Logger's, beside a `time` in nanoseconds
# Patterns, tried in turn after the column's own name.
_OTHER_NAMES = {
    "t": (_ELAPSED, "time", "timestamp", "date[ _]?time"),
    "heading": ("yaw", "theta"),
    "address": ("bssid", "mac"),
    "dbm": ("rssi",),
    "hpa": ("pressure", "pa", "kpa", "mbar"),
    "device": ("device[ _]?name",),
    **_axes("m", "[bh]|mag|magnetometer|magnetic(?:[ _]field)?"),
    **_axes("a", "acc|accel|accelerometer|(?:linear_)?acceleration"),  # ROS's name has gravity in it
    **_axes("g", "as|gyro?|gyroscope|angular[ _]velocity"),
}
_UNITS_OF_NAMES = {_ELAPSED: "s", "pa": "pa", "kpa": "kpa"}
_UNIT = r"(?:\s*[\[(](?P<bracketed>.*)[\])]|(?:\s+in\s+|[\s_/]+)(?P<suffix>.+))?"
_TRANSMITTER = re.compile(
    rf"(?:rssi?[ _]?)?(?P<mac>{MAC})(?:[ _]?rssi?)?"
    r"|(?P<numbered>(?:w?ap|mac|bssid|beacon|rssi?)[ _#-]?\d+)(?:[ _]?rssi?)?"
    r"|(?P<lettered>w?ap[ _-](?![xyz]\b|count|id\b|name|mac)\w[\w -]*?)(?=$| ?[\[(])"
    r"|(?P<named>(?!rssi?\b|signal|level|noise|tx)[^\[(]+?)(?= ?[\[(_]dbm)"
)


class Column(NamedTuple):
    position: int
    unit: str  # as the header spells it, in lower case; "" if it names none
    name: str  # as the header spells it, without the unit


def unit_in(cell: str) -> str:
    """A unit as `UNITS` spells it: `[m/s²]` is `m/s2`."""
    return re.sub(r"[\s^()\[\]]", "", plain(cell)).replace("_", "/")


def find_columns(header: list[str], name: str) -> list[Column]:
    """The cells of a header that stand for `name`: by that very name if there are any, else by another."""
    cells = [plain(cell).lstrip("#% ") for cell in header]
    if name == TRANSMITTERS:
        return _transmitters(cells)
    if "_" in name:  # a setting, such as rate_hz, whose name holds its unit
        return [
            Column(n, "", name)
            for n, cell in enumerate(cells)
            if re.findall(r"[^\W_]+", cell) == name.split("_")
        ]
    spellings = (name, *_OTHER_NAMES.get(name, ()))
    if name in ("x", "y", "mx", "my", "mz") and _has_bare_field(cells):
        spellings = (*spellings, name[1]) if name[0] == "m" else ()
    return next(filter(None, (_spelt(cells, name, spelling) for spelling in spellings)), [])


def _spelt(cells: list[str], name: str, spelling: str) -> list[Column]:
    found = []
    for position, match in enumerate(map(_pattern(spelling).fullmatch, cells)):
        if match:
            unit = unit_in(match["bracketed"] or match["suffix"] or "")
            # Brackets always hold a unit, but `x_error` is another column.
            if not match["suffix"] or unit in UNITS.get(name, ()):
                found.append(Column(position, unit or _UNITS_OF_NAMES.get(spelling, ""), match["name"]))
    return found


@cache
def _pattern(spelling: str) -> re.Pattern[str]:
    return re.compile(f"(?P<name>{spelling}){_UNIT}")


def _has_bare_field(cells: list[str]) -> bool:
    """Whether x, y and z are no position: their unit says so, or Sensor Logger wrote them."""
    z = _spelt(cells, "mz", "z")
    return bool(z) and (z[0].unit in ("ut", "nt", "gauss") or bool(_spelt(cells, "t", _ELAPSED)))


def _transmitters(cells: list[str]) -> list[Column]:
    found = [
        Column(position, "dbm", match[match.lastgroup or 0])
        for position, cell in enumerate(cells)
        if (match := _TRANSMITTER.match(cell)) and unit_in(cell[match.end() :]) in ("", "dbm", "/dbm")
    ]
    return found if len(found) > 1 else []
