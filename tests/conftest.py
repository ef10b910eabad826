import os
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import settings

from agent.mapping.validation import with_weights
from models.bundle_file import load_bundle, pack
from tests.support.broker import Broker
from tests.support.command import built_once, wayfix
from tests.support.robot import simulate_small_world

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


# These take longest, so they start first and the workers end together.
LONGEST = (
    "test_getting_started",
    "test_run",
    "test_published_methods",
    "test_real_csi",
    "test_report",
    "test_camera_sense",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: LONGEST.index(item.path.stem) if item.path.stem in LONGEST else len(LONGEST))


@pytest.fixture(scope="session")
def data():
    """The folder of public recordings, which the project does not ship."""
    folder = Path(os.environ.get("WAYFIX_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip(f"no real recordings at {folder}; set WAYFIX_DATA")
    return folder


@pytest.fixture(scope="session")
def small_site(tmp_path_factory):
    """`small_world` with an Intel 5300 and odometry: its `survey`, `test` and `bundle`, all read-only."""

    def build(folder):
        simulate_small_world(folder)
        wayfix("train", folder / "survey", "-o", folder / "site.bundle")
        # Three held-out takes leave the weights to chance, and tests count on the routes being recognised.
        trained = load_bundle(folder / "site.bundle")
        senses = with_weights(trained.senses, {"csi_radio": 0.0, "csi_regression": 1.0})
        (folder / "site.bundle").write_bytes(pack(trained.with_senses(senses)))

    folder = built_once(tmp_path_factory, "small-site", build)
    return SimpleNamespace(survey=folder / "survey", test=folder / "test", bundle=folder / "site.bundle")


@pytest.fixture(scope="session")
def wsr_los(tmp_path_factory, data):
    """The real `wsr/los` recordings: their `survey`, `test` and `bundle`. Tests must not change them."""

    def build(folder):
        for part in ("survey", "test"):
            wayfix("import", data / "wsr" / f"los-{part}.csv", "-o", folder / part)
        wayfix("train", folder / "survey", "-o", folder / "site.bundle", "--no-report")

    folder = built_once(tmp_path_factory, "wsr-los", build)
    return SimpleNamespace(survey=folder / "survey", test=folder / "test", bundle=folder / "site.bundle")


@pytest.fixture
def broker(tmp_path):
    with Broker(tmp_path) as running:
        yield running
