"""Writing the mapped survey: the same takes and plans, with the paths as `truth`."""

from agent.config import Stream
from agent.mapping.slam.mapping import Mapped
from agent.progress import progress
from agent.survey.plans import load_plans, save_plan
from agent.survey.store import Survey
from agent.survey.take import TakeWriter
from firmware_bridge.device import Settings
from firmware_bridge.floors import find_floor
from firmware_bridge.logs.tables import FLOOR, POSE, SIGMA, table_chunks
from firmware_bridge.readings import Truth

DECIMALS = 4


def write_mapped(source: Survey, mapped: Mapped, target: Survey) -> None:
    for number, take in enumerate(progress(source.takes(), "writing")):
        with target.write_take(take.info) as writer:
            for stream, chunk in take.chunks():
                writer.write(stream, chunk)
            if path := mapped.paths.get(number):
                _write_path(path[path.t >= take.info.first_t], writer)
            writer.keep_warnings(take.warnings())
    adrift = mapped.solver.graph.adrift
    is_one_floor = len(mapped.floors) == 1
    for floor, plan in load_plans(source.folder).items():
        if find_floor(floor, adrift) is None and not (is_one_floor and adrift):
            save_plan(plan, target.folder, floor)


def _write_path(path: Truth, writer: TakeWriter) -> None:
    assert path.sigma_m is not None
    columns = {"t": path.t, SIGMA: path.sigma_m.round(DECIMALS)}
    columns |= dict(zip(POSE, path.pose.T.round(DECIMALS), strict=True))
    if path.floor is not None:
        columns[FLOOR] = path.floor
    for chunk in table_chunks(columns):
        writer.write(Stream("truth", Settings()), chunk)
