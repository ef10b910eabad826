"""geometry_msgs/PoseWithCovarianceStamped as JSON, which ROS 2's `mqtt_client` turns into the message."""

import math
from typing import Any

import msgspec

from agent.config import Ros2
from agent.estimator.fix import Fix
from agent.runtime.agent import Agent
from agent.runtime.outputs.floor_maps import map_name
from agent.runtime.part import Part, Tick

UNKNOWN_VARIANCE = 1e6  # which a ROS filter takes for no information


class PoseWithCovariance(Part):
    """The message cannot say that it is only a guess, so it is sent while `tracking` alone."""

    def __init__(self, agent: Agent, settings: Ros2) -> None:
        self._agent, self._settings = agent, settings

    def tick(self, tick: Tick) -> None:
        if tick.fix.state == "tracking" and tick.fix.x is not None:
            frame_id = map_name(tick.fix, self._settings.frame_id, self._settings.frame_ids)
            message = pose_with_covariance(tick.fix, frame_id)
            self._agent.connection.publish(self._agent.topic("ros2"), msgspec.json.encode(message))


def pose_with_covariance(fix: Fix, frame_id: str) -> dict[str, Any]:
    assert fix.covariance is not None
    seconds, milliseconds = divmod(round(fix.t * 1000), 1000)
    yaw = fix.heading or 0.0
    covariance = [0.0] * 36  # rows of x, y, z, roll, pitch, yaw
    covariance[::7] = [UNKNOWN_VARIANCE] * 6
    covariance[0:2], covariance[6:8] = fix.covariance
    if fix.heading_variance is not None:
        covariance[-1] = fix.heading_variance
    return {
        "header": {"stamp": {"sec": seconds, "nanosec": milliseconds * 1_000_000}, "frame_id": frame_id},
        "pose": {
            "pose": {
                "position": {"x": fix.x, "y": fix.y, "z": 0.0},
                "orientation": {"x": 0.0, "y": 0.0, "z": math.sin(yaw / 2), "w": math.cos(yaw / 2)},
            },
            "covariance": covariance,
        },
    }
