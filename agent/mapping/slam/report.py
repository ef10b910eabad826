"""What `map` found, as a few lines and as one HTML file."""

import logging
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from agent.files import write_atomically
from agent.mapping.report.charts import ERROR_COLOURS, MapFrame, colour_limits
from agent.mapping.report.page import template
from agent.mapping.slam.advice import Suggestion, WeakStretch, best_anchor, best_pass, weakest_stretches
from agent.mapping.slam.graph import PoseGraph, as_complex
from agent.mapping.slam.mapping import Mapped
from agent.survey.labels import counted
from agent.survey.store import Survey
from models.site.plan import Plan
from models.site.poses import compose, step_between

log = logging.getLogger(__name__)

GRAIN = 3  # units of the drawing; a line needs no finer points


@dataclass(frozen=True)
class FloorDrawing:
    name: str
    plan: Plan | None
    frame: MapFrame
    before: str  # SVG paths, as are the next
    ties: str  # from one end of each loop closure to the other, before solving
    after: list[str]  # one for each colour
    anchors: np.ndarray
    weakest: list[WeakStretch]
    anchor: Suggestion
    new_pass: Suggestion | None


def summary(mapped: Mapped, output: Path) -> list[str]:
    asked = counted(len(mapped.paths) + len(mapped.unplaced), "take")
    lines = [f"Wrote {output}: placed {len(mapped.paths)} of {asked}, usually to ±{mapped.sigma_m:.2f} m."]
    lines += [f"Not placed: {mapped.names[take]}, because {why}." for take, why in mapped.unplaced.items()]
    for anchor in mapped.wrong_anchors:
        stated, seems = (f"({x:z.1f}, {y:z.1f})" for x, y in (anchor.stated, anchor.seems))
        lines.append(
            f"Wrong anchor: {anchor.take} at {anchor.t:z.1f} s says {stated}, "
            f"but was {anchor.off_m:.1f} m away at {seems}. It is left out."
        )
    return lines + mapped.notes


def write_report(path: Path, mapped: Mapped, survey: Survey) -> None:
    graph = mapped.solver.graph
    limits_m = colour_limits(graph.sigma_m[np.isin(graph.leg, np.concatenate(list(mapped.floors.values())))])
    closures = Counter(overlap.sense for overlap in mapped.solver.closures.closed)
    closures.update({sense: len(factors.columns) for sense, factors in mapped.solver.radio.items()})
    page = template("paths.html").render(
        survey=survey.folder.resolve().name,
        simulated=any(take.info.simulated for take in survey.takes()),
        mapped=mapped,
        graph=graph,
        closures=+closures,
        floors=[_draw(mapped, floor, limits_m) for floor in mapped.floors],
        gaits={leg.take: leg.gait.name for leg in graph.legs},
        colours=ERROR_COLOURS,
        limits=limits_m,
    )
    write_atomically(path, page.encode(errors="replace"))
    log.info("Wrote the report %s.", path)


def _draw(mapped: Mapped, floor: str, limits_m: list[float]) -> FloorDrawing:
    graph, legs, plan = mapped.solver.graph, mapped.floors[floor], mapped.plans.get(floor)
    is_here, reckoned = np.isin(graph.leg, legs), _reckoned(graph)
    frame = MapFrame.around(graph.poses[is_here, :2], plan)
    before, after = frame(reckoned), frame(graph.poses[:, :2])
    colour = np.digitize(graph.sigma_m, limits_m)
    ties = [
        pair
        for factors in (mapped.solver.closures.factors(), *mapped.solver.radio.values())
        for columns in factors.columns[:: 1 + len(factors.columns) // 400]
        if is_here[pair := columns[[0, -1]] // 3].all()
    ]
    return FloorDrawing(
        name=floor,
        plan=plan,
        frame=frame,
        before=_lines(graph, before, is_here),
        ties="".join("M{:g} {:g}L{:g} {:g}".format(*before[pair].ravel()) for pair in ties),
        after=[_lines(graph, after, is_here & (colour == n)) for n in range(len(ERROR_COLOURS))],
        anchors=frame(
            graph.anchor_poses[is_here[graph.anchor_nodes] & graph.is_believed & ~graph.is_label, :2]
        ),
        weakest=weakest_stretches(graph, legs),
        anchor=best_anchor(graph, legs),
        new_pass=best_pass(graph, legs, plan),
    )


def _reckoned(graph: PoseGraph) -> np.ndarray:
    """Dead reckoning alone, from each leg's solved start."""
    first = graph.starts[graph.leg]
    return compose(graph.poses[first], step_between(graph.reckoned[first], graph.reckoned))[:, :2]


def _lines(graph: PoseGraph, drawn: np.ndarray, is_shown: np.ndarray) -> str:
    """Each run of shown nodes, and on to the next node."""
    nodes = np.flatnonzero(is_shown[:-1] & (np.diff(graph.leg) == 0))
    lines = []
    for run in np.split(nodes, np.flatnonzero(np.diff(nodes) > 1) + 1) if len(nodes) else []:
        is_new = np.diff(as_complex(drawn[run] // GRAIN), prepend=np.inf) != 0
        lines.append("M" + " ".join(f"{x:g} {y:g}" for x, y in drawn[[*run[is_new], run[-1] + 1]]))
    return "".join(lines)
