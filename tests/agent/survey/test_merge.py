"""`import SURVEY --add`."""

from pathlib import Path

import pytest
from PIL import Image

from agent.config import Stream
from agent.survey.merging import merge
from agent.survey.plan_files import read_picture
from agent.survey.plans import load_plans, save_plan
from agent.survey.store import Survey, sole_recorder
from agent.survey.take import TakeInfo
from firmware_bridge.device import Settings
from firmware_bridge.errors import UserError
from firmware_bridge.logs.tables import table_chunk
from tests.support.command import wayfix


@pytest.fixture
def make(tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "plan.png")

    def make(name, frame, label="anchors", floors=(), scale=1, take=None):
        survey = Survey.create(tmp_path / name, frame)
        with survey.write_take(TakeInfo("mon", take or name)) as writer:
            writer.write(Stream("rssi", Settings()), table_chunk(t=1, address=7, dbm=-50))
            if label:
                floor = floors[0] if floors else ""
                writer.write(Stream(label, Settings()), table_chunk(t=1, x=2, y=3, floor=floor))
        for floor in floors:
            save_plan(read_picture(tmp_path / "plan.png", scale, (0, 0, 0), False), survey.folder, floor)
        return survey

    return make


def contents(survey):
    return {path: path.read_bytes() for path in survey.folder.rglob("*") if path.is_file()}


def names(survey):
    return [take.info.name for take in survey.takes()]


def test_takes_floors_and_plans_come_along(make):
    ours, theirs = make("ours", "f", floors=["F1"]), make("theirs", "f", floors=["f1", "F2"], scale=2)
    before = contents(theirs)
    result = wayfix("import", theirs.folder, "-o", ours.folder, "--add")
    assert "1 take, 1 reading" in result.stdout and "keeps its own plan of floor F1" in result.stderr
    assert [take.load().anchors.floor.tolist() for take in ours.takes()] == [["F1"], ["F1"]]
    scales = {floor: plan.metres_per_pixel for floor, plan in load_plans(ours.folder).items()}
    assert scales == {"F1": 1, "F2": 2} and contents(theirs) == before


@pytest.mark.parametrize("label", ["anchors", "truth"])
def test_labels_in_another_frame_need_the_users_word(make, label):
    ours, theirs = make("ours", "a"), make("theirs", "b", label)
    with pytest.raises(UserError, match=r"(?s)frame b.*frame a.*--same-frame"):
        merge(theirs, ours.folder)
    merge(theirs, ours.folder, same_frame=True)
    assert names(ours) == ["ours", "theirs"] and Survey.open(ours.folder).frame == "a"


def test_takes_without_labels_fit_any_frame_but_their_plans_do_not(make):
    labelled, bare, planned = (
        make("labelled", "a"),
        make("bare", "b", None),
        make("planned", "c", None, ["F1"]),
    )
    with pytest.raises(UserError, match="--same-frame"):
        merge(labelled, planned.folder)
    merge(planned, labelled.folder)
    assert names(labelled) == ["labelled", "planned"] and not load_plans(labelled.folder)
    merge(labelled, bare.folder)
    assert Survey.open(bare.folder).frame == "a"


def test_a_merge_that_fails_changes_nothing(make, monkeypatch):
    ours, theirs = make("ours", "f", take="lap"), make("theirs", "f", floors=["F2"], take="lap")
    before = contents(ours)
    with pytest.raises(UserError, match=r"already has the take mon/lap.*--prefix"):
        merge(theirs, ours.folder)
    with sole_recorder(theirs.folder), pytest.raises(UserError, match="is recording into"):
        merge(theirs, ours.folder, prefix="b-")

    def rename_all_but_takes(path, target, rename=Path.rename):
        if path.suffix == ".mcap":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", rename_all_but_takes)
        merge(theirs, ours.folder, prefix="b-")
    assert contents(ours) == before
    merge(theirs, ours.folder, prefix="b-")
    assert names(ours) == ["lap", "b-lap"]
