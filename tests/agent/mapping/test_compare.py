import json
import re

import pytest
from click.testing import CliRunner

from agent.cli import main
from agent.survey.store import Survey
from models.bundle_file import pack, unpack
from tests.support.bundles import for_other_links, variant
from tests.support.probation import moved, refitted, unmarked


@pytest.fixture
def compare(small_site, tmp_path):
    """Against the small site's bundle, on one lap whose labels are left out."""
    (lap,) = [take for take in Survey.open(small_site.test).takes() if take.info.name == "loop"]
    with Survey.create(tmp_path / "lap").write_take(lap.info) as writer:
        for stream, chunk in lap.chunks():
            if stream.kind != "truth":
                writer.write(stream, chunk)

    def run(data, *options, survey=tmp_path / "lap"):
        (new := tmp_path / "new.bundle").write_bytes(data)
        arguments = ["compare", small_site.bundle, new, survey, *options]
        return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)

    return run


def test_the_same_model_is_the_same_and_one_for_other_links_is_worse(compare, small_site):
    result = json.loads(compare(variant(small_site.bundle, seed=1), "--json").stdout)
    assert (result["verdict"], result["contradicting_s"], result["new"]["mean_error"]) == ("same", 0, None)
    assert result["new"]["tracking"] == result["old"]["tracking"] > 0.5
    assert compare(for_other_links(small_site.bundle)).stdout.startswith("worse: it was lost where")


def test_a_shifted_bundle_is_worse_unless_the_frame_moved_on_purpose(compare, small_site):
    imported_again = unpack(variant(small_site.bundle, frame="another"))
    shifted = pack(unmarked(unpack(refitted(small_site.survey, imported_again, moved(2j)))))
    said = compare(shifted).stdout
    shift_m = float(re.match(r"worse: its track is shifted by ([\d.]+) m", said)[1])
    assert shift_m == pytest.approx(2, abs=0.1) and "m apart" in said and "--frame-moved" in said
    assert json.loads(compare(shifted, "--json", "--frame-moved").stdout)["verdict"] in ("same", "better")


def test_takes_of_other_sensors_decide_nothing_and_it_says_so(compare, small_site, tmp_path):
    take = Survey.open(small_site.test).takes()[0]
    with Survey.create(tmp_path / "wheels").write_take(take.info) as writer:
        for stream, chunk in take.chunks():
            if stream.kind == "odometry":
                writer.write(stream, chunk)
    said = compare(variant(small_site.bundle), survey=tmp_path / "wheels").stdout
    assert said.startswith("undecided: the takes have no csi readings")


def test_a_survey_with_no_takes_is_refused(compare, small_site, tmp_path):
    result = compare(variant(small_site.bundle), survey=Survey.create(tmp_path / "empty").folder)
    assert result.exit_code == 1 and "no readings to compare on" in result.stderr
