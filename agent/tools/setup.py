"""Finding the attached sensors, and writing a first configuration for them."""

import logging
from typing import Any

import msgspec

from agent.config import Config
from agent.runtime.mqtt.sensors import SCHEMAS as OVER_MQTT
from agent.toml_text import toml_line
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import KINDS, device_of

log = logging.getLogger(__name__)

Table = dict[str, Any]

# The keys that a newcomer most often needs: what each is for, and an example.
SENSOR_HINTS: dict[str, tuple[str, object]] = {
    "frequency_hz": ("Required: the centre frequency to tune to.", 3.5e9),
    "frequency_mhz": ("The transmitter's channel.", 2412),
    "links": (
        "With several transmitters, name each by its address.",
        {"00:16:ea:00:00:01": "tx1", "00:16:ea:00:00:02": "tx2"},
    ),
    "ping": ("With an ordinary access point as the transmitter, ask it for packets.", "192.168.1.1"),
    "mount": (
        "Where it sits on the body: metres forward and left, and radians anticlockwise.",
        {"x": 0.1, "y": 0.0, "yaw": 0.0},
    ),
}
RELAY_NOTE = 'For a radio in another machine, run the relay there and add relay = { key_file = "relay.key" }.'
KIND_NOTES = {
    "intel5300": RELAY_NOTE,
    "nexmon": RELAY_NOTE,
    "witmotion": "Once it is mounted, run `wayfix calibrate` to take out the robot's own iron.",
    **{
        kind: f"Publish its readings on wayfix/<site>/<device>/{kind}, as the ROS 2 node does."
        for kind in OVER_MQTT
    },
    "beacons": "Only iBeacon, Eddystone and AltBeacon count, unless you set any_device = true.",
    "camera": "The names front, left, back and right say which way a camera looks.",
}


def live_kinds() -> list[str]:
    return [kind for kind in KINDS if device_of(kind).connect or kind in OVER_MQTT]


def discover_sensors() -> list[Table]:
    """One kind's trouble does not hide the others."""
    tables = []
    for kind in live_kinds():
        try:
            tables += [{"kind": kind} | table for table in device_of(kind).discover()]
        except (UserError, OSError) as error:
            log.warning("Could not look for %s: %s", kind, error)
    return tables


def sensors_of_kinds(kinds: list[str]) -> list[Table]:
    """Those that are attached, and for each other kind a table with its defaults."""
    for kind in kinds:
        if not (device_of(kind).connect or kind in OVER_MQTT):
            raise UserError(
                f"{kind!r} is a file format, not a device. Choose among {', '.join(live_kinds())}."
            )
    return [
        {"kind": kind} | table
        for kind in dict.fromkeys(kinds)
        for table in device_of(kind).discover() or [{}]
    ]


def with_names(tables: list[Table]) -> list[Table]:
    """Sensors of one kind are told apart by name."""
    kinds = [table["kind"] for table in tables]
    return [
        table
        if kinds.count(kind) == 1
        else {"kind": kind, "name": f"{kind}-{kinds[: n + 1].count(kind)}"} | table
        for n, (kind, table) in enumerate(zip(kinds, tables, strict=True))
    ]


def config_text(config: Config) -> str:
    lines = [
        "# wayfix's configuration. Check it with `wayfix doctor`. Paths count from this file's folder.",
        "",
        "# Fixes go out on the topic wayfix/<site>/<device>/position.",
        toml_line("site", config.site),
        toml_line("device", config.device),
        "",
        "# What `wayfix train` wrote. Without this line, the one that `wayfix bundle install` installed.",
        '# bundle = "site.bundle"',
        "",
    ]
    if config.simulated:
        note = "# `wayfix simulate-devices` feeds the sensors below. Takes and fixes are marked as simulated."
        lines += [note, toml_line("simulated", True), toml_line("state_dir", config.state_dir), ""]
    lines += [
        "[mqtt]",
        toml_line("host", config.mqtt.host),
        toml_line("port", config.mqtt.port),
        '# username = "wayfix"',
        '# password_file = "mqtt-password"',
        "# tls = true",
    ]
    for table in config.sensor:
        lines += ["", *_sensor_lines(table)]
    if not config.sensor:
        lines += ["", f"# No sensor was found. The kinds are {', '.join(live_kinds())}."]
        lines += ["# [[sensor]]", '# kind = "esp32"']
    return "\n".join(lines) + "\n"


def _sensor_lines(table: Table) -> list[str]:
    lines = ["[[sensor]]", *(toml_line(key, value) for key, value in table.items())]
    unset = {field.name for field in msgspec.structs.fields(device_of(table["kind"]).settings)} - table.keys()
    for key, (purpose, example) in SENSOR_HINTS.items():
        if key in unset:
            lines += [f"# {purpose}", f"# {toml_line(key, example)}"]
    return lines + [f"# {note}" for kind, note in KIND_NOTES.items() if kind == table["kind"]]
