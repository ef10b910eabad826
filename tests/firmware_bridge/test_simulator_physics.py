"""The kernels against plain twins and textbook cases."""

import numpy as np
import pytest

from firmware_bridge.devices.nr import transmit
from firmware_bridge.devices.nr.raster import FROM_CENTRE, PERIOD_S, Carrier, Tuning
from firmware_bridge.devices.nr.receiver import receive
from firmware_bridge.devices.nr.sequences import dmrs_subcarriers
from firmware_bridge.readings import IMAGE_HEIGHT, IMAGE_WIDTH
from firmware_bridge.simulator import cell, radio, views
from firmware_bridge.simulator.magnetism import SENSOR_HEIGHT_M, MagneticField
from firmware_bridge.simulator.routes import routes_of
from firmware_bridge.simulator.site import CEILING_M, TEST_VISIT, Site

SITE = Site()
SUBCARRIER_HZ = np.linspace(-8e6, 8e6, 17)
ANTENNAS_M = np.array([[0.03, 0.0], [0.0, 0.03]])


def likeness(a, b):
    return abs(np.vdot(a, b)) / np.linalg.norm(a) / np.linalg.norm(b)


def plain_channel(source, pose, walls_y):
    """Spherical waves from a transmitter and its images, between long walls along x."""
    x, y, z = *source, radio.TRANSMITTER_HEIGHT_M
    images = [
        ((x, y, z), 1),
        ((x, y, -z), radio.SLAB_REFLECTION),
        ((x, y, 2 * CEILING_M - z), radio.SLAB_REFLECTION),
    ]
    images += [((x, 2 * wall - y, z), radio.WALL_REFLECTION) for wall in walls_y]
    centre = np.array([*pose[:2], radio.RECEIVER_HEIGHT_M])
    direct_m = np.linalg.norm(images[0][0] - centre)
    h = np.zeros((len(SUBCARRIER_HZ), len(ANTENNAS_M)), complex)
    for antenna, turned in enumerate(ANTENNAS_M @ [1, 1j] * np.exp(1j * pose[2])):
        offset = np.array([turned.real, turned.imag, 0])
        for image, gain in images:
            length_m = np.linalg.norm(image - centre - offset)
            shadow = 1 + radio.BODY_SHADOW * (image - centre) @ offset / length_m / abs(turned)
            cycles = (5e9 * length_m + SUBCARRIER_HZ * (length_m - direct_m)) / radio.LIGHT_M_S
            friis = radio.LIGHT_M_S / 5e9 / (4 * np.pi * length_m)
            h[:, antenna] += gain * shadow * friis * np.exp(-2j * np.pi * cycles)
    return h


def bare_link(monkeypatch, walls):
    monkeypatch.setattr(radio, "CROSS_SECTION_M2", 0.0)
    monkeypatch.setattr(radio, "DIFFUSE_SHARE", 0.0)
    site = Site(0, 30)
    site.walls = np.array(walls, float)
    return radio.Link(site, 0, radio.Transmitter(0.0, 1.0, 5e9, 0.0), ANTENNAS_M, SUBCARRIER_HZ)


@pytest.mark.parametrize("pose", [(6.0, 2.0, 0.0), (-4.0, 4.5, 2.0), (3.0, 0.5, -1.0)])
def test_a_corridor_matches_the_method_of_images(monkeypatch, pose):
    link = bare_link(monkeypatch, [[-50, 0, 50, 0], [-50, 5, 50, 5]])
    expected = plain_channel((0, 1), pose, [0, 5])
    assert np.linalg.norm(link.channel(np.zeros(1), np.array([pose]))[0] - expected) < 0.03 * np.linalg.norm(
        expected
    )


def test_a_wall_weakens_the_signal_and_its_door_does_not(monkeypatch):
    link = bare_link(monkeypatch, [[3, -20, 3, 0.3], [3, 1.7, 3, 20]])
    for pose, gain in (((6.0, 1.0, 0.0), 1), ((6.0, 8.0, 0.0), np.exp(-radio.WALL_LOSS_NEPER))):
        h = link.channel(np.zeros(1), np.array([pose]))[0]
        assert np.linalg.norm(h) == pytest.approx(
            gain * np.linalg.norm(plain_channel((0, 1), pose, [])), rel=0.03
        )


def test_fading_changes_within_centimetres_and_lasts_between_visits():
    pose = routes_of(SITE, 0)[4].pose(np.arange(0, 60, 0.5))

    def ripple_db(visit, shift_m):
        link = radio.Link(SITE, visit, radio.Transmitter(3.0, 3.0, 5.3e9, 0.0), ANTENNAS_M, SUBCARRIER_HZ)
        level = np.log(np.abs(link.channel(np.zeros(len(pose)), pose + np.array([shift_m, shift_m, 0]))))
        return level - level.mean(axis=(1, 2), keepdims=True)

    assert likeness(ripple_db(0, 0), ripple_db(1, 0)) > 0.5
    assert likeness(ripple_db(0, 0), ripple_db(0, 0.3)) < 0.3


def test_simulated_5g_comes_through_the_real_receiver():
    carrier = Carrier(Tuning(cell.CARRIER_HZ, 7.68e6), cell.CARRIER_HZ, cell.SPACING_HZ)
    t = 10 + PERIOD_S * np.arange(8)
    pose = routes_of(SITE, 0)[4].pose(t)
    beams = cell.beams(SITE, 0, FROM_CENTRE * cell.SPACING_HZ)
    channels = {index: beam.channel(t, pose)[..., 0] for index, beam in enumerate(beams)}
    iq = transmit.bursts(carrier, cell.PCI, channels, delay_s=1e-3)
    iq = transmit.impair(iq, carrier, np.random.default_rng(0), 10 ** (cell.NOISE_DBM / 10), error_hz=3e3)

    heard = receive(iq, carrier.tuning)
    assert {ssb.link for ssb in heard} == {"pci500-beam0", "pci500-beam1"} and len(heard) >= 12
    for ssb in heard:
        sent = channels[ssb.beam][int(ssb.start / 7.68e6 / PERIOD_S), dmrs_subcarriers(cell.PCI)]
        assert np.array_equal(ssb.subcarrier_hz, cell.SUBCARRIER_HZ)
        assert np.linalg.norm(ssb.h) == pytest.approx(np.linalg.norm(sent), rel=0.03)
        # What the simulator emits without IQ is timed as the receiver times it.
        assert likeness(ssb.h, cell.timed_by_mean_delay(sent)) > 0.99


def test_the_field_is_the_gradient_of_the_dipoles_potential():
    field = MagneticField(SITE, 0)

    def potential(point):
        offset = point - field.dipoles[:3].T
        return 0.1 * np.sum(
            np.sum(offset * field.dipoles[3:].T, axis=1) / np.linalg.norm(offset, axis=1) ** 3
        )

    point = np.array([5.3, 4.0, SENSOR_HEIGHT_M])
    x, y, z = field.earth_ut - [
        (potential(point + e) - potential(point - e)) / 2e-4 for e in 1e-4 * np.eye(3)
    ]
    measured = field.in_body_frame(np.array([[5.3, 4.0, 0.0], [5.3, 4.0, np.pi / 2]]))
    assert measured == pytest.approx(np.array([[x, y, z], [y, -x, z]]), abs=1e-4)


def test_anomalies_are_of_a_real_buildings_size():
    pose = np.vstack([path.pose(np.arange(0, 60, 0.2)) for path in routes_of(SITE, 0)]) * [1, 1, 0]
    surveyed, later = (MagneticField(SITE, visit).in_body_frame(pose) for visit in (0, TEST_VISIT))
    assert np.all((surveyed.std(axis=0) > 4) & (surveyed.std(axis=0) < 15))
    assert 45 < np.median(np.linalg.norm(surveyed, axis=1)) < 55
    change_ut = np.linalg.norm(later - surveyed, axis=1)
    assert np.median(change_ut) < 0.5 and change_ut.max() > 2


def plain_texel(x, y, heading, faces, ceiling_row, row, column):
    """One pixel's ray against every surface."""
    right, rise = (
        (column + 0.5 - IMAGE_WIDTH / 2) / views.FOCAL_PX,
        (IMAGE_HEIGHT / 2 - row - 0.5) / views.FOCAL_PX,
    )
    ray = np.exp(1j * heading) * (1 - 1j * right)
    reach = ((CEILING_M if rise > 0 else 0) - views.CAMERA_HEIGHT_M) / rise
    on_plan = (x + 1j * y + reach * ray) * views.TEXELS_PER_M
    hits = [(reach, on_plan.real, on_plan.imag + ceiling_row * (rise > 0))]
    for x0, y0, x1, y1, top_m, left, columns, bottom, rows in faces.T:
        system = [[ray.real, x0 - x1], [ray.imag, y0 - y1]]
        depth, along = np.linalg.solve(system, [x0 - x, y0 - y])
        height_m = views.CAMERA_HEIGHT_M + rise * depth
        if np.linalg.det(system) < 0 < depth and 0 <= along <= 1 and 0 <= height_m <= top_m:
            hits.append((depth, left + columns * along, bottom + rows * height_m / top_m))
    return min(hits)[1:]


def test_ray_casting_matches_its_plain_twin():
    scenery, rng = views.Scenery(SITE, 0), np.random.default_rng(0)
    faces, ceiling_row = scenery._faces, scenery._ceiling_row
    texel = np.zeros((2, IMAGE_HEIGHT, IMAGE_WIDTH), np.float32)
    for pose in routes_of(SITE, 0)[4].pose(np.arange(2, 60, 10)):
        views._cast(*pose, faces, ceiling_row, np.empty((2, faces.shape[1])), texel)
        for row, column in rng.integers((IMAGE_HEIGHT, IMAGE_WIDTH), size=(30, 2)):
            expected = plain_texel(*pose, faces, ceiling_row, row, column)
            assert texel[:, row, column] == pytest.approx(expected, abs=0.01)
