"""What is drawn on each floor's map."""

import bisect
import string
from dataclasses import dataclass

import numpy as np

from agent.mapping.report.charts import ERROR_COLOURS, MapFrame
from agent.mapping.report.findings import Findings
from agent.mapping.report.floors import FloorFindings, Spot
from agent.mapping.report.labels import Suspect
from agent.mapping.report.places import Unjudged, patches, unjudged

MAX_SUSPECTS_DRAWN = 20
LETTERS = string.ascii_uppercase  # of the worst places


@dataclass(frozen=True)
class FloorMap:
    floor: FloorFindings
    frame: MapFrame
    surveyed: str  # an SVG path
    never_judged: str  # likewise
    unjudged: Unjudged | None
    dots: list[tuple[float, float, float, str]]  # x, y, the mean error there and its colour
    suspects: list[Suspect]
    suggestions: list[tuple[int, Spot]]  # with their numbers in the table
    worst: list[tuple[str, Spot]]  # with their letters


def draw_floor(floor: FloorFindings, findings: Findings, limits_m: list[float]) -> FloorMap:
    scores = floor.scores
    suspects = [s for s in findings.labels.suspects if s.is_standing and s.labelled.floor == floor.name]
    suggestions = [(n, s.spot) for n, s in enumerate(findings.suggestions, 1) if s.spot.floor == floor.name]
    suggested_m = np.reshape([spot[:2] for _, spot in suggestions], (-1, 2))
    frame = MapFrame.around(np.concatenate([floor.surveyed_m, scores.truth, suggested_m]), floor.plan)
    dots = []
    for x, y, error_m, _ in patches(floor):
        left, top = frame((x, y)).tolist()
        dots.append((left, top, error_m, ERROR_COLOURS[bisect.bisect(limits_m, error_m)]))
    lettered = zip(LETTERS, findings.worst, strict=False)
    never_judged = unjudged(floor) if findings.evaluation else None
    return FloorMap(
        floor=floor,
        frame=frame,
        surveyed=frame.stipple(floor.surveyed_m),
        never_judged=frame.stipple(floor.surveyed_m[~floor.is_judged]) if never_judged else "",
        unjudged=never_judged,
        dots=dots,
        suspects=suspects[:MAX_SUSPECTS_DRAWN],
        suggestions=suggestions,
        worst=[(letter, place.spot) for letter, place in lettered if place.spot.floor == floor.name],
    )
