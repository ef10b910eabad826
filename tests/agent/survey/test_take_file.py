import json

import numpy as np
import pytest
from mcap.reader import make_reader

from agent.config import Stream
from agent.survey.store import Survey
from agent.survey.take import Take, TakeInfo
from firmware_bridge.device import Chunk, Settings
from firmware_bridge.errors import UserError
from firmware_bridge.logs.tables import table_chunk

ODOMETRY = Stream("odometry", Settings())


@pytest.fixture
def survey(tmp_path):
    return Survey.create(tmp_path / "survey")


@pytest.fixture
def written(survey):
    """A take of five chunks, and the file's length after each was made safe."""
    lengths = []
    with survey.write_take(TakeInfo("../day 1", "é/../<b>")) as writer:
        for t in range(5):
            writer.write(ODOMETRY, table_chunk(t=t, x=t / 7, y=0, heading=0))
            writer.sync()
            lengths.append(writer.path.stat().st_size)
    return writer.path, lengths


def times(path):
    return [chunk.t for _, chunk in Take.open(path).chunks()]


def test_names_are_kept_whole_and_never_shape_the_path(survey, written):
    (take,) = survey.takes()
    assert (str(take), take.path) == ("../day 1/é/../<b>", survey.folder / "takes" / "00001-day-1-b.mcap")


def test_a_standard_reader_finds_the_index_the_schema_and_the_rows(written):
    with written[0].open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        assert reader.get_summary().statistics.message_count == 5
        schema, channel, message = list(reader.iter_messages(topics=["/odometry"]))[3]
    assert (schema.encoding, channel.message_encoding) == ("jsonschema", "json")
    assert json.loads(schema.data)["properties"].keys() == json.loads(message.data).keys()
    assert json.loads(message.data)["x"] == [3 / 7]


def test_a_take_cut_anywhere_keeps_every_chunk_before_the_cut(written, tmp_path):
    path, lengths = written
    whole = path.read_bytes()
    for length in range(lengths[0], len(whole), 7):
        (tmp_path / "cut.mcap").write_bytes(whole[:length])
        kept = times(tmp_path / "cut.mcap")
        assert kept == list(range(len(kept)))
        assert len(kept) >= np.searchsorted(lengths, length, side="right")


@pytest.mark.parametrize("is_finished", [True, False])
def test_a_damaged_take_is_refused_and_not_taken_for_a_short_one(written, is_finished):
    path, lengths = written
    damaged = bytearray(path.read_bytes()[: None if is_finished else lengths[-1]])
    damaged[lengths[1] + 70] ^= 0xFF
    path.write_bytes(damaged)
    with pytest.raises(UserError, match="damaged"):
        times(path)


def test_a_flipped_bit_anywhere_is_refused_or_changes_nothing(survey):
    with survey.write_take(TakeInfo("day", "desk", point=(1.5, 2.5))) as writer:
        for t in range(2):
            writer.write(ODOMETRY, table_chunk(t=t, x=t / 7, y=0, heading=0))
            writer.sync()

    def contents():
        return [(take.info, list(take.chunks())) for take in survey.takes()]

    whole, sound, refused = writer.path.read_bytes(), contents(), 0
    for at, bit in enumerate(np.random.default_rng(0).integers(8, size=len(whole))):
        writer.path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :])
        try:
            assert contents() == sound, at
        except UserError:
            refused += 1
    assert 0 < refused < len(whole)  # damage to the index costs nothing


@pytest.mark.parametrize(
    ("header", "cause"), [(None, "not a survey"), ("{", "damaged"), ('{"format":99}', "Upgrade")]
)
def test_a_folder_that_is_no_survey_of_ours_is_refused(tmp_path, header, cause):
    if header:
        (tmp_path / "survey.json").write_text(header)
    with pytest.raises(UserError, match=cause):
        Survey.open(tmp_path)


@pytest.mark.parametrize("garbled", [b'{"t"[0]}', b"7", b'{"\xff":[1]}'])
def test_a_garbled_first_row_is_kept_and_costs_no_other(survey, garbled):
    with survey.write_take(TakeInfo("day", "one")) as writer:
        writer.write(ODOMETRY, Chunk(0.0, garbled))
        writer.write(ODOMETRY, table_chunk(t=1.0, x=2.0, y=3.0, heading=0.0))
    take = Take.open(writer.path)
    assert next(take.chunks())[1].data == garbled
    assert [reading.pose.tolist() for reading in take.readings()] == [[[2.0, 3.0, 0.0]]]
