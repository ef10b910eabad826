import os

import pytest

from agent.config import Config
from agent.runtime.state import close_state

OURS = ("recent/takes/00001-a.mcap", "position-0a.json", "bundles.json", f"{'a' * 64}.bundle")


def open_to_others(folder):
    paths = [folder, *folder.rglob("*")]
    return {str(p.relative_to(folder)) for p in paths if not p.is_symlink() and p.stat().st_mode & 0o077}


def state_with(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    return Config(site="lab", device="robot1", state_dir=str(folder))


def test_a_new_state_folder_is_private(tmp_path):
    close_state(Config(site="lab", device="robot1", state_dir=str(tmp_path / "new" / "state")))
    assert not open_to_others(tmp_path / "new" / "state")


def test_what_an_earlier_version_left_open_is_closed_but_no_link_is_followed(tmp_path):
    config = state_with(tmp_path / "state", *OURS)
    state_with(tmp_path / "elsewhere", "file")
    (tmp_path / "state" / "recent" / "link").symlink_to(tmp_path / "elsewhere")
    close_state(config)
    assert not open_to_others(tmp_path / "state")
    assert open_to_others(tmp_path / "elsewhere") == {".", "file"}


def test_in_a_shared_folder_only_our_own_files_are_closed(tmp_path):
    close_state(state_with(tmp_path, *OURS, "lab.bundle", "logs/today"))
    assert open_to_others(tmp_path) == {".", "lab.bundle", "logs", "logs/today"}


@pytest.mark.skipif(os.geteuid() != 0, reason="it gives a folder away")
def test_the_service_can_still_read_what_root_installed(tmp_path):
    config = state_with(tmp_path, "bundles.json")
    os.chown(tmp_path, 65534, 65534)
    close_state(config)
    assert open_to_others(tmp_path) == {"bundles.json"}  # within a folder that is closed
