import json
import sys

import numpy as np
import pytest

from agent.config import Config
from agent.runtime.layout import check_layout
from agent.runtime.rehearsal import rehearse
from agent.updates import vetting
from firmware_bridge.errors import UserError
from models.bundle_file import bundle_id, load_bundle, pack, unpack
from models.senses.sense import SenseModel
from tests.support.bundles import rezipped, variant
from tests.support.command import wayfix

ADDRESSES = [f"00:16:ea:00:00:0{number}" for number in (1, 2, 3)]


def links(*names, kind="intel5300"):
    return {"kind": kind, "links": dict(zip(ADDRESSES, names, strict=False))}


def lacks(bundle, *sensors):
    return check_layout(bundle, Config(site="lab", device="a", sensor=list(sensors)).streams)


def test_install_list_inspect_and_rollback(small_site, tmp_path):
    def bundle(*arguments, **options):
        return wayfix("bundle", *arguments, "--state-dir", tmp_path / "state", **options)

    def listed():
        return [(row["id"], row["active"]) for row in json.loads(bundle("list", "--json").stdout)]

    (second := tmp_path / "second.bundle").write_bytes(data := variant(small_site.bundle, seed=2))
    (cut := tmp_path / "cut.bundle").write_bytes(data[:-1000])
    old, new = load_bundle(small_site.bundle).id, bundle_id(data)
    assert listed() == [] and "none to go back to" in bundle("rollback", check=False).stderr
    bundle("install", small_site.bundle)
    assert new in bundle("install", second).stdout
    refusal = bundle("install", cut, check=False).stderr
    assert "cut short" in refusal and refusal.count("\n") == 1
    assert listed() == [(new, True), (old, False)]
    assert json.loads(bundle("inspect", new, "--json").stdout)["seed"] == 2
    assert old in bundle("rollback").stdout
    assert "rolled back: the operator asked" in bundle("list").stdout
    assert old in bundle("inspect").stdout


def test_install_checks_the_layout_of_a_configuration(small_site, tmp_path):
    config = tmp_path / "wayfix.toml"
    config.write_text('site = "a"\ndevice = "b"\nstate_dir = "state"\n[[sensor]]\nkind = "witmotion"')
    refusal = wayfix("bundle", "install", small_site.bundle, "--config", config, check=False).stderr
    assert "expects csi readings, but the configuration has witmotion" in refusal
    assert not (tmp_path / "state").exists()


def test_layouts_that_fit_wholly_in_part_and_not_at_all(small_site):
    bundle = load_bundle(small_site.bundle)
    assert lacks(bundle, links("tx1", "tx2", "tx3")) == []
    (lack,) = lacks(bundle, links("tx1", "tx2"))
    assert "'tx3'" in lack
    for sensor in (links("a", "b"), links(), links("tx1", "tx2", "tx3", kind="esp32"), {"kind": "nr"}):
        with pytest.raises(UserError, match=r"expects csi from 'tx1' \(30 subcarriers"):
            lacks(bundle, sensor)
    bundle.senses.append(SenseModel("camera", {}, layout={"camera": {"front": "", "rear": ""}}))
    assert len(lacks(bundle, {"kind": "camera", "name": "front"})) == 2
    with pytest.raises(UserError, match="camera from 'front'"):
        lacks(bundle, {"kind": "camera", "name": "left"})


def test_a_rehearsal_reaches_the_networks_and_the_tables(small_site):
    bundle = load_bundle(small_site.bundle)
    rehearse(bundle)
    arrays = bundle.senses[0].arrays
    arrays["looks"] = arrays["looks"][:, :, :-1].copy()
    with pytest.raises(UserError, match="Train it again"):
        rehearse(bundle)


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("starts", lambda starts: starts + 1),
        ("starts", lambda starts: np.r_[0, 6 * 10**18, -6 * 10**18, starts[3:]]),
        ("starts", lambda starts: starts.astype(float)),
        ("poses", lambda poses: poses[:, :1]),
        ("poses", lambda poses: poses * np.nan),
        ("looks", lambda looks: looks[:10]),
    ],
)
def test_tables_that_would_lead_a_kernel_astray_are_refused(small_site, name, spoil):
    bundle = unpack(variant(small_site.bundle))
    bundle.senses[0].arrays[name] = spoil(bundle.senses[0].arrays[name])
    with pytest.raises(UserError, match="Train it again"):
        rehearse(unpack(pack(bundle)))


def wrong_self_test(manifest, files):
    first, second, *_ = manifest["self_tests"].values()
    first[-1] = second[-1]


def junk_network(manifest, files):
    network = next(iter(manifest["self_tests"]))
    files[network] = files[network][:8] + bytes(range(256))


def huge_window(manifest, files):
    manifest["senses"][0]["settings"]["features"][0]["link"]["shape"][0] = 10**9


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (wrong_self_test, "fails its self-test"),
        (junk_network, "not a valid Flatbuffer.*train it again"),
        (huge_window, "Train it again"),
        (lambda manifest, _: manifest["senses"][0].update(kind="sonar"), "'sonar' that this wayfix lacks"),
    ],
)
def test_nonsense_under_a_right_checksum_is_refused(small_site, edit, cause):
    with pytest.raises(UserError, match=cause):
        vetting.vet(rezipped(variant(small_site.bundle), edit), None)


@pytest.mark.parametrize(
    ("script", "cause"), [("kill -SEGV $$", "Segmentation"), ("exec sleep 60", "not end")]
)
def test_a_trial_that_crashes_or_hangs_is_a_refusal(small_site, tmp_path, monkeypatch, script, cause):
    (python := tmp_path / "python").write_text(f"#!/bin/sh\nulimit -c 0\n{script}\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    monkeypatch.setattr(vetting, "TIME_LIMIT_S", 0.2 if "sleep" in script else 60)
    with pytest.raises(UserError, match=cause):
        vetting.vet(variant(small_site.bundle), None)
