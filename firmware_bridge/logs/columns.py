"""What a table's header says: which column is which, and in what unit."""

import re
from typing import NamedTuple

from firmware_bridge.logs.cells import plain
from firmware_bridge.logs.units import UNITS, unit_in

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


def find_columns(header: list[str], name: str) -> list[Column]:
    """The cells of a header that stand for `name`: by that very name if there are any, else by another."""
    cells = [plain(cell).lstrip("#% ") for cell in header]
    if name == TRANSMITTERS:
        return _transmitters(cells)
    if "_" in name:  # a setting, such as rate_hz, whose name holds its unit
        spelt = re.compile(r"[\W_]*" + name.replace("_", r"[\W_]+") + r"[\W_]*")
        return [Column(position, "", name) for position, cell in enumerate(cells) if spelt.fullmatch(cell)]
    spellings = (name, *_OTHER_NAMES.get(name, ()))
    if name in ("x", "y", "mx", "my", "mz") and _has_bare_field(cells):
        spellings = (*spellings, name[1]) if name[0] == "m" else ()
    return next(filter(None, (_spelt(cells, name, spelling) for spelling in spellings)), [])


def _spelt(cells: list[str], name: str, spelling: str) -> list[Column]:
    found = []
    for position, match in enumerate(map(re.compile(f"(?P<name>{spelling}){_UNIT}").fullmatch, cells)):
        if match:
            unit = unit_in(match["bracketed"] or match["suffix"] or "")
            # Brackets always hold a unit, but `x_error` is another column.
            if not match["suffix"] or unit in UNITS.get(name, ()):
                found.append(Column(position, unit or _UNITS_OF_NAMES.get(spelling, ""), match["name"]))
    return found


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
