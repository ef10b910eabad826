import pytest

from agent.updates import receiver
from models.bundle_file import unpack
from tests.support.fleet import Fleet
from tests.support.robot import replayed_sensor


@pytest.fixture(scope="session")
def sensor(tmp_path_factory):
    return replayed_sensor(tmp_path_factory.mktemp("driven"))


@pytest.fixture
def fleet(tmp_path, broker, small_site, sensor, monkeypatch):
    """Its agents skip the trial in another process, which test_vetting.py covers."""
    monkeypatch.setattr(receiver, "vet", lambda data, config: unpack(data).card)
    return Fleet(tmp_path, broker.port, small_site.bundle, sensor)
