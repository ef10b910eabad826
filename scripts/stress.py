"""Measure accuracy on altered recordings through the command line, and write it in docs/accuracy.md.

    python -m scripts.stress WORK_FOLDER [CHECK ...]

It shares its work folder with scripts.accuracy.
"""

import csv
import json
import math
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path

import click
import numpy as np
from scipy.spatial.transform import Rotation

from scripts.accuracy import evaluated, trained, write_row
from scripts.benchmarks.timing import DATA
from scripts.datasets import DATASETS, survey_at, wayfix

Row = dict[str, str]
Change = Callable[[Row], Row | None]  # None leaves the row out
Point = tuple[int, float, float]  # floor, x and y
Results = Iterator[tuple[str, str]]

UNITS_PER_M = {"campus": 1.3, "hall": 1.0}
LEFT_OUT_ARCS = ("arc03", "arc06", "arc10")


def changed_table(source: Path, target: Path, change: Change) -> Path:
    with source.open() as file:
        rows = [changed for row in csv.DictReader(file) if (changed := change(row))]
    target.parent.mkdir(parents=True, exist_ok=True)
    with target.open("w") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return target


def variant(work: Path, manifest: str, name: str, change: Change) -> str:
    """Import a manifest's rows as `change` returns them. The result names the survey in the work folder."""
    source, name = DATA / f"{manifest}.csv", f"{manifest}-{name}"
    if not (work / name).exists():
        table = changed_table(
            source, work / f"{name}.csv", lambda r: change(r | {"file": str(source.parent / r["file"])})
        )
        wayfix("import", table, "-o", work / name)
    return name


def where(column: str, wanted: Callable[[str], bool]) -> Change:
    return lambda row: row if wanted(row[column]) else None


def with_changed_files(work: Path, manifest: str, name: str, **changes: Change) -> Path:
    """`changes` are by the kind of table."""

    def change_file(row: Row) -> Row:
        if not (change := changes.get(row["kind"])):
            return row
        target = work / f"{manifest}-{name}-{row['visit']}-{row['take']}-{row['kind']}.csv"
        return row | {"file": str(changed_table(Path(row["file"]), target, change).resolve())}

    return work / variant(work, manifest, name, change_file)


def unsurveyed(work: Path) -> Results:
    result = evaluated(trained(work, "wsr/los-survey"), survey_at(work, "wsr/nlos-test"), 2)
    yield "The `wsr/los` bundle on `wsr/nlos`", f"{result['confidently_wrong']:.1%} confidently wrong"
    for room in ("wsr/los", "wsr/nlos"):
        is_left_out = where("take", lambda take: take.startswith(LEFT_OUT_ARCS))
        rest = variant(
            work, f"{room}-survey", "rest", where("take", lambda take: not take.startswith(LEFT_OUT_ARCS))
        )
        result = evaluated(
            trained(work, rest), work / variant(work, f"{room}-survey", "arcs", is_left_out), 2
        )
        yield (
            f"`{room}`, three arcs left out of the survey",
            f"{result['confidently_wrong']:.1%} confidently wrong",
        )


def other_sensors(work: Path) -> Results:
    def offset(row: Row) -> Row:
        return row | {axis: str(float(row[axis]) + ut) for axis, ut in (("mx", 6), ("my", -6), ("mz", 5.3))}

    test = with_changed_files(work, "aalto/test", "offset", magnetic=offset)
    yield (
        "`aalto/test` with a 10 µT offset",
        f"{evaluated(trained(work, 'aalto/survey'), test, 30)['mean']:.3f} m",
    )
    changes: dict[str, Change] = {
        "one access point gone": where("address", lambda address: address != "ap1"),
        "6 dB lower": lambda row: row | {"dbm": str(float(row["dbm"]) - 6)},
    }
    for name, change in changes.items():
        test = with_changed_files(work, "canteen/test", name.replace(" ", "-"), rssi=change)
        yield f"`canteen`, {name}", f"{evaluated(trained(work, 'canteen/survey'), test, 30)['mean']:.3f} m"


def places(work: Path) -> Results:
    def named(row: Row) -> Row:
        return row | {"place": f"{row['x']} by {row['y']}", "x": "", "y": ""}

    survey, test = (variant(work, f"polyu/long-{part}", "places", named) for part in ("survey", "test"))
    result = evaluated(trained(work, survey), work / test, 0)
    yield "`polyu/long`, its points as named places", f"{result['right_place']:.0%} right"


def other_floor(work: Path) -> Results:
    def tracking(surveyed: str, tested: str) -> float:
        bundle, test = trained(work, f"field-{surveyed}/survey"), survey_at(work, f"field-{tested}/test")
        return evaluated(bundle, test, 5)["states"]["tracking"]

    yield (
        "**Simulated**: the field and odometry on two floors, each with its own bundle",
        f"tracking {tracking('home', 'home'):.0%} and {tracking('away', 'away'):.0%}",
    )
    yield (
        "**Simulated**: the same, each with the other's bundle",
        f"tracking {tracking('away', 'home'):.1%} and {tracking('home', 'away'):.1%}",
    )
    test = variant(work, "mall/F2-test", "field", where("kind", lambda kind: kind != "rssi"))
    away = evaluated(trained(work, "mall/F1-survey"), work / test, 5)
    yield (
        "The `mall/F1` bundle on the field and IMU of `mall/F2`",
        f"tracking {away['states']['tracking']:.1%}",
    )


def lookalike(work: Path) -> Results:
    def half(manifest: str, is_first: bool) -> str:
        def keep(row: Row) -> Row | None:
            if not (float(row["t"]) < 50 if is_first else float(row["t"]) > 60):
                return None
            return row | ({"file": str(folder / row["file"])} if "file" in row else {})

        with (DATA / f"{manifest}.csv").open() as file:
            pictures = next(row["file"] for row in csv.DictReader(file) if row["kind"] == "images")
        folder = (DATA / "corridor" / pictures).parent
        return str(
            with_changed_files(work, manifest, f"half{is_first}", images=keep, truth=keep).relative_to(work)
        )

    results = [
        evaluated(trained(work, half("corridor/survey", first)), work / half("corridor/test", not first), 5)
        for first in (True, False)
    ]
    wrong = " and ".join(f"{result['confidently_wrong']:.1%}" for result in results)
    yield "`corridor`, each half's bundle in the other half", f"{wrong} confidently wrong"


def tilted(work: Path) -> Results:
    for name, degrees in {"pitched 12°": (0, 12), "rolled 25°": (25, 0), "upside down": (180, 0)}.items():
        from_level = Rotation.from_euler("xy", degrees, degrees=True).as_matrix().T

        def tilt(row: Row, from_level: np.ndarray = from_level) -> Row:
            field = from_level @ [float(row[axis]) for axis in ("mx", "my", "mz")]
            values = map(str, [*field, *from_level @ (0, 0, 9.81)])
            return row | dict(zip(("mx", "my", "mz", "ax", "ay", "az"), values, strict=True))

        test = with_changed_files(work, "aalto/test", f"tilt{sum(degrees)}", magnetic=tilt)
        yield f"`aalto/test`, {name}", f"{evaluated(trained(work, 'aalto/survey'), test, 30)['mean']:.3f} m"


def late_odometry(work: Path) -> Results:
    def restamped(seconds: float) -> Change:
        return lambda row: row | {"t": str(float(row["t"]) + seconds)}

    for survey, test, settle_s in (("aalto/survey", "aalto/test", 30), ("wsr/los-survey", "wsr/los-test", 2)):
        tests = [
            with_changed_files(work, test, f"late{s}", odometry=restamped(s)) for s in (-5, -2, -1, 1, 4)
        ]
        results = [evaluated(trained(work, survey), late, settle_s) for late in tests]
        wrong, error_m = (max(result[key] for result in results) for key in ("confidently_wrong", "mean"))
        yield (
            f"`{test}`, odometry stamped 1 to 5 s off",
            f"at worst {wrong:.1%} confidently wrong, {error_m:.3f} m",
        )


def flawed_survey(work: Path) -> Results:
    def reset(row: Row) -> Row:
        return row | {"x": str(float(row["x"]) + 20)} if float(row["t"]) > 90 else row

    def stray(row: Row) -> Row:
        return row | {"x": str(float(row["x"]) + 3)} if math.isclose(float(row["t"]), 60) else row

    survey = with_changed_files(work, "aalto/survey", "flawed", odometry=reset, truth=stray)
    result = evaluated(trained(work, str(survey.relative_to(work))), survey_at(work, "aalto/test"), 30)
    yield "`aalto`, a reset of odometry and a label 3 m off in each pass", f"{result['mean']:.3f} m"


def one_take_a_room(work: Path) -> Results:
    survey = work / "field-home/first-visit"
    if not survey.exists():
        shutil.copytree(survey_at(work, "field-home/survey"), survey)
        for take in sorted(survey.glob("takes/*"))[6:]:
            take.unlink()
    yield (
        "**Simulated**: one take a room, with the field and odometry",
        _said_and_found(trained(work, "field-home/first-visit"), work / "field-home/test", 5),
    )


def cut_lap(work: Path) -> Results:
    lap, survey = DATA / "canteen/canteen-13/lap1", work / "canteen/thirds"
    if not survey.exists():
        times = np.loadtxt(lap / "truth.csv", delimiter=",", skiprows=1, usecols=0)
        lines = ["visit,take,kind,file"]
        for take, span in enumerate(pairwise(np.linspace(times[0], times[-1], 4))):

            def during(row: Row, span: tuple[float, float] = span) -> Row | None:
                return row if span[0] <= float(row["t"]) < span[1] else None

            for kind in ("truth", "magnetic", "rssi"):
                table = changed_table(lap / f"{kind}.csv", work / f"canteen/third{take}-{kind}.csv", during)
                lines.append(f"lap1,third{take},{kind},{table.name}")
        survey.with_suffix(".csv").write_text("\n".join(lines))
        wayfix("import", survey.with_suffix(".csv"), "-o", survey)
    yield (
        "`canteen`, lap 1 cut into three takes",
        _said_and_found(trained(work, "canteen/thirds"), survey_at(work, "canteen/test"), 30),
    )


def _said_and_found(bundle: Path, test: Path, settle_s: float) -> str:
    held_out = json.loads(wayfix("bundle", "inspect", bundle, "--json"))["held_out"]
    said = f"{held_out['mean_m']:.3f} m" if held_out else "unmeasured"
    result = evaluated(bundle, test, settle_s)
    return (
        f"`train` says {said}; {result['mean']:.3f} m, "
        f"median radius {result['radius95_median']:.2f} m, holds {result['radius95_holds']:.0%}"
    )


def left_out(work: Path) -> Results:
    """From the test takes; the bundle stays as it was trained."""
    no_beacons = where("address", lambda address: not address.lower().startswith(("bl", "be")))

    def no_field(row: Row) -> Row:
        return row | {"kind": "imu"} if row["kind"] == "magnetic" else row

    for dataset in (DATASETS["mall/F1"], DATASETS["museum"]):
        tests = {
            "beacons": with_changed_files(work, dataset.test, "no-beacons", rssi=no_beacons),
            "the field": work / variant(work, dataset.test, "no-field", no_field),
        }
        errors_m = {
            lack: evaluated(trained(work, dataset.survey), test, 5)["mean"] for lack, test in tests.items()
        }
        yield (
            f"`{dataset.name}` with a sensor left out",
            ", ".join(f"{m:.2f} m without {lack}" for lack, m in errors_m.items()),
        )


def without_plan(work: Path) -> Results:
    survey = variant(work, "mall/F1-survey", "no-plan", lambda row: row)
    result = evaluated(trained(work, survey), survey_at(work, "mall/F1-test"), 5)
    yield "`mall/F1` without its plan", f"{result['mean']:.2f} m"


def far_places(work: Path) -> Results:
    """Each pair of points is a survey of two places, tested on other points of their floors."""
    with (DATA / "campus/survey.csv").open() as file:
        takes = Counter(map(_point_of, csv.DictReader(file)))
    most_scanned = [point for point, _ in takes.most_common(10)]
    usual = sorted(point for point, count in takes.items() if count == 2)[10::20][:18]
    with (DATA / "hall/survey.csv").open() as file:
        of_hall = sorted(map(_point_of, csv.DictReader(file)))[1::10]
    cases = ("campus", "most scanned ", most_scanned), ("campus", "usual ", usual), ("hall", "", of_hall)
    for site, kind, points in cases:
        pairs = enumerate(zip(points[::2], points[1::2], strict=True))
        named, asked = np.sum([_named_beyond(work, site, f"{kind[:1]}{n}", pair) for n, pair in pairs], 0)
        yield (
            f"`{site}`, scans 10 to 15 m from two of the {kind}points as named places",
            f"{named / asked:.0%} of {asked:.0f} named",
        )


def _named_beyond(work: Path, site: str, name: str, pair: tuple[Point, Point]) -> tuple[float, int]:
    def as_place(row: Row) -> Row:
        return row | {"place": str(_point_of(row)), "x": "", "y": "", "floor": ""}

    def within(row: Row) -> Row | None:
        return as_place(row) if _point_of(row) in pair else None

    def beyond(row: Row) -> Row | None:
        floor, *xy = _point_of(row)
        apart_m = min((math.dist(xy, p[1:]) for p in pair if p[0] == floor), default=math.inf)
        return as_place(row) if 10 <= apart_m / UNITS_PER_M[site] <= 15 else None

    bundle = trained(work, variant(work, f"{site}/survey", f"pair-{name}", within))
    result = evaluated(bundle, work / variant(work, f"{site}/survey", f"far-{name}", beyond), 0)
    return (1 - result["unknown_place"]) * result["takes"], result["takes"]


def _point_of(row: Row) -> Point:
    return int(row.get("floor", 0)), float(row["x"]), float(row["y"])


CHECKS = {
    check.__name__: check
    for check in (
        *(other_floor, lookalike, unsurveyed, tilted, late_odometry, flawed_survey, one_take_a_room),
        *(other_sensors, left_out, without_plan, places, far_places, cut_lap),
    )
}


def command_for(checks: Mapping[str, Callable[[Path], Results]], description: str | None) -> click.Command:
    @click.command(help=description)
    @click.argument("work", type=click.Path(file_okay=False, path_type=Path))
    @click.argument("names", nargs=-1, type=click.Choice(list(checks)))
    def main(work: Path, names: tuple[str, ...]) -> None:
        for name in names or checks:
            for case, result in checks[name](work):
                write_row(case, [result])

    return main


if __name__ == "__main__":
    command_for(CHECKS, __doc__)()
