import numpy as np
import pytest
from msgspec.structs import replace

from agent.estimator.fix import Fix
from agent.mapping.evaluation.scoring import score
from firmware_bridge.readings import Odometry, Truth
from models.bundle import Card
from models.recording import Recording
from models.site.floors import Bounds, Floor

READINGS = [Odometry(t=np.array([0.0, 4.0]), pose=np.zeros((2, 3)))]
CARD = Card(method="wayfix", seed=0, frame="f", bounds=Bounds(0, 0, 10, 20), centre=(0.0, 10.0))


def fix(t, x, state="tracking"):
    return Fix(t=t, seq=0, state=state, x=x, y=x and 0.0, radius95=x and 0.1, bundle="b", frame="f")


def test_a_standing_take_is_judged_by_its_last_fix():
    scores = score(Recording("v", "t", READINGS, point=(1.0, 0.0)), [fix(1, 9.0), fix(2, 1.5)], CARD, 5)
    assert scores.error.tolist() == [0.5]


def test_a_moving_take_is_judged_by_the_newest_fix_not_after_each_label():
    truth = Truth(t=np.arange(5.0), pose=np.zeros((5, 3)))
    fixes = [fix(1.5, 0.05), fix(2.0, 3.0), fix(2.01, 0.3), fix(3.5, None, "lost")]
    scores = score(Recording("v", "t", READINGS, truth=truth), fixes, CARD, settle_s=1)
    assert scores.error.tolist() == [10, 3, 0.3, 10]  # before the first fix, and while lost: the centre
    summary = scores.summary()
    assert (summary["confidently_wrong"], summary["radius95_holds"]) == (0.25, 0)
    assert summary["states"] == pytest.approx({"tracking": 0.5, "searching": 0, "lost": 0.5})


def test_a_tracking_fix_on_the_wrong_floor_is_confidently_wrong_however_near():
    card = replace(CARD, floors=[Floor("F1", CARD.bounds), Floor("F2", CARD.bounds, (300, 0))])
    take = Recording("v", "t", READINGS, truth=Truth(t=np.arange(2.0), pose=np.zeros((2, 3))), floor="F2")
    scores = score(take, [replace(fix(t, 0.01), floor=f"F{t + 1}") for t in range(2)], card, settle_s=0)
    assert scores.error.tolist() == [0.01, 0.01] and scores.answered_floor.tolist() == ["F1", "F2"]
    assert scores.is_confidently_wrong.tolist() == [True, False] and scores.right_floor == 0.5
