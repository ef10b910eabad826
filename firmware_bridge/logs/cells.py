"""What a table's cells hold: numbers and times, in any common spelling."""

import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime

_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "null", "none"}
_DIGIT_SPACING = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_GROUPED = {
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_AMBIGUOUS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_FRACTION = re.compile(r"([.,])\d+(?:[eE][+-]?\d+)?$")

_TIME = re.compile(
    r"(?:(?P<date>\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}),?[ t_]+)?"
    r"(?P<hour>\d{1,2}):(?P<minute>\d{1,2}):(?P<second>\d{1,2})"
    r"(?:[.,](?P<fraction>\d+)|:(?P<ms>\d{1,3}))? ?(?P<half>[ap]m)? ?(?:z|utc|(?P<zone>[+-]\d\d(?::?\d\d)?))?"
)


def plain(cell: str) -> str:
    """In lower case, with µ as u. WitMotion's programs write ʯ for it."""
    return unicodedata.normalize("NFKC", cell).lower().replace("μ", "u").replace("ʯ", "u").strip()


def may_show_decimal_mark(cell: str) -> bool:
    return ("." in cell or "," in cell) and not is_clock_time(cell)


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
    if delimiter == ";" and undecided == {","}:
        return ","
    # Where 1.234 means a thousand and more, spreadsheets separate their cells by semicolons or tabs.
    return "" if "," in undecided or (undecided and delimiter in ";\t") else "."


def parse_number(cell: str, mark: str) -> float:
    """A cell's number, or NaN if it holds none. The ValueError for anything else says what is wrong."""
    text = _DIGIT_SPACING.sub("", plain(cell).replace("−", "-"))
    if text in _NO_VALUE:
        return math.nan
    if ambiguous := _AMBIGUOUS.fullmatch(text):
        if not mark:
            raise ValueError(
                "could have a decimal mark or a thousands mark. "
                "Save the table with commas between cells, decimal points and no thousands marks"
            )
        grouping = "" if ambiguous[1] == mark else ambiguous[1]
    else:
        grouping = next((each for each, pattern in _GROUPED.items() if pattern.fullmatch(text)), "")
    try:
        return float(text.replace(grouping, "").replace(",", "."))
    except ValueError:
        raise ValueError("is not a number. Write a plain one, with any unit in the header") from None


def is_clock_time(cell: str) -> bool:
    return ":" in cell


def parse_time(cell: str) -> float:
    """A date and time as Unix seconds, in UTC unless it names a zone. A time alone counts from midnight."""
    if not (time := _TIME.fullmatch(plain(cell))):
        raise ValueError("is not a time. Write seconds, or a date and time such as 2026-01-31 13:05:09.25")
    year, month, day = _date(time["date"] or "1970-01-01")
    hour = int(time["hour"]) % 12 + 12 * (time["half"] == "pm") if time["half"] else int(time["hour"])
    clock = f"{hour:02}:{time['minute']:0>2}:{time['second']:0>2}{time['zone'] or 'Z'}"
    try:
        whole = datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{clock}").timestamp()
    except ValueError:
        raise ValueError("is not on the calendar or the clock. Correct it") from None
    return whole + (int(time["ms"]) / 1000 if time["ms"] else float(f"0.{time['fraction'] or 0}"))


def _date(text: str) -> tuple[int, int, int]:
    first, second, third = map(int, re.split("[-/.]", text))
    if first > 999:
        return first, second, third
    if third > 999 and ("." in text or first > 12 or first == second):
        return third, second, first
    if third > 999 and second > 12:
        return third, first, second
    raise ValueError("could be read as more than one date. Write the year first, as in 2026-01-31")
