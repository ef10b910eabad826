"""Fuzz targets for a survey's own files, and for the maps that come into it."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from firmware_bridge.errors import UserError
from scripts.fuzz import Target

INPUTS = Path(__file__).parents[2] / "tests" / "inputs"


def take() -> Target:
    from agent.config import Stream
    from agent.survey.store import Survey
    from agent.survey.take import TakeInfo
    from firmware_bridge.device import Settings
    from firmware_bridge.logs.tables import table_chunk

    logging.disable()
    survey = Survey.create(Path(tempfile.mkdtemp()))
    with survey.write_take(TakeInfo("day", "desk", point=(1.5, 2.5))) as writer:
        for t in range(2):
            writer.write(Stream("odometry", Settings()), table_chunk(t=t, x=t, y=0, heading=0))
            writer.sync()

    def test_one(data: bytes) -> None:
        writer.path.write_bytes(data)
        with suppress(UserError):
            for each in survey.takes():
                each.load()

    return test_one, [writer.path.read_bytes()]


def ros_map() -> Target:
    from agent.survey.plan_files import read_ros_map

    logging.disable()
    folder = Path(tempfile.mkdtemp())
    (folder / "room.pgm").write_bytes((INPUTS / "room.pgm").read_bytes())

    def test_one(data: bytes) -> None:
        if not {*b"/\\"} & {*data}:  # a map must name nothing outside the folder
            (folder / "map.yaml").write_bytes(data)
            with suppress(UserError):
                read_ros_map(folder / "map.yaml")

    return test_one, [path.read_bytes() for path in sorted(INPUTS.glob("map-*.yaml"))]


TARGETS: dict[str, Callable[[], Target]] = {"take": take, "ros-map": ros_map}
