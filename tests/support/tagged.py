"""Bundles and drives for the tag, a sense whose errors are known."""

import numpy as np

from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from firmware_bridge.readings import Odometry
from models.bundle import Bundle, Card
from models.motion import MotionModel
from models.senses.sense import SenseModel
from models.site.floors import Bounds
from models.site.poses import compose, step_between
from tests.support.tag import Tag

NOISE_M = 0.1
T = np.arange(1, 301) / 10
CIRCLE = np.column_stack([10 + 4 * np.cos(T / 8), 10 + 4 * np.sin(T / 8), T / 8 + np.pi / 2])
ROOM = Bounds(0, 0, 20, 20)


def bundle(names=("",), frame="f", scale_m=NOISE_M, bounds=ROOM, **motion):
    card = Card(
        method="test", seed=0, frame=frame, bounds=bounds, centre=(10, 10), motion=MotionModel(**motion)
    )
    return Bundle(card, [tag_model(name, scale_m) for name in names])


def tag_model(name="", scale_m=NOISE_M):
    return SenseModel("tag", {"name": name, "offset": [0, 0], "scale_m": scale_m})


def tags(path, t=T, name=""):
    noise = np.random.default_rng(len(name)).normal(0, NOISE_M, (len(t), 2))
    return Tag(t=t, name=name, xy=path[:, :2] + noise)


def odometry(path, t=T):
    return Odometry(t=t, pose=compose(np.array([5.0, -3.0, 1.0]), step_between(path[0], path)))


def run(*readings, engine=None):
    return list(replay(engine or Engine(bundle()), in_chunks(readings)))


def errors(fixes, path):
    return np.linalg.norm(np.array([(fix.x, fix.y) for fix in fixes], float) - path[:, :2], axis=1)
