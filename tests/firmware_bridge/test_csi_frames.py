import re
import socket
import subprocess
import sys
import zipfile
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk
from firmware_bridge.devices.csi_frames import DEVICE, encode, npz
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi, Mount

HZ = np.arange(4) * 1e3


def channels(rows, shape=(4, 2, 1)):
    return (
        np.random.default_rng(rows).standard_normal((rows, *shape, 2), np.float32).view(np.complex64)[..., 0]
    )


def frame(link, t):
    return encode(link, np.array(t, float), channels(len(t)), HZ)


def decode(data, **settings):
    decoder = DEVICE.decoder(DEVICE.settings(**settings))
    return decoder.decode(Chunk(100.0, data)), decoder.dropped


def read(file, start=None):
    settings, dropped = DEVICE.settings(), Counter()
    decoder = DEVICE.decoder(settings)
    batches = [
        csi for chunk in DEVICE.read_log(settings, file, start, dropped) for csi in decoder.decode(chunk)
    ]
    assert all(np.ptp(csi.t) <= MAX_CHUNK_SPAN_S for csi in batches)
    return Csi.join(batches), dropped


def saved(folder, **arrays):
    np.savez(folder / "a.npz", **arrays)
    return folder / "a.npz"


@given(
    st.text(max_size=20),
    st.integers(1, 5),
    st.tuples(st.integers(2, 9), st.integers(1, 3), st.integers(1, 3)),
)
def test_a_frame_carries_its_values_exactly(link, rows, shape):
    h, hz, t = channels(rows, shape), np.arange(shape[0]) * 15e3, np.arange(rows) * 0.02
    (csi,), dropped = decode(encode(link, t + 7, h, hz))
    assert (csi.name, dropped) == (link, {})
    assert np.array_equal(csi.h, h) and np.array_equal(csi.subcarrier_hz, hz)
    assert csi.t == pytest.approx(100 + t - t[-1])


@given(st.integers(0, 300), st.binary(max_size=12))
def test_damaged_frames_never_raise_or_pass_bad_values(at, junk):
    data = frame("a", [1, 1.1]) + frame("b", [1.2])
    for csi in decode(data[:at] + junk + data[at + len(junk) :])[0]:
        assert np.isfinite(csi.h).all() and np.isfinite(csi.t).all() and (np.diff(csi.t) >= 0).all()


def test_links_are_named_mounted_and_dated_by_their_clocks():
    data = frame("a", [5.2]) + frame("b", [5.5]) + frame("a", [5.0]) + frame("other clock", [-900.1, -900])
    links, _ = decode(data, name="modem", mount=Mount(x=1))
    assert {csi.name: list(csi.t.round(6)) for csi in links} == {
        "modem/a": [99.5, 99.7],
        "modem/b": [100],
        "modem/other clock": [99.9, 100],
    }
    assert {csi.mount for csi in links} == {Mount(x=1)}


def test_udp_keeps_good_datagrams_around_bad_ones():
    good = frame("a", [1])
    descending = encode("a", np.ones(1), channels(1), -HZ)
    with (
        closing(DEVICE.connect(DEVICE.settings(port=0))) as listener,
        socket.socket(type=socket.SOCK_DGRAM) as sender,
    ):
        assert listener.socket.getsockname()[0] == "127.0.0.1"
        for datagram in (good[:-8], b"hello", b"WCSI\x02" + good[5:], descending, good):
            sender.sendto(datagram, ("127.0.0.1", listener.port))
        assert listener.read(10).data == good
    reasons = ("frame cut short", "not a CSI frame", "unknown frame version", "subcarriers not ascending")
    assert listener.dropped == dict.fromkeys(reasons, 1)


def test_the_documented_sender_is_understood():
    page = (Path(__file__).parents[2] / "docs/devices/csi.md").read_text()
    sender = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    with closing(DEVICE.connect(DEVICE.settings(port=0))) as listener:
        assert str(DEVICE.settings().port) in sender
        sender = sender.replace(str(DEVICE.settings().port), str(listener.port))
        subprocess.run([sys.executable, "-c", sender], check=True)
        (csi,), _ = decode(listener.read(10).data)
    assert (csi.name, csi.h.shape) == ("gnb1", (1, 60, 2, 1))


def test_npz_rows_are_sorted_and_bad_ones_counted(tmp_path):
    t, h = np.array([9.0, 3.0, 4.0, 5.0, np.nan, 3.05]), channels(6)
    h[2], h[3, 0] = 0, np.inf
    file = saved(tmp_path, t=t, csi=h)
    csi, dropped = read(file)
    assert csi.t == pytest.approx([3, 3.05, 9]) and np.array_equal(csi.h, h[[1, 5, 0]])
    assert dropped == {"all-zero CSI": 1, "non-finite CSI": 2}
    assert list(np.diff(csi.subcarrier_hz)) == [312_500] * 3
    assert read(file, start=10)[0].t == pytest.approx([10, 10.05, 16])
    assert DEVICE.recognises(file.read_bytes()) and not DEVICE.recognises(b"t,csi.npy")


def test_npz_may_state_its_subcarriers(tmp_path):
    csi, _ = read(saved(tmp_path, t=[0], csi=channels(1), subcarrier_hz=HZ))
    assert np.array_equal(csi.subcarrier_hz, HZ)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"time": [0], "csi": channels(1)}, "holds time, csi"),
        ({"t": [0], "csi": abs(channels(1))}, "not complex"),
        ({"t": [0], "csi": channels(1)[..., 0]}, r"shape \(1, 4, 2\)"),
        ({"t": [0, 1], "csi": channels(1)}, "each of the 1 rows"),
        ({"t": ["0"], "csi": channels(1)}, "Give seconds"),
        ({"t": [0], "csi": channels(1), "subcarrier_hz": -HZ}, "ascending"),
        ({"t": [0], "csi": channels(1), "subcarrier_hz": 1e99 * HZ}, "ascending"),
        ({"t": [-1e308, 1e308], "csi": channels(2)}, "no reading"),
        ({"t": [0], "csi": 0 * channels(1)}, "no reading"),
        ({"t": [], "csi": channels(0)}, "no reading"),
        ({"t": [0], "csi": np.array([{}])}, "plain arrays"),
    ],
)
def test_a_wrong_npz_is_refused_with_its_cause(tmp_path, arrays, message):
    with pytest.raises(UserError, match=message):
        read(saved(tmp_path, **arrays))


def test_unreadable_and_oversize_files_are_refused(tmp_path, monkeypatch):
    file = tmp_path / "a.npz"
    with pytest.raises(UserError, match="Cannot read"):
        read(file)
    file.write_text("t,csi")
    with pytest.raises(UserError, match="not an"):
        read(file)
    with zipfile.ZipFile(file, "w") as archive:
        for name in ("t.npy", "csi.npy"):
            with archive.open(name, "w") as member:
                header = {"descr": "<c8", "fortran_order": False, "shape": (1 << 50,)}
                np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(UserError, match="not an"):
        read(file)
    monkeypatch.setattr(npz, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match="Split it"):
        read(saved(tmp_path, t=np.arange(50), csi=channels(50)))


def test_a_real_npz_is_read_whole(data):
    file = data / "grid/points/0-0.npz"
    csi, dropped = read(file)
    assert np.array_equal(csi.h, np.load(file)["csi"]) and not dropped


def test_a_damaged_array_header_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        for name in ("t.npy", "csi.npy"):
            archive.writestr(name, b"\x93NUMPY\x01\x00\x02\x00{\n")
    with pytest.raises(UserError, match="not an"):
        read(tmp_path / "a.npz")


@pytest.mark.parametrize(("shape", "axes"), [((3, 30, 1), "0, 2, 1, 3"), ((2, 3, 56), "0, 3, 1, 2")])
def test_axes_in_another_order_are_refused_unless_the_subcarriers_are_listed(tmp_path, shape, axes):
    arrays = {"t": np.arange(5.0), "csi": channels(5, shape)}
    with pytest.raises(UserError, match=rf"means {shape[0]} subcarriers.*transpose\({axes}\)"):
        read(saved(tmp_path, **arrays))
    assert read(saved(tmp_path, **arrays, subcarrier_hz=HZ[: shape[0]]))[0].h.shape[1:] == shape
