from collections import Counter

import numpy as np
import py3gpp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge.devices.nr import sequences
from firmware_bridge.devices.nr.raster import FROM_CENTRE, Carrier, Tuning, carriers_in
from firmware_bridge.devices.nr.receiver import LOOK_BACK_S, Receiver, receive, seconds
from firmware_bridge.devices.nr.tape import Tape
from firmware_bridge.devices.nr.transmit import beam_start_s, bursts, impair, resource_grid

NARROW = Tuning(1842.05e6, 3.84e6)
FOUR_BEAMS = Carrier(NARROW, 1842.05e6, 15e3)
EIGHT_BEAMS = Carrier(Tuning(3502.8e6, 7.68e6), 3502.56e6, 30e3)
PERIOD = 76_800


def flat(periods, gain=1.0):
    return np.full((periods, 240), gain, complex)


def noisy(iq, noise_power=0.01, error_hz=5e3, carrier=FOUR_BEAMS, seed=0):
    return impair(iq, carrier, np.random.default_rng(seed), noise_power, error_hz)


def stream(iq, tuning=NARROW, block=5000):
    """Receive as from a radio, which keeps only the recent past. Also counts the samples read."""
    tape, heard, counts = Tape(keep=round(LOOK_BACK_S * tuning.sample_rate_hz)), [], []
    receiver = Receiver(tuning, lambda first, count: counts.append(count) or tape.read(first, count))
    for first in range(0, len(iq), block):
        tape.append(iq[first : first + block])
        heard += receiver.advance(tape.end)
    return heard, sum(counts)


def links(heard):
    return Counter(ssb.link for ssb in heard)


@settings(max_examples=10)
@given(st.integers(0, sequences.MAX_PCI), st.integers(0, 7))
def test_the_block_matches_an_independent_implementation(pci, variant):
    grid = resource_grid(pci, variant).ravel()
    assert np.array_equal(grid[py3gpp.nrPSSIndices()], py3gpp.nrPSS(pci))
    assert np.array_equal(grid[py3gpp.nrSSSIndices()], py3gpp.nrSSS(pci))
    assert grid[py3gpp.nrPBCHDMRSIndices(pci)] == pytest.approx(py3gpp.nrPBCHDMRS(pci, variant), abs=1e-6)


def test_another_modulator_without_phase_compensation_is_received():
    grid = np.zeros((240, 14), complex)
    grid[:, 8:12] = resource_grid(321, 1).T
    iq, info = py3gpp.nrOFDMModulate(grid=grid, scs=15, SampleRate=3_840_000)
    (ssb,) = receive(iq, NARROW)
    start = sum(info["SymbolLengths"][:8])
    assert (ssb.link, ssb.start) == ("pci321-beam1", pytest.approx(start, abs=0.1))
    assert beam_start_s(FOUR_BEAMS, 1) * 3.84e6 == pytest.approx(start)
    assert abs(ssb.h) == pytest.approx(1 / 256, rel=0.01)


def test_the_raster_holds_only_whole_blocks():
    found = [(c.frequency_hz, c.spacing_hz) for c in carriers_in(Tuning(3502.8e6, 7.68e6))]
    at_15_khz, at_30_khz = (3501.12e6, 3502.56e6, 3504.0e6, 3502.8e6), (3502.56e6, 3502.8e6)
    assert found == [(hz, 15e3) for hz in at_15_khz] + [(hz, 30e3) for hz in at_30_khz]


def test_a_cell_off_the_raster_is_heard_when_tuned_to():
    carrier = Carrier(Tuning(3503.31e6, 7.68e6), 3503.31e6, 30e3)
    heard = receive(noisy(bursts(carrier, 8, {5: flat(2)}), carrier=carrier), carrier.tuning)
    assert links(heard) == {"pci8-beam5": 2}


def test_case_b_beams_back_to_back_with_a_stronger_pss_and_data_beside_it():
    carrier = Carrier(Tuning(2155.25e6, 7.68e6), 2155.25e6, 30e3)
    grid, firsts = np.zeros((240, 28), complex), (4, 8, 16, 20)
    for beam, first in enumerate(firsts):
        grid[:, first : first + 4] = resource_grid(321, beam + 4).T * [2**0.5, 1, 1, 1]
    for free in (*range(4), *range(12, 16), *range(24, 28)):
        grid[:, free] = 1j ** np.random.default_rng(free).integers(4, size=240)
    iq, info = py3gpp.nrOFDMModulate(grid=grid, scs=30, SampleRate=7_680_000)
    heard, starts = receive(iq, carrier.tuning), [sum(info["SymbolLengths"][:first]) for first in firsts]
    assert [ssb.beam for ssb in heard] == [0, 1, 2, 3]
    assert [ssb.start for ssb in heard] == pytest.approx(starts, abs=0.1)
    assert [beam_start_s(carrier, beam) * 7.68e6 for beam in range(4)] == pytest.approx(starts)
    assert all(abs(ssb.h) == pytest.approx(1 / 256, rel=0.02) for ssb in heard)


@pytest.mark.parametrize("rate_hz", [7.68e6, 10e6, 12.5e6])
def test_each_beam_gives_its_own_channel_at_its_absolute_power(rate_hz):
    carrier = Carrier(Tuning(3502.8e6, rate_hz), 3502.56e6, 30e3)
    echo = {beam: np.exp(-2j * np.pi * FROM_CENTRE * 30e3 * 60e-9 * (beam + 1)) for beam in (0, 3, 7)}
    gains = {beam: 1e-3 / (beam + 1) * (1 + 0.6 * echo[beam]) for beam in echo}
    iq = bursts(carrier, 1006, {beam: np.tile(gain, (3, 1)) for beam, gain in gains.items()}, delay_s=1e-3)
    heard = receive(noisy(iq, 0, -21e3, carrier), carrier.tuning)
    assert links(heard) == {f"pci1006-beam{beam}": 3 for beam in gains}
    for ssb in heard:
        assert abs(ssb.h) == pytest.approx(abs(gains[ssb.beam][2::4]), abs=0.04e-3 / (ssb.beam + 1))
        assert np.array_equal(ssb.subcarrier_hz, FROM_CENTRE[2::4] * 30e3)
        assert ssb.error_hz == pytest.approx(-21e3, abs=100)


@settings(max_examples=20)
@given(
    st.sampled_from([FOUR_BEAMS, EIGHT_BEAMS]),
    st.integers(0, sequences.MAX_PCI),
    st.floats(0, 0.019),
    st.sampled_from([-20e3, 20e3]),
)
def test_a_cell_is_found_at_0_db_with_a_20_khz_offset(carrier, pci, delay_s, error_hz):
    iq = noisy(bursts(carrier, pci, {1: flat(3)}, delay_s=delay_s), 1.0, error_hz, carrier, seed=pci)
    assert links(receive(iq, carrier.tuning)) == {f"pci{pci}-beam1": 3}


def test_noise_a_tone_and_broken_samples_hold_no_cell():
    noise = noisy(np.zeros(10 * PERIOD), 1.0)
    garbage = np.random.default_rng(0).integers(1 << 32, size=2 * PERIOD, dtype=np.uint32).view(np.complex64)
    for iq in (noise, np.exp(0.1j * np.arange(PERIOD)), garbage, noise[:50], noise[:0], 0 * noise):
        assert receive(iq, NARROW) == []


def test_the_half_frame_bit_makes_no_new_beam():
    iq = bursts(FOUR_BEAMS, 7, {2: flat(16)}, period_s=0.005)
    for first in (0, PERIOD // 4):
        assert links(receive(noisy(iq[first:]), NARROW)) == {"pci7-beam2": 4}


@pytest.mark.parametrize("periods", [2, 8])
def test_a_slow_cell_is_followed(periods):
    iq = bursts(FOUR_BEAMS, 7, {0: flat(8)}, period_s=0.02 * periods, delay_s=0.02 * periods - 0.01)
    assert links(stream(noisy(iq))[0]) == {"pci7-beam0": 8}


def test_drift_is_followed_through_a_fade_by_reading_little():
    gains = flat(150)
    gains[90:92] = 0
    iq = noisy(bursts(FOUR_BEAMS, 7, {0: gains}, clock_error=40e-6), 0.1)
    heard, samples_read = stream(iq)
    sent_s = (np.flatnonzero(gains[:, 0]) * 0.02 + beam_start_s(FOUR_BEAMS, 0)) * (1 + 40e-6)
    assert [seconds(ssb) for ssb in heard] == pytest.approx(sent_s, abs=0.3e-6)
    assert samples_read < 0.1 * len(iq)


@pytest.mark.parametrize("lost", [300, 1644, 40_000])
def test_lost_samples_cost_a_few_bursts_and_repeat_none(lost):
    iq = noisy(bursts(FOUR_BEAMS, 7, {0: flat(30), 1: flat(30, 0.5)}))
    heard, _ = stream(np.delete(iq, slice(10 * PERIOD - lost, 10 * PERIOD)))
    assert links(heard).keys() == {"pci7-beam0", "pci7-beam1"} and min(links(heard).values()) >= 28
    assert np.diff([ssb.start for ssb in heard]).min() > 1000
    assert all(abs(ssb.h).mean() == pytest.approx((1, 0.5)[ssb.beam], rel=0.1) for ssb in heard)


def test_a_cell_returns_after_a_long_silence_even_on_another_carrier():
    moved = Carrier(NARROW, 1842.15e6, 15e3)
    first, silence = bursts(FOUR_BEAMS, 7, {0: flat(3)}), np.zeros(100 * PERIOD, np.complex64)
    back, _ = stream(np.concatenate([first, silence[777:], bursts(FOUR_BEAMS, 7, {0: flat(20)})]))
    assert len(back) >= 3 + 15
    elsewhere, _ = stream(np.concatenate([first, silence, bursts(moved, 8, {0: flat(60)})]))
    assert (elsewhere[-1].carrier, elsewhere[-1].pci) == (moved, 8)


def test_late_beams_and_other_cells_join_unless_one_is_pinned():
    late = flat(60)
    late[:10] = 0
    iq = bursts(FOUR_BEAMS, 7, {0: flat(60), 3: late}) + bursts(FOUR_BEAMS, 100, {1: flat(60, 0.3)})
    # The look for more beams takes up period 51, so the late one is reported from period 52.
    assert links(stream(noisy(iq))[0]) == {"pci7-beam0": 60, "pci100-beam1": 60, "pci7-beam3": 8}
    assert links(receive(noisy(iq), NARROW, pci=100)) == {"pci100-beam1": 60}


def test_a_radios_dc_offset_and_a_broken_sample_do_no_harm():
    iq = noisy(bursts(FOUR_BEAMS, 4, {0: flat(5)}), 1e-4) + 30
    iq[2 * PERIOD + 900] = np.nan
    heard = receive(iq, NARROW)
    assert len(heard) == 4 and all(abs(ssb.h) == pytest.approx(1, abs=0.06) for ssb in heard)
