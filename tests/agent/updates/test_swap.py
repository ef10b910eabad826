import gc
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from agent.config import load_config
from agent.estimator.engine import Engine
from agent.runtime.agent import Agent
from agent.runtime.feed import feeds_for
from agent.updates import swap
from agent.updates.bundles import Store
from firmware_bridge.errors import UserError
from tests.support.broker import RunningAgent, Subscriber, wait_for, write_config
from tests.support.bundles import for_other_links, install, states, unlike_the_site, variant
from tests.support.command import wayfix


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "state")


@pytest.fixture
def config(tmp_path, broker, sensor):
    return write_config(tmp_path, broker.port, keys='state_dir = "state"', tables=sensor)


@pytest.fixture
def good(store, small_site):
    return install(store, variant(small_site.bundle), on_probation=False)


def built(config):
    config = load_config(config)
    agent = Agent(config, swap.starting_bundle(config), feeds_for(config.streams))
    agent.parts.append(swap.Swapper(agent))
    return agent


@contextmanager
def running(agent):
    """Yields the fixes, from the first that tracks."""
    fixes, stop = [], threading.Event()
    agent.on_fix.append(lambda fix: fixes.append(fix) if fixes or fix.state == "tracking" else None)
    (thread := threading.Thread(target=agent.run, args=[stop])).start()
    try:
        wait_for(lambda: fixes)
        yield fixes
    finally:
        stop.set()
        thread.join()


def on_trial(agent):
    """The id of the bundle on probation, whose fixes are not published."""
    return (engine := getattr(agent.engine, "new", None)) and engine.bundle.id


def resident_mb():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def own_clock():
    """The monotonic clock, less the time for which other processes kept our threads from a processor."""
    waits_ns = (int(path.read_text().split()[1]) for path in Path("/proc/self/task").glob("*/schedstat"))
    return time.monotonic() - sum(waits_ns) / 1e9


def test_a_hundred_swaps_leave_no_gap_and_take_no_memory(config, store, good, small_site, monkeypatch):
    monkeypatch.setattr(swap, "POLL_S", 0.02)
    agent, times, memory_mb = built(config), [], {}
    gc.freeze()  # pytest's own objects would lengthen every collection
    with running(agent) as fixes:
        agent.on_fix.append(lambda fix: times.append(own_clock()))
        for number in range(1, 101):
            new = install(store, variant(small_site.bundle, seed=number), on_probation=number <= 50)
            wait_for(lambda new=new: new in (on_trial(agent), fixes[-1].bundle))
            if number == 50:
                assert states(store)[good] == "good" and {fix.bundle for fix in fixes} == {good}
            if number in (20, 100):
                memory_mb[number] = resident_mb()
    gc.collect()
    engines = sum(type(one) is Engine for one in gc.get_objects())
    gc.unfreeze()
    print(f"longest gap {np.diff([fix.t for fix in fixes]).max():.3f} s; resident {memory_mb} MB")
    assert np.diff(times).max() < 0.3
    assert set(np.diff([fix.seq for fix in fixes])) == {1}
    assert all(fix.x is not None for fix in fixes)
    assert (
        np.mean([fix.state == "tracking" for fix in fixes]) > 0.8
    )  # a new search at each swap would give none
    assert 1 <= engines <= 4
    # The flight recorder fills meanwhile. 80 engines kept would take about 150 MB.
    assert memory_mb[100] - memory_mb[20] < 40
    assert len({fix.bundle for fix in fixes}) == 51


def test_a_bundle_from_another_room_is_rolled_back_and_all_say_why(config, store, good, small_site, broker):
    with Subscriber(broker.port) as subscriber, RunningAgent(config) as agent:
        subscriber.wait("position", lambda fix: fix["state"] == "tracking")
        wrong = install(store, unlike_the_site(small_site.bundle, frame="elsewhere"))
        status = subscriber.wait("status", lambda s: s.get("update", {}).get("state") == "rolled back")
        reason = f"it was lost where {good} was tracking"
        assert status["update"] == {"bundle": wrong, "state": "rolled back", "reason": reason}
        assert (status["bundle"], status["state"]) == (good, "tracking")
        assert reason in agent.log and reason in wayfix("bundle", "list", "--config", config).stdout
        assert {fix["bundle"] for fix in subscriber.json("position")} == {good}


def test_a_bundle_that_the_agent_died_of_is_rolled_back_at_the_next_start(
    config, store, good, small_site, broker
):
    new = install(store, variant(small_site.bundle, seed=1))
    for ending in (signal.SIGTERM, signal.SIGKILL):  # an orderly stop is not held against it
        with Subscriber(broker.port) as subscriber, RunningAgent(config) as agent:
            assert subscriber.wait("status", lambda s: s["online"])["update"] == {
                "bundle": new,
                "state": "probation",
            }
            agent.process.send_signal(ending)
            agent.process.wait()
    assert built(config).engine.bundle.id == good
    assert store.read().entries[0].reason == "the agent died or hung while running it"


def test_a_bundle_passes_and_the_operator_can_still_go_back(config, store, good, small_site):
    config.write_text(config.read_text() + "[updates]\nprobation_s = 1\n")
    with running(built(config)) as fixes:
        new = install(store, variant(small_site.bundle, seed=1))
        wait_for(lambda: states(store)[new] == "good")
        assert fixes[-1].bundle == new
        store.roll_back()
        wait_for(lambda: fixes[-1].bundle == good)
    assert all(fix.x is not None for fix in fixes)


@pytest.mark.parametrize("on_probation", [True, False])
def test_the_configured_radius_limits_tracking_also_after_a_swap(
    config, store, good, small_site, on_probation
):
    config.write_text("max_radius_m = 0.5\n" + config.read_text())
    agent = built(config)
    with running(agent) as fixes:
        # The same model, with a radius that the default limit would let pass.
        new = install(store, variant(small_site.bundle, radius_margin_m=0.6), on_probation=on_probation)
        wait_for(lambda: new in (on_trial(agent), agent.engine.bundle.id))
        swapped, fixes_then = agent.engine, len(fixes)
        wait_for(lambda: len(fixes) > fixes_then + 30)
    assert max(fix.radius95 for fix in fixes if fix.state == "tracking") <= 0.5
    if on_probation:
        assert {fix.bundle for fix in fixes if fix.state == "tracking"} == {good}
        assert swapped.judgement.new.searching_s > 2
    else:
        assert (fixes[-1].bundle, fixes[-1].state) == (new, "searching") and fixes[-1].radius95 < 1


def test_on_a_full_disk_it_goes_back_at_once_and_records_it_later(
    config, store, good, small_site, monkeypatch
):
    def full(*_):
        raise UserError("No space left on device.")

    agent = built(config)
    (swapper,) = [part for part in agent.parts if isinstance(part, swap.Swapper)]
    with running(agent) as fixes:
        monkeypatch.setattr(swapper._store, "_write", full)
        new = install(store, variant(small_site.bundle, seed=1))
        wait_for(lambda: on_trial(agent) == new)
        agent.engine.new.pools[0].sense.measure = lambda *_: 1 / 0
        wait_for(lambda: not on_trial(agent))
        assert agent.engine.bundle.id == good
        assert "No space" in swapper.status()["problems"][0] and states(store)[new] == "probation"
        monkeypatch.undo()
        wait_for(lambda: states(store)[new] == "rolled back")
    assert "ZeroDivisionError" in store.read().entries[0].reason
    assert all(fix.x is not None for fix in fixes)


def test_a_bundle_that_has_rotted_on_the_disk_gives_way_to_the_one_before(config, store, good, small_site):
    install(store, variant(small_site.bundle, seed=1), on_probation=False)
    store.path(store.read().active).write_bytes(b"rot")
    assert built(config).engine.bundle.id == store.read().active.id == good
    install(store, variant(small_site.bundle, seed=2), on_probation=False)
    store.path(store.read().active).unlink()
    assert built(config).engine.bundle.id == store.read().active.id == good
    store.path(store.read().active).write_bytes(b"rot")
    with pytest.raises(UserError, match="damaged"):
        built(config)


def test_with_no_bundle_the_agent_says_how_to_get_one(config):
    assert "wayfix bundle install" in wayfix("run", "--config", config, check=False).stderr


def test_a_start_that_fails_for_another_cause_is_not_held_against_the_bundle(config, store, good, small_site):
    new = install(store, variant(small_site.bundle, seed=1))
    failing = "from agent import daemon\nfrom agent.runtime import signals\ndaemon.Heartbeat = None\n"
    failing += f"daemon.serve(daemon.Path({str(config)!r}), signals.Signals())"
    assert b"TypeError" in subprocess.run([sys.executable, "-c", failing], capture_output=True).stderr
    assert (store.read().active.id, store.read().active.unfinished_runs) == (new, [])


def test_a_bundle_that_no_configured_sensor_feeds_is_rolled_back_untried(config, store, good, small_site):
    install(store, for_other_links(small_site.bundle))
    assert built(config).engine.bundle.id == store.read().active.id == good
    assert "expects csi from 'tx1b'" in store.read().entries[0].reason
