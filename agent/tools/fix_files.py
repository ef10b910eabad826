"""Fixes as lines of a file: JSON, CSV, or the TUM trajectory format."""

import csv
import io
import math
from collections.abc import Iterable, Iterator

import msgspec

from agent.estimator.fix import Fix
from agent.survey.take import TakeInfo
from firmware_bridge.logs.formulas import guarded, guarded_floor

CSV_FIX_COLUMNS = ("t", "state", "x", "y", "heading", "radius95")
CSV_COLUMNS = ("visit", "take", *CSV_FIX_COLUMNS, "place", "sensors", "bundle", "frame", "simulated")


def json_line(fix: Fix, take: TakeInfo) -> str:
    labels = {"visit": take.visit, "take": take.name} | ({"simulated": True} if take.simulated else {})
    return msgspec.json.encode(msgspec.to_builtins(fix) | labels).decode() + "\n"


def csv_line(fix: Fix, take: TakeInfo, has_floors: bool = False) -> str:
    cells = [take.visit, take.name, *(getattr(fix, column) for column in CSV_FIX_COLUMNS)]
    cells += [
        fix.place or "",
        " ".join(fix.sensors),
        fix.bundle,
        fix.frame,
        int(take.simulated or fix.simulated is True),
    ]
    cells = [guarded(cell) if isinstance(cell, str) else cell for cell in cells]
    if has_floors:
        cells.append(guarded_floor(fix.floor or ""))
    line = io.StringIO()
    # Text is always quoted, or a spreadsheet that splits at semicolons would start a cell inside a name.
    csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
    return line.getvalue()


def tum_line(fix: Fix, take: TakeInfo) -> str:
    """The format has no unknowns: a lost fix is left out, and an unknown heading is written as 0."""
    if fix.x is None:
        return ""
    half_turn = (fix.heading or 0.0) / 2
    return f"{fix.t:.6f} {fix.x} {fix.y} 0 0 0 {math.sin(half_turn):.6f} {math.cos(half_turn):.6f}\n"


def fix_lines(format_: str, fixes: Iterable[tuple[Fix, TakeInfo]], has_floors: bool) -> Iterator[str]:
    """A file in the format jsonl, csv or tum."""
    if format_ == "csv":
        yield ",".join([*CSV_COLUMNS, *["floor"] * has_floors]) + "\r\n"
        yield from (csv_line(fix, take, has_floors) for fix, take in fixes)
    elif format_ == "tum":
        yield "# t x y z qx qy qz qw\n"
        floor = None
        for fix, take in fixes:
            if fix.floor and fix.floor != floor:  # it has no column for one, and a floor's height is unknown
                floor = fix.floor
                yield f"# floor {floor}\n"
            yield tum_line(fix, take)
    else:
        yield from (json_line(fix, take) for fix, take in fixes)
