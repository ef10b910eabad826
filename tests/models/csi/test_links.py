import numpy as np
import pytest

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi
from models.recording import Recording
from models.senses.csi.links import MAX_MISFITS, LinkSorter, find_links


def packets(count=100, name="ap", subcarriers=30, span_hz=17.5e6, streams=1):
    h = np.ones((count, subcarriers, 3, streams), np.complex64)
    return Csi(t=np.arange(count) / 50, name=name, h=h, subcarrier_hz=np.linspace(0, span_hz, subcarriers))


def links_of(*readings):
    return find_links([Recording("v", "t", list(readings))])


def without_antenna(reading, rows=slice(None)):
    reading.h[rows, :, 1] = 0
    return reading


def test_a_rare_shape_is_left_out_and_a_common_one_is_a_link_of_its_own():
    rare, common = packets(streams=2), packets(streams=2)
    rare.h[:3, ..., 1] = common.h[::2, ..., 1] = 0
    assert [link.shape.streams for link in links_of(rare)] == [2]
    assert sorted((link.shape.streams, round(link.rate_hz)) for link in links_of(common)) == [
        (1, 25),
        (2, 25),
    ]
    ((_, t, h),) = LinkSorter(links_of(rare)).sort(rare)
    assert (len(t), h.shape) == (97, (97, 30, 3, 2))


def test_an_antenna_more_than_the_survey_had_is_ignored():
    mixed = without_antenna(packets(), slice(0, 50))
    ((_, _, h),) = LinkSorter(links_of(without_antenna(packets()))).sort(mixed)
    assert h.shape == (100, 30, 2, 1) and h.all()


@pytest.mark.parametrize(
    ("fed", "named"),
    [
        (packets(name="other"), "links 'ap', but gets the link 'other'"),
        (packets(span_hz=36.25e6), "17.5 MHz.*but gets.*36.2 MHz"),
        (packets(subcarriers=52), "30 subcarriers.*but gets 52"),
        (without_antenna(packets()), "antennas ABC.*but gets.*antennas AC"),
        (packets(streams=2), "1 stream, but gets.*2 streams"),
    ],
)
def test_another_layout_is_named(fed, named):
    with pytest.raises(UserError, match=named):
        LinkSorter(links_of(packets())).sort(fed)


def test_a_few_odd_packets_are_no_error_and_one_transmitter_needs_no_name():
    sorter = LinkSorter(links_of(packets()))
    for _ in range(3):
        assert sorter.sort(packets(MAX_MISFITS - 1, streams=2)) == []
        assert len(sorter.sort(packets(1, name=""))) == 1
