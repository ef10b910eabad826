import json
import math
import os
import subprocess
import time
import tracemalloc

import cv2
import numpy as np
import pytest

from agent.survey.importing import import_takes
from agent.survey.manifest import read_manifest
from agent.survey.store import Survey, new_survey
from firmware_bridge.devices.witmotion.encode import encode_records
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi, Images, Inertial, Magnetic, Mount, Odometry, Rssi
from tests.support.command import WAYFIX, wayfix
from tests.support.standing import write_manifest, write_scans
from tests.support.wifi_csi import channel, encoder


def csi_log(kind="intel5300", packets=20):
    device = encoder(kind)
    h = channel(len(device.subcarrier_hz()))
    return device.log_file(b"".join(device.encode(h, 10_000 * n, n) for n in range(packets)))


def table(header, row, rows=20):
    return "\n".join([header, *(f"{n / 10},{row.format(x=n / 20)}" for n in range(rows))])


@pytest.fixture
def logs(tmp_path):
    """A folder with a small log of each kind, named after it."""
    for kind in ("intel5300", "esp32", "nexmon", "feitcsi"):
        (tmp_path / kind).write_bytes(csi_log(kind))
    with (tmp_path / "csi").open("wb") as file:
        np.savez(file, t=np.arange(20) / 10, csi=np.tile(channel(30), (20, 1, 1, 1)))
    vectors = np.tile([0.0, 3.0, 9.0], (20, 1))
    (tmp_path / "witmotion").write_bytes(
        encode_records(np.arange(20) / 100, 5 * vectors, vectors, 0 * vectors)
    )
    (tmp_path / "magnetic").write_text(table("t,mx,my,mz", "20,0,-40"))
    (tmp_path / "imu").write_text(table("t,ax,ay,az,gx,gy,gz", "0,0,9.8,0,0,0.1"))
    for kind in ("odometry", "truth"):
        (tmp_path / kind).write_text(table("t,x,y,heading", "{x},1,0"))
    write_scans(tmp_path / "rssi", (0, 0), seed=0)
    cv2.imwrite(str(tmp_path / "frame.png"), np.zeros((12, 16, 3), np.uint8))
    (tmp_path / "images").write_text(table("t,file", "frame.png"))
    return tmp_path


def imported(folder, *lines):
    (folder / "manifest.csv").write_text("\n".join(lines))
    plans = read_manifest(folder / "manifest.csv")
    with new_survey(folder / "survey", replace=True) as survey:
        summary = import_takes(plans, survey)
    return summary, Survey.open(folder / "survey").takes()


@pytest.mark.parametrize(
    ("kind", "holds", "count"),
    [
        *((kind, Csi, 20) for kind in ("intel5300", "esp32", "nexmon", "feitcsi", "csi")),
        ("witmotion", Magnetic, 20),
        ("magnetic", Magnetic, 20),
        ("imu", Inertial, 20),
        ("odometry", Odometry, 20),
        ("images", Images, 20),
        ("rssi", Rssi, 24),
    ],
)
def test_each_kind_is_stored_from_its_start_with_its_labels(logs, kind, holds, count):
    summary, (take,) = imported(logs, "take,kind,file,start", f"a,{kind},{kind},100", "a,truth,truth,100")
    recording = take.load()
    (reading,) = recording.of(holds)
    assert (len(reading), reading.t[0]) == (count, pytest.approx(100))
    facts = summary.as_json()
    assert ("attitudes" in facts) == (kind in ("witmotion", "imu"))
    assert facts.items() >= {"takes": 1, "readings": count, "dropped": {}, "bounds": [0, 1, 0.95, 1]}.items()
    assert len(recording.truth) == 20


def test_real_5g_iq_is_stored_as_channel_estimates(data, tmp_path):
    _, (take,) = imported(tmp_path, "kind,file,pci", f"sigmf,{data}/captures/nr/n78.sigmf-meta,500")
    assert [csi.name for csi in take.load().of(Csi)] == ["pci500-beam0"]
    assert take.path.stat().st_size < 10_000


def test_rows_without_a_take_are_takes_of_their_own(logs):
    summary, takes = imported(logs, "kind,file,x,y", "rssi,rssi,1,2", "rssi,rssi,-3,4", "rssi,rssi,,")
    assert [(str(t), t.info.point) for t in takes] == [
        ("1/rssi", (1, 2)),
        ("1/rssi-2", (-3, 4)),
        ("1/rssi-3", None),
    ]
    assert summary.bounds == [-3, 2, 1, 4]


def test_rows_share_a_take_however_its_name_is_cased_or_composed(logs):
    _, (take,) = imported(logs, "visit,take,kind,file", "Mon,Café,rssi,rssi", "MON,cafe\u0301,imu,imu")
    assert (str(take), len(take.load().readings)) == ("Mon/Café", 2)


def test_columns_that_are_settings_of_the_kind_reach_it(logs):
    _, (take,) = imported(
        logs,
        "take;kind;name;file;Rate [Hz];ut_per_count;yaw [deg];mount_x;note",
        "a;witmotion;;witmotion;50;0,02;;;new",
        "a;images;up;images;3;;90;;",
        "a;images;back;images;;;;-0,25;",
    )
    settings = {str(stream): stream.settings for stream, _ in take.chunks()}
    assert (settings["witmotion"].rate_hz, settings["witmotion"].ut_per_count) == (50, 0.02)
    assert settings["images/up"].mount == Mount(yaw=math.pi / 2)
    assert settings["images/back"].mount == Mount(x=-0.25, yaw=math.pi)


def test_a_log_cut_short_keeps_its_whole_records(logs):
    (logs / "cut").write_bytes(csi_log()[:-10])
    summary, _ = imported(logs, "kind,file", "intel5300,cut")
    assert (summary.readings, +summary.dropped) == (19, {"cut short": 1})


def test_empty_and_non_finite_csi_is_dropped_and_counted(logs):
    csi = np.tile(channel(30), (5, 1, 1, 1))
    csi[1], csi[3, 7] = 0, np.nan
    np.savez(logs / "holes.npz", t=np.arange(5.0), csi=csi)
    summary, (take,) = imported(logs, "kind,file", "csi,holes.npz")
    assert (take.load().readings[0].t.tolist(), summary.dropped.total()) == ([0, 2, 4], 2)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([], "lists no file"),
        (["a,intel5300,empty"], r":2: .*empty"),
        (["a,intel5300,nexmon"], "looks like a Nexmon capture, .*kind.*nexmon"),
        (["a,magnetic,intel5300"], "use the kind 'intel5300'"),
        (["a,intel5300,patched"], r"(?s):2: .*length"),
        (["a,intel530,intel5300"], "Did you mean 'intel5300'"),
        (["a,rssi,gone"], "no file .*gone"),
        (["a,rssi,."], "is a folder"),
        (["a,rssi,rssi", "Total,,,,1"], ":3: This row has no kind"),
        (["a,truth,truth"], "no sensor"),
        (["a,rssi,rssi,,1"], "both x and y"),
        (["a,rssi,rssi,,1,2", "a,imu,imu,,1,3"], "already at"),
        (["a,rssi,rssi,,1,2", "a,truth,truth"], "both x,y and a truth"),
        (["a,rssi,rssi", "a,rssi,rssi"], "own name"),
        (["a,rssi,rssi,500", "a,truth,truth"], "not on one clock"),
        (["a,rssi,rssi,1798790400", "a,imu,imu"], "not on one clock"),
        (["a,witmotion,witmotion,,,,9999"], ":2: .*rate_hz"),
        (["a,images,images,,,,,90"], "degrees"),
    ],
)
def test_bad_input_is_refused_with_its_cause_and_leaves_nothing(logs, rows, cause):
    (logs / "empty").touch()
    device = encoder("intel5300")
    records = device.split_records(csi_log())
    (logs / "patched").write_bytes(b"".join(device.record(r[2], r[3:] + bytes(6)) for r in records))
    before = {*logs.iterdir(), logs / "manifest.csv"}
    with pytest.raises(UserError, match=cause):
        imported(logs, "take,kind,file,start,x,y,rate_hz,yaw", *rows)
    assert set(logs.iterdir()) == before


def test_a_fault_in_a_truth_table_is_not_blamed_on_its_kind(logs):
    (logs / "truth").write_text(table("t,x,y,heading", "{x},1,270"))
    with pytest.raises(UserError, match="degrees") as refusal:
        imported(logs, "take,kind,file", "a,rssi,rssi", "a,truth,truth")
    assert "use the kind" not in str(refusal.value)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_nothing_is_overwritten_unasked(tmp_path):
    survey, first, second = tmp_path / "survey", write_manifest(tmp_path, [1]), write_manifest(tmp_path, [2])
    assert json.loads(wayfix("import", first, "-o", survey, "--json").stdout)["takes"] == 6
    before, frame = contents(tmp_path), Survey.open(survey).frame
    assert "--force" in wayfix("import", second, "-o", survey, check=False).stderr
    assert "not a survey" in wayfix("import", second, "-o", tmp_path, "--force", check=False).stderr
    assert "already has" in wayfix("import", first, "-o", survey, "--add", check=False).stderr
    assert contents(tmp_path) == before
    wayfix("import", second, "-o", survey, "--add")
    assert (len(Survey.open(survey).takes()), Survey.open(survey).frame) == (12, frame)
    wayfix("import", second, "-o", survey, "--force")
    assert {take.info.visit for take in Survey.open(survey).takes()} == {"d2"}
    (survey / "notes.txt").touch()
    assert "would delete" in wayfix("import", first, "-o", survey, "--force", check=False).stderr


def test_a_log_in_place_of_a_manifest_is_told_its_row(logs):
    with pytest.raises(UserError, match=r"not a manifest.*`nexmon,nexmon`"):
        read_manifest(logs / "nexmon")


@pytest.mark.parametrize("option", [None, "--force", "--add"])
def test_an_import_killed_half_way_leaves_no_half_survey(logs, option):
    survey = logs / "survey"
    old = [str(take) for take in imported(logs, "take,kind,file", "old,rssi,rssi")[1]] if option else None
    os.mkfifo(logs / "never")  # holds the import at its second take
    (logs / "manifest.csv").write_text("kind,file\nrssi,rssi\nrssi,never")
    command = [*WAYFIX, "import", logs / "manifest.csv", "-o", survey, *filter(None, [option])]
    with subprocess.Popen(command) as process:
        deadline = time.monotonic() + 60
        while not list(logs.rglob("*-rssi.mcap")) and time.monotonic() < deadline:
            time.sleep(0.02)
        process.kill()
    assert list(logs.rglob("*-rssi.mcap"))
    assert ([str(take) for take in Survey.open(survey).takes()] if survey.exists() else None) == old


def test_memory_does_not_grow_with_the_length_of_a_survey(tmp_path):
    def peak_bytes(rows):
        log = np.tile(np.frombuffer(csi_log(packets=1), np.uint8), (rows, 1))
        log[:, 3:7] = (np.arange(rows, dtype="<u4") * 10_000).view(np.uint8).reshape(-1, 4)
        log.tofile(tmp_path / "log")
        tracemalloc.start()
        assert imported(tmp_path, "kind,file", "intel5300,log")[0].readings == rows
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak

    peak_bytes(100)  # imports and compiling
    assert peak_bytes(120_000) < 1.25 * peak_bytes(40_000)
