"""A simulated hospital as three robots survey it, with no label but their calls at the docks."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from agent.config import Stream
from agent.survey.plan_files import read_ros_map
from agent.survey.plans import save_plan
from agent.survey.store import new_survey
from agent.survey.take import TakeInfo
from firmware_bridge.device import Chunk, Settings
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.simulator.hospital.building import Hospital
from firmware_bridge.simulator.hospital.journey import Journey
from firmware_bridge.simulator.hospital.rig import HospitalRig
from firmware_bridge.simulator.hospital.routes import later_routes, survey_routes
from firmware_bridge.simulator.motion import IronError
from firmware_bridge.simulator.plan import ros_map
from firmware_bridge.simulator.site import TEST_VISIT

KINDS = ("witmotion", "pressure", "odometry")
HARD_IRON_UT = ((0.4, -0.3, 0.8), (3.0, 1.5, -2.0), (-2.0, 2.5, 3.0))  # of each robot
DOCKED_WITHIN = 0.02  # metres and radians


def write_surveys(hospital: Hospital, folder: Path, kinds: Sequence[str] = KINDS) -> None:
    """`anchored` has the readings, the docks and the plans. `truth` has the same takes' true paths."""
    with (
        new_survey(folder / "anchored", frame=hospital.frame) as anchored,
        new_survey(folder / "truth", frame=hospital.frame) as truth,
    ):
        for number, (name, path) in enumerate(survey_routes(hospital).items()):
            robot = number % len(HARD_IRON_UT)
            iron = IronError(HARD_IRON_UT[robot])
            rig = HospitalRig(hospital, 0, path, [*kinds, "truth"], take=number, robot=robot, iron=iron)
            floor = None if path.lift else hospital.floors[int(path.storeys[0])].name
            info = TakeInfo(f"robot{robot + 1}", name, simulated=True, floor=floor)
            with anchored.write_take(info) as readings, truth.write_take(info) as labels:
                for (kind, settings), chunk in rig.advance(path.duration_s):
                    (labels if kind == "truth" else readings).write(Stream(kind, settings), chunk)
                for chunk in _calls_at_docks(hospital, path):
                    readings.write(Stream("anchors", Settings()), chunk)
        for storey in hospital.floors:
            for file, content in ros_map(storey, f"map-{storey.name}", storey.corner).items():
                (folder / file).write_bytes(content)
            save_plan(read_ros_map(folder / f"map-{storey.name}.yaml"), anchored.folder, storey.name)


def write_test(hospital: Hospital, folder: Path, kinds: Sequence[str] = KINDS) -> None:
    """The first robot's errands on a later day, with their true paths."""
    with new_survey(folder, frame=hospital.frame) as test:
        for number, (name, path) in enumerate(later_routes(hospital, TEST_VISIT).items()):
            rig = HospitalRig(hospital, TEST_VISIT, path, [*kinds, "truth"], take=number)
            with test.write_take(TakeInfo("later", name, simulated=True)) as writer:
                for stream, chunk in rig.advance(path.duration_s):
                    writer.write(Stream(*stream), chunk)


def _calls_at_docks(hospital: Hospital, path: Journey) -> list[Chunk]:
    poses, chunks = path.pose(path.t), []
    for floor in hospital.floors:
        for dock in floor.docks.values():
            away = np.linalg.norm(poses[:, :2] - dock.pose[:2], axis=1) + np.abs(path.storeys - floor.storey)
            turned = np.abs(np.sin((poses[:, 2] - dock.pose[2]) / 2))
            if len(docked := path.t[away + turned < DOCKED_WITHIN]):
                x, y, heading = floor.in_own_frame(dock.pose)
                t = docked[len(docked) // 2]
                chunks.append(table_chunk(t=t, x=x, y=y, heading=heading, floor=floor.name))
    return chunks
