import pytest

from models.senses import SENSES


@pytest.fixture(autouse=True)
def tag_sense(monkeypatch):
    monkeypatch.setitem(SENSES, "tag", "tests.support.tag:TagSense")
