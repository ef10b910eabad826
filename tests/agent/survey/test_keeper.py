from types import SimpleNamespace

import numpy as np

from agent.config import Stream
from agent.runtime.feed import Arrival
from agent.runtime.part import Tick
from agent.survey.keeper import LONGEST_STOP_S, Keeper
from agent.survey.store import Survey
from firmware_bridge.device import Settings
from firmware_bridge.logs.tables import table_chunk
from firmware_bridge.readings import Magnetic, Odometry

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
