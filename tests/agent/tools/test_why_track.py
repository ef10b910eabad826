"""The causes that show in a track. The true path stands in for the estimator, so only `why` is on trial."""

from dataclasses import replace

import numpy as np
import pytest

from agent.estimator.fix import Fix
from agent.incidents.journal import Entry, Summary
from agent.tools.demo import BUNDLE
from agent.tools.why.flight import Flight
from agent.tools.why.track import Track
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Truth
from models.bundle import SURVEYED
from models.bundle_file import load_bundle
from tests.support.outing import PERIOD_S, Errand

LOST_S = (22, 29)  # the fault begins at 20 s


@pytest.fixture(scope="module")
def bundle():
    return load_bundle(BUNDLE)


@pytest.fixture(params=range(3))
def errand(request):
    return Errand(45, ("truth", "odometry"), request.param)


def flight_of(ticks, lost_s=LOST_S, status_while_lost="used"):
    entries, heard, pose = [], [], None
    for n, tick in enumerate(ticks):
        readings = [(s, r) for s, chunk in tick for r in device_of(s.kind).decoder(s.settings).decode(chunk)]
        pose = next((r.pose[-1].tolist() for _, r in readings if type(r) is Truth), pose)
        now = (n + 1) * PERIOD_S
        is_lost = pose is None or lost_s[0] < now < lost_s[1]
        placed = {} if is_lost else dict(zip(("x", "y", "heading"), pose, strict=True), radius95=0.15)
        fix = Fix(t=now, seq=n, state="lost" if is_lost else "tracking", bundle="", frame="", **placed)
        entries.append(Entry(now, fix, {"csi": status_while_lost if is_lost else "used"}))
        heard.append(readings)
    summary = Summary(
        start=0, end=now, triggers=[], version="", rate_hz=1 / PERIOD_S, max_radius_m=15, lacks_pictures=False
    )
    return Flight(None, summary, entries, heard)


@pytest.mark.parametrize(
    ("fault", "kinds"),
    [("uneventful", []), ("slipping", ["slipping wheels"]), ("carried", ["carry"]), ("kidnapped", ["carry"])],
)
def test_a_gap_in_the_track_is_judged_by_the_wheels(errand, bundle, fault, kinds):
    track = Track(flight_of(getattr(errand, fault)()), bundle)
    assert [cause.kind for cause in track.causes] == kinds


def test_wheels_that_lead_off_the_survey_show_an_unsurveyed_place(errand, bundle):
    surveyed_m, unseen = bundle.arrays[SURVEYED], errand.path.pose(28)[0, :2]
    holed = replace(bundle, arrays={SURVEYED: surveyed_m[np.hypot(*(surveyed_m - unseen).T) > 3.5]})
    (cause,) = Track(flight_of(errand.uneventful(), (25, 99)), holed).causes
    assert (cause.kind, cause.is_guess) == ("unsurveyed place", False)


def test_without_wheels_strange_readings_suggest_an_unsurveyed_place_and_silence_does_not(bundle):
    ticks = Errand(45, ("truth",)).uneventful()
    (cause,) = Track(flight_of(ticks, (20, 99), "alien"), bundle).causes
    assert (cause.kind, cause.is_guess) == ("unsurveyed place", True)
    assert not Track(flight_of(ticks, (20, 99), "silent"), bundle).causes
