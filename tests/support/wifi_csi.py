"""What the tests of the Wi-Fi CSI devices share."""

import time
from collections import Counter
from importlib import import_module

import numpy as np

from firmware_bridge.device import Chunk
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Csi

ONE, TWO, NEIGHBOUR = "00:16:ea:00:00:01", "00:16:ea:00:00:02", "d0:6e:de:ab:cd:ef"


def encoder(kind):
    return import_module(f"firmware_bridge.devices.{kind}.encode")


def channel(subcarriers, rx=1, tx=1, seed=0, dbm=-50):
    """A random channel whose every antenna gets `dbm`."""
    h = np.random.default_rng(seed).normal(size=(subcarriers, rx, tx, 2)).view(complex)[..., 0]
    return h * np.sqrt(10 ** (dbm / 10) / (np.abs(h) ** 2).mean(axis=0).sum(axis=1))[:, None]


def scaled(csi, dbm):
    """(packets, subcarriers, rx, tx) at each packet's power."""
    power = (np.abs(csi) ** 2).mean(axis=1).sum(axis=(1, 2))
    return csi * np.sqrt(10 ** (np.asarray(dbm) / 10) / power)[:, None, None, None]


def assert_near(h, expected, share=0.08):
    """Within quantisation: RSSI comes in whole decibels, which is up to 6% of amplitude."""
    assert np.linalg.norm(h - expected) <= share * np.linalg.norm(expected)


def decode(kind, *pieces, **settings):
    """The readings of some chunks, and what was dropped."""
    device = device_of(kind)
    decoder = device.decoder(device.settings(**settings))
    return [csi for piece in pieces for csi in decoder.decode(Chunk(10.0, piece))], decoder.dropped


def read_readings(kind, file, start=None, **settings):
    device, dropped = device_of(kind), Counter()
    settings = device.settings(**settings)
    decoder = device.decoder(settings)
    readings = [
        csi for chunk in device.read_log(settings, file, start, dropped) for csi in decoder.decode(chunk)
    ]
    return readings, dropped + decoder.dropped


def read(kind, file, start=None, **settings):
    """A log of one link as one batch, and what was dropped."""
    readings, dropped = read_readings(kind, file, start, **settings)
    return Csi.join(readings), dropped


def receive(transport, decoder, packets):
    """Readings from a live device, until there are that many packets."""
    readings, deadline = [], time.monotonic() + 60
    while sum(map(len, readings)) < packets:
        assert time.monotonic() < deadline, f"only {sum(map(len, readings))} packets arrived"
        if chunk := transport.read(0.1):
            readings += decoder.decode(chunk)
    return readings
