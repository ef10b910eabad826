import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi, Images, Magnetic
from models.conditioning import Conditioning
from models.kernels.phase import calibrate_phase
from models.senses.csi.links import Link, Shape
from models.senses.published.answers import AxisBins, Calibration, Classes, Coordinate
from models.senses.published.sense import standardise
from models.senses.published.taps import (
    CsiImages,
    CsiTap,
    CsiWindow,
    FieldTap,
    Trace,
    Views,
    ViewsTap,
    amplitude_db,
    effective_csi,
    fuse,
    inputs_at,
    texture,
)
from models.site.floors import Atlas, Bounds, Floor
from models.site.prior import Site

OFFSETS_HZ = np.linspace(-1e6, 1e6, 8)


def csi_tap():
    links = [Link(name, Shape(8, 2_000_000, (0, 1), 1), 100.0) for name in ("a", "b", "unused")]
    windows = [CsiWindow(n, OFFSETS_HZ.tolist(), 9, Conditioning.for_window(5)) for n in range(2)]
    return CsiTap(CsiImages(links=links, windows=windows, rows=3, with_phase=True, with_effective=True))


def packets(name, count=40):
    h = np.random.default_rng(0).normal(size=(count, 8, 2, 2)).astype(np.float32).view(np.complex64)
    return Csi(t=np.arange(count) / 100, name=name, h=h, subcarrier_hz=OFFSETS_HZ)


def test_a_window_averages_its_rows_and_stretches_too_few():
    trace = Trace(width=1, span=4, height=2, rate_hz=100)
    trace.extend(np.arange(6.0), np.arange(6.0)[:, None] * 10)
    windows = trace.at(np.array([-1, 0, 1, 5, 6.5]))[..., 0]
    np.testing.assert_array_equal(windows, [[np.nan] * 2, [0, 0], [0, 10], [25, 45], [np.nan] * 2])


@given(st.sets(st.integers(1, 39)))
def test_the_agent_sees_the_windows_that_training_saw(cuts):
    whole, live, reading, ends = csi_tap(), csi_tap(), packets("a"), [*sorted(cuts), 40]
    whole.hear(reading)
    for start, end in zip([0, *ends], ends, strict=False):
        live.hear(reading[start:end])
        now = reading.t[end - 1 : end]
        for ours, trained in zip(live.at(now), whole.at(now), strict=True):
            np.testing.assert_allclose(ours, trained, atol=1e-4)
        live.traces[0].forget()


def test_one_link_is_enough_and_an_unused_one_is_not():
    tap, now = csi_tap(), np.array([0.39])
    tap.hear(packets("unused"))
    assert not inputs_at([tap], now)[1][0]
    tap.hear(packets("b"))
    (amplitude, phase, effective), is_whole = inputs_at([tap], now)
    assert is_whole[0] and amplitude.shape == phase.shape == (1, 3, 8, 4)
    assert np.isnan(effective[0]).tolist() == [True, True, False, False]


def test_the_chains_of_links_lie_side_by_side():
    links = [Link(name, Shape(8, 2_000_000, rx, 1), 100.0) for name, rx in (("a", (0, 1)), ("b", (0,)))]
    windows = [CsiWindow(n, OFFSETS_HZ.tolist(), 3, None) for n in range(2)]
    tap = CsiTap(CsiImages(links=links, windows=windows, rows=3, with_phase=True))
    a, b = packets("a", 3), packets("b", 3)
    b.h = 2 * b.h[:, :, 1:]
    tap.hear(a)
    tap.hear(b)
    amplitude, phase = tap.at(a.t[-1:])
    for image, of in ((amplitude, amplitude_db), (phase, lambda h: calibrate_phase(h, OFFSETS_HZ))):
        np.testing.assert_array_equal(image[0], np.dstack([of(a.h[..., 0]), of(b.h[..., 0])]))


def test_standardising_clips_and_reads_silence_as_the_mean():
    mean_and_gain = np.array([[1, 1, 1, 1], [2, 2, 2, 2]], np.float32)
    assert standardise(np.array([[2, 9, -9, np.nan]], np.float32), mean_and_gain).tolist() == [[2, 5, -5, 0]]
    with pytest.raises(ValueError, match="do not fit"):
        standardise(np.zeros((2, 2), np.float32), mean_and_gain)


def test_amplitude_keeps_absolute_power_and_floors_a_dead_antenna():
    h = np.array([[[10, 0]]], np.complex64)
    np.testing.assert_allclose(amplitude_db(h)[0, 0], 10 * np.log10([100.15, 0.15]), rtol=1e-5)


def test_effective_csi_weighs_amplitude_by_frequency():
    assert effective_csi(np.array([[2.0], [4.0]]), np.array([-0.53e9, 0.53e9])) == pytest.approx(3.1)


def test_the_field_is_folded_by_axis_and_ignores_the_heading():
    def image(heading):
        level = (1 + np.arange(100.0)) * np.exp(1j * heading)
        tap, t = FieldTap(100), np.arange(100) / 100
        tap.hear(Magnetic(t=t, field_ut=np.column_stack([level.real, level.imag, np.full(100, -40)])))
        return tap.at(t[-1:])[0][0, :, :, 0]

    expected = np.vstack([1 + np.arange(100).reshape(10, 10), np.zeros((10, 10)), np.full((10, 10), -40)])
    np.testing.assert_allclose(image(0), expected, atol=1e-4)
    np.testing.assert_allclose(image(2), expected, atol=1e-4)


def test_texture_is_the_variance_of_grey_levels():
    rgb = np.zeros((2, 2, 3), np.uint8)
    rgb[0] = 20
    assert texture(rgb) == pytest.approx(100)


@pytest.mark.parametrize(("one", "other", "expected"), [(3, 1, 7.5), (0, 5, 0), (0, 0, 5)])
def test_opposite_views_are_weighed_by_texture(one, other, expected):
    assert fuse(np.array([10.0]), np.array([one], float), np.zeros(1), np.array([other], float)) == expected


def test_a_strange_camera_is_named():
    tap = ViewsTap(Views(pairs=[("front", "back"), ("left", "right")], rate_hz=2, channels=1), embed=None)
    with pytest.raises(UserError, match="front, back, left, right, but gets 'up'"):
        tap.hear(Images(t=np.zeros(1), name="up", rgb=np.zeros((1, 120, 160, 3), np.uint8)))


def test_a_coordinate_comes_back_from_its_label():
    answer, positions = Coordinate((100, -5), 2), np.array([[102.0, -9.0]])
    assert answer.encode(positions).tolist() == [[1, -2]]
    assert (answer.decode(answer.encode(positions)) == positions).all()


def test_classes_answer_with_the_best_point_and_keep_the_rival_as_evidence():
    answer, logits = Classes([(0, 0), (4, 0), (8, 0)], 0.1), np.log([0.6, 1e-6, 0.4])
    assert answer.decode(logits).tolist() == [0, 0]
    calibration, poses = Calibration(scale_m=2, memory_s=1, on_cells=0.95), np.c_[answer.centres, [0, 0, 0]]
    site = Site(Atlas([Floor("", Bounds(0, 0, 8, 2))]), answer.centres)
    best, unlikely, rival = answer.measurement(logits, calibration, site).log_likelihood(
        poses, poses[:, :0], 1.0
    )
    assert best > rival > unlikely


def test_axis_bins_answer_with_each_axis_expectation():
    bins = AxisBins([(x, y) for x in (0, 1) for y in (0, 1, 2)], 1, x_bins=2)
    np.testing.assert_allclose(bins.decode(np.log([0.25, 0.75, 0.2, 0.2, 0.6])), [0.75, 1.4])
    assert divmod(bins.encode(np.array([[0.9, 2.2]]))[0], 3) == (1, 2)
