"""What the cells of a table mean: column names with their units, and numbers in any common spelling."""

import math
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

STANDARD_GRAVITY = 9.80665


def _units(spellings: dict[str, float]) -> dict[str, float]:
    return {spelling: size for group, size in spellings.items() for spelling in group.split()}


# How many of each unit make one of ours. Dividing by these turns whole milliseconds into the very
# floats that the same times written in seconds give.
_TIME = _units({"s sec secs seconds": 1, "ms msec millis milliseconds": 1e3, "min minutes": 1 / 60})
_TIME |= _units({"us usec micros microseconds": 1e6, "ns nsec nanos nanoseconds": 1e9})
_LENGTH = _units({"m metres meters": 1, "cm": 1e2, "mm": 1e3, "ft feet": 1 / 0.3048, "in inches": 1 / 0.0254})
_ANGLE = _units({"rad radians": 1, "deg degree degrees °": math.degrees(1)})
_FIELD = _units({"ut microtesla": 1, "nt nanotesla": 1e3, "mt millitesla": 1e-3, "t tesla": 1e-6})
_FIELD |= _units({"g gs gauss": 1e-2, "mg mgauss milligauss": 10})
_ACCELERATION = _units({"m/s2 m/s/s mps2 ms2": 1, "g": 1 / STANDARD_GRAVITY, "mg": 1e3 / STANDARD_GRAVITY})
_ROTATION = _units({"rad/s rads radps": 1, "deg/s °/s degs dps": math.degrees(1)})
_PRESSURE = _units({"hpa mbar mb millibar": 1, "pa pascal": 100, "kpa": 0.1, "bar": 1e-3})

# The columns that hold numbers. Any other holds text.
UNITS = {
    **dict.fromkeys(("t", "start"), _TIME),
    **dict.fromkeys(("x", "y", "sigma"), _LENGTH),
    **dict.fromkeys(("heading", "yaw"), _ANGLE),
    **dict.fromkeys(("mx", "my", "mz"), _FIELD),
    **dict.fromkeys(("ax", "ay", "az"), _ACCELERATION),
    **dict.fromkeys(("gx", "gy", "gz"), _ROTATION),
    "dbm": {"dbm": 1.0},
    "hpa": _PRESSURE,
}
_OTHER_NAMES = {
    "t": ("time", "timestamp"),
    "heading": ("yaw", "theta"),
    "address": ("bssid", "mac"),
    "dbm": ("rssi",),
    "hpa": ("pressure", "pa", "kpa", "mbar"),
}
_OTHER_UNITS = {"pa": "pa", "kpa": "kpa"}  # of the other names that are units themselves
_NAME_AND_UNIT = re.compile(r"([a-z]+)(?:\s*[\[(](.*)[\])]|(?:\s+in\s+|[\s_/]+)(.+))?")


class Column(NamedTuple):
    position: int
    unit: str  # as the header spells it, in lower case; "" if it names none


def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).lower().replace("μ", "u").strip()


def unit_in(cell: str) -> str:
    """A unit as `UNITS` spells it: `[m/s²]` is `m/s2`."""
    return re.sub(r"[\s^()\[\]]", "", _plain(cell)).replace("_", "/")


def find_columns(header: list[str], name: str) -> list[Column]:
    """The cells of a header that stand for `name`: by that very name if there are any, else by another."""
    if "_" in name:  # a setting, such as rate_hz, whose name holds its unit
        return [
            Column(n, "")
            for n, cell in enumerate(header)
            if re.sub(r"\W+", "_", _plain(cell)).strip("_") == name
        ]
    parts = [_NAME_AND_UNIT.fullmatch(_plain(cell).lstrip("#% ")) for cell in header]
    for spelling in (name, *_OTHER_NAMES.get(name, ())):
        found = []
        for position, match in enumerate(parts):
            if match and match[1] == spelling:
                unit = unit_in(match[2] or match[3] or "")
                # Brackets always hold a unit, but `x_error` is another column.
                if not match[3] or unit in UNITS.get(name, ()):
                    found.append(Column(position, unit or _OTHER_UNITS.get(spelling, "")))
        if found:
            return found
    return []


_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "null", "none"}
_DIGIT_SPACING = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_GROUPED = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_FRACTION = re.compile(r"([.,])\d+(?:[eE][+-]?\d+)?$")


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """The decimal mark that these cells show, or "" if they leave `1,234` open to two readings."""
    marks: set[str] = set()
    undecided: set[str] = set()
    for cell in map(str.strip, cells):
        if fraction := _FRACTION.search(cell):
            mark = fraction[1]
            (undecided if _GROUPED[mark].fullmatch(cell) else marks).add(mark)
    if marks:
        return marks.pop() if len(marks) == 1 else ""
    if "," not in undecided:
        return "."
    return "," if delimiter == ";" and "." not in undecided else ""


def parse_number(cell: str, mark: str) -> float:
    """A cell's number, or NaN if it holds none. The ValueError for anything else says what is wrong."""
    text = _DIGIT_SPACING.sub("", _plain(cell).replace("−", "-"))
    if text in _NO_VALUE:
        return math.nan
    if ambiguous := _AMBIGUOUS.fullmatch(text):
        if not mark:
            raise ValueError("could have a decimal mark or a thousands mark. Use decimal points throughout")
        grouping = "" if ambiguous[1] == mark else ambiguous[1]
    else:
        grouping = next((each for each, pattern in _GROUPED.items() if pattern.fullmatch(text)), "")
    try:
        return float(text.replace(grouping, "").replace(",", "."))
    except ValueError:
        raise ValueError("is not a number. Write a plain one, with any unit in the header") from None
