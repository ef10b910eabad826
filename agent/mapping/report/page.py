"""Findings as one HTML file, with no script and nothing to fetch."""

import logging
import math
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np

from agent.files import sole_writer, write_atomically
from agent.mapping.evaluation import Evaluation
from agent.mapping.evaluation.scoring import Scores
from agent.mapping.report.charts import ERROR_COLOURS, Curves, colour_limits
from agent.mapping.report.findings import Findings
from agent.mapping.report.floors import Spot
from agent.mapping.report.maps import LETTERS, draw_floor
from agent.survey.labels import counted
from firmware_bridge.errors import UserError

log = logging.getLogger(__name__)

SIGNATURE = b'<meta name="generator" content="wayfix report">'
DISTANCE_BANDS_M = (0.0, 0.15, 0.5, 1.5, math.inf)  # the first counts as on the survey
MIN_INSTANTS_BETWEEN = 10
MAX_SUSPECTS_LOGGED = 6
# Of the senses that share a sensor.
SENSE_NAMES = {"csi": "fine pattern", "csi_regression": "regression", "csi_radio": "radio map"}


class Group(NamedTuple):
    """Some of the instants judged."""

    name: str
    instants: int
    mean_m: float
    radius_m: float  # the median
    held: float


def check_writable(path: Path) -> None:
    """A report replaces an earlier report, and nothing else."""
    with sole_writer(path):
        if not path.exists():
            return
    if path.is_file():
        with path.open("rb") as file:
            if SIGNATURE in file.read(1024):
                return
    raise UserError(f"{path} exists and is not a wayfix report. Move it, or name another file with --report.")


def write_report(path: Path, findings: Findings) -> None:
    check_writable(path)
    write_atomically(path, render(findings).encode(errors="replace"))
    log.info("Wrote the report %s.", path)
    if suspects := [suspect.take for suspect in findings.labels.suspects]:
        more = ", and more" if len(suspects) > MAX_SUSPECTS_LOGGED else ""
        log.warning("Check the labels of %s%s.", ", ".join(suspects[:MAX_SUSPECTS_LOGGED]), more)


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("agent.mapping.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"metres": _metres, "share": _share, "point": _point, "counted": counted}
    return environment.get_template(name)


def render(findings: Findings) -> str:
    limits_m = colour_limits(findings.scores.error) if findings.evaluation else []
    return template("report.html").render(
        findings=findings,
        evaluation=findings.evaluation,
        card=findings.bundle.card,
        labels=findings.labels,
        maps=[draw_floor(floor, findings, limits_m) for floor in findings.floors],
        letters=LETTERS,
        colours=ERROR_COLOURS,
        limits=limits_m,
        sense_names=SENSE_NAMES,
        **(_figures(findings, findings.evaluation) if findings.evaluation else {}),
    )


def _figures(findings: Findings, evaluation: Evaluation) -> dict[str, Any]:
    """What the page says of a measured error."""
    scores, from_survey_m = evaluation.scores, findings.from_survey_m
    series = [scores.error, evaluation.baselines["knn"], evaluation.baselines["centre"]]
    bands = np.digitize(from_survey_m, DISTANCE_BANDS_M) - 1
    band_names = [
        f"{near:g} to {far:g}\N{NO-BREAK SPACE}m" if far < math.inf else f"over {_metres(near)}"
        for near, far in pairwise(DISTANCE_BANDS_M)
    ] + ["on another floor"]
    # A held-out block is a gap along its own route, which says nothing of the floor beside it.
    is_between = (bands > 0) & np.isfinite(from_survey_m) & (findings.held_out_by != "block")
    return {
        "summary": scores.summary(),
        "takes": len(set(scores.take)),
        "right_floor": scores.right_floor if findings.bundle.card.floors and any(scores.floor) else None,
        "curves": Curves.of(series),
        "statistics": [(errors.mean(), *np.quantile(errors, [0.5, 0.9])) for errors in series],
        "by_state": _groups(
            scores, {state: scores.state == state for state in ("tracking", "searching", "lost")}
        ),
        "by_distance": _groups(scores, {name: bands == band for band, name in enumerate(band_names)}),
        "on_survey_m": DISTANCE_BANDS_M[1],
        "off_survey": int((bands > 0).sum()),
        "on_other_floors": int(np.isinf(from_survey_m).sum()),
        "furthest_m": from_survey_m[is_between].max(initial=0),
        "between_m": scores.error[is_between].mean() if is_between.sum() >= MIN_INSTANTS_BETWEEN else None,
    }


def _groups(scores: Scores, members: dict[str, np.ndarray]) -> list[Group]:
    error, radius = scores.error, scores.radius95
    return [
        Group(
            name, rows.sum(), error[rows].mean(), _median(radius[rows]), np.mean(error[rows] <= radius[rows])
        )
        for name, rows in members.items()
        if rows.any()
    ]


def _median(values: np.ndarray) -> float:
    return float(np.nanmedian(values)) if np.isfinite(values).any() else math.nan


def _metres(value: float | None, digits: int = 2) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:z.{3 if abs(value) < 0.0995 else digits}f}\N{NO-BREAK SPACE}m"


def _share(value: float) -> str:
    """Never rounded to all or nothing."""
    return (
        f"{value:.0%}" if value in (0, 1) or 0.01 <= value <= 0.99 else f"{min(max(value, 0.001), 0.999):.1%}"
    )


def _point(spot: Spot) -> str:
    return f"({spot.x:z.2f},\N{NO-BREAK SPACE}{spot.y:z.2f})" + (
        f" on floor {spot.floor}" if spot.floor else ""
    )
