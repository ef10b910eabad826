from dataclasses import replace

import numpy as np

from firmware_bridge.readings import Truth
from models.recording import Recording
from models.senses.magnetic.field_map import SPREADS, Z
from models.site.grid import Grid
from models.training.magnetic import _allowing_for_labels


def test_unsure_labels_turn_the_fields_detail_into_spread():
    truth = Truth(t=np.arange(2.0), pose=np.zeros((2, 3)))
    grid, _ = Grid.near(truth.pose[:, :2], 12, 0.4)
    table = np.ones((len(grid) + 1, 7))
    table[:-1, Z] = 10 * np.cos(grid.positions[:, 0])

    def at_origin(sigma_m):
        take = Recording("day1", "walk", [], truth=replace(truth, sigma_m=sigma_m))
        return grid.look_up(_allowing_for_labels(table, grid, [take]), truth.pose)[0]

    exact, unsure = at_origin(None), at_origin(np.full(2, 2.0))
    assert (exact[Z], *exact[SPREADS]) == (10, 1, 1)
    assert abs(unsure[Z]) < 3 and unsure[SPREADS][0] < 1.01 and unsure[SPREADS][1] > 6
