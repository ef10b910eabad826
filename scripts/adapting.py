"""Measure `wayfix adapt` through the command line, and write its rows in docs/accuracy.md.

    python -m scripts.adapting WORK_FOLDER [CHECK ...]

It shares its work folder with scripts.accuracy.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from scripts.accuracy import adapted, evaluated, trained
from scripts.datasets import survey_at
from scripts.stress import Results, Row, command_for, variant, where

POLYU_DAYS = [f"d{day:02}" for day in range(2, 20)]
LATER_DAYS = 5


def dock(work: Path) -> Results:
    survey, test = "polyu/short-survey", survey_at(work, "polyu/short-test")
    one_spot = variant(
        work, "polyu/short-unlabelled", "dock", where("take", lambda take: take.endswith("l1"))
    )
    before, after = (
        evaluated(b, test, 0)["mean"] for b in (trained(work, survey), adapted(work, survey, one_spot))
    )
    yield "`polyu/short`, adapted on one spot", f"{after:.3f} m, from {before:.3f} m"


def other_days(work: Path) -> Results:
    for days, firsts in ((3, range(3, 12, 2)), (9, range(0, 5, 2))):
        errors = [_polyu_days(work, first, days) for first in firsts]
        before, after = (mean(column) for column in zip(*errors, strict=True))
        yield (
            f"`polyu`, {len(errors)} sliding surveys of {days} days",
            f"{before:.3f} m; adapted {after:.3f} m",
        )


def _polyu_days(work: Path, first: int, days: int) -> tuple[float, float]:
    """The error before and after adapting. Round 1 of the next days is unlabelled; the other rounds test."""
    surveyed, later = POLYU_DAYS[first : first + days], POLYU_DAYS[first + days :][:LATER_DAYS]

    def part(name: str, keep: Callable[[Row], bool]) -> str:
        return variant(work, "polyu/long-survey", f"{name}{first}+{days}", lambda r: r if keep(r) else None)

    survey = part("from", lambda row: row["visit"] in surveyed)
    unlabelled = part("unlabelled", lambda row: row["visit"] in later and row["take"].startswith("p01"))
    test = work / part("test", lambda row: row["visit"] in later and not row["take"].startswith("p01"))
    before, after = trained(work, survey), adapted(work, survey, unlabelled)
    return evaluated(before, test, 0)["mean"], evaluated(after, test, 0)["mean"]


def _some_takes(work: Path, name: str, *parts: tuple[str, slice]) -> str:
    """A survey of some takes of others."""
    if not (folder := work / name).exists():
        shutil.copytree(survey_at(work, parts[0][0]), folder, ignore=shutil.ignore_patterns("takes"))
        (folder / "takes").mkdir()
        for number, (source, which) in enumerate(parts):
            for take in sorted(survey_at(work, source).glob("takes/*"))[which]:
                shutil.copy(take, folder / "takes" / f"{number}{take.name}")
    return name


def elsewhere(work: Path) -> Results:
    first, second = slice(0, None, 2), slice(1, None, 2)
    for case, survey, home, away in (
        ("**Simulated**: the field and odometry", "field-home/survey", "field-home/test", "field-away/test"),
        ("`mall/F1`", "mall/F1-survey", "mall/F1-test", "mall/F2-test"),
    ):
        mix = _some_takes(work, f"{home}-mix", (home, first), (away, first))
        test = work / _some_takes(work, f"{home}-rest", (home, second))
        bundles = trained(work, survey), adapted(work, survey, away), adapted(work, survey, mix)
        before, *after = (evaluated(bundle, test, 5)["mean"] for bundle in bundles)
        yield (
            f"{case}, adapted on another floor and on a mix",
            f"{after[0]:.3f} m and {after[1]:.3f} m, from {before:.3f} m",
        )


CHECKS = {check.__name__: check for check in (dock, other_days, elsewhere)}


if __name__ == "__main__":
    command_for(CHECKS, __doc__)()
