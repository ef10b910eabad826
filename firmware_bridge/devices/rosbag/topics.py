"""Which topic feeds which input."""

import logging
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firmware_bridge.devices.rosbag import NONE, BagSettings
from firmware_bridge.devices.rosbag.bag import measurements, topic_types
from firmware_bridge.devices.rosbag.frames import TF, poses_from_tf, transform_topics
from firmware_bridge.devices.rosbag.pictures import is_depth
from firmware_bridge.errors import UserError
from firmware_bridge.logs.units import PRESSURE_RANGE_HPA

log = logging.getLogger(__name__)

POSES = ("PoseStamped", "PoseWithCovarianceStamped")
IMAGES = ("Image", "CompressedImage")
NOT_THE_BODY = re.compile("initial_?pose|goal")  # poses that an operator sent
HOW = "a column of the manifest, or --option"


@dataclass(frozen=True)
class Topics:
    tables: dict[str, str]  # kind -> topic
    cameras: dict[str, str]  # name -> topic


def first_message(path: Path, topic: str) -> tuple[float, Any]:
    for found in measurements(path, topic, Counter()):
        return found
    raise UserError(f"No message on {topic} can be read. Choose another topic, or {NONE}.")


def air_hpa(fluid_pressure: float) -> float | None:
    """None if it cannot be the air's. ROS asks for pascals, and some drivers give hectopascals."""
    low, high = PRESSURE_RANGE_HPA
    return next((hpa for hpa in (fluid_pressure / 100, fluid_pressure) if low <= hpa <= high), None)


def choose_topics(path: Path, settings: BagSettings) -> Topics:
    types = topic_types(path)

    def of(*wanted: str) -> list[str]:
        return sorted(topic for topic, type_ in types.items() if type_ in wanted)

    def is_on_map(topic: str) -> bool:
        return f"/{first_message(path, topic)[1].header.frame_id}".endswith(f"/{settings.map_frame}")

    on_map = list(filter(is_on_map, of("Odometry")))
    poses = [topic for topic in of(*POSES) if not NOT_THE_BODY.search(topic)] + on_map
    tf = transform_topics(types, TF)
    # A localiser's own pose topic is often silent for seconds, while the transforms never are.
    if not settings.pose_topic:
        frames = settings.map_frame, settings.body_frame
        poses += [topic for topic in tf if any(poses_from_tf(path, topic, *frames, Counter()))]
        if tf and not poses:
            log.info("No labels: nothing ties %s to %s. Are map_frame and body_frame right?", *frames)
    pose = _choose("pose_topic", settings, poses, of(*POSES, "Odometry") + tf)
    wheels = [topic for topic in of("Odometry") if topic not in (pose, *on_map)]
    # FluidPressure also serves for tyres and pipes, and one barometer is enough.
    air = [t for t in of("FluidPressure") if air_hpa(first_message(path, t)[1].fluid_pressure)][:1]
    tables = {
        "truth": pose,
        "odometry": _choose("odometry_topic", settings, wheels, of("Odometry")),
        "magnetic": _choose("magnetic_topic", settings, of("MagneticField"), of("MagneticField")),
        "imu": _choose("imu_topic", settings, of("Imu"), of("Imu")),
        "pressure": _choose("pressure_topic", settings, air, of("FluidPressure")),
    }
    chosen = Topics({kind: t for kind, t in tables.items() if t}, _cameras(path, settings, of(*IMAGES)))
    if not chosen.tables and not chosen.cameras:
        found = ", ".join(sorted(types)[:10]) or "none"
        raise UserError(f"{path} has no odometry, pose, magnetic field, IMU or image. Its topics: {found}.")
    return chosen


def _choose(key: str, settings: BagSettings, likely: list[str], possible: list[str]) -> str | None:
    if named := getattr(settings, key):
        return None if named.lower() == NONE else _checked(key, named, possible)
    if len(likely) > 1:
        raise UserError(
            f"Several topics could be the {key}: {', '.join(likely)}. "
            f"Choose one, or {NONE}, with {HOW} {key}={likely[0]}"
        )
    return likely[0] if likely else None


def _checked(key: str, named: str, possible: list[str]) -> str:
    topic = "/" + named.lstrip("/")
    if topic not in possible:
        raise UserError(f"The bag has no {key} {topic}. Choose from: {', '.join([*possible, NONE])}.")
    return topic


def _cameras(path: Path, settings: BagSettings, possible: list[str]) -> dict[str, str]:
    if settings.image_topics.lower() == NONE:
        return {}
    entries = settings.image_topics.replace(",", " ").split() or [
        topic
        for topic in possible
        if not is_depth(first_message(path, topic)[1])
        and not (topic.endswith("/compressed") and topic.removesuffix("/compressed") in possible)
    ]
    cameras: dict[str, str] = {}
    for entry in entries:
        name, _, named = entry.rpartition("=")
        topic = _checked("image_topics", named, possible)
        # /front/image_raw/compressed is the camera "front".
        name = name or "_".join(topic.removesuffix("/compressed").split("/")[1:-1]) or topic.split("/")[1]
        if name in cameras:
            raise UserError(
                f"{cameras[name]} and {topic} could both be the camera {name!r}. "
                f"List those that you want, as NAME=TOPIC, with {HOW} image_topics={name}={topic}"
            )
        cameras[name] = topic
    return cameras
