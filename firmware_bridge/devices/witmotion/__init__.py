"""WitMotion inertial sensors with a magnetometer, over a serial line."""

from firmware_bridge.device import Device
from firmware_bridge.devices import serial_port
from firmware_bridge.devices.witmotion.decoder import SATURATED, WitMotionDecoder
from firmware_bridge.devices.witmotion.link import discover
from firmware_bridge.devices.witmotion.live import WitMotion
from firmware_bridge.devices.witmotion.log import read_log
from firmware_bridge.devices.witmotion.protocol import family_of
from firmware_bridge.devices.witmotion.settings import WitMotionSettings
from firmware_bridge.readings import Inertial, Pressure

DEVICE = Device(
    title="a WitMotion log",
    settings=WitMotionSettings,
    decoder=WitMotionDecoder,
    read_log=read_log,
    recognises=lambda head: family_of(head) is not None,
    connect=WitMotion,
    discover=discover,
    when_silent="It has stopped sending the field. Check its cable and its supply.",
    when_dropped={
        SATURATED: "The field reads zero or is saturated. Move the sensor away from magnets and motors."
    },
    min_rate_hz=0.9,
    extras=(Inertial, Pressure),
    access=lambda settings: serial_port.access(settings.port),
)
