import datetime
import time
from types import SimpleNamespace

import numpy as np
import pytest

from agent.config import Stream
from agent.runtime.feed import Arrival
from agent.runtime.part import Tick
from agent.survey.keeper import LONGEST_STOP_S, Keeper
from agent.survey.store import Survey
from firmware_bridge.device import Settings
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.readings import Inertial, Magnetic, Odometry

MAGNETOMETER = Stream("magnetic", Settings())


def keep(folder, cap_bytes, seconds, is_standing=lambda t: False):
    agent, rng = SimpleNamespace(engine=SimpleNamespace(), simulated=True), np.random.default_rng(0)
    keeper = Keeper(agent, folder, cap_bytes)
    for second in range(seconds):
        now, agent.engine.is_standing = 5000.0 + second, is_standing(second)
        chunk = table_chunk(
            t=now - np.arange(20)[::-1] / 20, mx=rng.random(20), my=rng.random(20), mz=[second] * 20
        )
        wheels = Odometry(t=np.array([now]), pose=np.zeros((1, 3)))
        keeper.tick(Tick(now, [Arrival(MAGNETOMETER, chunk, [])], [wheels], [], None))
    keeper.close()
    return keeper


def seconds_kept(folder):
    takes = [take.load() for take in Survey.open(folder).takes()]
    assert all(take.of(Odometry) and not take.is_labelled for take in takes)
    return np.unique(np.concatenate([take.of(Magnetic)[0].field_ut[:, 2] for take in takes]))


def test_the_newest_takes_are_kept_under_the_cap(tmp_path):
    keep(tmp_path, 100_000, 500)
    assert 50_000 < sum(path.stat().st_size for path in tmp_path.rglob("*.mcap")) <= 100_000
    kept = seconds_kept(tmp_path)
    assert kept.min() > 200 and kept.max() >= 498


def test_a_long_stop_is_not_kept_whole(tmp_path):
    keep(tmp_path, 10**8, 400, is_standing=lambda t: 10 <= t < 390)
    assert len(seconds_kept(tmp_path)) == 10 + LONGEST_STOP_S + 10


def test_a_folder_that_cannot_be_written_is_reported(tmp_path):
    (tmp_path / "file").touch()
    assert "Cannot keep recent takes" in keep(tmp_path / "file", 10**6, 3).status()["problems"][0]


def test_a_takes_name_is_the_time_at_which_its_clock_reads_zero(tmp_path):
    keep(tmp_path, 10**8, 400)
    takes = Survey.open(tmp_path).takes()
    assert len(takes) == 2
    for take in takes:
        zero = datetime.datetime.fromisoformat(f"{take.info.visit} {take.info.name}").timestamp()
        (field,) = take.load().of(Magnetic)
        measured = 5000 + field.field_ut[-1, 2] + time.time() - time.monotonic()
        assert zero + field.t[-1] == pytest.approx(measured, abs=0.5) and abs(field.t[0]) < 1


def test_kept_takes_are_closed_to_other_users(tmp_path):
    keep(tmp_path / "recent", 10**6, 3)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == {0o700, 0o600}


def test_what_the_robot_publishes_is_kept(tmp_path):
    t, values = np.array([7.0, 7.1]), np.arange(6.0).reshape(2, 3)
    sent = [Inertial(t=t, acceleration=values, rotation=-values), Magnetic(t=t, field_ut=values + 1)]
    keeper = Keeper(
        SimpleNamespace(engine=SimpleNamespace(is_standing=False), simulated=True), tmp_path, 10**6
    )
    keeper.tick(Tick(7.1, [], sent, [], None))
    keeper.close()
    take = Survey.open(tmp_path).takes()[0].load()
    assert np.allclose(take.of(Inertial)[0].rotation, -values)
    assert np.allclose(take.of(Magnetic)[0].field_ut, values + 1)
