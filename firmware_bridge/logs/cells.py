"""What a table's cells hold: numbers and times, in any common spelling."""

import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from itertools import islice

NUMBERS_TO_FIND_DECIMAL_MARK = 5000  # whole ones do not count, since a log may begin with a long rest

_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "null", "none"}
_DIGIT_SPACING = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
# 1,234,567.8 and 1.234,5. With no `rest`, the mark may as well be a decimal one.
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(?P<mark>[.,])\d{3}(?P<rest>(\1\d{3})*((?!\1)[.,]\d*)?)")
_FRACTION = re.compile(r"[^:]*(?P<mark>[.,])\d+([eE][+-]?\d+)?")
# WitMotion's programs write the milliseconds after a third colon.
_SECONDS = re.compile(r"(?P<whole>:\d\d?:\d\d?)(?:[.,](?P<fraction>\d+)|:(?P<ms>\d{1,3}))?")


def plain(cell: str) -> str:
    """In lower case, with µ as u. WitMotion's programs write ʯ for it."""
    return unicodedata.normalize("NFKC", cell).lower().replace("μ", "u").replace("ʯ", "u").strip()


def decimal_mark(cells: Iterable[str], delimiter: str) -> str:
    """The decimal mark that these cells show, or "" if they leave `1,234` open to two readings."""
    fractions = filter(None, map(_FRACTION.fullmatch, map(str.strip, cells)))
    certain, doubtful = set[str](), set[str]()
    for number in islice(fractions, NUMBERS_TO_FIND_DECIMAL_MARK):
        thousands = _THOUSANDS.fullmatch(number[0])
        (doubtful if thousands and thousands["mark"] == number["mark"] else certain).add(number["mark"])
    if certain:
        return certain.pop() if len(certain) == 1 else ""
    if delimiter == ";" and doubtful == {","}:
        return ","
    # Where 1.234 means a thousand and more, spreadsheets separate their cells by semicolons or tabs.
    return "" if "," in doubtful or (doubtful and delimiter in ";\t") else "."


def parse_number(cell: str, mark: str) -> float:
    """A cell's number, or NaN if it holds none. The ValueError for anything else says what is wrong."""
    text = _DIGIT_SPACING.sub("", plain(cell).replace("−", "-"))
    if (thousands := _THOUSANDS.fullmatch(text)) and (thousands["rest"] or thousands["mark"] != mark):
        if not (mark or thousands["rest"]):
            raise ValueError(
                "could have a decimal mark or a thousands mark. "
                "Save the table with commas between cells, decimal points and no thousands marks"
            )
        text = text.replace(thousands["mark"], "")
    try:
        return math.nan if text in _NO_VALUE else float(text.replace(",", "."))
    except ValueError:
        raise ValueError("is not a number. Write a plain one, with any unit in the header") from None


def parse_time(cell: str) -> float:
    """Unix seconds. The zone is UTC unless it gives an offset. A time alone counts from midnight."""
    if not (seconds := _SECONDS.search(cell)):  # 05:09.3 could be in minutes or in hours
        raise ValueError("is not a time. Write seconds, or a date and time such as 2026-01-31 13:05:09.25")
    fraction = int(seconds["ms"]) / 1000 if seconds["ms"] else float(f"0.{seconds['fraction'] or 0}")
    return _whole_seconds(cell.replace(seconds[0], seconds["whole"])) + fraction


@lru_cache(maxsize=1)  # dateutil is slow, and a log has many rows in each second
def _whole_seconds(cell: str) -> float:
    from dateutil import parser

    # dateutil would read UTC+1 as −1, like POSIX, and the M of P.M. as a zone.
    text = re.sub(r"_|(UTC|GMT)(?=[+-])", " ", plain(cell).upper().replace(".M.", "M"))
    # A date is in doubt if it reads differently with its day first and with its year or month first.
    orders = [False] if re.match(r"\d{4}", text) else [True] if re.match(r"\d+\.\d", text) else [True, False]
    try:
        first, *others = {
            parser.parse(text, default=datetime(1970, 1, 1), dayfirst=day, yearfirst=not day, tzinfos=_offset)
            for day in orders
        }
        unix_s = first.timestamp()
    except (ValueError, ArithmeticError):
        raise ValueError("is not on the calendar. Write it like 2026-01-31 13:05:09+01:00") from None
    if others:
        raise ValueError("could be read as more than one date. Write the year first, as in 2026-01-31")
    return unix_s


def _offset(zone: str | None, offset_s: int | None) -> int:
    if zone and offset_s is None:
        raise ValueError  # a name such as IST stands for several zones
    return offset_s or 0
