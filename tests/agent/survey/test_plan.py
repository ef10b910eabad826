import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from agent.estimator.dead_reckoning import DeadReckoning
from agent.estimator.filter import ParticleFilter
from agent.estimator.motion import Reckoned
from agent.survey.plan_files import read_picture, read_ros_map
from agent.survey.plans import load_plans, save_plan
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Truth
from models.bundle_file import load_bundle
from models.motion import MotionModel
from models.recording import Recording
from models.site.floors import Atlas, Bounds, Floor
from models.site.plan import Plan
from models.site.prior import Site, Straying
from models.site.surveyed import clearance_m, surveyed_places, with_doors_open
from models.site.walls import enters_wall
from tests.support.command import wayfix


def ros_map(folder, pixels, **keys):
    Image.fromarray(np.array(pixels, np.uint8)).save(folder / "map.pgm")
    keys = {"image": "map.pgm", "resolution": 0.5, "origin": [0, 0, 0], "negate": 0} | keys
    (folder / "map.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
    return folder / "map.yaml"


@pytest.fixture
def two_rooms(tmp_path):
    """4 × 4 m, with a wall along x = 2."""
    pixels = np.full((80, 80), 254)
    pixels[:, 40] = 0
    return read_ros_map(ros_map(tmp_path, pixels, resolution=0.05))


@pytest.mark.parametrize(
    ("keys", "walls", "floor"),
    [
        ({}, [1, 1, 0, 0], [0, 0, 0, 1]),
        ({"negate": 1}, [0, 0, 1, 1], [1, 0, 0, 0]),
        ({"occupied_thresh": 0.9, "free_thresh": 0.25}, [1, 0, 0, 0], [0, 0, 0, 1]),
        ({"free_thresh": 0.25, "mode": "scale"}, [1, 1, 0, 0], [0, 0, 1, 1]),
        ({"occupied_thresh": 0.9, "free_thresh": 0.7}, [1, 0, 0, 0], [0, 1, 0, 1]),
        ({"mode": "raw"}, [0, 1, 0, 0], [1, 0, 0, 0]),
    ],
)
def test_a_ros_map_follows_its_thresholds(tmp_path, keys, walls, floor):
    plan = read_ros_map(ros_map(tmp_path, [[0, 80, 205, 254]], **keys))
    assert (plan.walls.tolist(), plan.floor.tolist()) == ([walls], [floor])


def test_a_turned_map_puts_its_walls_in_the_site_frame(tmp_path):
    top_right_is_wall = [[254, 254, 0], [254, 254, 254]]
    plan = read_ros_map(ros_map(tmp_path, top_right_is_wall, origin=[10, 20, math.pi / 2]))
    assert plan.size_m == (1.5, 1.0)
    assert clearance_m(plan, np.array([[9.25, 21.25], [9.75, 21.25], [11.25, 20.75]])).tolist() == [
        0,
        0.5,
        np.inf,
    ]


def test_a_picture_has_walls_only_if_asked_and_clear_is_not_dark(tmp_path):
    Image.fromarray(np.array([[[0, 0, 0, 255], [0, 0, 0, 0]]], np.uint8)).save(tmp_path / "plan.png")
    assert read_picture(tmp_path / "plan.png", 1, (0, 0, 0), False).walls is None
    assert read_picture(tmp_path / "plan.png", 1, (0, 0, 0), True).walls.tolist() == [[True, False]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"resolution": 0}, "scale"),
        ({"resolution": ".nan"}, "scale"),
        ({"origin": "[0, .inf, 0]"}, "origin"),
        ({"origin": "[0"}, "not a ROS map"),
        ({"image": "gone.pgm"}, "missing"),
        ({"image": "map.yaml"}, "not a whole picture"),
    ],
)
def test_a_bad_map_is_refused(tmp_path, keys, cause):
    with pytest.raises(UserError, match=cause):
        read_ros_map(ros_map(tmp_path, [[0]], **keys))


def test_a_huge_picture_is_refused_before_it_is_decoded(tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 6000 6000 255\n")
    with pytest.raises(UserError, match="million pixels"):
        read_picture(tmp_path / "huge.pgm", 0.01, (0, 0, 0), False)


def test_the_command_begins_a_survey_and_replaces_a_plan_only_if_forced(tmp_path):
    survey, picture = tmp_path / "survey", tmp_path / "map.pgm"
    wayfix("plan", survey, ros_map(tmp_path, [[0, 254]]))
    assert Survey.open(survey).takes() == []
    assert "--metres-per-pixel" in wayfix("plan", survey, picture, check=False).stderr
    assert "--force" in wayfix("plan", survey, picture, "--metres-per-pixel", 2, check=False).stderr
    assert load_plans(survey)[""].walls.tolist() == [[True, False]]
    wayfix("plan", survey, picture, "--metres-per-pixel", 2, "--origin", -1, 3, "--force")
    plan = load_plans(survey)[""]
    assert (plan.size_m, plan.origin, plan.walls) == ((4, 2), (-1, 3, 0), None)


def test_a_damaged_plan_is_refused(tmp_path, two_rooms):
    save_plan(two_rooms, tmp_path)
    (tmp_path / "plan.npz").write_bytes((tmp_path / "plan.npz").read_bytes()[:200])
    with pytest.raises(UserError, match="damaged"):
        load_plans(tmp_path)
    with pytest.raises(UserError, match="damaged"):
        Plan.from_arrays({"plan_png": np.zeros(9, np.uint8), "plan_placement": np.ones(4)})


def test_the_simulated_plan_reaches_the_bundle(small_site):
    plan = load_bundle(small_site.bundle).plans()[""]
    assert plan.png == load_plans(small_site.survey)[""].png
    assert plan.walls.any()


@pytest.mark.parametrize(("seconds_between_labels", "is_open"), [(2, True), (10, False)])
def test_a_wall_that_the_survey_crossed_has_a_door(two_rooms, seconds_between_labels, is_open):
    truth = Truth(t=np.array([0.0, seconds_between_labels]), pose=np.array([[1.0, 1, 0], [3, 1, 0]]))
    plan = with_doors_open(two_rooms, surveyed_places([Recording("1", "a", [], truth=truth)]))
    assert (plan.walls[20, 40], plan.walls[30, 40]) == (not is_open, True)


@pytest.mark.parametrize(("has_plan", "share_beyond"), [(True, 0.01), (False, 0.5)])
def test_hypotheses_that_cross_a_wall_lose_their_weight(two_rooms, has_plan, share_beyond):
    everywhere, motion = np.mgrid[0:4:0.1, 0:4:0.1].reshape(2, -1).T, MotionModel()
    site = Site(
        Atlas([Floor("", Bounds(0, 0, 4, 4))]),
        everywhere,
        Straying(),
        {"": two_rooms} if has_plan else {},
        [],
    )
    tracker = ParticleFilter(motion, site, [])
    particles = np.tile(tracker.columns.first_row, (100, 1))
    particles[:, :2] = np.repeat([[0.5, 2], [1.7, 2]], 50, axis=0)
    tracker.belief.add(particles, np.full(100, 0.01))
    tracker.predict(Reckoned(motion, (0.8, 0.0, 0.0), 1.0, DeadReckoning(motion).wheels))
    weight = tracker.belief.weight
    assert weight[50:].sum() / weight.sum() == pytest.approx(share_beyond, rel=0.02)


def enters_wall_plainly(walls, start, end):
    """Look at the middle of each piece into which the pixels' edges cut the move."""
    cuts = [(edge - a) / (b - a) for a, b in zip(start, end, strict=True) for edge in range(-5, 15)]
    cuts = np.unique(np.clip([0, 1, *cuts], 0, 1))
    columns, rows = np.floor(start + np.outer((cuts[1:] + cuts[:-1]) / 2, end - start)).astype(int).T
    return bool((np.diff(np.pad(walls, 8)[rows + 8, columns + 8].astype(int)) > 0).any())


@given(st.integers(0, 2**31))
def test_the_kernel_agrees_with_its_plain_twin(seed):
    rng = np.random.default_rng(seed)
    walls, (starts, ends) = rng.random((6, 9)) < 0.15, rng.uniform(-4, 13, (2, 40, 2))
    expected = [enters_wall_plainly(walls, *move) for move in zip(starts, ends, strict=True)]
    assert enters_wall(walls, starts, ends).tolist() == expected


def test_a_diagonal_wall_has_no_holes_and_wild_moves_are_harmless():
    starts = np.array([[0.5, 1.5], [np.nan, 0], [0, 0], [-1e300, 0.5], [1.5, 0.5]])
    ends = np.array([[1.5, 0.5], [1, 1], [np.inf, 1], [1e300, 0.5], [1.5, 0.5]])
    assert enters_wall(np.eye(3, dtype=bool), starts, ends).tolist() == [True, False, False, False, False]
