import json
import math
import random
import tracemalloc
from collections import Counter
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk, Settings
from firmware_bridge.devices.wifi import RSSI_TABLE
from firmware_bridge.devices.wifi.table import address_number
from firmware_bridge.errors import UserError
from firmware_bridge.logs import time_series
from firmware_bridge.logs.cells import parse_number, parse_time
from firmware_bridge.logs.csv_table import read_rows
from firmware_bridge.logs.tables import MAGNETIC, ODOMETRY, TRUTH, table_chunk
from firmware_bridge.readings import Inertial, Magnetic, Mount, Odometry, Rssi, Truth

T = np.arange(300) / 10
FIELD = np.column_stack([T, 20 * np.cos(T / 3), -20 * np.sin(T / 3), T / 10 - 45]).round(3)
# A circle and a half at 0.6 m/s, with a heading that is never wrapped.
POSES = np.column_stack([T, 2 * np.sin(0.3 * T), -2 * np.cos(0.3 * T), 0.3 * T]).round(4)
IMU = np.column_stack([FIELD, np.tile([0.1, 0.2, 9.8, 0, 0, 0.5], (len(T), 1))])
IMU_HEADER = "t,mx,my,mz,ax,ay,az,gx,gy,gz"


def csv(header, rows):
    return "\n".join([header, *(",".join(map(repr, row)) for row in np.asarray(rows).tolist())]) + "\n"


@pytest.fixture
def read(tmp_path):
    """A table's readings by type, and what was dropped."""

    def read(device, text, start=None):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        dropped, decoder, found = Counter(), device.decoder(Settings()), {}
        for chunk in device.read_log(Settings(), path, start, dropped):
            for reading in decoder.decode(chunk):
                assert chunk.t - MAX_CHUNK_SPAN_S <= reading.t[0] <= reading.t[-1] <= chunk.t
                found.setdefault(type(reading), []).append(reading)
        return {kind: kind.join(batches) for kind, batches in found.items()}, dropped + decoder.dropped

    return read


def rows_of(readings):
    reading = next(iter(readings.values()))
    return np.column_stack([reading.t, getattr(reading, reading.ROWS[0])])


def shuffled(text):
    header, *lines = text.splitlines()
    random.Random(0).shuffle(lines)
    return "\n".join([header, *lines])


SPELLINGS = {
    "clean": lambda s: s,
    "semicolons and decimal commas": lambda s: s.replace(",", ";").replace(".", ","),
    "semicolons and points": lambda s: s.replace(",", ";"),
    "tabs and decimal commas": lambda s: s.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": lambda s: (
        '"' + s.replace(",", '","').replace("\n", '"\n"').replace(".", ",") + '"'
    ),
    "numpy": lambda s: "# " + s.replace(",", " "),
    "windows": lambda s: "\ufeff" + s.replace("\n", "\r\n"),
    "capitals and spaces": lambda s: s.upper().replace(",", " , "),
    "empty rows": lambda s: s.replace("\n", "\n,,,\n\n"),
    "title": lambda s: "Run 3: t mx my mz\nsep=,\n\n" + s,
    "comments": lambda s: s + "# stopped, by hand\n",
    "trailing delimiter": lambda s: s.replace("\n", ",\n"),
    "row of units": lambda s: s.replace("mz\n", "mz\n[s],µT,µT,µT\n"),
    "row of dashes": lambda s: s.replace("mz\n", "mz\n-,-,-,-\n"),
    "another name": lambda s: s.replace("t,", "Timestamp,", 1),
    "unsorted": shuffled,
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_numbers(read, spelling):
    readings, dropped = read(MAGNETIC, SPELLINGS[spelling](csv("t,mx,my,mz", FIELD)))
    np.testing.assert_array_equal(rows_of(readings), FIELD)
    assert not dropped


@pytest.mark.parametrize("block_rows", [7, 2048])
@pytest.mark.parametrize("order", [str, shuffled])
def test_repeated_rows_count_once_wherever_blocks_end(read, monkeypatch, block_rows, order):
    monkeypatch.setattr(time_series, "BLOCK_ROWS", block_rows)
    readings, dropped = read(MAGNETIC, order(csv("t,mx,my,mz", FIELD.repeat(3, axis=0))))
    np.testing.assert_array_equal(rows_of(readings), FIELD)
    assert dropped == {"repeated row": 2 * len(FIELD)}


@pytest.mark.parametrize(
    ("device", "header", "rows", "factors"),
    [
        (MAGNETIC, "t [ms],mx (gauss),my_nT,mz/T", FIELD, [1e3, 1e-2, 1e3, 1e-6]),
        (MAGNETIC, "t,mx,my,mz\nus,mG,mT,uT", FIELD, [1e6, 10, 1e-3, 1]),
        (ODOMETRY, "t_ns,x (mm),Y in cm,heading_deg", POSES, [1e9, 1e3, 1e2, math.degrees(1)]),
        (TRUTH, "time (µs),x [m],y,yaw [°]", POSES, [1e6, 1, 1, math.degrees(1)]),
    ],
)
def test_named_units_are_converted(read, device, header, rows, factors):
    np.testing.assert_allclose(rows_of(read(device, csv(header, rows * factors))[0]), rows, atol=1e-12)


def test_inertial_columns_are_converted_and_may_have_gaps(read):
    rows = IMU * [1, 1, 1, 1, 1, 1, 1 / 9.80665, 1, 1, math.degrees(1)]
    rows[5, 4] = np.nan
    readings, _ = read(MAGNETIC, csv("t,mx,my,mz,ax [m/s²],ay,az [g],gx,gy,gz_deg_s", rows))
    assert (len(readings[Magnetic]), len(readings[Inertial])) == (300, 299)
    np.testing.assert_allclose(readings[Inertial].acceleration[0], [0.1, 0.2, 9.8])
    np.testing.assert_allclose(readings[Inertial].rotation[0], [0, 0, 0.5])


WRAPPED_DEGREES = np.column_stack([POSES[:, :3], np.degrees(POSES[:, 3]) % 360 - 180])
STRAIGHT_DEGREES = np.column_stack([T, 0 * T, T / 2, 0 * T + 90])


@pytest.mark.parametrize(
    ("device", "header", "rows", "cause"),
    [
        (MAGNETIC, "t,mx,my,mz", FIELD * [1e3, 1, 1, 1], "milliseconds"),
        (MAGNETIC, "t,mx,my,mz", FIELD * [1e9, 1, 1, 1], "nanoseconds"),
        (MAGNETIC, "t,mx,my,mz", FIELD / [86_400, 1, 1, 1] + [46_023.4, 0, 0, 0], "days"),
        (MAGNETIC, "t,mx,my,mz", FIELD[:2] + np.array([1.7e12, 0, 0, 0]), "milliseconds"),
        (MAGNETIC, "t,mx,my,mz", FIELD * [1, 1e-6, 1e-6, 1e-6], "tesla"),
        (MAGNETIC, "t,mx,my,mz", FIELD * [1, 1e-2, 1e-2, 1e-2], "gauss"),
        (MAGNETIC, "t,mx [gauss],my,mz", FIELD * [1, 1e-2, 1e-2, 1e-2], "my, mz .* gauss"),
        (MAGNETIC, "t,mx,my,mz", FIELD * [1, 1e3, 1e3, 1e3], "nT"),
        (MAGNETIC, "t,mx,my,mz", FIELD * [1, 0, 0, 0], "field is zero"),
        (MAGNETIC, IMU_HEADER, IMU / [1, 1, 1, 1, 9.8, 9.8, 9.8, 1, 1, 1], r"ax \[g\]"),
        (MAGNETIC, IMU_HEADER, IMU * [1, 1, 1, 1, 1, 1, 1, 57, 57, 57], "deg/s"),
        (MAGNETIC, "t,mx,my,mz", np.column_stack([T // 5, FIELD[:, 1:]]), "rounded"),
        (MAGNETIC, "t,mx [furlong],my,mz", FIELD, "unknown unit 'furlong'"),
        (MAGNETIC, "t,mx,mx,my,mz", FIELD[:, [0, 1, 1, 2, 3]], "2 columns stand for mx"),
        (MAGNETIC, "t,mx,my", FIELD[:, :3], "no column mz"),
        (ODOMETRY, "t,x,y,heading", WRAPPED_DEGREES, "degrees"),
        (ODOMETRY, "t,x,y,heading", STRAIGHT_DEGREES, "degrees"),
        (ODOMETRY, "t,x,y,heading", POSES * [1, 1, 1, math.degrees(1)], "degrees"),
        (TRUTH, "t,x,y,heading", POSES * [1e3, 1, 1, 1], "milliseconds"),
        (TRUTH, "t,x,y,heading", POSES * [1, 1e3, 1e3, 1], "mm"),
    ],
)
def test_a_table_that_would_give_a_wrong_map_is_refused(read, device, header, rows, cause):
    with pytest.raises(UserError, match=rf"table.csv:1: .*{cause}"):
        read(device, csv(header, rows))


def test_unusual_but_right_tables_are_believed(read):
    np.testing.assert_array_equal(rows_of(read(ODOMETRY, csv("t,x,y,heading", POSES))[0]), POSES)
    waypoints = [[20 * n, 5 * n, n % 2] for n in range(8)]
    pose = read(TRUTH, csv("t,x,y", waypoints))[0][Truth].pose
    assert pose[-1, :2].tolist() == [35, 1]
    assert np.isnan(pose[:, 2]).all()
    slow = FIELD * [100, 1, 1, 1]
    np.testing.assert_array_equal(rows_of(read(MAGNETIC, csv("t [s],mx,my,mz", slow))[0]), slow)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title\nt,x,y\n0,1,2\n\n1,one,2\n", "table.csv:5: x = 'one' is not a number"),
        ("t,x,y\n0,1,5,2,5\n", "table.csv:2: 5 cells under a header of 3"),
        ('t,x,y\n0,"1,234",2\n', "table.csv:2: x = '1,234' could have a decimal mark or a thousands mark"),
        ('t,x,y,note\n0,1,2,"oops\n1,1,2,\n2,1,2,\n', "table.csv:2: a quote is never closed"),
        ("t,x,y\n", "no complete row"),
        ("", "is empty"),
        ("t,x,y\n0,1,2".encode("utf-16"), "not UTF-8"),
        ("x" * 100_000, "no table"),
    ],
    ids=range(8),
)
def test_errors_name_the_place_and_the_cause(read, text, message):
    with pytest.raises(UserError, match=message):
        read(TRUTH, text)


@pytest.mark.parametrize("delimiter", ";\t")
def test_a_point_that_may_mark_thousands_is_refused_unless_another_number_settles_it(read, delimiter):
    text = "t,x [mm],y [mm]\n0,950,-1.200\n1,1.010,-1.200\n".replace(",", delimiter)
    with pytest.raises(UserError, match=r"'1\.010' could have a decimal mark or a thousands mark"):
        read(TRUTH, text)
    for settling, x_m in (("0,5", 1.01), ("0.5", 0.00101)):
        pose = read(TRUTH, text + delimiter.join(["2", "0", settling]))[0][Truth].pose
        assert pose[1, 0] == pytest.approx(x_m)


def test_a_decimal_comma_is_found_after_any_number_of_whole_numbers(read):
    rest = "".join(f"{t};0;0\n" for t in range(2000))
    assert read(TRUTH, f"t [s];x;y\n{rest}2000;1,234;0")[0][Truth].pose[-1, 0] == 1.234


def test_incomplete_rows_are_counted_and_start_shifts_the_rest(read):
    readings, dropped = read(TRUTH, "t,x,y\n7,1,2\n8,nan,2\n9,inf,2\n10,,2\n11,3,4\n12,3", start=100)
    assert readings[Truth].t.tolist() == [100, 104]
    assert dropped == {"missing or non-finite value": 4}


@given(st.integers(-(10**9), 10**9), st.sampled_from([",.", ".,", " ,", "'."]), st.booleans())
def test_numbers_survive_any_grouping(thousandths, marks, grouped):
    text = format(thousandths / 1000, ",.3f" if grouped else ".3f").translate(str.maketrans(",.", marks))
    assert parse_number(text, marks[1]) == thousandths / 1000


def test_rows_give_text_numbers_and_their_place(tmp_path):
    path = tmp_path / "manifest.csv"
    path.write_text("My survey\nKind;File;x [cm];y\n\ntruth ; a,b.csv;12,5;\n")
    (row,) = read_rows(path, ["kind", "file"], ["x", "y", "place"])
    assert [row.text(column) for column in ("kind", "file", "place")] == ["truth", "a,b.csv", ""]
    assert [row.number(column) for column in ("x", "y", "start")] == [0.125, None, None]
    assert row.where == f"{path}:4"


def test_memory_does_not_grow_with_a_sorted_file(tmp_path, monkeypatch):
    monkeypatch.setattr(time_series, "BLOCK_ROWS", 64)
    peaks = []
    for rows in (2_000, 2_000, 16_000):
        path = tmp_path / "long.csv"
        path.write_text("t,mx,my,mz\n" + "".join(f"{n / 100},20,5,-40\n" for n in range(rows)))
        tracemalloc.start()
        assert sum(1 for _ in MAGNETIC.read_log(Settings(), path, None, Counter())) >= rows / 100
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_chunk_is_exact_json_and_is_dated_by_its_own_time():
    chunk = table_chunk(t=0.1 + 0.2, x=1 / 3, y=2, heading=None)
    assert json.loads(chunk.data) == {"t": [0.1 + 0.2], "x": [1 / 3], "y": [2], "heading": [None]}
    moved = table_chunk(t=[1, 1.5], x=[0, 1], y=[0, 0], heading=[0, 0])._replace(t=100)
    (odometry,) = ODOMETRY.decoder(Settings()).decode(moved)
    assert isinstance(odometry, Odometry)
    assert odometry.t.tolist() == [99.5, 100]


def test_the_mount_turns_the_field():
    decoder = MAGNETIC.decoder(Settings(mount=Mount(yaw=math.pi / 2)))
    (magnetic,) = decoder.decode(table_chunk(t=0, mx=20, my=0, mz=-40))
    np.testing.assert_allclose(magnetic.field_ut, [[0, 20, -40]], atol=1e-12)


@pytest.mark.parametrize(
    "data", [b"", b"[]", b"{}", b"\xff", b'{"t":[1,2],"x":[1],"y":[1]}', b'{"t":[1],"x":["a"]}']
)
def test_a_malformed_chunk_is_counted(data):
    decoder = TRUTH.decoder(Settings())
    assert decoder.decode(Chunk(0, data)) == []
    assert decoder.dropped == {"malformed table": 1}


def test_tables_are_recognised_by_their_header():
    assert MAGNETIC.recognises(b"Run 1\nT;MX [nT];MY [nT];MZ [nT]\n")
    assert not MAGNETIC.recognises(b"t,x,y\n")
    assert not TRUTH.recognises(random.Random(0).randbytes(1 << 16))


def test_a_real_table_equals_numpys_reading(read, data):
    path = data / "aalto/invensense/pass4/odometry.csv"
    readings, _ = read(ODOMETRY, path.read_text())
    np.testing.assert_array_equal(rows_of(readings), np.loadtxt(path, delimiter=",", skiprows=1))


@pytest.mark.parametrize("value", [2e4, 3.4e38, -1.7e308])
def test_an_impossible_value_costs_only_its_row(read, value):
    rows = FIELD.copy()
    rows[7, 1] = value
    readings, dropped = read(MAGNETIC, csv("t,mx,my,mz", rows))
    assert np.array_equal(rows_of(readings), np.delete(FIELD, 7, axis=0))
    assert dropped == {"missing or non-finite value": 1}


def test_a_header_too_wide_to_pad_rows_to_is_refused(read):
    with pytest.raises(UserError, match="over 4096 columns"):
        read(TRUTH, "t,x,y" + "," * 5000 + "\n0,1,2\n")


@pytest.mark.parametrize(
    "cell",
    [
        "2026-01-31 13:05:09.025",
        "2026-01-31T13:05:09.025Z",
        "2026-01-31T14:35:09,025+01:30",
        "2026-1-31 13:5:9:25",
        "2026/01/31 13:05:09.025000",
        "31.01.2026 13:05:09,025",
        "31/01/2026 13:05:09.025",
        "1/31/2026 1:05:09.025 PM",
        "31 Jan 2026 13:05:09.025 GMT",
        "January 31, 2026 1:05:09.025 p.m.",
        "2026-01-31_14:05:09.025 UTC+1",
    ],
)
def test_dates_and_times_are_unix_seconds(read, cell):
    truth = read(TRUTH, f"t [ms];x;y\n{cell};1,500;2\n")[0][Truth]
    assert (truth.t[0], truth.pose[0, 0]) == (pytest.approx(1_769_864_709.025, abs=1e-6, rel=0), 1.5)


@given(st.datetimes(datetime(1971, 1, 1), datetime(2200, 1, 1)), st.integers(-12 * 60, 14 * 60))
def test_any_iso_time_is_read_as_python_reads_it(time, minutes):
    time = time.replace(tzinfo=timezone(timedelta(minutes=minutes)))
    assert parse_time(time.isoformat()) == pytest.approx(time.timestamp(), abs=1e-5, rel=0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,mx,my,mz\n01/02/2026 10:00:00,24,18,-40", "more than one date"),
        ("t,mx,my,mz\n01/02/2026 10:00:00 a.m.,24,18,-40", "more than one date"),
        ("t,mx,my,mz\n26-01-13 10:00:00,24,18,-40", "more than one date"),
        ("t,mx,my,mz\n2026-01-31 10:00:00 IST,24,18,-40", r"\+01:00"),
        ("t,mx,my,mz\n2026-02-30 10:00:00,24,18,-40", "not on the calendar"),
        ("t,mx,my,mz\n05:09.3,24,18,-40", "is not a time"),
        ("time,seconds_elapsed,z,y,x\n1767261600000000000,0,9.8,0,0", "import Magnetometer.csv"),
        ("time,DeviceName,HX,HY,HZ\n0,left,24,18,-40\n0.01,right,9,30,-40", "from 2 devices"),
    ],
)
def test_an_apps_table_that_could_mislead_is_refused(read, text, message):
    with pytest.raises(UserError, match=message):
        read(MAGNETIC, text)


@pytest.mark.parametrize(
    "axes", ["Bx,By,Bz", "mag_x,mag_y,mag_z", "x (µT),y (µT),z (µT)", "Magnetic field X(ʯt),my,mz"]
)
def test_other_names_of_the_field(read, axes):
    np.testing.assert_array_equal(rows_of(read(MAGNETIC, csv(f"time,{axes}", FIELD))[0]), FIELD)


def test_three_bare_axes_are_not_guessed_to_be_a_path_yet_may_be_one(read):
    assert not TRUTH.recognises(b"time,x,y,z\n") and not MAGNETIC.recognises(b"time,x,y,z\n")
    assert read(TRUTH, "time,x,y,z\n0,1,2,3")[0][Truth].pose[0, :2].tolist() == [1, 2]


@pytest.mark.parametrize("unheard", ["", "100", "0", "-200", "NaN"])
@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("WAP001,WAP002", ["wap001", "wap002"]),
        ("AP_lobby,ap 2 RSSI (dBm)", ["ap_lobby", "ap 2"]),
        ("lobby [dBm],lab_dbm", ["lobby", "lab"]),
        ("00:16:EA:00:00:01,rssi_00-16-ea-00-00-02", ["0016ea000001", "00:16:ea:00:00:02"]),
    ],
)
def test_a_column_for_each_access_point_reads_as_a_row_for_each_strength(read, header, names, unheard):
    rows = "-61,_,-73.9,-40,-1,10\n_,_,-73.9,-40,-1,12\n-60,-88.5,0,0,0,14".replace("_", unheard)
    wide = f"{header},LONGITUDE,y,FLOOR,TIMESTAMP\n{rows}"
    readings, dropped = read(RSSI_TABLE, wide)
    rssi, (one, two) = readings[Rssi], map(address_number, names)
    heard = sorted(zip(rssi.t, rssi.dbm, rssi.address, strict=True))
    assert heard == [(10, -61, one), (14, -88.5, two), (14, -60, one)]
    assert not dropped and RSSI_TABLE.recognises(wide.encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,AP1,AP2\n0,55,80\n1,100,70", "percentage"),
        ("AP1,AP2\n-55,-80", "no column t"),
        ("t,lobby,lab\n0,-55,-80", r"lobby \[dBm\]"),
        ("t,ssid,signal [dBm],noise [dBm]\n0,ours,-55,-95", "no column address"),
        ("t,AP1,AP2\n0,-55,weak", "table.csv:2: dbm = 'weak'"),
    ],
)
def test_a_wide_table_that_could_mislead_is_refused(read, text, message):
    with pytest.raises(UserError, match=message):
        read(RSSI_TABLE, text)
