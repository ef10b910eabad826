"""What is drawn on each floor's map."""

import bisect
from dataclasses import dataclass

import numpy as np

from agent.mapping.report.charts import ERROR_COLOURS, MapFrame
from agent.mapping.report.findings import Findings
from agent.mapping.report.floors import FloorFindings, Spot
from agent.mapping.report.labels import Suspect

MAX_SUSPECTS_DRAWN = 20


@dataclass(frozen=True)
class FloorMap:
    floor: FloorFindings
    frame: MapFrame
    surveyed: str  # an SVG path
    dots: list[tuple[float, float, float, str]]  # x, y, the mean error there and its colour
    suspects: list[Suspect]
    suggestions: list[tuple[int, Spot]]  # with their numbers in the table


def draw_floor(floor: FloorFindings, findings: Findings, limits_m: list[float]) -> FloorMap:
    scores = floor.scores
    suspects = [s for s in findings.labels.suspects if s.is_standing and s.labelled.floor == floor.name]
    suggestions = [(n, s.spot) for n, s in enumerate(findings.suggestions, 1) if s.spot.floor == floor.name]
    suggested_m = np.reshape([spot[:2] for _, spot in suggestions], (-1, 2))
    frame = MapFrame.around(np.concatenate([floor.surveyed_m, scores.truth, suggested_m]), floor.plan)
    dots = [
        (x, y, error_m, ERROR_COLOURS[bisect.bisect(limits_m, error_m)])
        for x, y, error_m in frame.error_dots(scores.truth, scores.error)
    ]
    return FloorMap(
        floor, frame, frame.stipple(floor.surveyed_m), dots, suspects[:MAX_SUSPECTS_DRAWN], suggestions
    )
