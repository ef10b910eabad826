import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.errors import UserError
from firmware_bridge.floors import FloorNames, floor_key, floor_name, in_floor_order
from firmware_bridge.readings import Truth


@pytest.mark.parametrize(
    "spellings",
    [("F2", "f2", " F2 ", "Ｆ２"), ("-1", "−1", "–1", "-1.0"), ("2", "2.0", "2,00", "02", "+2"), ("0", "-0")],
)
def test_spellings_of_one_floor_become_the_first(spellings):
    names = FloorNames()
    assert {names.spell(text) for text in spellings} == {spellings[0]}


def test_floors_that_differ_stay_apart_and_sort_as_people_count():
    names = ["-2", "-1", "0", "1", "1.1", "1.10", "2", "10", "F2", "F10"]
    assert len(set(map(floor_key, names))) == len(names)
    assert in_floor_order(reversed(names)) == names


@given(st.text(max_size=120))
def test_any_text_is_refused_or_keeps_its_meaning(text):
    try:
        name = floor_name(text)
    except UserError:
        return
    assert floor_key(name) == floor_key(text) and floor_name(name) == name
    assert len(in_floor_order([name, "1", "a"])) == 3


def test_a_truths_floors_slice_and_join_with_its_rows():
    bare = Truth(t=np.arange(3.0), pose=np.zeros((3, 3)))
    named = Truth(t=bare.t + 3, pose=bare.pose, floor=np.array(["0", "-1", "-1"]))
    assert Truth.join([bare, bare])[1:].floor is None
    assert Truth.join([bare, named])[2:5].floor.tolist() == ["", "0", "-1"]
