import math
import random
import time
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk
from firmware_bridge.devices.witmotion import DEVICE, link, live
from firmware_bridge.devices.witmotion.encode import ble_frame, encode_records, standard_frame
from firmware_bridge.devices.witmotion.iron import Iron, fit_iron
from firmware_bridge.devices.witmotion.protocol import Family, Framer
from firmware_bridge.devices.witmotion.settings import WitMotionSettings
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Inertial, Magnetic, Mount, Pressure
from tests.support.fake_witmotion import GPS, FakeWitMotion

EXAMPLE = bytes.fromhex("55 54 B0 04 A0 F6 C0 12 00 00 C5")  # 1200, −2400, 4800


def decode(chunks, **settings):
    decoder = DEVICE.decoder(WitMotionSettings(**settings))
    readings = [reading for chunk in chunks for reading in decoder.decode(chunk)]
    by_kind = {kind: [r for r in readings if isinstance(r, kind)] for kind in (Magnetic, Inertial)}
    return [kind.join(batches) if batches else None for kind, batches in by_kind.items()]


@pytest.fixture
def log(tmp_path):
    def chunks(data, start=None, dropped=None, **settings):
        (tmp_path / "log.bin").write_bytes(data)
        dropped = Counter() if dropped is None else dropped
        return list(DEVICE.read_log(WitMotionSettings(**settings), tmp_path / "log.bin", start, dropped))

    return chunks


def steady(t):
    return encode_records(
        t, *(np.tile(row, (len(t), 1)) for row in ([20, -5, -40], [0, 1, 9.8], [0, 0, -0.5]))
    )


def test_the_real_capture(data, log, caplog):
    capture, dropped = (data / "captures/witmotion/wtgahrs2.bin").read_bytes(), Counter()
    magnetic, inertial = decode(log(capture, dropped=dropped), ut_per_count=1)
    assert magnetic.field_ut[0].tolist() == [203, 2657, -4559]
    assert (len(magnetic), len(inertial), dropped) == (4, 4, {})
    assert np.linalg.norm(inertial.acceleration[0]) == pytest.approx(9.8, abs=0.05)
    assert DEVICE.recognises(capture)
    assert "has no clock" in caplog.text


def pressure_in(chunks):
    decoder = DEVICE.decoder(WitMotionSettings())
    return Pressure.join([r for chunk in chunks for r in decoder.decode(chunk) if isinstance(r, Pressure)])


def test_pressure_comes_at_the_fields_instants_from_a_live_sensor():
    with FakeWitMotion(115200) as fake:
        fake.hpa = 1013.27
        chunks = listen(fake, 20)
    pressure, (magnetic, _) = pressure_in(chunks), decode(chunks)
    assert set(pressure.hpa) == {1013.27} and set(pressure.t) <= set(magnetic.t)
    assert len(pressure) >= len(magnetic) - 1


def test_scale_then_iron_then_mount():
    iron = Iron((2, -10), ((2, 0), (0, 0.5)))
    magnetic, _ = decode([Chunk(0, EXAMPLE)], ut_per_count=0.01, iron=iron, mount=Mount(yaw=math.pi / 2))
    np.testing.assert_allclose(magnetic.field_ut, [[7, 20, 48]])


def test_a_log_is_dated_by_its_clock_across_pauses_and_midnight(log):
    t = 86_398 + np.concatenate([np.arange(150), np.arange(400, 450)]) / 50
    chunks = log(steady(t), start=10)
    magnetic, inertial = decode(chunks)
    np.testing.assert_allclose(magnetic.t, t - t[0] + 10)
    np.testing.assert_allclose(magnetic.field_ut[-1], [20, -5, -40], atol=0.005)
    np.testing.assert_allclose(
        [*inertial.acceleration[0], *inertial.rotation[0]], [0, 1, 9.8, 0, 0, -0.5], atol=0.003
    )
    assert all(np.ptp(decode([chunk])[0].t) <= MAX_CHUNK_SPAN_S for chunk in chunks)


def test_setting_the_clock_does_not_tear_a_log(log):
    magnetic, _ = decode(log(steady([0, 0.01, 40_000, 40_000.01, 5, 5.01])))
    np.testing.assert_allclose(magnetic.t, np.arange(6) / 100, atol=1e-9)


def test_a_log_without_a_clock_is_dated_by_the_stated_rate_and_loses_its_gps(log, caplog):
    chunks = log((EXAMPLE + GPS + standard_frame(0x5F, 2)) * 50, rate_hz=20)
    np.testing.assert_allclose(decode(chunks, rate_hz=20)[0].t, np.arange(50) / 20, atol=1e-9)
    assert b"".join(chunk.data for chunk in chunks) == EXAMPLE * 50
    assert not caplog.text


def test_a_log_that_needs_another_scale_is_warned_of(log, caplog):
    log(standard_frame(0x54, 130, 0, -300) * 9, rate_hz=10)
    assert "unlikely 3 µT" in caplog.text


def test_a_ble_log_states_its_scale(log):
    record = ble_frame(0x61, 0, 0, 2048) + ble_frame(0x71, 0x3A, 100, 200, -300)
    magnetic, inertial = decode(log(ble_frame(0x71, 0x72, 2) + record * 150))
    np.testing.assert_allclose(magnetic.field_ut, [[15, 30, -45]] * 150)
    np.testing.assert_array_equal(magnetic.t, inertial.t)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "no WitMotion frames"), (b"t,x,y\n" * 99, "no WitMotion frames"), (GPS * 9, "no magnetic field")],
    ids=range(3),
)
def test_a_log_without_a_field_is_refused(log, content, message):
    with pytest.raises(UserError, match=message):
        log(content)


@given(st.lists(st.integers(0, 10), min_size=1, max_size=20), st.integers(1, 40))
def test_frames_are_found_between_stubs_however_the_stream_is_cut(stubs, piece):
    stream = b"".join(EXAMPLE[:stub] + EXAMPLE for stub in stubs)
    framer = Framer(Family.STANDARD, Counter())
    frames = [frame for at in range(0, len(stream), piece) for frame in framer.feed(stream[at : at + piece])]
    assert frames == [EXAMPLE] * len(stubs)


@pytest.mark.parametrize("cut", range(25))
def test_a_ble_stub_is_never_taken_for_a_frame(cut):
    dump = bytes.fromhex("55 61 06 00 55 61 06 00 19 00 1d 08 15 00 f8 ff 00 00 d1 80 22 ff d1 d9")
    framer = Framer(Family.BLE, Counter())
    assert framer.feed(dump[:cut]) + framer.feed(dump[cut:]) == [dump[4:]]


def test_bad_frames_are_counted():
    decoder = DEVICE.decoder(WitMotionSettings())
    bad = EXAMPLE[:-1] + b"\0" + standard_frame(0x54, 0, 0, 0) + standard_frame(0x54, 5, -32768, 5)
    (magnetic,) = decoder.decode(Chunk(0, EXAMPLE + bad))
    assert len(magnetic) == 1
    assert decoder.dropped == {"broken frame": 1, "zero or saturated field": 2}


def test_noise_is_not_kept_or_recognised():
    noise = random.Random(0).randbytes(1 << 16)
    framer = Framer(Family.STANDARD, Counter())
    assert framer.feed(bytes(random.Random(0).choices(range(0xF9, 0x100), k=1 << 16))) == []
    assert len(framer._rest) < Family.STANDARD
    assert not DEVICE.recognises(noise)


def test_times_rise_after_a_late_chunk():
    magnetic, _ = decode([Chunk(1.0, EXAMPLE), Chunk(1.02, EXAMPLE * 5)])
    assert (np.diff(magnetic.t) > 0).all()


def listen(fake, chunks, **settings):
    with closing(DEVICE.connect(WitMotionSettings(port=fake.port, **settings))) as sensor:
        heard, deadline = [], time.monotonic() + 20
        while len(heard) < chunks and time.monotonic() < deadline:
            heard += filter(None, [sensor.read(0.1)])
        return heard


@pytest.fixture
def quick(monkeypatch):
    """For tests that expect the search to fail."""
    monkeypatch.setattr(link, "LISTEN_S", 0.05)
    monkeypatch.setattr(link, "SLOW_LISTEN_S", 0.3)


@pytest.mark.parametrize("baud", [9600, 921600])
def test_a_sensor_is_found_and_set_to_100_hz_without_saving(baud):
    with FakeWitMotion(baud) as fake:
        magnetic, inertial = decode(listen(fake, 20))
    assert (fake.baud, fake.rate_hz, fake.content) == (max(baud, 115200), 100, 0b1010111)
    assert 0 not in fake.written
    np.testing.assert_allclose(magnetic.field_ut, [np.array([1200, -2400, 4800]) * 0.013] * len(magnetic))
    assert len(inertial) >= len(magnetic) - 1 >= 19
    assert (np.diff(magnetic.t) > 0).all()


def test_a_sensor_that_keeps_its_slow_line_gets_a_rate_that_fits_and_no_gps_is_kept():
    with FakeWitMotion(obeys=[3]) as fake:
        chunks = listen(fake, 5)
    assert (fake.baud, fake.rate_hz, len(chunks)) == (9600, 20, 5)
    assert not any(GPS in chunk.data for chunk in chunks)


def test_the_ble_family_is_polled_for_the_field():
    with FakeWitMotion(115200, ble=True, magnetometer=7) as fake:
        magnetic, inertial = decode(listen(fake, 20))
    np.testing.assert_allclose(magnetic.field_ut[-1], [24, -48, 96])
    assert inertial.acceleration[-1, 2] == pytest.approx(9.80665)


def test_a_line_that_never_makes_sense_gets_a_baud_rate_hint(quick):
    with FakeWitMotion(baud=12345) as fake, pytest.raises(UserError, match="baud rate"):
        listen(fake, 1)


def test_an_unknown_scale_is_asked_for():
    with FakeWitMotion(115200, magnetometer=0) as fake:
        with pytest.raises(UserError, match="set ut_per_count"):
            listen(fake, 1)
        assert listen(fake, 1, ut_per_count=0.01)


def test_a_sensor_without_a_magnetometer_is_named(monkeypatch):
    monkeypatch.setattr(live, "SILENCE_S", 1.0)
    with FakeWitMotion(115200, has_field=False) as fake, pytest.raises(UserError, match="no magnetic field"):
        listen(fake, 10_000)


@pytest.mark.parametrize(
    ("mishap", "message"),
    [(FakeWitMotion.unplug, "unplugged"), (lambda fake: setattr(fake, "baud", 9600), "lost power")],
)
def test_losing_the_sensor_is_reported(monkeypatch, mishap, message):
    monkeypatch.setattr(live, "SILENCE_S", 1.0)
    with FakeWitMotion(115200) as fake, closing(DEVICE.connect(WitMotionSettings(port=fake.port))) as sensor:
        mishap(fake)
        with pytest.raises(UserError, match=message):
            for _ in range(100):
                sensor.read(0.1)


def test_discovery_only_listens(monkeypatch):
    with FakeWitMotion() as sensor, FakeWitMotion(baud=12345) as other:
        monkeypatch.setattr(link, "usb_ports", lambda vendors: [other.port, sensor.port])
        assert DEVICE.discover() == [{"port": sensor.port}]
    assert sensor.written == other.written == []


def turn(angles, offset=(30, -12), soft=((1.1, 0.08), (0.08, 0.915)), noise=0.3):
    true = 20 * np.column_stack([np.cos(angles), np.sin(angles)])
    measured = true @ np.array(soft) + offset + np.random.default_rng(0).normal(0, noise, true.shape)
    return true, np.column_stack([measured, np.full(len(true), -40.0)])


@given(st.floats(-200, 200), st.floats(0.8, 1.25), st.floats(-0.15, 0.15))
def test_iron_is_recovered_from_a_turn_with_a_long_pause(offset, stretch, shear):
    angles = np.concatenate([np.zeros(3000), np.linspace(0, math.tau, 600)])
    soft = ((stretch, shear), (shear, (1 + shear**2) / stretch))
    iron = fit_iron(turn(angles, (offset, 7), soft)[1])
    true, measured = turn(angles, (offset, 7), soft, noise=0)
    np.testing.assert_allclose(iron.correct(measured), np.column_stack([true, measured[:, 2]]), atol=0.2)


@pytest.mark.parametrize("degrees", [0, 20, 90, 180, 300])
def test_too_little_turning_is_refused(degrees):
    with pytest.raises(UserError, match="turned too little"):
        fit_iron(turn(np.radians(np.linspace(0, degrees, 500)))[1])


def test_a_disturbed_turn_is_refused():
    with pytest.raises(UserError, match="did not trace a circle"):
        fit_iron(turn(np.linspace(0, math.tau, 500), noise=5)[1])


def test_a_logs_scale_holds_from_its_start_wherever_it_is_named(log):
    magnetic, _ = decode(log(EXAMPLE * 300 + standard_frame(0x5F, 3) + EXAMPLE))
    np.testing.assert_allclose(magnetic.field_ut, [[15.6, -31.2, 62.4]] * 301)


def test_answers_for_several_registers_do_not_choose_the_scale(log, caplog):
    magnetic, _ = decode(log(standard_frame(0x5F, 3) + standard_frame(0x5F, 1234) + EXAMPLE * 3))
    np.testing.assert_allclose(magnetic.field_ut[0], [10, -20, 40])
    assert "may be from a magnetometer of type 3" in caplog.text


@given(st.integers(1, 60))
def test_polled_fields_keep_their_length_among_frames_of_28_bytes(piece):
    sent = [
        ble_frame(0x61, 0, 0, 2048) + bytes([26, 1, 1, 10, 0, 0, 50, 0]),
        ble_frame(0x71, 0x3A, 1, 2, 3),
    ] * 4
    stream, framer = b"".join(sent), Framer(Family.STAMPED, Counter())
    assert [f for at in range(0, len(stream), piece) for f in framer.feed(stream[at : at + piece])] == sent
    assert [len(reading) for reading in decode([Chunk(0, stream)])] == [4, 4]
