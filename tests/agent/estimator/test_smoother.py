import numpy as np
import pytest

from agent.estimator import smoother
from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from agent.estimator.smoother import smoothed
from tests.support.tagged import CIRCLE, T, bundle, errors, odometry, run, tags


def smooth(*readings):
    engine = Engine(bundle())
    return list(smoothed(engine, replay(engine, in_chunks(readings))))


@pytest.mark.parametrize("history_s", [smoother.HISTORY_S, 8.0])
def test_hindsight_cuts_the_error_and_keeps_every_fix(history_s, monkeypatch):
    monkeypatch.setattr(smoother, "HISTORY_S", history_s)
    live, revised = (method(tags(CIRCLE), odometry(CIRCLE)) for method in (run, smooth))
    assert [(fix.t, fix.seq) for fix in revised] == [(fix.t, fix.seq) for fix in live]
    error = errors(revised, CIRCLE)
    assert error[50:].mean() < 0.8 * errors(live, CIRCLE)[50:].mean()
    assert np.mean(error < [fix.radius95 for fix in revised]) > 0.95


def test_the_search_is_tracked_in_hindsight():
    live, revised = (method(tags(CIRCLE), odometry(CIRCLE))[3] for method in (run, smooth))
    assert (live.state, live.heading) == ("searching", None)
    assert revised.state == "tracking" and np.cos(revised.heading - CIRCLE[3, 2]) > 0.95


def test_a_carry_does_not_reach_back_before_it():
    path = CIRCLE + np.outer(T > 15, [3, 3, 0])
    error = errors(smooth(tags(path), odometry(CIRCLE)), path)
    assert error[(T > 2) & (T < 14.5)].max() < 0.3 and error[T > 20].max() < 0.3


def test_a_stop_takes_all_its_readings_but_not_those_of_the_next_place():
    path = np.where((T < 15)[:, None], [5.0, 5, 0], [12.0, 9, 0])
    error = errors(smooth(tags(path)), path)
    assert error[T < 14].max() < 0.05 and error[T > 20].max() < 0.1
