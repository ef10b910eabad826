"""A bag's topics as chunks of the ordinary kinds, in the body's frame."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firmware_bridge.device import Chunk, Settings
from firmware_bridge.devices.camera.pacing import Pacer
from firmware_bridge.devices.camera.pictures import UNREADABLE, encode_picture
from firmware_bridge.devices.camera.settings import ViewSettings
from firmware_bridge.devices.rosbag import BagSettings
from firmware_bridge.devices.rosbag.bag import measurements, topic_types
from firmware_bridge.devices.rosbag.frames import (
    TF,
    Frames,
    camera_mount,
    matrix,
    planar,
    poses_from_tf,
    transform_topics,
    vector,
)
from firmware_bridge.devices.rosbag.pictures import pixels
from firmware_bridge.devices.rosbag.topics import HOW, air_hpa, choose_topics, first_message
from firmware_bridge.errors import UserError
from firmware_bridge.logs.tables import ACCELERATION, FIELD, POSE, ROTATION, table_chunks
from firmware_bridge.logs.time_series import BLOCK_ROWS
from firmware_bridge.logs.units import FIELD_RANGE_UT, UNITS
from firmware_bridge.readings import Mount

log = logging.getLogger(__name__)

COLUMNS = {
    "truth": POSE,
    "odometry": POSE,
    "magnetic": FIELD,
    "imu": ACCELERATION + ROTATION,
    "pressure": ("hpa",),
}
ROWS_TO_JUDGE_UNIT = 200
NOT_MEASURED = -1  # as the first entry of a covariance


class BagStream(NamedTuple):
    kind: str
    settings: Settings
    topic: str
    read: Callable[[Counter[str]], Iterator[Chunk]]  # counts what it drops


@dataclass(frozen=True)
class Bag:
    path: Path
    settings: BagSettings

    def streams(self, start: float | None) -> list[BagStream]:
        """With no `start`, the times are the messages' own stamps."""
        topics = choose_topics(self.path, self.settings)
        firsts = [self._first_time(kind, topic) for kind, topic in topics.tables.items()]
        firsts += [first_message(self.path, topic)[0] for topic in topics.cameras.values()]
        shift_s = 0.0 if start is None else start - min(firsts)
        tables = [
            BagStream(
                kind, self._table_settings(kind, topic), topic, partial(self._table, kind, topic, shift_s)
            )
            for kind, topic in topics.tables.items()
        ]
        return tables + [
            BagStream(
                "images", self._camera_settings(name, topic), topic, partial(self._images, topic, shift_s)
            )
            for name, topic in topics.cameras.items()
        ]

    def _body_from_sensor(self, topic: str) -> np.ndarray | None:
        frames, sensor = (
            Frames.fixed_for(self.path, topic),
            first_message(self.path, topic)[1].header.frame_id,
        )
        return frames.pose_of(frames.full_name(sensor), frames.full_name(self.settings.body_frame))

    def _table_settings(self, kind: str, topic: str) -> Settings:
        if kind in ("truth", "odometry"):
            return Settings()
        if kind == "pressure":
            return Settings(name=self.settings.name)
        if (pose := self._body_from_sensor(topic)) is None:
            log.info(
                "%s is not tied to %s in /tf_static: taking its x axis as forward, and gravity as down.",
                topic,
                self.settings.body_frame,
            )
            return Settings(name=self.settings.name)
        # No yaw, because the rows are turned already.
        return Settings(name=self.settings.name, mount=Mount(*pose[:2, 3].tolist()))

    def _camera_settings(self, name: str, topic: str) -> Settings:
        pose = self._body_from_sensor(topic)
        return ViewSettings(name=name) if pose is None else ViewSettings(name=name, mount=camera_mount(pose))

    def _first_time(self, kind: str, topic: str) -> float:
        rows = np.array(list(islice(self._rows(kind, topic, Counter()), ROWS_TO_JUDGE_UNIT)))
        if not len(rows):
            frames = f"{self.settings.body_frame} to {self.settings.map_frame}"
            cure = f" Nothing ties {frames}: set body_frame and map_frame." if topic.endswith(TF) else ""
            if kind == "pressure":
                cure = " None gives the air's pressure in pascals: choose another pressure_topic, or none."
            raise UserError(f"{topic} holds no usable message.{cure}")
        if kind == "magnetic":
            self._check_field(topic, np.linalg.norm(rows[:, 1:], axis=1))
        return float(rows[0, 0])

    def _check_field(self, topic: str, strength_ut: np.ndarray) -> None:
        known = strength_ut[strength_ut > 0]
        if len(known) and not FIELD_RANGE_UT[0] < np.median(known) < FIELD_RANGE_UT[1]:
            unit = "counts" if self.settings.ut_per_count else self.settings.field_unit
            raise UserError(
                f"Read as {unit}, {topic} gives {np.median(known):.3g} µT; the Earth's field is about 50. "
                f"State its unit (T, uT or gauss) with {HOW} field_unit=uT, or for raw counts ut_per_count."
            )

    def _rows(self, kind: str, topic: str, dropped: Counter[str]) -> Iterator[Sequence[float]]:
        """t, then the kind's `COLUMNS`."""
        if kind == "truth" and topic in transform_topics(topic_types(self.path), TF):
            frames = self.settings.map_frame, self.settings.body_frame
            yield from poses_from_tf(self.path, topic, *frames, dropped)
            return
        tied = self._body_from_sensor(topic) if kind in ("magnetic", "imu") else None
        turn = np.eye(3) if tied is None else tied[:3, :3]
        scale = self.settings.ut_per_count
        units_per_ut = 1 / scale if scale else UNITS["mx"][self.settings.field_unit.lower()]
        for t, message in measurements(self.path, topic, dropped):
            if kind == "magnetic":
                yield t, *turn @ vector(message.magnetic_field) / units_per_ut
            elif kind == "imu" and message.angular_velocity_covariance[0] == NOT_MEASURED:
                dropped["no angular velocity"] += 1
            elif kind == "imu":
                yield t, *turn @ vector(message.linear_acceleration), *turn @ vector(message.angular_velocity)
            elif kind == "pressure":
                if hpa := air_hpa(message.fluid_pressure):
                    yield t, hpa
                else:
                    dropped["impossible pressure"] += 1
            else:
                pose = getattr(message.pose, "pose", message.pose)  # with or without a covariance
                yield t, *planar(matrix(pose.position, pose.orientation))

    def _table(self, kind: str, topic: str, shift_s: float, dropped: Counter[str]) -> Iterator[Chunk]:
        rows, newest = self._rows(kind, topic, dropped), -math.inf
        while block := list(islice(rows, BLOCK_ROWS)):
            table = np.array(block)
            table = table[np.unique(table[:, 0], return_index=True)[1]]
            table = table[table[:, 0] > newest]
            dropped["repeated or late stamp"] += len(block) - len(table)
            if len(table):
                newest = table[-1, 0]
                table[:, 0] += shift_s
                yield from table_chunks(dict(zip(("t", *COLUMNS[kind]), table.T, strict=True)))

    def _images(self, topic: str, shift_s: float, dropped: Counter[str]) -> Iterator[Chunk]:
        newest = -math.inf
        for t, message in measurements(self.path, topic, dropped, Pacer(self.settings.rate_hz).takes):
            if t <= newest:
                dropped["repeated or late stamp"] += 1
            elif (bgr := pixels(message)) is None:
                dropped[UNREADABLE] += 1
            else:
                newest = t
                yield Chunk(t + shift_s, encode_picture(bgr))
