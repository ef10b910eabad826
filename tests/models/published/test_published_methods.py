"""Each method, trained for seconds on a simulated room and run through the engine."""

import math
from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from agent.mapping.evaluation import score_take
from agent.mapping.training import load_labelled, site_of
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi, Images, Magnetic
from models.bundle_file import load_bundle, pack, unpack
from models.recording import Recording
from models.senses import start_sense
from models.training.job import Job
from models.training.methods import method_named
from tests.support.command import built_once, wayfix

OPTIONS = {"epochs": "6", "backbone": "tiny"}
POINTS = [(0.0, 0.0), (2.0, 0.0), (0.0, 2.0), (2.0, 2.0)]


@pytest.fixture(scope="module")
def room(tmp_path_factory):
    folder = built_once(
        tmp_path_factory, "published-room", lambda at: wayfix("simulate", "-o", at, "--area", 30)
    )
    return load_labelled(Survey.open(folder / "survey"))[0]


def train(method, takes, job):
    site, takes = site_of(takes, "frame", True, method, job, {})
    return unpack(pack(site.with_senses(method_named(method).fit(takes, job))), self_test=True)


def standing(visit, point, drift=0.0):
    """Five seconds at a point whose channel is its own. `drift` adds a ripple that is the same everywhere."""
    rng = np.random.default_rng([visit, POINTS.index(point)])
    own, common = (np.random.default_rng(seed).normal(size=(30, 3, 1)) for seed in (POINTS.index(point), 9))
    h = np.exp(0.2 * (own + drift * common + 0.5 * rng.normal(size=(100, 30, 3, 1)))).astype(np.complex64)
    csi = Csi(t=np.arange(100) / 20, h=h, subcarrier_hz=np.linspace(-8e6, 8e6, 30))
    return Recording(f"day{visit}", str(point), [csi], point)


def standing_survey():
    return [standing(visit, point) for visit in range(3) for point in POINTS]


def mean_error(bundle, takes, track=False):
    return np.mean([score_take(bundle, take, 5, track).error.mean() for take in takes])


@pytest.mark.parametrize(
    ("method", "sensors", "link"),
    [
        ("dfloc", ("csi",), "tx1"),
        ("djmdan", ("csi",), "tx1"),
        ("awfloc", ("csi", "camera"), "tx1"),
        ("multicnn", ("csi", "magnetic"), "pci500-beam0"),
    ],
)
def test_a_method_learns_a_room_in_full_int8(room, method, sensors, link):
    *survey, later = room
    bundle, later = train(method, survey, Job(options=OPTIONS)), later.between(0, 40)
    centre_m = np.linalg.norm(later.positions - bundle.card.centre, axis=1).mean()
    assert max(mean_error(bundle, [later], track) for track in (False, True)) < 0.85 * centre_m

    engine = Engine(bundle)
    assert list(replay(engine, in_chunks(later.between(0, 2).readings)))[-1].sensors == sensors
    assert not engine.misfits and link in bundle.layout["csi"]
    tensors = Interpreter(model_content=bundle.senses[0].networks["network"]).get_tensor_details()
    assert {tensor["dtype"] for tensor in tensors} <= {np.int8, np.int32, np.int64}


def before_and_after_adapting(method, epochs):
    job = Job(options={"epochs": str(epochs)})
    unlabelled = [replace(standing(4, point, drift=2), point=None) for point in POINTS]
    assert method_named(method).adapts
    return (train(method, standing_survey(), job) for job in (job, replace(job, unlabelled=unlabelled)))


def test_dfloc_follows_a_drifted_site():
    drifted = [standing(5, point, drift=2) for point in POINTS]
    before, after = (mean_error(bundle, drifted) for bundle in before_and_after_adapting("dfloc", 4))
    assert after < 0.75 * before


def test_djmdan_aligns_a_drifted_site_with_the_survey():
    """Whether each point then keeps its own class varies with the seed, so the error would prove little."""

    def logits(bundle, take):
        sense = start_sense(bundle.senses[0], bundle.site)
        sense.hear(take.readings[0])
        return sense.take_features(1e9)[0][1][-1, : len(POINTS)]

    def gap(bundle):
        old, new = (np.array([logits(bundle, standing(5, p, drift)) for p in POINTS]) for drift in (0, 2))
        return np.linalg.norm(new.mean(axis=0) - old.mean(axis=0)) / np.linalg.norm(old.std(axis=0))

    before, after = map(gap, before_and_after_adapting("djmdan", 3))
    assert after < 0.5 * before


def test_a_seed_decides_the_bundle():
    one, again, other = (train("djmdan", standing_survey(), Job(seed, {"epochs": "1"})) for seed in (1, 1, 2))
    assert one.id == again.id and one.senses[0].networks != other.senses[0].networks


def test_a_classifier_answers_with_a_reference_point_and_notices_being_carried():
    bundle = train("djmdan", standing_survey(), Job(options={"epochs": "2"}))
    here, there = (standing(3, point).readings[0] for point in POINTS[::3])
    readings = in_chunks([Csi.join([here, replace(there, t=there.t + 5)])])
    assert {(fix.x, fix.y) for fix in replay(Engine(bundle, track=False), readings)} <= set(POINTS)
    tracked = {fix.t: (fix.x, fix.y) for fix in replay(Engine(bundle), readings)}
    assert math.dist(tracked[4.9], POINTS[0]) < 0.05 and math.dist(tracked[8.5], POINTS[3]) < 0.05


def test_the_command_line_trains_a_published_method(small_site, tmp_path):
    wayfix("train", small_site.survey, "-o", tmp_path / "b", "--method", "djmdan", "--option", "epochs=1")
    bundle = load_bundle(tmp_path / "b")
    assert [sense.kind for sense in bundle.senses] == ["djmdan"] and bundle.card.held_out


@pytest.mark.parametrize(
    ("method", "without", "complaint"),
    [
        ("dfloc", Csi, "lacks CSI"),
        ("djmdan", Csi, "lacks CSI"),
        ("awfloc", Images, "lacks cameras"),
        ("multicnn", Magnetic, "lacks magnetic field"),
        ("multicnn", (Csi, Magnetic), "lacks CSI and magnetic field"),
    ],
)
def test_missing_sensors_are_named(room, method, without, complaint):
    takes = [
        replace(take, readings=[r for r in take.readings if not isinstance(r, without)]) for take in room
    ]
    with pytest.raises(UserError, match=complaint):
        method_named(method).fit(takes, Job())


def test_awfloc_needs_all_four_cameras(room):
    takes = [replace(take, readings=[r for r in take.readings if r.name != "back"]) for take in room]
    with pytest.raises(UserError, match=r"four cameras.*front at 0°, left at 90°, right at -90°"):
        method_named("awfloc").fit(takes, Job())


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"gates": "false"}, "no option 'gates'. It has: epochs, loss"),
        ({"epochs": "0"}, "epochs"),
        ({"loss": "x"}, "loss"),
    ],
)
def test_bad_options_are_refused_by_name(options, complaint):
    with pytest.raises(UserError, match=complaint):
        method_named("djmdan").fit(standing_survey(), Job(options=options))
