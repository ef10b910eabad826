import os
import pty
from contextlib import closing

import csiread
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.devices.esp32 import DEVICE, text, transport
from firmware_bridge.devices.esp32.encode import encode
from firmware_bridge.errors import UserError
from tests.support.wifi_csi import ONE, assert_near, channel, decode, read, scaled

BOOT = b"rst:0x1\r\n\x1b[0;32mI (512) wifi: connected with Next Door, aid = [12]\x1b[0m\r\n\xff\x00"
H = channel(47)


def listed(tones, bins, centred):
    """A field in which each tone's real part is its number, and its imaginary part 7."""
    pairs = np.zeros((bins, 2), int)
    for tone in tones:
        pairs[(tone + centred * (bins // 2)) % bins] = 7, tone
    return pairs.ravel().tolist()


def both_sides(lowest, highest):
    return [sign * tone for tone in range(lowest, highest + 1) for sign in (-1, 1)]


def assert_tones_in_place(line, count, spacing_hz=312.5e3):
    (csi,), _ = decode("esp32", line.encode())
    h = csi.h[0, :, 0, 0]
    assert len(h) == count
    assert 7 * h.real / h.imag == pytest.approx(csi.subcarrier_hz / spacing_hz, rel=1e-5)


@pytest.mark.parametrize(("name", "packets", "centre"), [("csi-tool", 60, 0), ("short", 13, 32)])
def test_real_captures_equal_csiread(data, tmp_path, name, packets, centre):
    file = data / f"captures/esp32/{name}.csv"
    csi, dropped = read("esp32", file)
    (tmp_path / "bare").write_text("".join(file.read_text().splitlines(keepends=True)[-packets:]))
    peer = csiread.ESP32(str(tmp_path / "bare"), if_report=False)
    peer.read()
    raw = peer.csi[:, centre + np.round(csi.subcarrier_hz / 312.5e3).astype(int), None, None]
    assert (len(csi), dropped) == (packets, {})
    np.testing.assert_allclose(csi.h, scaled(raw, peer.rssi), rtol=1e-5)
    assert np.abs(raw).mean(axis=0).min() > 1  # no guard or null among them
    assert csi.t == pytest.approx((np.array(peer.local_timestamp) - peer.local_timestamp[0]) / 1e6)


@pytest.mark.parametrize(
    ("wide", "secondary", "values", "count"),
    [
        (0, 0, listed(both_sides(1, 26), 64, False), 47),
        (0, 1, listed(both_sides(1, 26), 64, True) + [9] * 128, 47),
        (1, 2, [9] * 128 + listed(both_sides(2, 58), 128, False), 108),
        (1, 2, [9] * 128 + listed(both_sides(2, 58), 121, False) + [9] * 242, 108),
    ],
)
def test_esp_csi_columns(wide, secondary, values, count):
    columns = (
        f"CSI_DATA,3,{ONE},-40,11,1,0,{wide},1,1,0,0,0,0,-96,0,11,{secondary},372852,0,47,0,{len(values)},1"
    )
    assert_tones_in_place(f'{columns},"{values}"\r\n', count)


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize(
    ("lowest", "highest", "bins", "count"),
    [
        (1, 26, 53, 47),
        (1, 28, 57, 51),
        (1, 28, 64, 51),
        (2, 58, 117, 108),
        (2, 58, 128, 108),
        (2, 122, 245, 234),
        (2, 122, 256, 234),
    ],
)
def test_c5_and_c6_columns(lowest, highest, bins, count, centred):
    values = listed(both_sides(lowest, highest), bins, centred)
    line = f'CSI_DATA,3,{ONE},-40,11,-96,32,4,11,372852,47,0,{len(values)},0,"{values}"\n'
    assert_tones_in_place(line, count, 78.125e3 if highest == 122 else 312.5e3)


def test_csi_tool_may_print_unsigned_bytes():
    values = " ".join(str(value % 256) for value in listed(both_sides(1, 26), 64, False))
    assert_tones_in_place(
        f"CSI_DATA,AP,{ONE},-73,11,1,0,0,1,1,0,0,0,0,-93,0,1,0,80,0,101,0,0,80.3,384,[{values} ]\n", 47
    )


@pytest.mark.parametrize(
    "damage",
    [
        lambda line: line.replace(b",0,0,0", b",0,0", 1),  # a column lost
        lambda line: line.replace(b"[0,", b"["),  # a value lost
        lambda line: line.replace(b"[0,", b"[0,0,"),
        lambda line: line.replace(b"[0,", b"[0-"),
        lambda line: line.replace(b"[0,", b"[9999999,"),
        lambda line: line.replace(b"[0,", b"[0,I (9) wifi: hello\n"),
        lambda line: line.replace(b":", b";", 1),
        lambda line: line.replace(b"-50", b"-5\xff"),
        lambda line: line[100:],
        lambda line: line[:-3] + b"\n",
    ],
)
def test_a_broken_line_among_boot_messages_is_dropped_and_counted(damage):
    line = encode(H, 1, 1)
    (csi,), dropped = decode("esp32", BOOT + line + damage(line) + BOOT + line)
    assert_near(csi.h, [H, H])
    assert dropped == {"broken record": 1}


@given(st.lists(st.integers(-99_999, 99_999), max_size=200), st.sampled_from([",", " ", ", "]))
def test_lists_are_read_as_python_reads_them(values, separator):
    line = np.frombuffer(f"[{separator.join(map(str, values))}]".encode(), np.uint8)
    found = np.empty(text.count_integers(line), np.int32)
    text.read_integers(line, found)
    assert (found.tolist(), text.end_of_list(line, 1)) == (values, len(line) - 1)


def test_live_through_a_pty_without_keeping_boot_messages():
    board, port = pty.openpty()
    settings, line = DEVICE.settings(port=os.ttyname(port)), encode(H, 1, 1)
    with closing(DEVICE.connect(settings)) as serial:
        with pytest.raises(UserError, match="another program"):
            DEVICE.connect(settings)
        os.write(board, BOOT + line[:70] + b"\n" + line[:150])
        assert serial.read(0.05) is None
        os.write(board, line[150:])
        chunk = serial.read(30)
        assert b"Next Door" not in chunk.data and serial.dropped == {"broken record": 1}
        assert_near(DEVICE.decoder(settings).decode(chunk)[0].h[0], H)
        os.close(board)
        os.close(port)
        with pytest.raises(UserError, match="unplugged"):
            serial.read(30)


def test_a_missing_or_ambiguous_port_is_explained(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="does not exist"):
        DEVICE.connect(DEVICE.settings(port=str(tmp_path / "ttyUSB0")))
    monkeypatch.setattr(transport, "usb_ports", lambda vendors: ["a", "b"])
    with pytest.raises(UserError, match="several: a, b"):
        DEVICE.connect(DEVICE.settings())


EVEN = [tone for tone in sorted(both_sides(1, 26)) if tone % 2 == 0]


def c5_line(values):
    return f'CSI_DATA,3,{ONE},-40,11,-96,32,4,11,372852,47,0,{len(values)},0,"{values}"\n'


def console_line(values, gains="30,4,"):
    columns = f"{ONE},-40,11,1,0,1,1,1,0,0,0,0,-96,0,11,2,372852,0,47,0,{gains}{len(values)},0"
    return f'CSI_DATA,3,8120,0,unknown,{columns},"{values}"\n'


def as_bytes(numbers, mask):
    return (np.array(numbers, "<i2") & np.int16(mask)).view(np.int8).tolist()


@pytest.mark.parametrize("scale", [3, 20, 70])
def test_the_c5s_12_bits_in_each_way_that_they_are_printed(scale):
    numbers = [scale * part for tone in EVEN for part in (7, tone)]
    assert_tones_in_place(c5_line(numbers), 26)
    assert_tones_in_place(c5_line([*as_bytes([*numbers, 0], 0xFFF)]), 26)
    assert_tones_in_place(console_line(as_bytes(numbers, -1)), 26)


@pytest.mark.parametrize("gain", [0.4, 0.8, 1.3])
def test_bytes_of_12_bits_that_were_multiplied_by_a_gain_are_dropped(gain):
    printed = as_bytes([20 * part for tone in EVEN for part in (7, tone)] + [0], 0xFFF)
    line = c5_line([int(gain * byte) for byte in printed])
    assert decode("esp32", line.encode()) == ([], {"unsupported chip or packet format": 1})


def test_a_flat_channel_in_8_bits_is_not_taken_for_12():
    values = [3, 15] * 26 + [0, 0] + [3, 15] * 26
    (csi,), _ = decode("esp32", c5_line(values).encode())
    assert np.angle(csi.h.ravel()) == pytest.approx([np.angle(15 + 3j)] * 47)


@pytest.mark.parametrize("gains", ["", "30,4,"])
@pytest.mark.parametrize("more", [0, 112, 224])
def test_the_radar_consoles_columns(gains, more):
    values = [part for tone in sorted(both_sides(1, 26)) for part in (7, tone)] + [9] * more
    assert_tones_in_place(console_line(values, gains), 52)
