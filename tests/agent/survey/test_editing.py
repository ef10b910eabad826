import json
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.reader import make_reader

from agent.config import Stream
from agent.survey import editing, listing
from agent.survey.store import Survey, extend_survey, new_survey, sole_recorder
from agent.survey.take import TakeInfo, is_finished
from firmware_bridge.device import Settings
from firmware_bridge.errors import UserError
from firmware_bridge.logs.tables import table_chunk
from tests.support.command import wayfix

MAGNETIC, TRUTH = Stream("magnetic", Settings()), Stream("truth", Settings())


def write_second(writer, t, moving=False):
    writer.write(MAGNETIC, table_chunk(t=t, mx=20 + t, my=1, mz=-40))
    if moving:
        writer.write(TRUTH, table_chunk(t=t, x=t, y=0, heading=0))


@pytest.fixture
def survey(tmp_path):
    """Two standing takes and a moving one."""
    survey = Survey.open_or_begin(tmp_path / "lab")
    for name, point in [("a", (1.0, 2.0)), ("b", (3.0, 4.0)), ("c", None)]:
        with survey.write_take(TakeInfo("monday", name, point)) as writer:
            for t in range(4):
                write_second(writer, t, moving=point is None)
    return survey


def names(survey):
    return [take.info.name for take in survey.takes()]


def test_list_relabel_remove_and_restore(survey):
    def run(*arguments):
        return wayfix("survey", survey.folder, *arguments).stdout

    assert "It was monday/b, (3, 4)." in run("relabel", 2, "--at", -5, 6.5, "--place", "../hall; rm")
    run("remove", 1, 3)
    assert names(survey) == ["b"]
    assert [entry["number"] for entry in json.loads(run("list", "--removed", "--json"))] == [1, 3]
    run("restore", 1, 3)
    rows = run("list").splitlines()
    assert "../hall; rm (-5, 6.5)" in rows[2]
    assert rows[3].split() == ["3", "monday", "c", "3.0", "m", "of", "route", "3.0", "magnetic"]


def test_relabelling_keeps_every_byte_and_the_number(survey):
    before = list(survey.takes()[0].chunks())
    editing.relabel(survey, 1, place="kitchen", visit="tuesday")
    take = survey.takes()[0]
    assert take.info == TakeInfo("tuesday", "a", (1.0, 2.0), "kitchen")
    assert (take.path.name, list(take.chunks())) == ("00001-tuesday-a.mcap", before)
    editing.relabel(survey, 1, place="")
    assert survey.takes()[0].info.place is None


@pytest.mark.parametrize(
    ("number", "change", "cause"),
    [
        (3, {"point": (0, 0)}, "is a route"),
        (1, {"name": "b"}, "Take 2 is already monday/b"),
        (1, {"point": (float("nan"), 0)}, "not a point"),
        (1, {"place": "two\nlines"}, "printable"),
        (9, {"name": "z"}, "no take 9"),
    ],
)
def test_a_wrong_relabel_changes_nothing(survey, number, change, cause):
    before = {path: path.read_bytes() for path in survey.take_files()}
    with pytest.raises(UserError, match=cause):
        editing.relabel(survey, number, **change)
    assert {path: path.read_bytes() for path in survey.take_files()} == before


def test_a_removed_take_keeps_its_number_and_comes_back(survey):
    with pytest.raises(UserError, match="no take 9"):
        editing.remove(survey, [1, 9])
    editing.remove(survey, [3])
    assert (names(survey), survey.next_number()) == (["a", "b"], 4)
    time.sleep(0.02)  # a file's times are as coarse as the kernel's tick
    editing.remove(survey, [1])
    assert [editing.restore(survey, []) for _ in range(2)] == [[1], [3]]
    with pytest.raises(UserError, match="no removed take"):
        editing.restore(survey, [])


def test_a_growing_take_cannot_be_edited(survey):
    with survey.write_take(TakeInfo("monday", "d")):
        for edit in (lambda: editing.remove(survey, [4]), lambda: editing.relabel(survey, 4, name="e")):
            with pytest.raises(UserError, match="still being written"):
                edit()


def test_nothing_else_adds_to_or_replaces_a_survey_that_is_being_recorded(survey):
    with sole_recorder(survey.folder):
        for rival in (extend_survey(survey.folder), new_survey(survey.folder, replace=True)):
            with pytest.raises(UserError, match="Another wayfix is recording"), rival:
                pass
    assert names(survey) == ["a", "b", "c"]


@pytest.fixture(scope="module")
def growing(tmp_path_factory):
    """The bytes of a take that was never finished, and its size after each second's sync."""
    survey = Survey.open_or_begin(tmp_path_factory.mktemp("growing"))
    with survey.write_take(TakeInfo("monday", "walk")) as writer:
        sizes = []
        for t in range(4):
            write_second(writer, t, moving=True)
            writer.sync()
            sizes.append(writer.path.stat().st_size)
        return writer.path.read_bytes(), sizes


@pytest.mark.parametrize("zeros", [0, 5, 4096])
def test_a_take_cut_at_any_byte_keeps_all_that_was_synced(tmp_path, growing, zeros):
    content, sizes = growing
    survey = Survey.open_or_begin(tmp_path)
    for cut in range(0, len(content) + 1, 7 if zeros > 5 else 1):
        (tmp_path / "takes" / "00001.mcap").write_bytes(content[:cut] + bytes(zeros))
        recordings = [take.load() for take in survey.takes()]
        synced = sum(size <= cut for size in sizes)
        assert len(recordings) >= (synced > 0)
        for recording in recordings:
            (field,) = recording.readings
            assert synced <= len(field) == len(recording.truth) <= synced + 1
            assert np.array_equal(field.field_ut[:, 0], 20 + np.arange(len(field)))


@given(share=st.floats(0, 1))
def test_mending_leaves_only_takes_that_any_mcap_reader_opens(tmp_path_factory, growing, share):
    survey = Survey.open_or_begin(tmp_path_factory.mktemp("cut"))
    content, _ = growing
    (survey.folder / "takes" / "00001.mcap").write_bytes(content[: int(share * len(content))] + bytes(99))
    before = [list(take.chunks()) for take in survey.takes()]
    editing.mend(survey)
    assert [list(take.chunks()) for take in survey.takes()] == before
    for path, chunks in zip(survey.take_files(), before, strict=True):
        with path.open("rb") as file:
            assert make_reader(file).get_summary().statistics.message_count == len(chunks)


@pytest.mark.parametrize("is_cut_too", [False, True])
def test_damage_does_not_pass_for_a_cut_and_the_take_can_be_removed(survey, growing, is_cut_too):
    path = survey.takes()[2].path
    content = bytearray(growing[0] if is_cut_too else path.read_bytes())
    content[content.index(b"zstd") + 30] ^= 0xFF
    path.write_bytes(content)
    with pytest.raises(UserError, match="is damaged"):
        [take.load() for take in survey.takes()]
    editing.mend(survey)
    assert (path.read_bytes(), is_finished(path)) == (content, not is_cut_too)
    assert "is damaged" in listing.entry_of(path).problem
    editing.remove(survey, [3])
    assert names(survey) == ["a", "b"]
