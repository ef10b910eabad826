"""Refuses columns whose values cannot be in our units. A unit named in the header is always believed."""

import math
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.logs import units
from firmware_bridge.logs.csv_table import Table
from firmware_bridge.logs.time_series import Columns

MAX_UNIX_S = 1e11  # in milliseconds, every date since 1973 is beyond it
SPREADSHEET_DAYS = (36_526, 73_051)  # its dates from 2000 to 2100, saved as numbers
MAX_SPREADSHEET_STEP_DAYS = 4e-4  # half a minute; in seconds, faster than any of our sensors
MIN_STEPS_TO_JUDGE = 4
MAX_MOTION_STEP_S = 1.5  # between the rows of a motion sensor
SPEED_RANGE_M_S = (0.004, 8.0)
WEAKEST_BARE_FIELD_UT = 15.0  # an accelerometer's table may have the very same header
MAX_PRESSURE_STEP_S = 15.0
TIME_UNITS = "s milliseconds microseconds nanoseconds"


def check_time(table: Table, rows: Columns, max_step_s: float) -> None:
    if table.columns["t"].unit:
        return
    latest = float(np.abs(rows["t"]).max())
    if latest > MAX_UNIX_S:
        _refuse(table, ["t"], f"reaches {latest:.3g}", TIME_UNITS, latest / 2e9)
    step = _usual(np.diff(rows["t"]))
    if step < MAX_SPREADSHEET_STEP_DAYS and SPREADSHEET_DAYS[0] < latest < SPREADSHEET_DAYS[1]:
        _refuse(table, ["t"], f"is {latest:.0f} and advances by {step:.2g} a row", "s days")
    if step > max_step_s:
        _refuse(table, ["t"], f"advances by {step:.4g} a row", TIME_UNITS, 30 * step / max_step_s)


def check_magnetic(table: Table, rows: Columns) -> None:
    if (count := len(set(rows.get("device", ())) - {""})) > 1:
        raise UserError(f"{table.where}: the rows are from {count} devices. Save each one's as a file.")
    check_time(table, rows, MAX_MOTION_STEP_S)

    names, strength = _unlabelled_length(table, rows, ("mx", "my", "mz"), 50)
    if strength < WEAKEST_BARE_FIELD_UT and table.columns["mx"].name == "x":
        cure = "Of Sensor Logger's files, import Magnetometer.csv."
        raise UserError(f"{table.where}: x, y and z are too small for a magnetic field. {cure}")
    if strength == 0 and len(names) == 3:
        raise UserError(f"{table.where}: the field is zero. Check that the magnetometer was on.")
    # One axis alone may well be weak, but it is not as weak as a whole field in gauss.
    if strength < (units.FIELD_RANGE_UT[0] if len(names) == 3 else 0.7) or strength > units.FIELD_RANGE_UT[1]:
        _refuse(table, names, f"give a field of {strength:.3g}", "uT tesla mT gauss mG nT", strength / 50)

    names, gravity = _unlabelled_length(table, rows, ("ax", "ay", "az"), 50)
    # Near 0 is an acceleration with gravity taken out, which says nothing of the unit.
    if len(names) == 3 and (0.8 < gravity < 1.2 or gravity > units.GRAVITY_RANGE_M_S2[1]):
        _refuse(
            table, names, f"give a gravity of {gravity:.3g}", "m/s2 g mg", gravity / units.STANDARD_GRAVITY
        )

    names, turn = _unlabelled_length(table, rows, ("gx", "gy", "gz"), 99)
    if turn > units.MAX_TURN_RAD_S:
        _refuse(table, names, f"reach {turn:.3g}", "rad/s deg/s")


def check_pressure(table: Table, rows: Columns) -> None:
    check_time(table, rows, MAX_PRESSURE_STEP_S)
    (low, high), hpa = units.PRESSURE_RANGE_HPA, float(np.median(rows["hpa"]))
    if not low <= hpa <= high:
        number = hpa * table.divisor("hpa")
        unit = _likely_unit("hpa", ["hPa", "Pa", "kPa", "bar"], number / 1000)
        if low <= number / units.UNITS["hpa"][unit.lower()] <= high:
            cure = f"It looks like {unit}. Name the column 'pressure [{unit}]'."
        else:
            cure = "Give the barometer's own reading, such as 1013.25, not a height or a difference."
        raise UserError(f"{table.where}: {hpa:.6g} hPa is not the air's pressure. {cure}")


def check_truth(table: Table, rows: Columns) -> None:
    # Waypoints may be far apart in time, so long steps only count against the unit at a snail's pace.
    check_poses(table, rows, MAX_MOTION_STEP_S if _speed(rows) < SPEED_RANGE_M_S[0] else math.inf)


def check_poses(table: Table, rows: Columns, max_step_s: float = MAX_MOTION_STEP_S) -> None:
    check_time(table, rows, max_step_s)
    names = [name for name in "xy" if not table.columns[name].unit]
    if names and (speed := _speed(rows)) > SPEED_RANGE_M_S[1]:
        _refuse(table, names, f"change by {speed:.3g} a second", "m cm mm", speed / 0.5)
    if "heading" in rows and not table.columns["heading"].unit:
        largest = float(np.abs(np.nan_to_num(rows["heading"])).max())
        # Radians that were never wrapped grow large too, but they turn as the path does.
        if largest > units.MAX_WRAPPED_RAD and follows_path(rows, 1) <= follows_path(rows, math.radians(1)):
            _refuse(table, ["heading"], f"reaches {largest:.4g}", "rad degrees")


def _speed(rows: Columns) -> float:
    return _usual(np.hypot(np.diff(rows["x"]), np.diff(rows["y"])) / np.diff(rows["t"]))


def _usual(changes: np.ndarray) -> float:
    """The median of those above zero; NaN if there are too few to tell."""
    return float(np.median(changes[changes > 0])) if (changes > 0).sum() >= MIN_STEPS_TO_JUDGE else math.nan


def follows_path(rows: Columns, radians_per_unit: float) -> float:
    """From 0 to 1, how steady the angle is between the heading and the line of travel."""
    steps = np.diff(rows["x"] + 1j * rows["y"])
    # Doubling the angle makes reversing agree with driving forwards.
    agreement = np.exp(2j * (np.angle(steps) - radians_per_unit * rows["heading"][1:]))
    # The cap keeps a jump, such as one between two sampled blocks, from outweighing the rest.
    longest_m = SPEED_RANGE_M_S[1] * np.median(np.diff(rows["t"])) if len(steps) else 0
    weights = np.minimum(np.abs(steps), longest_m)
    return round(float(np.abs(np.nansum(weights * agreement)) / (weights.sum() or 1)), 2)


def _unlabelled_length(
    table: Table, rows: Columns, axes: Sequence[str], percentile: float
) -> tuple[list[str], float]:
    """The axes that name no unit, and a percentile of the length of their vector; NaN if there are none."""
    names = [name for name in axes if name in rows and not table.columns[name].unit]
    lengths = np.hypot.reduce([rows[name] for name in names], initial=0.0) if names else np.empty(0)
    lengths = lengths[np.isfinite(lengths)]
    return names, float(np.percentile(lengths, percentile)) if len(lengths) else math.nan


def _likely_unit(column: str, candidates: list[str], times_usual: float) -> str:
    """The unit in which a usual value would be written as about this many times itself."""
    sizes = {unit: units.UNITS[column][unit.lower()] for unit in candidates}
    return min(sizes, key=lambda unit: abs(math.log((abs(times_usual) or 1) / sizes[unit])))


def _refuse(
    table: Table, names: Sequence[str], symptom: str, choices: str, times_usual: float = 1
) -> NoReturn:
    """`choices` lists our unit, and then those that it may have been mistaken for."""
    ours, *others = choices.split()
    likely = _likely_unit(names[0], others, times_usual)
    raise UserError(
        f"{table.where}: {', '.join(names)} {symptom}, which looks like {likely}. "
        f"Name the unit in the header, as in '{names[0]} [{likely}]' or '{names[0]} [{ours}]'."
    )
