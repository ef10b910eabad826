import errno
import itertools
import os
import shutil
import stat
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import agent.runtime.state
from agent.config import Config, load_config
from agent.runtime.state import state_dir
from agent.updates import runs
from agent.updates.bundles import INDEX, KEPT, Store
from firmware_bridge.errors import UserError
from models.bundle import Bundle, Card
from models.bundle_file import bundle_id, pack
from models.senses.sense import SenseModel
from models.site.floors import Bounds
from tests.support.bundles import install, states

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")

FILE_CALLS = {"open", "write", "flush", "fsync", "fchmod", "replace", "unlink", "flock", "mkdir", "listdir"}
KILLED, NOBODY = 9, 65534


def tiny(seed):
    card = Card(method="wayfix", seed=seed, frame="f", bounds=Bounds(0, 0, 4, 3), centre=(2, 1))
    return pack(Bundle(card, [SenseModel("csi", {}, {"table": np.arange(6)})]))


def in_child(work):
    """The exit status: 0, or 1 if it raised."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    try:
        work()
        os._exit(0)
    finally:
        os._exit(1)


def with_fault(step, fault, work):
    """Run `work`, with `fault` just before its call number `step` to the file system."""
    calls = itertools.count()

    def profile(frame, event, function):
        if event == "c_call" and function.__name__ in FILE_CALLS and next(calls) == step:
            fault()

    sys.setprofile(profile)
    try:
        work()
    finally:
        sys.setprofile(None)


def disk_full():
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "state")


@pytest.mark.parametrize("earlier", [0, KEPT])
@pytest.mark.parametrize("fault", [lambda: os._exit(KILLED), disk_full], ids=["killed", "disk full"])
def test_a_fault_at_any_step_of_an_install_leaves_the_old_bundle_or_the_new(tmp_path, fault, earlier):
    template, data, survivors = Store(tmp_path / "template"), tiny(99), []
    old = [None, *(install(template, tiny(seed)) for seed in range(earlier))][-1]
    for step in itertools.count():
        store, struck = Store(tmp_path / str(step)), tmp_path / f"{step}.struck"
        if earlier:
            shutil.copytree(template.folder, store.folder)

        def strike(struck=struck):
            struck.touch()
            fault()

        in_child(lambda: with_fault(step, strike, lambda: install(store, data, serial=7)))  # noqa: B023
        if not struck.exists():
            break
        index = store.read()
        survivors.append(index.active and index.active.id)
        assert all(store.load(entry).id == entry.id for entry in index.entries)
        assert (index.last_push is not None) == (survivors[-1] == bundle_id(data))
        assert install(store, data) == store.read().active.id
        assert set(store.folder.iterdir()) == {store.folder / INDEX, *map(store.path, store.read().entries)}
    assert set(survivors) == {old, bundle_id(data)} and len(survivors) > 15


def test_a_full_disk_is_named_and_no_draft_stays(store, monkeypatch):
    old = install(store, tiny(0))
    before = set(store.folder.iterdir())
    monkeypatch.setattr(os, "fsync", lambda descriptor: disk_full())
    with pytest.raises(UserError, match="No space left on device"):
        install(store, tiny(1))
    assert store.read().active.id == old and set(store.folder.iterdir()) == before


def test_concurrent_installs_all_land(store):
    with ThreadPoolExecutor(KEPT) as pool:
        ids = list(pool.map(lambda seed: install(store, tiny(seed)), range(KEPT)))
    assert {store.load(entry).id for entry in store.read().entries} == set(ids)


def test_pruning_spares_the_last_good_bundle_and_other_files(store):
    install(store, tiny(0), on_probation=False)
    good = install(store, tiny(1), on_probation=False)
    (store.folder / "mine.bundle").write_text("not the store's")
    ids = [install(store, tiny(seed)) for seed in range(2, 20)]
    assert list(states(store)) == [*ids[::-1][:KEPT], good]
    assert store.load(store.read().fallback).id == good
    assert len(list(store.folder.glob("*.bundle"))) == KEPT + 2


def test_rollback_walks_back_in_a_copied_folder(store, tmp_path):
    ids = [install(store, tiny(seed)) for seed in range(3)]
    copy = Store(shutil.copytree(store.folder, tmp_path / "copy"))
    assert store.read().active.id == ids[2]
    shutil.rmtree(store.folder)
    assert [copy.roll_back().id, copy.roll_back().id] == [ids[1], ids[0]]
    with pytest.raises(UserError, match="no earlier bundle"):
        copy.roll_back()
    assert copy.load(copy.read().active).id == ids[0]
    assert install(copy, tiny(2)) == copy.read().active.id


def test_rollback_never_goes_to_a_damaged_bundle(store):
    _, new = install(store, tiny(0)), install(store, tiny(1))
    store.path(store.read().fallback).write_bytes(b"rot")
    with pytest.raises(UserError, match="damaged"):
        store.roll_back()
    assert store.read().active.id == new


def test_a_serial_outlives_rollback_and_pruning(store):
    install(store, tiny(0))
    install(store, tiny(1), serial=10)
    store.roll_back()
    for seed in range(2, 10):
        install(store, tiny(seed))
    for serial in (9, 10):
        with pytest.raises(UserError, match="not above 10"):
            install(store, tiny(1), serial=serial)


def test_an_index_cannot_name_a_file_outside_the_store(store):
    install(store, tiny(0))
    index = store.folder / INDEX
    index.write_text(index.read_text().replace(store.read().active.checksum, "../other"))
    with pytest.raises(UserError, match="is damaged"):
        store.read()


@pytest.mark.skipif(os.geteuid() != 0, reason="it takes root to be two users")
def test_the_service_can_change_what_root_installed():
    def as_root():
        os.umask(0o077)
        install(store, tiny(0))
        install(store, tiny(1))
        (store.folder / ".wayfix-draft-killed").touch()

    def as_service():
        os.setuid(NOBODY)
        store.roll_back()
        for seed in range(2, 10):
            install(store, tiny(seed), serial=seed, on_probation=False)

    with tempfile.TemporaryDirectory() as folder:  # pytest's own are closed to other users
        store = Store(Path(folder))
        os.chown(folder, NOBODY, NOBODY)
        assert in_child(as_root) == in_child(as_service) == 0
        owners = {(file.stat().st_uid, stat.S_IMODE(file.stat().st_mode)) for file in store.folder.iterdir()}
        assert owners == {(NOBODY, 0o644)}


def test_only_a_dead_process_or_repeated_reboots_count_as_a_death():
    alive = runs.this_run()
    reused_pid, earlier_boot = runs.Run(alive.boot, alive.pid, "1"), runs.Run("other", 1, "1")
    assert runs.cause_of_death([alive, earlier_boot, earlier_boot]) is None
    assert "died or hung" in runs.cause_of_death([reused_pid])
    assert "went down 3 times" in runs.cause_of_death([earlier_boot] * 3)


def test_where_the_state_is(tmp_path, monkeypatch):
    system_config, mine = tmp_path / "system.toml", Config(site="a", device="mine")
    system_config.write_text('site = "a"\ndevice = "service"')
    monkeypatch.setattr(agent.runtime.state, "SYSTEM_CONFIG", system_config)
    monkeypatch.setenv("HOME", "/home/me")
    for name in ("STATE_DIRECTORY", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert state_dir(mine) == state_dir(None) == Path("/var/lib/wayfix")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert state_dir(mine) == state_dir(None) == Path("/home/me/.local/state/wayfix")
    monkeypatch.setenv("XDG_STATE_HOME", "/xdg")
    assert state_dir(mine) == Path("/xdg/wayfix")
    assert state_dir(load_config(system_config)) == Path("/var/lib/wayfix")
    monkeypatch.setenv("STATE_DIRECTORY", "/systemd:/second")
    assert state_dir(mine) == Path("/systemd")
    assert state_dir(Config(site="a", device="b", state_dir="/named")) == Path("/named")
