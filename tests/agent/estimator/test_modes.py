"""Standing or carried, from what the senses see."""

import numpy as np
import pytest

from agent.estimator.constants import FALSE_CHANGE, SURE_TO_STAND
from agent.estimator.modes import Look, Modes

TELLING_M = 0.25


def carried_times(senses, reports_standing, speed=0.5, rate_hz=10, seconds=15):
    """Each sense maps a time to whether it sees a change, or to None if it does not look."""
    modes, carried = Modes(speed), []
    if reports_standing:
        modes.reckoned()
    for now in (np.arange(seconds * rate_hz) / rate_hz).tolist():
        seen = [(str(n), sense(now)) for n, sense in enumerate(senses)]
        looks = [Look(name, changed, 1 / rate_hz, TELLING_M) for name, changed in seen if changed is not None]
        modes.update(1 / rate_hz, looks, reports_standing)
        carried += [now] * modes.is_carried
    return carried


def during(start_s, end_s, otherwise=False):
    return lambda now: True if start_s <= now < end_s else otherwise


def test_a_slow_body_goes_on_until_a_sense_objects():
    assert carried_times([during(0, 0.05, None)], False, speed=0.1, seconds=100)[-1] >= 30
    # A change gives odds of up to 100, and each such time without one divides them by e.
    telling_s, most_odds = TELLING_M / 0.1, 1 / (FALSE_CHANGE * SURE_TO_STAND)
    last_s = carried_times([during(0, 0.05)], False, speed=0.1, seconds=40)[-1]
    assert telling_s < last_s < np.log(most_odds) * telling_s


@pytest.mark.parametrize(
    ("senses", "carried_s"),
    [
        ([during(2, 5), during(2, 5)], (3, 5.9)),
        ([during(2, 20)], None),
        ([during(2, 5), during(2, 5), during(0, 0)], None),
        ([during(2, 2.05, None), during(2, 2.05, None)], None),
        ([during(2, 20), during(2, 2.05, None)], None),
        ([during(2, 20), during(2, 5)], (3, 6.9)),
    ],
    ids=["carried", "one sense", "an objection", "a blip", "a crowd and a blip", "put down in a crowd"],
)
def test_standing_wheels_are_disbelieved_only_while_several_senses_keep_seeing_change(senses, carried_s):
    carried = carried_times(senses, True)
    if carried_s:
        assert 2 <= carried[0] <= carried_s[0] and 4.9 <= carried[-1] <= carried_s[1] + 0.11
    else:
        assert not carried


@pytest.mark.parametrize("reports_standing", [True, False])
def test_the_mode_changes_at_the_same_times_at_any_rate(reports_standing):
    found = [carried_times([during(2, 5)] * 2, reports_standing, rate_hz=rate) for rate in (2, 10, 50)]
    # At 2 Hz, the last change is seen half a second early, and the stop half a second late.
    assert np.ptp([(carried[0], carried[-1]) for carried in found], axis=0).max() <= 1.01


def test_wheels_that_move_settle_the_mode():
    modes = Modes(0.5)
    modes.update(0.1, [Look("a", True, 0.1, TELLING_M)], False)
    assert modes.carried > 0.9
    modes.reckoned()
    assert modes.update(0.1, [], True) < 0.01
