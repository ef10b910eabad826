"""Times as people type them, and as we print them: on this machine's local clock."""

import re
import warnings
from datetime import datetime, timedelta
from typing import NamedTuple

from dateutil import parser

from firmware_bridge.errors import UserError

MOST_CHARACTERS = 100
DAYS_AGO = {"today": 0, "yesterday": 1}


class Span(NamedTuple):
    """Unix seconds."""

    start: float
    end: float

    def distance_to(self, other: "Span") -> float:
        return max(self.start - other.end, other.start - self.end, 0.0)

    def widened(self, before_s: float, after_s: float) -> "Span":
        return Span(self.start - before_s, self.end + after_s)


def spans_meant(text: str, now: datetime) -> list[Span]:
    """The likeliest first. 14:32 lasts a minute, and 5/3 may be in March or in May."""
    try:
        with warnings.catch_warnings(action="error"):  # an unknown time zone is only warned of
            return list(dict.fromkeys(_spans(" ".join(text.split()), now)))
    except (ValueError, ArithmeticError, OSError, Warning):
        raise UserError(
            f"{text[:MOST_CHARACTERS]!r} is not a time. Write it like 14:32, 2:32pm or '2027-03-05 14:32:10'."
        ) from None


def _spans(text: str, now: datetime) -> list[Span]:
    if len(text) > MOST_CHARACTERS:
        raise ValueError
    if text.lower() == "now":
        return [Span(now.timestamp(), now.timestamp())]
    if re.fullmatch(r"@?\d{10}(\.\d+)?", text):  # a fix's `t`
        return [Span(t := float(text.lstrip("@")), t)]
    day, is_day_named = now.replace(hour=0, minute=0, second=0, microsecond=0), False
    if word := re.search(rf"\b({'|'.join(DAYS_AGO)})\b", text, re.IGNORECASE):
        day, is_day_named = day - timedelta(DAYS_AGO[word[0].lower()]), True
        text = text.replace(word[0], "").strip(" ,")
    text = re.sub(r"(?i)(^|\s)(\d\d?)[.h](\d\d)(?=\s*([ap]\.?m\.?)?$)", r"\1\2:\3", text)  # 14.32 and 14h32
    is_year_first = bool(re.match(r"\d{4}", text))
    orders = [False] if is_year_first else [True, False]
    return [span for day_first in orders for span in _read(text, day, day_first, is_day_named, now)]


def _read(text: str, day: datetime, day_first: bool, is_day_named: bool, now: datetime) -> list[Span]:
    """What was typed is whatever comes out alike with two different defaults."""
    other_default = datetime(2004, 1 if day.month > 1 else 3, 1 if day.day > 1 else 2, 1, 1, 1)
    moment, other = (parser.parse(text, default=d, dayfirst=day_first) for d in (day, other_default))
    if moment.hour != other.hour:
        raise ValueError
    length_s = 1 if moment.second == other.second else 60
    if moment.timestamp() > now.timestamp() + 60 and not is_day_named and moment.year != other.year:
        is_dated = moment.day == other.day
        moment = moment.replace(year=moment.year - 1) if is_dated else moment - timedelta(1)
    # An hour comes twice when the clocks go back.
    return [Span(t := moment.replace(fold=fold).timestamp(), t + length_s) for fold in (0, 1)]


def clock(t: float) -> str:
    return f"{datetime.fromtimestamp(t):%H:%M:%S}"


def date_and_clock(t: float) -> str:
    return f"{datetime.fromtimestamp(t):%Y-%m-%d %H:%M:%S}"
