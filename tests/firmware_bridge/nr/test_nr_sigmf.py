import json
import tracemalloc
from collections import Counter

import numpy as np
import pytest

from firmware_bridge.devices.nr import SIGMF
from firmware_bridge.devices.nr.raster import Carrier, Tuning
from firmware_bridge.devices.nr.receiver import receive
from firmware_bridge.devices.nr.transmit import beam_start_s, bursts, impair
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi
from tests.support.command import wayfix

CARRIER = Carrier(Tuning(3502.8e6, 7.68e6), 3502.56e6, 30e3)
GAIN = 0.005


def cell(periods=1):
    return bursts(CARRIER, 42, {0: np.full((periods, 240), GAIN)})


def record(folder, samples, captures=({"core:frequency": 3502.8e6},), **fields):
    fields = {"datatype": "cf32_le", "sample_rate": 7.68e6} | fields
    meta = {"global": {f"core:{key}": value for key, value in fields.items()}, "captures": captures}
    samples.tofile(folder / "a.b.sigmf-data")
    (folder / "a.b.sigmf-meta").write_text(json.dumps(meta))
    return folder / "a.b.sigmf-meta"


def read(file, start=None, **keys):
    settings = SIGMF.settings(**keys)
    decoder = SIGMF.decoder(settings)
    return Csi.join(
        [csi for chunk in SIGMF.read_log(settings, file, start, Counter()) for csi in decoder.decode(chunk)]
    )


@pytest.mark.parametrize(
    ("name", "tuning", "spacing_hz", "offset_hz", "start"),
    [
        ("n78", Tuning(3502.8e6, 46.08e6), 30e3, 9.84e6, 357_802),
        ("n3", Tuning(1842.5e6, 15.36e6), 15e3, -450e3, 2200),
    ],
)
def test_real_captures(data, name, tuning, spacing_hz, offset_hz, start):
    file = data / f"captures/nr/{name}.sigmf-meta"
    csi = read(file)
    assert SIGMF.recognises(file.read_bytes())
    assert (csi.name, csi.h.shape) == ("pci500-beam0", (1, 60, 1, 1))
    assert csi.t * tuning.sample_rate_hz == pytest.approx([start], abs=1)
    assert set(np.diff(csi.subcarrier_hz)) == {4 * spacing_hz}
    assert np.std(csi.h) < 0.1 * abs(np.mean(csi.h))  # flat, in phase too
    (ssb,) = receive(np.fromfile(file.with_suffix(".sigmf-data"), "<c8"), tuning)
    assert ssb.carrier.offset_hz == offset_hz


@pytest.mark.parametrize(
    ("datatype", "dtype", "scale", "zero"),
    [
        ("cf32_le", "<f4", 1, 0),
        ("cf64_be", ">f8", 1, 0),
        ("ci32_le", "<i4", 2**31, 0),
        ("ci16_be", ">i2", 2**15, 0),
        ("ci8", "i1", 128, 0),
        ("cu8", "u1", 128, 128),
    ],
)
def test_every_datatype_gives_the_same_power_and_times(tmp_path, datatype, dtype, scale, zero):
    file = record(tmp_path, (cell(7).view(np.float32) * scale + zero).astype(dtype), datatype=datatype)
    csi = read(file, start=5.0)
    assert csi.t == pytest.approx(5 + beam_start_s(CARRIER, 0) + 0.02 * np.arange(7), abs=1e-6)
    assert abs(csi.h).mean() == pytest.approx(GAIN, rel=0.07)


def test_memory_does_not_grow_with_the_recording(tmp_path):
    file = record(tmp_path, cell(2))
    with file.with_suffix(".sigmf-data").open("r+b") as samples:
        samples.truncate(500_000_001)
    tracemalloc.start()
    rows = len(read(file))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 2 and peak < 40e6


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"sample_rate": 11.52e6}, "sample rate is wrong.*set core:sample_rate to 7680000"),
        ({"sample_rate": 7.68}, "Give it in Hz"),
        ({"sample_rate": None}, "core:sample_rate"),
        ({"datatype": "rf32_le"}, "not IQ"),
        ({"num_channels": 2}, "several channels"),
        ({"dataset": "../a"}, "core:dataset"),
        ({"captures": [{"core:frequency": 3.5e9, "core:datetime": "noon"}] * 2}, "no time"),
        ({"captures": [{}]}, "core:frequency"),
        ({"captures": [{"core:frequency": 3.5e9}, {"core:frequency": 3.6e9}]}, "retuned"),
        ({"captures": [{"core:frequency": 3502.8}]}, "Give it in Hz"),
    ],
)
def test_wrong_metadata_is_named(tmp_path, fields, message):
    with pytest.raises(UserError, match=message):
        read(record(tmp_path, cell(), **fields))


@pytest.mark.filterwarnings("error")
def test_wrong_samples_are_named(tmp_path):
    silence = np.zeros(20_000, np.complex64)
    for samples, message in [
        (
            impair(silence, CARRIER, np.random.default_rng(0), 1.0),
            r"no SSB lies in 7.68 MS/s around 3502.8 MHz",
        ),
        (silence + np.nan, "sample format"),
        (np.full(40_000, 0x7F800001, "<u4"), "sample format"),  # a signalling NaN
        (silence[:3] + 1, "no SSB"),
        (silence, "all zero"),
        (silence[:0], "no samples"),
    ]:
        with pytest.raises(UserError, match=message):
            read(record(tmp_path, samples))
    with pytest.raises(UserError, match=r"cell 5 is not there.*\(42\)"):
        read(record(tmp_path, cell()), pci=5)


def test_missing_files_are_named(tmp_path):
    file = record(tmp_path, cell())
    assert len(read(file.with_suffix(".sigmf-data"))) == 1
    file.with_suffix(".sigmf-data").unlink()
    with pytest.raises(UserError, match=r"a\.b\.sigmf-data: No such file"):
        read(file)
    file.write_bytes(b"\xff" * 99)
    with pytest.raises(UserError, match="not usable SigMF"):
        read(file)


@pytest.mark.parametrize(
    "mark",
    [{"core:global_index": 1000 + round(2.54 * 7.68e6)}, {"core:datetime": "2026-01-31T14:00:02.540000000Z"}],
)
def test_a_gap_between_captures_takes_its_time(tmp_path, mark):
    first = {"core:sample_start": 1000, "core:frequency": 3502.8e6, "core:datetime": "2026-01-31T14:00:00Z"}
    second = {"core:sample_start": 1000 + round(0.04 * 7.68e6)} | mark
    csi = read(record(tmp_path, cell(4), [first, second], offset=1000))
    assert csi.t - beam_start_s(CARRIER, 0) == pytest.approx([0, 0.02, 2.54, 2.56], abs=1e-6)


def test_the_metadata_may_name_the_samples_file(tmp_path):
    file = record(tmp_path, cell(), dataset="radio.bin")
    file.with_suffix(".sigmf-data").rename(tmp_path / "radio.bin")
    assert len(read(file)) == 1


def test_a_take_outlives_iq_without_a_cell_if_it_has_another_sensor(tmp_path):
    iq = record(tmp_path, np.zeros(200_000, np.complex64))
    (tmp_path / "field.csv").write_text("t,mx,my,mz\n0,20,1,-40\n1,21,2,-41\n")
    (tmp_path / "alone.csv").write_text(f"take,kind,file\na,sigmf,{iq}\n")
    (tmp_path / "both.csv").write_text(f"take,kind,file\na,sigmf,{iq}\na,magnetic,field.csv\n")
    assert "No 5G cell" in wayfix("import", tmp_path / "alone.csv", "-o", tmp_path / "a", check=False).stderr
    result = wayfix("import", tmp_path / "both.csv", "-o", tmp_path / "b", "--json")
    assert "No 5G cell" in result.stderr and json.loads(result.stdout)["readings"] == 2
