"""docs/architecture.md says that a device and a sense each need only a line in a list."""

import json
import sys

import numpy as np
from click.testing import CliRunner

from agent.cli import main
from firmware_bridge.kinds import KINDS, Kind
from models.senses import SENSES
from models.senses.knn import FINGERPRINTS
from models.training.methods import TRAINERS
from tests.support import tag


def test_a_new_device_and_sense_go_from_import_to_evaluate(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "firmware_bridge.tag", tag)
    monkeypatch.setitem(KINDS, "tag", Kind(tag.Tag, "tag:DEVICE"))
    monkeypatch.setitem(SENSES, "tag", "tests.support.tag:TagSense")
    monkeypatch.setitem(TRAINERS, tag.Tag, "tests.support.tag")
    monkeypatch.setitem(FINGERPRINTS, "tag", "tests.support.tag:fingerprints")
    monkeypatch.chdir(tmp_path)
    rng, t = np.random.default_rng(0), np.arange(200) * tag.PERIOD_S
    rows = ["take,kind,file"]
    for take in range(4):
        path = np.column_stack([t / 2, np.full(len(t), take)])
        np.savetxt(f"{take}.log", path + rng.normal([30, -7], 0.05, path.shape))
        np.savetxt(f"{take}.csv", np.column_stack([t, path]), delimiter=",", header="t,x,y", comments="")
        rows += [f"{take},tag,{take}.log", f"{take},truth,{take}.csv"]
    (tmp_path / "survey.csv").write_text("\n".join(rows[:7]))
    (tmp_path / "test.csv").write_text("\n".join([rows[0], *rows[7:]]))

    for command in (
        "import survey.csv -o survey",
        "import test.csv -o test",
        "train survey -o tag.bundle --no-report",
        "evaluate tag.bundle test --json",
    ):
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    scores = json.loads(result.stdout)
    assert scores["mean"] < 0.2 < scores["baselines"]["knn"]
