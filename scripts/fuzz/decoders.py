"""Fuzz targets for every device's decoder and log reader. Most try an input as chunks and as a log."""

import io
import json
import logging
import math
import socket
import struct
import tempfile
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np

from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk, Decoder
from firmware_bridge.devices.packets.table import FAULT, GOOD
from firmware_bridge.errors import UserError
from firmware_bridge.foreign import refuse_foreign
from firmware_bridge.kinds import KINDS, device_of
from firmware_bridge.readings import Csi, Mount, Reading, Truth
from scripts.fuzz import Target

ADDRESSES = ("00:16:ea:00:00:01", "00:16:ea:00:00:02")
START_S = 5.0
DATAGRAM_END = b"\n--\n"
EDIT = struct.Struct("<BHB")  # change, cut out, splice or end; where; with what
# kind -> (antennas, streams, the encoder's further arguments) of each seed
PACKETS: dict[str, list[tuple]] = {
    "intel5300": [(1, 1, 20), (3, 2, 40)],
    "esp32": [(1, 1, 20), (1, 1, 40)],
    "nexmon": [(1, 1, 20), (2, 2, 20, "4358"), (2, 1, 40, "4366c0")],
    "feitcsi": [(1, 1, 20), (2, 2, 40)],
}
TABLES = {
    "magnetic": ("t,mx,my,mz,ax,ay,az,gx,gy,gz", "{t},20.5,-3,-41,0,0.1,9.8,0,0,0.5"),
    "imu": ("t [s],ax [g],ay,az,gx [deg/s],gy,gz", "{t},0,0.1,9.8,0,0,0.5"),
    "odometry": ("t,x,y,heading", "{t},{t},2.5,3"),
    "truth": ("time,x [ft],y,yaw", "{t},1,{t},"),
    "anchors": ("t,x,y,heading,floor", "{t},1,{t},,F2"),
    "pressure": ("t,pressure [Pa]", "{t},97620.5"),
    "rssi": ("t,address,dbm", "{t},00:16:ea:00:00:01,-61.5"),
    "images": ("t,file", "{t},a.png"),
}
# kind -> further seeds, as apps and data sets write them
OTHER_TABLES = {
    "magnetic": [
        "time\tDeviceName\tHX(uT)\tHY(uT)\tHZ(uT)\n2026-1-1 10:0:0:5\ta\t24\t18\t-40\n",
        "time,seconds_elapsed,z,y,x\n1767261600000000000,0.5,-40,18,24\n",
    ],
    "truth": ["t;x;y\n31.01.2026 1:05:09,5 PM;1;2\n2026-01-31T14:35:09+01:30;1;3\n"],
    "rssi": ["WAP1,ap_b,c [dBm],00:16:ea:00:00:01,TIMESTAMP\n-61,100,,-70.5,9\n0,-80,-200,55,7\n"],
}


def check(reading: Reading) -> None:
    for field in ("t", *reading.ROWS):
        values = getattr(reading, field)
        if field == "rotation" and np.isnan(values).all():  # as with no gyroscope
            continue
        assert len(values) == len(reading), f"{field} has another length than t"
        known = values[:, :2] if isinstance(reading, Truth) and field == "pose" else values
        assert np.isfinite(known).all(), f"{field} is not finite"
    assert (np.diff(reading.t) >= 0).all(), "times go back"
    if isinstance(reading, Csi):
        assert reading.h.any(axis=(1, 2, 3)).all(), "a packet is all zero"


def check_log(chunks: Iterable[Chunk], decoder: Decoder) -> None:
    newest = -math.inf
    with suppress(UserError):
        for chunk in chunks:
            assert newest <= chunk.t < math.inf, "chunks are out of order"
            newest = chunk.t
            for reading in decoder.decode(chunk):
                check(reading)
                assert math.isclose(reading.t[0], chunk.t, abs_tol=1.01 * MAX_CHUNK_SPAN_S), "a chunk is long"


def _workplace() -> Path:
    """A folder for the target's files. From here on, an overflow in NumPy is a finding."""
    warnings.simplefilter("error", RuntimeWarning)
    logging.disable()
    return Path(tempfile.mkdtemp())


def _decode(kind: str, data: bytes) -> None:
    device = device_of(kind)
    decoder = device.decoder(device.settings(mount=Mount(yaw=1.0)))
    for piece in (data, data[: len(data) // 3], data[len(data) // 3 :]):
        for reading in decoder.decode(Chunk(START_S, piece)):
            check(reading)


def _reader(kind: str, file: Path) -> Callable[[bytes], None]:
    device = device_of(kind)
    settings = device.settings()
    for other in KINDS:  # a refusal asks them all, and their kernels cannot be compiled once instrumented
        device_of(other).recognises(bytes(64))

    def test_one(data: bytes) -> None:
        device.recognises(data)
        _decode(kind, data)
        file.write_bytes(data)
        assert device.read_log
        check_log(device.read_log(settings, file, START_S, Counter()), device.decoder(settings))

    return test_one


def _channel(*shape: int) -> np.ndarray:
    return 1e-3 * np.random.default_rng(0).normal(size=(*shape, 2)).view(complex)[..., 0]


def _packet_seeds(kind: str) -> list[bytes]:
    encoder = import_module(f"firmware_bridge.devices.{kind}.encode")
    streams = [
        b"".join(
            encoder.encode(
                _channel(len(encoder.subcarrier_hz(mhz)), rx, tx), 9000 * n, n, address, mhz, *more
            )
            for n, address in enumerate(addresses, 1)
        )
        for rx, tx, mhz, *more in PACKETS[kind]
        for addresses in (ADDRESSES, ADDRESSES[:1] * 3)
    ]
    return list(dict.fromkeys(streams + [encoder.log_file(stream) for stream in streams]))


def packets(kind: str) -> Target:
    seeds = _packet_seeds(kind)
    if kind == "esp32":  # the dialects that the encoder does not write
        values = [str(n % 19 - 9) for n in range(128)]
        tool = f"STA,{ADDRESSES[0]},-50,{'0,' * 19}1.5,128,[{' '.join(values)} ]"
        newer = f'7,{ADDRESSES[0]},-50,{"0," * 8}114,0,"[{",".join(values[:114])}]"'
        in_bytes = [str(n % 2 * 15 if n % 4 else n) for n in range(106)]
        twelve_bits = [
            f'7,{ADDRESSES[0]},-50,{"0," * 8}{len(listed)},0,"[{",".join(listed)}]"'
            for listed in (values[:52], in_bytes)
        ]
        console = f'7,9,0,unknown,{ADDRESSES[0]},-50,{"0," * 20}104,0,"[{",".join(values[:104])}]"'
        seeds += [f"CSI_DATA,{line}\n".encode() for line in (tool, newer, *twelve_bits, console)]
    return _reader(kind, _workplace() / "log"), seeds


def kernels(kind: str) -> Target:
    """A format's kernels alone. They give the fuzzer no guidance, so an input is edits to sound records."""
    form = import_module(f"firmware_bridge.devices.{kind}.records").FORMAT
    records = packets(kind)[1]

    def test_one(edits: bytes) -> None:
        data = _edited(records[sum(edits) % len(records)], edits)
        buffer = np.frombuffer(data, np.uint8)
        rows, used = form.index(buffer)
        assert 0 <= used <= len(data)
        for row in rows[rows[:, FAULT] == GOOD, np.newaxis]:
            assert 0 < np.abs(form.unpack(buffer, row)).max() < math.inf
            form.keep(buffer, row)

    return test_one, [np.random.default_rng(count).bytes(EDIT.size * count) for count in range(12)]


def _edited(original: bytes, edits: bytes) -> bytes:
    data = original
    for how, place, value in EDIT.iter_unpack(edits[: len(edits) - len(edits) % EDIT.size]):
        at = place % (len(data) + 1)
        head, tail = data[:at], data[at:]
        data = head + (bytes([value]) + tail[1:], tail[value:], original[value:], b"")[how % 4]
    return data


def netlink() -> Target:
    from firmware_bridge.devices.intel5300 import encode
    from firmware_bridge.devices.intel5300.netlink import NetlinkTransport

    driver, ours = socket.socketpair(type=socket.SOCK_DGRAM)
    transport = NetlinkTransport(ours)

    def test_one(data: bytes) -> None:
        driver.send(data)
        if chunk := transport.read(0):
            _decode("intel5300", chunk.data)

    return test_one, encode.datagrams(_packet_seeds("intel5300")[0])


def nl80211() -> Target:
    """The datagrams of a kernel that is asked for the family, and then for its scans."""
    from firmware_bridge.devices.wifi import DEVICE, live
    from firmware_bridge.devices.wifi import nl80211 as wire
    from firmware_bridge.devices.wifi.settings import WifiSettings

    answers: list[bytes] = []

    def receive(size: int) -> bytes:
        if not answers:
            raise TimeoutError
        return answers.pop(0)

    kernel = SimpleNamespace(recv=receive, send=len, settimeout=float, close=answers.clear)
    patch.object(wire, "open_socket", lambda: kernel).start()
    patch.object(live, "find_interface", lambda name: ("wlan0", 3)).start()
    _workplace()

    def test_one(data: bytes) -> None:
        answers[:] = data.split(DATAGRAM_END)
        with suppress(UserError):
            scanner = live.Scanner(settings := WifiSettings())
            scanner._asked_at = math.inf  # so that NetworkManager is never called
            for chunk in iter(lambda: scanner.read(0), None):
                for reading in DEVICE.decoder(settings).decode(chunk):
                    check(reading)

    def message(kind: int, attributes: dict[int, bytes]) -> bytes:
        return wire.MESSAGE.pack(20 + len(body := packed(attributes)), kind, 0, 0, 0) + bytes(4) + body

    def packed(attributes: dict[int, bytes]) -> bytes:
        return b"".join(wire._attribute(*each) for each in attributes.items())

    def entry(number: int) -> bytes:
        fields = {
            wire.BSS_BSSID: number.to_bytes(6),
            wire.BSS_SIGNAL_MBM: struct.pack("=i", -3000 * number),
            wire.BSS_SEEN_MS_AGO: struct.pack("=I", 1200 * number),
        }
        return message(34, {wire.ATTR_BSS: packed(fields)})

    family = message(wire.GENL_ID_CTRL, {wire.CTRL_ATTR_FAMILY_ID: struct.pack("=H", 34)})
    sound = [family, message(wire.NLMSG_ERROR, {}), entry(1) + entry(2), message(wire.NLMSG_DONE, {})]
    return test_one, [DATAGRAM_END.join(sound)]


def witmotion() -> Target:
    from firmware_bridge.devices.witmotion.encode import ble_frame, encode_records, standard_frame

    vectors = np.tile([20, -5, 9], (4, 1))
    standard = standard_frame(0x5F, 3) + encode_records(np.arange(4) * 0.4, vectors, vectors, vectors)
    ble = ble_frame(0x71, 0x72, 3) + 3 * (ble_frame(0x61, 1, 2, 3) + ble_frame(0x71, 0x3A, 900, 0, -2000))
    reader = _reader("witmotion", _workplace() / "log")

    def test_one(data: bytes) -> None:
        reader(data)
        bodies = [data[at : at + 10] for at in range(0, len(data), 11)]
        reader(b"".join(body + bytes([sum(body) & 0xFF]) for body in bodies))  # with checksums that fit

    stamped = b"".join(ble_frame(0x61, 1, 2, 3) + bytes([26, 1, 1, 10, 0, n, 0, 0]) for n in range(3))
    return test_one, [standard, ble, stamped]


def _picture(extension: str) -> bytes:
    import cv2

    return cv2.imencode(extension, np.arange(192, dtype=np.uint8).reshape(8, 8, 3))[1].tobytes()


def table(kind: str) -> Target:
    folder, (header, row) = _workplace(), TABLES[kind]
    (folder / "a.png").write_bytes(_picture(".png"))
    text = "\n".join([header, *(row.format(t=t) for t in (0, 0.25, 0.5, 0.5, 1.25, 1.5, 1.75))])
    spreadsheet = '\ufeff# a "title"\r\n' + text.replace(",", ";").replace("5.", "5,")
    reader = _reader(kind, folder / "log")
    seeds = [text.encode(), spreadsheet.encode(), text.replace("1.5,", "-1e307,").encode()]
    seeds += [other.encode() for other in OTHER_TABLES.get(kind, [])]
    reader(seeds[0])
    device = device_of(kind)
    assert device.read_log
    seeds += [chunk.data for chunk in device.read_log(device.settings(), folder / "log", None, Counter())]

    def test_one(data: bytes) -> None:
        if kind != "images" or not {*b"/\\"} & {*data}:  # a listing must name nothing outside the folder
            reader(data)

    return test_one, seeds


def camera() -> Target:
    import cv2

    folder, device = _workplace(), device_of("camera")
    video = cv2.VideoWriter(str(folder / "seed.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 2, (16, 16))
    for shade in (0, 99, 200):
        video.write(np.full((16, 16, 3), shade, np.uint8))
    video.release()
    as_video = _reader("camera", folder / "log.avi")

    def test_one(data: bytes) -> None:
        if device.recognises(data):  # anything else could be a playlist, which names other files
            as_video(data)
        else:
            _decode("camera", data)

    return test_one, [_picture(".png"), _picture(".jpg"), (folder / "seed.avi").read_bytes()]


def _npy(array: np.ndarray) -> bytes:
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def csi() -> Target:
    from firmware_bridge.devices.csi_frames import encode

    t, h, subcarrier_hz = np.array([0.0, 0.05]), _channel(2, 2, 1, 1), np.array([-1e3, 1e3])
    arrays = {"t": _npy(t), "csi": _npy(h), "subcarrier_hz": _npy(subcarrier_hz)}
    reader = _reader("csi", _workplace() / "log")

    def zipped(members: dict[str, bytes]) -> bytes:
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
            for name, member in members.items():
                archive.writestr(f"{name}.npy", member)
        return stream.getvalue()

    def test_one(data: bytes) -> None:
        reader(data)
        if data.startswith(b"\x93NUMPY"):  # a change inside an archive would only fail its checksum
            for name in arrays:
                reader(zipped(arrays | {name: data}))

    frames = encode("a", t, h, subcarrier_hz) + encode("a", t, _channel(2, 2, 1, 2), subcarrier_hz)
    return test_one, [frames, zipped(arrays), *arrays.values()]


def sigmf() -> Target:
    """An input is the metadata if it starts like it, or else the samples."""
    from firmware_bridge.devices.nr.raster import Carrier, Tuning
    from firmware_bridge.devices.nr.transmit import bursts

    folder, device = _workplace(), device_of("sigmf")
    carrier = Carrier(Tuning(1842.05e6, 3.84e6), 1842.05e6, 15e3)
    iq = bursts(carrier, 42, {0: np.full((1, 240), 0.005)})[500:1800].tobytes()
    recording = {"core:datatype": "cf32_le", "core:sample_rate": 3.84e6, "core:dataset": "a.sigmf-data"}
    first = {"core:frequency": 1842.05e6, "core:datetime": "2026-01-01T00:00:00Z"}
    metas = [
        json.dumps({"global": recording, "captures": [first, {"core:sample_start": 9} | second]}).encode()
        for second in ({"core:global_index": 99}, {"core:datetime": "2026-01-01T00:00:01.5Z"})
    ]

    def test_one(data: bytes) -> None:
        is_meta, settings = data.startswith(b"{"), device.settings()
        (folder / "a.sigmf-meta").write_bytes(data if is_meta else metas[0])
        (folder / "a.sigmf-data").write_bytes(iq if is_meta else data)
        assert device.read_log
        check_log(
            device.read_log(settings, folder / "a.sigmf-meta", None, Counter()), device.decoder(settings)
        )

    return test_one, [*metas, iq]


def rosbag(suffix: str) -> Target:
    from firmware_bridge.devices.rosbag import BagSettings
    from firmware_bridge.devices.rosbag.streams import Bag
    from tests.support import bags

    folder = _workplace()
    topic_sets = [
        {
            "/odom": lambda t: bags.odometry(t, t, 0, 0),
            "/tf": lambda t: bags.transforms(t, ("map", "base_link", t, 0, bags.turn())),
        },
        {
            "/mag": lambda t: bags.magnetic(t, (2e-5, 0, -4e-5)),
            "/imu": lambda t: bags.imu(t, (0, 0, 9.8), (0, 0, 1)),
            "/tf_static": lambda t: bags.transforms(t, ("base_link", "imu_link", 0, 0, bags.turn(yaw=1))),
        },
        {
            "/a/image": lambda t: bags.image(t, "rgb8", np.ones((4, 4, 3), np.uint8)),
            "/b/image/compressed": lambda t: bags.compressed(t, _picture(".png")),
        },
    ]
    for n, topics in enumerate(topic_sets):
        bags.write_bag(folder / str(n), topics, times=[0, 1])
        bags.write_ros1_bag(folder / str(n) / "old.bag", topics)
    file = folder / f"input{suffix}"

    def test_one(data: bytes) -> None:
        file.write_bytes(data)
        with suppress(UserError):
            for stream in Bag(file, BagSettings()).streams(START_S):
                check_log(stream.read(Counter()), device_of(stream.kind).decoder(stream.settings))

    return test_one, [seed.read_bytes() for seed in sorted(folder.glob(f"*/*{suffix}"))]


def guess() -> Target:
    """Every kind's test of a file's head, which any file may meet."""

    def test_one(data: bytes) -> None:
        for kind in KINDS:
            device_of(kind).recognises(data)
        with suppress(UserError):
            refuse_foreign(Path(), data)

    tables = [header.encode() for header, _ in TABLES.values()]
    return test_one, tables + [_packet_seeds(kind)[0] for kind in PACKETS]


# The kind `nr` shares its receiver and decoder with `sigmf`, and `wifi` and `beacons` theirs with `rssi`.
TARGETS: dict[str, Callable[[], Target]] = {
    **{kind: partial(packets, kind) for kind in PACKETS},
    **{f"{kind}_kernels": partial(kernels, kind) for kind in PACKETS},
    **{kind: partial(table, kind) for kind in TABLES},
    **{target.__name__: target for target in (netlink, nl80211, witmotion, camera, csi, sigmf, guess)},
    "rosbag": partial(rosbag, ".mcap"),
    "rosbag1": partial(rosbag, ".bag"),
}
