"""Fuzz targets for what an agent takes from outside: bundles, MQTT messages, pushes and its configuration."""

import copy
import dataclasses
import io
import math
import re
import struct
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

from firmware_bridge.errors import UserError
from scripts.fuzz import Target
from scripts.fuzz.decoders import check

if TYPE_CHECKING:
    from agent.runtime.agent import Agent
    from models.bundle import Bundle

# Numba is imported only inside the targets, once the runner has turned its bounds checks on.

ROOT = Path(__file__).parents[2]
DEMO_BUNDLE = ROOT / "agent" / "tools" / "demo" / "demo.bundle"  # it has every sense of the default method
STORED = ROOT / "tests" / "stored" / "format1"  # bundles of one small room
ODD_NUMBERS = [0, -1, 1, 2, 3, 255, 10**4, 2**31, 2**63, -(2**63), 1e-300, 1e-9, 0.5, -0.5, 1e9, 1e300]
ODD_VALUES = [*ODD_NUMBERS, None, True, "", "\n", "\u202e", [], {}, [0], [[0, 0]], {"": 0}]
EDIT = struct.Struct("<HBB")  # what to spoil, how, and where
MESSAGE = struct.Struct("7B")  # topic, wait, age, x, y, heading, radius
ODD_METRES = [0, 1e-300, 1e-9, 1e-3, -1, math.pi, -math.pi, 14, -8, 1e4, 999999.9, 1e6, -1e6]
START_S = 1000.0


def bundle_file() -> Target:
    """A ZIP's bytes, as they are and under a right checksum."""
    import numpy as np

    from agent.tools.inspection.bundle import as_text
    from models.bundle_file import pack, unpack
    from tests.support.bundles import rezipped, sealed

    def one(data: bytes) -> None:
        for candidate in (data, sealed(data)):
            with suppress(UserError):
                as_text(unpack(candidate)).encode()

    small = unpack(DEMO_BUNDLE.read_bytes())
    small.senses, small.arrays = small.senses[-1:], {"a": np.arange(3)}
    small.senses[0].arrays, small.senses[0].networks = {}, {}
    return one, [pack(small), rezipped(pack(small), lambda *_: None)]


def bundle_contents(singles: Callable[[], list["Bundle"]]) -> Target:
    """A sense's number, and edits. What passes its trial run must then give fixes from true readings."""
    import numpy as np

    from agent.estimator.engine import Engine
    from agent.runtime.rehearsal import rehearse
    from agent.runtime.throttle import most_packets_hz
    from agent.tools.inspection.bundle import as_text
    from models.bundle_file import pack, unpack
    from tests.support.bundles import rezipped

    files, readings = [rezipped(pack(bundle), lambda *_: None) for bundle in singles()], _true_readings()

    def one(data: bytes) -> None:
        try:
            bundle = unpack(rezipped(files[sum(data[:1]) % len(files)], partial(_spoil, data[1:])))
            as_text(bundle)
            rehearse(bundle)
        except UserError:
            return
        most_packets_hz(bundle)
        engine = Engine(bundle, 2)
        for reading in readings:
            engine.hear(reading)
        for step in range(1, 5):
            _check(engine.fix(step / 2))

    rng = np.random.default_rng(0)
    return one, [bytes([n]) + edit for n in range(len(files)) for edit in (b"", rng.bytes(EDIT.size))]


def _default_senses() -> list["Bundle"]:
    """One at a time: the sound ones would cost time, and could hide the fault."""
    demo = _demo()
    return [dataclasses.replace(demo, senses=[sense], baselines=[]) for sense in demo.senses]


def _published_senses() -> list["Bundle"]:
    """DF-Loc, with each kind of answer. Its two outputs can as well be two classes, or a bin on each axis."""
    from models.bundle_file import load_bundle

    answers = [
        {"type": "Coordinate", "centre": [3, 2], "unit_m": 2},
        {"type": "Classes", "points": [[2, 2], [4, 3]], "spacing_m": 2},
        {"type": "AxisBins", "points": [[3, 2]], "spacing_m": 2, "x_bins": 1},
    ]
    bundles = [load_bundle(STORED / "dfloc.bundle") for _ in answers]
    for bundle, answer in zip(bundles, answers, strict=True):
        bundle.senses[0].settings["answer"], bundle.baselines = answer, []
        bundle.senses[0].settings["calibration"]["on_cells"] = 0.5
    return bundles


def _spoil(edits: bytes, manifest: dict, members: dict[str, bytes]) -> None:
    import numpy as np

    arrays = [name for part in (manifest, *manifest["senses"]) for name in part["arrays"].values()]
    for what, how, where in EDIT.iter_unpack(_whole(edits, EDIT, 3)):
        if what % 2:
            name, file = arrays[what // 2 % len(arrays)], io.BytesIO()
            np.save(file, _spoilt(np.load(io.BytesIO(members[name])), how, where))
            members[name] = file.getvalue()
        else:
            slots = list(_slots(manifest))
            holder, key = slots[what // 2 % len(slots)]
            odd = ODD_NUMBERS if where % 4 and isinstance(holder[key], int | float) else ODD_VALUES
            holder[key] = copy.deepcopy(odd[how % len(odd)])


def _true_readings() -> list:
    from agent.tools.demo import SITE_SEED
    from firmware_bridge.kinds import device_of
    from firmware_bridge.simulator.rig import Rig
    from firmware_bridge.simulator.routes import roam
    from firmware_bridge.simulator.site import TEST_VISIT, Site

    rig = Rig(site := Site(SITE_SEED), TEST_VISIT, roam(site))
    decoders = {(kind, each.name): device_of(kind).decoder(each) for kind, each in rig.streams}
    chunks = rig.advance(2.0)
    return [r for (kind, each), chunk in chunks for r in decoders[kind, each.name].decode(chunk) if len(r)]


def _slots(value: Any) -> Iterator[tuple[Any, Any]]:
    """Each place in decoded JSON, but for the names of members and the tails of long lists."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 4)):
            yield value, key
            if key not in ("arrays", "networks", "self_tests"):
                yield from _slots(value[key])


def _spoilt(array: Any, how: int, where: int) -> Any:
    import numpy as np

    if not array.size:
        return array
    axis, odd = where % array.ndim, np.array([*ODD_NUMBERS, math.nan, math.inf], float)[how // 8 % 18]
    with np.errstate(all="ignore"):
        match how % 8:
            case 0:
                array = array.take(range([0, 1, array.shape[axis] - 1][how // 8 % 3]), axis)
            case 1:
                array = np.concatenate([array, array.take([0], axis)], axis)
            case 2:
                array = [array.T, array.ravel(), array[None], array[::-1]][where % 4]
            case 3:
                array = array.astype(["i1", "u1", "i8", "f4", "f8", "?"][where % 6])
            case 4 | 5:
                array[...] = odd.astype(array.dtype)
            case _:
                array.flat[where * (array.size - 1) // 255] = odd.astype(array.dtype)
    return np.ascontiguousarray(array)


def _check(fix: Any) -> None:
    if fix.x is not None:
        numbers = [fix.x, fix.y, fix.radius95, fix.heading or 0, *fix.covariance[0], *fix.covariance[1]]
        assert all(map(math.isfinite, numbers)) and fix.radius95 >= 0, fix


def _idle_agent(**keys: Any) -> "Agent":
    """It never connects. `_deliver` stands in for its broker."""
    from agent.config import Config, convert
    from agent.runtime.agent import Agent

    config = convert({"site": "a", "device": "b", "state_dir": tempfile.mkdtemp()} | keys, Config, "")
    agent = Agent(config, _demo(), [])
    agent.connection._client.suppress_exceptions = False
    return agent


def _demo() -> "Bundle":
    from models.bundle_file import load_bundle

    return load_bundle(DEMO_BUNDLE)


def _deliver(agent: "Agent", topic: str, payload: bytes) -> None:
    from paho.mqtt.client import MQTTMessage

    message = MQTTMessage(topic=topic.encode())
    message.payload = payload
    agent.connection._client._handle_on_message(message)


def mqtt_inputs() -> Target:
    """Lines of a topic's number and a payload, up to the engine's door. `mqtt_effects` goes on from there."""
    import msgspec
    import numpy as np

    from agent.runtime.outputs.vda5050 import Visualization

    agent = _idle_agent(vda5050={"version": "3"})
    assert agent.config.vda5050
    visualization, fix = Visualization(agent, agent.config.vda5050), agent.engine.fix(0)
    topics = [agent.topic("odometry"), agent.topic("hint"), "vda5050/v3/wayfix/b/state"]
    clock = _stopped_clock()

    def one(data: bytes) -> None:
        agent._inputs._last.clear()
        for line in filter(None, data.split(b"\n")[:6]):
            _deliver(agent, topics[line[0] % len(topics)], line[1:])
        readings, hints = agent._take_inputs()
        for reading in readings:
            check(reading)
            assert 0 < reading.t[0] <= reading.t[-1] <= clock[0]
        assert all(np.isfinite([h.x, h.y, h.heading or 0, 1 / h.radius]).all() for h in hints)
        assert 0 <= visualization.message(fix)["referenceStateHeaderId"] < 2**32

    pose = {"t": START_S - 0.5, "x": 1.5, "y": 2e0, "heading": -3}
    lines = [b"%d" % n + msgspec.json.encode(pose | extra) for n in range(2) for extra in ({}, {"radius": 2})]
    return one, [*lines, b"\n".join(lines), b'2{"headerId": 7, "errors": [{"a": "\\u00e9"}, null, true]}']


def ros_messages() -> Target:
    """ROS's own JSON, as each kind of message that it may stand for."""
    import msgspec

    from agent.runtime.mqtt import inputs, sensors
    from agent.runtime.mqtt.ros_json import translated
    from tests.support.ros_json import ros_json

    def one(data: bytes) -> None:
        for schema in (*inputs.SCHEMAS.values(), *sensors.SCHEMAS.values()):
            if (message := translated(data, schema)) is not None:
                assert all(math.isfinite(v) for v in msgspec.structs.astuple(message) if isinstance(v, float))

    pose = {"position": {"x": 1e300, "y": -2.5}, "orientation": {"z": 0.6, "w": 0.8}}
    messages = [
        ros_json("nav_msgs/msg/Odometry", START_S, pose={"pose": pose}),
        ros_json("geometry_msgs/msg/PoseStamped", START_S, pose=pose),
        ros_json("geometry_msgs/msg/PoseWithCovarianceStamped", START_S, pose={"pose": pose}),
        ros_json("sensor_msgs/msg/Imu", START_S, linear_acceleration={"z": 9.8}),
        ros_json("sensor_msgs/msg/MagneticField", START_S, magnetic_field={"x": 2e-5}),
    ]
    seeds = [msgspec.json.encode(message) for message in messages]
    return one, [*seeds, *(seed.replace(b"1e300", b"1.5") for seed in seeds[:3])]


def mqtt_effects() -> Target:
    """Messages that are built to fit their schema, into an agent that has readings and a fix after each."""
    import msgspec

    from agent.estimator.engine import Engine
    from agent.survey.store import Survey
    from models.bundle_file import load_bundle

    # The particles of a search are most of the cost, so the site is small and has only its quickest sense.
    bundle, agent, clock = load_bundle(STORED / "wayfix.bundle"), _idle_agent(), _stopped_clock()
    bundle.senses = [sense for sense in bundle.senses if sense.kind == "csi"]
    readings = [
        dataclasses.replace(reading, t=reading.t - reading.t[0] + START_S)
        for reading in Survey.open(STORED / "survey").takes()[0].load().readings
        if reading.name == "tx1"
    ]
    agent.on_fix.append(_check)

    def one(data: bytes) -> None:
        agent.engine, clock[0] = Engine(bundle), START_S
        agent._inputs._last.clear()
        for reading in readings:
            agent.engine.hear(reading)
        for topic, wait, age, *numbers in MESSAGE.iter_unpack(_whole(data, MESSAGE, 5)):
            x, y, heading, radius = (ODD_METRES[n] if n < len(ODD_METRES) else n / 50 for n in numbers)
            clock[0] += (0.1, 1e-6, 0.5, 30)[wait % 4]
            t = clock[0] - (0, 0, 1e-9, 0.1, 4.9, -0.9)[age % 6]
            message = {"t": t, "x": x, "y": y, "heading": heading, "radius": radius}
            _deliver(agent, agent.topic(("odometry", "hint")[topic % 2]), msgspec.json.encode(message))
            if topic % 4 < 2:  # else it waits for the next
                agent.tick(clock[0])
        assert not agent._faults

    drive = b"".join(MESSAGE.pack(0, 0, 0, 100 + 3 * step, 100, 0, 0) for step in range(4))
    one(drive)
    assert agent.engine.estimate, "the readings do not reach the tracker"
    return one, [drive, MESSAGE.pack(1, 0, 0, 100, 100, 0, 50) + drive]


def _stopped_clock() -> list[float]:
    """Its one element is now both the monotonic and the Unix time, so that an input can be repeated."""
    clock = [START_S]
    for module in ("agent.runtime.clock", "agent.runtime.mqtt.inputs"):
        patch(f"{module}.time", SimpleNamespace(time=lambda: clock[0], monotonic=lambda: clock[0])).start()
    return clock


def _whole(data: bytes, record: struct.Struct, most: int) -> bytes:
    return data[: min(len(data) // record.size, most) * record.size]


def flashing() -> Target:
    """Offers and chunks. Whatever comes, a device answers in our schema and installs only what was signed."""
    import shutil

    import msgspec

    from agent.updates import protocol, signing
    from agent.updates.receiver import Receiver
    from tests.support.bundles import sealed

    public = signing.generate_key(private := Path(tempfile.mkdtemp(), "key"))
    agent, signed = _idle_agent(updates={"key_files": [str(public)]}), sealed(bytes(100))
    offer = msgspec.json.encode(signing.sign(signed, "a", 1, signing.read_private_key(private)))
    reports: list[bytes] = []
    agent.connection.publish = lambda topic, payload: reports.append(payload)  # type: ignore

    def one(data: bytes) -> None:
        receiver = Receiver(agent)
        for part in filter(None, data.split(b"\n\n")[:8]):
            _deliver(agent, agent.topic([protocol.OFFER, protocol.CHUNK][part[0] % 2]), part[1:])
            while not receiver._waiting.empty():
                receiver._waiting.get()()
        for thread in threading.enumerate():
            if thread.name == "vetting":
                thread.join()
        while reports:
            assert len(reports[-1]) <= protocol.MAX_JSON_BYTES
            reason = msgspec.json.decode(reports.pop(), type=protocol.Report).reason
            assert not re.match(r"\w+Error\(", reason or ""), reason
        folder = receiver._store.folder
        stored = [path.stat().st_size for path in folder.glob("*")]
        assert len(stored) <= 1 and sum(stored) <= len(signed) and not receiver._store.read().entries
        shutil.rmtree(folder, ignore_errors=True)

    chunks = [b"1" + protocol.CHUNK_HEADER.pack(1, start) + signed[start : start + 50] for start in (0, 50)]
    return one, [b"\n\n".join([b"0" + offer, *chunks]), b"\n\n".join([b"0" + offer, chunks[0], b"0" + offer])]


def configuration() -> Target:
    """A file that loads must also give a unit, topics and zones."""
    from agent.config import load_config
    from agent.runtime.mqtt.topics import device_topic
    from agent.runtime.outputs.zones import Zones
    from agent.runtime.systemd.unit import system_unit

    path = Path(tempfile.mkdtemp(), "wayfix.toml")

    def one(data: bytes) -> None:
        path.write_bytes(data)
        with suppress(UserError):
            config = load_config(path)
            assert device_topic(config.site, config.device, "a").encode().count(b"/") == 3
            if config.zone:
                assert (Zones(config.zone).distances(0, 0) >= 0).all()
            assert system_unit(path, config).count("\nUser=") == 1

    pages = "".join(page.read_text() for page in sorted((ROOT / "docs").rglob("*.md")))
    examples = re.findall(r"```toml\n(.*?)```", pages, re.DOTALL)
    return one, [(text if "site" in text else f'site="a"\ndevice="b"\n{text}').encode() for text in examples]


TARGETS: dict[str, Callable[[], Target]] = {
    "bundle-file": bundle_file,
    "bundle-contents": partial(bundle_contents, _default_senses),
    "bundle-published": partial(bundle_contents, _published_senses),
    "mqtt-inputs": mqtt_inputs,
    "ros-messages": ros_messages,
    "mqtt-effects": mqtt_effects,
    "flashing": flashing,
    "configuration": configuration,
}
