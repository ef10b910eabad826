"""What holds for all four Wi-Fi CSI devices."""

import tracemalloc
from collections import Counter
from itertools import pairwise

import msgspec
import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from firmware_bridge.devices.intel5300.encode import frame_record
from firmware_bridge.devices.packets import links, log
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Csi, Mount
from tests.support.wifi_csi import (
    NEIGHBOUR,
    ONE,
    TWO,
    assert_near,
    channel,
    decode,
    encoder,
    read,
    read_readings,
)

KINDS = ["intel5300", "esp32", "nexmon", "feitcsi"]
each_kind = pytest.mark.parametrize("kind", KINDS)


def a_channel(kind, seed=0, mhz=20):
    return channel(len(encoder(kind).subcarrier_hz(mhz)), seed=seed, dbm=-45 - seed % 30)


def packets(kind, count=5, addresses=(ONE,), clocks=None):
    clocks = clocks or [1 + 10_000 * i for i in range(count)]
    return [
        encoder(kind).encode(a_channel(kind, i), clock, i, addresses[i % len(addresses)])
        for i, clock in enumerate(clocks)
    ]


def write(kind, folder, packets):
    file = folder / "log"
    file.write_bytes(encoder(kind).log_file(b"".join(packets)))
    return file


@each_kind
@pytest.mark.parametrize("mhz", [20, 40])
def test_a_channel_survives_the_device(kind, mhz):
    h, mount = a_channel(kind, mhz=mhz), Mount(x=0.1)
    (csi,), dropped = decode(kind, encoder(kind).encode(h, 1, 1, bandwidth_mhz=mhz), name="ap", mount=mount)
    assert_near(csi.h[0, :, :1], h, 0.02)
    assert (csi.name, csi.mount, csi.t.tolist(), csi.h.dtype, dropped) == (
        "ap",
        mount,
        [10.0],
        np.complex64,
        {},
    )
    assert np.array_equal(csi.subcarrier_hz, encoder(kind).subcarrier_hz(mhz))
    assert np.all(np.diff(csi.subcarrier_hz) > 0)


@each_kind
def test_older_records_are_dated_back_from_the_chunk(kind):
    (csi,), _ = decode(kind, b"".join(packets(kind, 3)))
    assert csi.t == pytest.approx([9.98, 9.99, 10.0])


@each_kind
@given(cuts=st.lists(st.floats(0, 1), max_size=12))
def test_any_split_of_the_bytes_decodes_alike(kind, cuts):
    data = b"".join(packets(kind))
    edges = [0, *sorted(int(cut * len(data)) for cut in cuts), len(data)]
    readings, dropped = decode(kind, *(data[a:b] for a, b in pairwise(edges)), links={ONE: "one"})
    assert np.array_equal(Csi.join(readings).h, decode(kind, data)[0][0].h)
    assert not dropped


@each_kind
@given(edits=st.lists(st.tuples(st.floats(0, 1), st.integers(0, 40), st.binary(max_size=40)), max_size=6))
def test_damaged_bytes_give_only_finite_readings(kind, edits):
    data = bytearray(b"".join(packets(kind)))
    for where, length, junk in edits:
        at = int(where * len(data))
        data[at : at + length] = junk
    for csi in decode(kind, bytes(data))[0]:
        assert np.isfinite(csi.h).all() and csi.h.any(axis=(1, 2, 3)).all()


@pytest.mark.parametrize("kind", ["intel5300", "esp32", "feitcsi"])
@given(kept=st.floats(0.3, 0.97))
def test_a_record_cut_short_mid_stream_costs_only_itself(kind, kept):
    sent = packets(kind)
    # With no checksum, nothing shows when the next frame record fills the hole exactly.
    assume(len(sent[2]) - int(kept * len(sent[2])) != len(frame_record(ONE)))
    readings, dropped = decode(kind, b"".join([*sent[:2], sent[2][: int(kept * len(sent[2]))], *sent[3:]]))
    assert np.array_equal(Csi.join(readings).h, decode(kind, b"".join(sent[:2] + sent[3:]))[0][0].h)
    assert dropped == {"broken record": 1}


@each_kind
def test_all_zero_csi_is_dropped_and_still_dates_the_log(kind, tmp_path):
    zero = encoder(kind).encode(0 * a_channel(kind), 1, 0, ONE)
    csi, dropped = read(kind, write(kind, tmp_path, [zero, *packets(kind)[1:]]), start=2.0)
    assert csi.t == pytest.approx([2.01, 2.02, 2.03, 2.04])
    assert dropped == {"all-zero CSI": 1}
    assert decode(kind, zero) == ([], dropped)
    with pytest.raises(UserError, match="all-zero CSI"):
        read(kind, write(kind, tmp_path, [zero]))


@each_kind
def test_the_clock_is_followed_across_a_wrap_a_step_back_and_a_pause(kind, tmp_path):
    clocks = [2**32 - 20_000, 2**32 - 10_000, 2**32 + 5_000, 2**32 + 1_000, 2**32 + 100_001_000]
    csi, _ = read(kind, write(kind, tmp_path, packets(kind, clocks=clocks)))
    assert csi.t == pytest.approx([0, 0.01, 0.025, 0.026, 100.026])


@each_kind
def test_links_name_transmitters_and_leave_out_the_rest(kind, tmp_path):
    sent, named = packets(kind, 9, (ONE, NEIGHBOUR, TWO)), {ONE: "one", TWO.upper(): "two"}
    file = write(kind, tmp_path, sent)
    for readings, dropped in (
        decode(kind, b"".join(sent), links=named),
        read_readings(kind, file, links=named),
    ):
        by_name = {name: Csi.join([csi for csi in readings if csi.name == name]) for name in ("one", "two")}
        assert_near(by_name["one"].h[:, :, :1], [a_channel(kind, i) for i in (0, 3, 6)])
        assert_near(by_name["two"].h[:, :, :1], [a_channel(kind, i) for i in (2, 5, 8)])
        assert dropped == {links.UNLISTED: 3}


@each_kind
def test_several_transmitters_are_never_blended(kind, tmp_path):
    file = write(kind, tmp_path, packets(kind, 8, (NEIGHBOUR, TWO)))
    with pytest.raises(UserError, match="several transmitters") as refusal:
        read(kind, file)
    assert NEIGHBOUR not in str(refusal.value).lower()
    csi, _ = read(kind, file, name=TWO)
    assert csi.t == pytest.approx([0.01, 0.03, 0.05, 0.07])


@each_kind
def test_without_links_the_busiest_transmitter_is_the_link(kind, tmp_path):
    sent = packets(kind, 10, (NEIGHBOUR, *[ONE] * 9))
    csi, dropped = read(kind, write(kind, tmp_path, sent))
    assert (len(csi), dropped) == (9, {links.SECOND_TRANSMITTER: 1})
    live, _ = decode(kind, *sent, sent[0])
    assert_near(live[-1].h[0, :, :1], a_channel(kind, 9))


def test_one_chunk_is_sorted_by_layout_and_keeps_its_order():
    kind = "intel5300"  # the only device whose records may lack an address
    senders = [(ONE, 20), (None, 20), (ONE, 40), (NEIGHBOUR, 20), (ONE, 20), (None, 40)]
    sent = [
        encoder(kind).encode(a_channel(kind, i), 10_000 * i, i, address, mhz)
        for i, (address, mhz) in enumerate(senders)
    ]
    (narrow, wide), dropped = decode(kind, b"".join(sent))
    assert (narrow.t, wide.t) == (pytest.approx([9.95, 9.96, 9.99]), pytest.approx([9.97, 10.0]))
    assert_near(narrow.h[:, :, :1], [a_channel(kind, i) for i in (0, 1, 4)])
    assert wide.subcarrier_hz[-1] > narrow.subcarrier_hz[-1]
    assert dropped == {links.SECOND_TRANSMITTER: 1}


@pytest.mark.parametrize(("table", "cause"), [({"tx1": ONE}, "address"), ({ONE: "a", TWO: "a"}, "one name")])
def test_bad_links_are_refused(table, cause):
    with pytest.raises(UserError, match=cause):
        msgspec.convert({"links": table}, links.LinkSettings)


@each_kind
def test_a_log_cut_short_keeps_its_whole_records(kind, tmp_path):
    file = write(kind, tmp_path, packets(kind))
    file.write_bytes(file.read_bytes()[:-20])
    csi, dropped = read(kind, file)
    assert (len(csi), dropped) == (4, {"cut short": 1})


@each_kind
def test_empty_missing_and_foreign_files_are_refused_with_the_cause(kind, tmp_path):
    with pytest.raises(UserError, match="Cannot read"):
        read(kind, tmp_path / "log")
    for content, cause in ((b"", "is empty"), (np.random.default_rng(0).bytes(100_000), "is not")):
        (tmp_path / "log").write_bytes(content)
        with pytest.raises(UserError, match=cause):
            read(kind, tmp_path / "log")
    for other in set(KINDS) - {kind}:
        with pytest.raises(UserError, match=f"looks like {device_of(other).title}"):
            read(kind, write(other, tmp_path, packets(other)))


@each_kind
def test_a_long_log_is_read_in_short_chunks_and_constant_memory(kind, tmp_path):
    second = packets(kind, clocks=[1 + 50_000 * i for i in range(50)])
    repeats = 40 * log.BLOCK_BYTES // len(b"".join(second))
    file, device = write(kind, tmp_path, second * repeats), device_of(kind)
    decoder, dropped, count, newest = device.decoder(device.settings()), Counter(), 0, -1.0
    decoder.decode(next(device.read_log(device.settings(), file, None, dropped)))  # compiles
    tracemalloc.start()
    for chunk in device.read_log(device.settings(), file, None, dropped):
        (csi,) = decoder.decode(chunk)
        assert newest < csi.t[0] and chunk.t - csi.t[0] <= 1.0
        count, newest = count + len(csi), chunk.t
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (count, dropped) == (50 * repeats, {})
    assert peak < file.stat().st_size / 2


@each_kind
@pytest.mark.parametrize("stray", [12_302_000, 923_020_000])  # a digit lost, and one changed
@pytest.mark.parametrize("block_bytes", [100, 1 << 18])
def test_one_damaged_clock_does_not_shift_the_rest(kind, stray, block_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(log, "BLOCK_BYTES", block_bytes)
    clocks = [123_000_000, 123_010_000, stray, 123_030_000, 123_040_000]
    csi, dropped = read(kind, write(kind, tmp_path, packets(kind, clocks=clocks)))
    assert csi.t == pytest.approx([0, 0.01, 0.03, 0.04])
    assert dropped == {"broken record": 1}


@each_kind
def test_a_long_pause_keeps_its_length_or_is_warned_of(kind, tmp_path, caplog):
    pause_us = 40 * 60 * 10**6
    clocks = np.array([0, 10_000, 10_000 + pause_us, 20_000 + pause_us])
    csi, _ = read(kind, write(kind, tmp_path, packets(kind, clocks=clocks.tolist())))
    assert csi.t == pytest.approx(clocks / 1e6) and not caplog.text

    read(kind, write(kind, tmp_path, packets(kind, clocks=(clocks + 3 * 10**9).tolist())))  # across the wrap
    assert "after 0.0 s the device restarted, or paused for 40.0 minutes" in caplog.text
