import csv
import io
import json

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.spatial.transform import Rotation

from agent.estimator.fix import Fix
from agent.survey.take import TakeInfo
from agent.tools.fix_files import CSV_COLUMNS, csv_line, fix_lines, tum_line
from agent.tools.where import in_words
from tests.support.command import wayfix

FIX = Fix(t=1798790400.1, seq=1, state="tracking", x=-1.5, y=2.0, heading=-2.5, bundle="b", frame="f")


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", ' =HYPERLINK("x";"y")'])
def test_a_name_is_never_a_formula_and_a_number_stays_one(name):
    (row,) = csv.DictReader([csv_line(FIX, TakeInfo("a;=1", name))], CSV_COLUMNS)
    assert (row["take"], row["x"], row["radius95"]) == (f"'{name}", "-1.5", "")
    assert csv_line(FIX, TakeInfo("a;=1", name)).startswith('"a;=1",')


def test_a_tum_line_has_eight_numbers_with_the_quaternion_last():
    t, x, y, z, *quaternion = map(float, tum_line(FIX, TakeInfo("1", "a")).split(" "))
    assert (t, x, y, z) == (FIX.t, -1.5, 2, 0)
    assert Rotation.from_quat(quaternion).as_rotvec() == pytest.approx([0, 0, -2.5], abs=1e-5)
    assert tum_line(Fix(t=0, seq=1, state="lost", bundle="b", frame="f"), TakeInfo("1", "a")) == ""


def test_every_format_names_the_floor():
    floors = ["-1", "-1", "=F2"]
    fixes = [(replace(FIX, floor=floor, radius95=1.0), TakeInfo("1", "a")) for floor in floors]
    assert [json.loads(line)["floor"] for line in fix_lines("jsonl", fixes, True)] == floors
    assert [row["floor"] for row in csv.DictReader(fix_lines("csv", fixes, True))] == ["-1", "-1", "'=F2"]
    tum = list(fix_lines("tum", fixes, True))
    assert (tum[1], tum[4], len(np.loadtxt(tum))) == ("# floor -1\n", "# floor =F2\n", 3)
    assert in_words(fixes[0][0]).startswith("floor -1, x -1.50 m")


def test_every_format_gives_the_same_fixes(small_site):
    locate = ("locate", small_site.bundle, small_site.test)
    jsonl, table, tum = (
        wayfix(*locate, "--take", "route2", "--format", f).stdout for f in ("jsonl", "csv", "tum")
    )
    fixes = [fix for fix in map(json.loads, jsonl.splitlines()) if fix["x"] is not None]
    expected = [[fix[key] for key in "txy"] for fix in fixes]
    assert len(fixes) > 100 and {fix["take"] for fix in fixes} == {"route2"}
    rows = csv.DictReader(io.StringIO(table))
    assert [[float(row[key]) for key in "txy"] for row in rows if row["x"]] == expected
    assert np.loadtxt(io.StringIO(tum), delimiter=" ")[:, :3].tolist() == expected
    assert "--take day4/route1" in wayfix(*locate, "--format", "tum", check=False).stderr
    assert "no take 'x'" in wayfix(*locate, "--take", "x", check=False).stderr
