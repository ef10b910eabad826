"""`adapt` on routes, in a made-up magnetic field. Standing points are in test_real_csi.py."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as replace_fields

from agent.mapping import adaptation
from agent.mapping.adaptation import adapt_bundle, following
from agent.mapping.adaptation.checking import with_narrower_radius
from agent.mapping.evaluation import score_take
from agent.mapping.training import train_recordings
from firmware_bridge.readings import Magnetic, Truth
from models.bundle_file import pack, unpack
from models.recording import Recording
from models.senses.sense import SenseModel
from models.training.job import Job
from tests.support.tagged import odometry

SPEED = 1.0
LOOP = [(0, 0), (8, 0), (8, 4), (0, 4), (0, 0)]
WITH_A_NEW_WING = [*LOOP, (8, 0), (14, 0), (14, 4), *LOOP[2:], (8, 0)]


def drive(name, corners, site=0):
    corners, rng = np.array(corners, float), np.random.default_rng(list(name.encode()))
    along = np.append(0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1)))
    t = np.arange(0, along[-1] / SPEED, 0.1)
    xy = np.column_stack([np.interp(t * SPEED, along, axis) for axis in corners.T])
    xy = np.column_stack([np.convolve(np.pad(a, 5, "edge"), np.ones(11) / 11, "valid") for a in xy.T])
    heading = np.unwrap(np.angle(np.gradient(xy @ (1, 1j))))
    # The gradient of a sum of waves, so that it has no curl.
    waves, phases = np.random.default_rng(site).normal(0, (0.6, 9), (40, 3, 2)).T
    field = (np.cos(xy @ waves[:2] + phases[0]) @ waves.T) * 2.5 + (20, 0, -40)
    level = field[:, :2] @ (1, 1j) * np.exp(-1j * heading)
    felt = np.column_stack([level.real, level.imag, field[:, 2]]) + rng.normal(0, 0.3, field.shape)
    path = np.column_stack([xy, heading])
    readings = [Magnetic(t=t, field_ut=felt), odometry(path * (1.01, 1.01, 1.002), t)]
    return Recording(name, "loop", readings, truth=Truth(t=t, pose=path))


@pytest.fixture(scope="module")
def survey():
    return [drive(f"day{n}", LOOP) for n in range(3)]


@pytest.fixture(scope="module")
def trained(survey):
    return train_recordings(survey, "f", True, "wayfix", Job())


@pytest.fixture(scope="module")
def parent(trained):
    return unpack(pack(trained.bundle))


def test_the_map_grows_into_a_new_wing_and_learns_nothing_from_another_floor(survey, parent):
    takes = [drive("later", WITH_A_NEW_WING), drive("upstairs", LOOP[:3], site=1)]
    outcome = adapt_bundle(parent, survey, [replace(take, truth=None) for take in takes], Job())
    assert "m in new places; left out 1 take" in outcome.reason
    card = outcome.bundle.card
    assert (card.parent, card.adapted_on, card.frame) == (parent.id, 1, "f")
    assert card.held_out != parent.card.held_out
    old, new = (score_take(b, drive("test", WITH_A_NEW_WING), 10) for b in (parent, outcome.bundle))
    in_wing = new.truth[:, 0] > 11
    assert np.mean(old.state[in_wing] == "tracking") < 0.3 and set(new.state[in_wing]) == {"tracking"}
    assert new.error[in_wing].mean() < 0.3 and new.error[~in_wing].mean() < 0.1


def test_takes_from_another_floor_alone_are_declined(survey, parent):
    outcome = adapt_bundle(parent, survey, [drive("upstairs", LOOP[:3], site=1)], Job())
    assert outcome.bundle is None and "unlike anything surveyed" in outcome.reason


def test_it_declines_if_the_original_survey_gets_worse(survey, parent, monkeypatch):
    upstairs = [drive(f"upstairs{n}", LOOP, site=1) for n in range(4)]
    monkeypatch.setattr(adaptation, "with_excursions", lambda takes, bundle: (upstairs, 0.0))
    outcome = adapt_bundle(parent, survey, [drive("later", LOOP)], Job())
    assert outcome.bundle is None and "the error on the original survey would rise" in outcome.reason


def test_a_stale_survey_does_not_widen_the_radius(trained):
    own = trained.bundle.card
    narrow, wide = (replace_fields(own, radius_scale=own.radius_scale * n) for n in (0.5, 2))
    assert (with_narrower_radius(trained, narrow), with_narrower_radius(trained, wide)) == (narrow, own)


@pytest.mark.parametrize(("by_field", "chosen"), [(0.8, 0.8), (0.4, 0.3)])
def test_a_stale_sensor_is_left_out_if_the_rest_mostly_track(survey, parent, monkeypatch, by_field, chosen):
    """Following is stood in for: only a stale map of CSI misleads it, and that takes a minute to train."""
    take, shares = survey[0], {("magnetic",): by_field, ("csi",): 0.1, ("magnetic", "csi"): 0.3}

    def follow(bundle, *_):
        share = shares[tuple(model.kind for model in bundle.senses if model.weight)]
        return following.Followed(take, [], 0.0, len(take.truth) / share)

    monkeypatch.setattr(following, "follow", follow)
    both = parent.with_senses([*parent.senses, SenseModel("csi", {}, layout={"csi": {}})])
    assert following.by_sound_sensors(both, follow(both), None).tracked_share == pytest.approx(chosen)
