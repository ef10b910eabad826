"""5G NR: channel estimates from the synchronisation blocks (SSBs) in a stream of IQ."""

from dataclasses import replace

from firmware_bridge.device import Device
from firmware_bridge.devices.csi_frames import FrameDecoder
from firmware_bridge.devices.nr import radio, sigmf, soapy
from firmware_bridge.devices.nr.settings import CellSettings, RadioSettings

SIGMF = Device(
    title="5G IQ in a SigMF recording",
    settings=CellSettings,
    decoder=FrameDecoder,
    read_log=sigmf.read_log,
    recognises=sigmf.recognises,
    min_rate_hz=5.0,  # the slowest cells send an SSB every 160 ms
)

RADIO = replace(
    SIGMF,
    title="5G IQ from a software radio",
    settings=RadioSettings,
    recognises=lambda head: False,
    connect=radio.connect,
    discover=soapy.discover,
    when_silent="It gives no IQ, or the cell is out of range. Check the antenna and frequency_hz.",
    access=radio.access,
)
