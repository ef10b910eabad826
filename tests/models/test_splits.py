import numpy as np

from firmware_bridge.readings import Odometry, Truth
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
