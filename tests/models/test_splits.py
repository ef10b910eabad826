from dataclasses import replace

import numpy as np
import pytest

from firmware_bridge.readings import Csi, Odometry, Truth
from models.recording import Recording
from models.training.splits import split

T = np.arange(1000) / 10


def take(visit, name, point=None):
    truth = None if point else Truth(t=T, pose=np.zeros((len(T), 3)))
    return Recording(visit, name, [Odometry(t=T, pose=np.zeros((len(T), 3)))], point, truth)


def test_whole_visits_are_held_out_with_their_neighbours():
    parts = split([take(f"day{day}", name) for day in range(8) for name in "ab"], 4)
    assert parts.by == "visit" and [piece.visit for piece in parts.held_out(1)] == ["day2"] * 2 + ["day3"] * 2


def test_repeats_of_a_point_land_in_different_folds():
    parts = split([take("day", f"{lap}{x}", (x, 0)) for lap in range(3) for x in range(4)], 4)
    assert parts.by == "take"
    assert all(len({piece.point for piece in parts.kept(fold)}) == 4 for fold in parts.folds)


def grid_on(visits, drift_m=0.0):
    points = np.argwhere(np.ones((4, 4))).tolist()
    return [take(f"day{n}", f"{x} {y}", (x + n * drift_m, y)) for n in range(visits) for x, y in points]


def share_at_kept_points(parts):
    held_out = zip(parts.pieces, parts.fold, strict=True)
    return np.mean([parts.distance_m(fold, piece.positions)[0] < 0.2 for piece, fold in held_out])


@pytest.mark.parametrize("visits", [1, 2, 3, 6])
@pytest.mark.parametrize("drift_m", [0.0, 0.01])
def test_a_grid_is_judged_between_its_points_however_often_it_was_visited(visits, drift_m):
    parts = split(grid_on(visits, drift_m), 4)
    assert share_at_kept_points(parts) == 0 and parts.covered_share() == 1


@pytest.mark.parametrize("visits", [2, 3, 6])
def test_a_revisited_grid_of_csi_is_judged_as_often_at_its_points_as_between_them(visits):
    csi = Csi(t=T[:1], h=np.ones((1, 2, 1, 1), np.complex64), subcarrier_hz=np.array([0.0, 1e6]))
    parts = split([replace(own, readings=[csi]) for own in grid_on(visits)], 4)
    assert share_at_kept_points(parts) == 0.5


def test_visits_to_different_points_of_a_grid_are_held_out_whole():
    assert split(grid_on(2, drift_m=0.5), 4).by == "visit"


def test_a_few_points_on_each_of_many_floors_are_no_grid():
    takes = [replace(own, floor=f"F{own.point[0]}") for own in grid_on(3)]
    assert share_at_kept_points(split(takes, 4)) == 1


def test_a_lone_take_is_cut_into_blocks_with_gaps():
    lone = take("day", "walk")
    parts = split([lone], 4)
    folds = parts.fold_at(lone, T)
    assert parts.by == "block" and set(folds) == {-1, 0, 1, 2, 3}
    assert T[folds == 1].min() - T[folds == 0].max() > 4
    assert parts.held_out(2)[0].truth.t.tolist() == T[folds == 2].tolist()


def test_a_held_out_route_starts_where_it_has_joined_the_rest():
    def route(name, aside_m):
        pose = np.column_stack([T / 2, aside_m, np.zeros(len(T))])
        return Recording("day", name, [Odometry(t=T, pose=pose)], None, Truth(t=T, pose=pose))

    joining = route("joining", np.interp(T, [0, 20], [5, 0]))
    parts = split([route("first", 0 * T), route("second", 0 * T), joining], 4)
    (stretch,) = parts.covered(parts.fold[2])
    assert stretch.positions[:, 1].max() < 0.1 and stretch.duration_s > 75
