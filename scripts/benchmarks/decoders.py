"""Our Wi-Fi CSI decoders against csiread and CSIKit.

Both sides do the same job: from a log file (or one live packet) to the data subcarriers in √mW. A peer reads
with its own parser, and NumPy then picks the subcarriers and scales them for the whole file at once.
"""

import contextlib
import io
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path

import csiread
import numpy as np
from CSIKit.reader import CSVBeamformReader, FeitCSIBeamformReader, NEXBeamformReader

from firmware_bridge.device import Chunk
from firmware_bridge.devices.esp32.layouts import BINS, TONE_COUNTS
from firmware_bridge.devices.feitcsi.encode import datagrams as feitcsi_datagrams
from firmware_bridge.devices.feitcsi.records import HEADER_BYTES
from firmware_bridge.devices.intel5300.encode import frame_record, split_records
from firmware_bridge.devices.intel5300.records import CODE, CSI_CODE
from firmware_bridge.devices.nexmon.pcap import FILE_HEADER_BYTES, RECORD_HEADER_BYTES
from firmware_bridge.devices.nexmon.records import POWER_WITHOUT_RSSI_MW, PREFIX
from firmware_bridge.devices.packets.links import LinkSettings
from firmware_bridge.devices.packets.tones import VHT
from firmware_bridge.kinds import device_of
from firmware_bridge.readings import Csi
from scripts.benchmarks.timing import DATA, best_times

Peers = dict[str, Callable[[], np.ndarray]]  # name -> its way to (packets, subcarriers, rx, tx)

GENERATED_PACKETS = 2000
ESP32_REPEATS = 20  # the capture has only 60 lines
LINKS = {f"00:16:ea:00:00:0{n}": f"tx{n}" for n in (1, 2, 3)}
LINK_PACKETS = 10  # of each link in one chunk: 100 ms at 100 a second
MAC_HEADER_BYTES = 24
UDP_HEADERS_BYTES = 42  # Ethernet, IP and UDP
ESP32_BINS = BINS[0, : TONE_COUNTS[0]].astype(int)
VHT_80_POSITIONS = np.searchsorted(VHT[80].used, VHT[80].data)
VHT_80_BINS = VHT[80].data % 256


def intel_decode() -> dict:
    def with_csiread(file: Path) -> np.ndarray:
        log = csiread.Intel(str(file), 3, 1, if_report=False)
        log.read()
        return _scaled(log.csi, log.get_total_rss())

    with _log("intel5300", "monitor-mode.dat", 20, 3) as file:
        return _whole_file(
            "intel5300", file, {"csiread": with_csiread}
        )  # CSIKit's reader fails under NumPy 2


def intel_decode_packet() -> dict:
    with _log("intel5300", "monitor-mode.dat", 20, 3) as file:
        record = split_records(file.read_bytes())[1]
        message, peer = record[2:], csiread.Intel(None, 3, 1)

        def with_csiread() -> np.ndarray:
            peer.pmsg(message)
            return _scaled(peer.csi, peer.get_total_rss())

        return _one_packet("intel5300", file, record, {"csiread": with_csiread})


def intel_decode_links() -> dict:
    """What the live agent decodes at once: three transmitters' packets in turn, each after its frame."""
    with _log("intel5300", "monitor-mode.dat", 20, 3) as file:
        records = [record for record in split_records(file.read_bytes()) if record[CODE] == CSI_CODE]
    packets = list(zip(map(frame_record, list(LINKS) * LINK_PACKETS), records, strict=False))
    device = device_of("intel5300")
    decode = device.decoder(LinkSettings(links=LINKS)).decode
    chunk = Chunk(0.0, b"".join(frame + record for frame, record in packets))
    messages = [(frame[CODE:], record[CODE:]) for frame, record in packets]
    live = csiread.Intel(None, 3, 1, MAC_HEADER_BYTES)
    batch = csiread.Intel(None, 3, 1, MAC_HEADER_BYTES, if_report=False, bufsize=len(packets) + 1)

    def by_link(csi: np.ndarray, dbm: np.ndarray, addresses: np.ndarray) -> np.ndarray:
        return _scaled(csi, dbm)[np.argsort(-addresses[:, -1], kind="stable")]

    def by_message() -> np.ndarray:
        heard = []
        for frame, record in messages:
            live.pmsg(frame)
            live.pmsg(record)
            heard.append((live.csi.copy(), live.get_total_rss(), live.addr_src.copy()))
        return by_link(*map(np.concatenate, zip(*heard, strict=True)))

    def from_file() -> np.ndarray:  # its only way to parse many records in one call
        batch.seek(str(scratch), 0, 0)
        return by_link(batch.csi, batch.get_total_rss(), batch.addr_src)

    with _scratch("chunk.dat", chunk.data) as scratch:
        peers: Peers = {"csiread, by message": by_message, "csiread, from a file": from_file}
        return _compare(partial(decode, chunk), peers, file)


def esp32_decode() -> dict:
    def with_csiread(file: Path) -> np.ndarray:
        log = csiread.ESP32(str(file), if_report=False)
        log.read()
        return _scaled(log.csi[:, ESP32_BINS, None, None], np.array(log.rssi))

    def with_csikit(file: Path) -> np.ndarray:
        frames = CSVBeamformReader().read_file(str(file), remove_unusable_subcarriers=False).frames
        csi = np.array([f.csi_matrix for f in frames]).reshape(len(frames), -1, 1, 1)
        return _scaled(1j * csi[:, ESP32_BINS].conj(), np.array([f.rssi for f in frames]))

    with _esp32_log(heading=True) as headed, _esp32_log(heading=False) as bare:
        # csiread cannot read a heading, and CSIKit needs one.
        return _whole_file("esp32", headed, {"csiread": lambda _: with_csiread(bare), "CSIKit": with_csikit})


def esp32_decode_packet() -> dict:
    with _esp32_log(heading=False) as file:
        line = file.read_bytes().splitlines(keepends=True)[0]
        peer = csiread.ESP32(None, if_report=False)

        def with_csiread() -> np.ndarray:
            peer.pmsg(line.decode().strip())
            return _scaled(peer.csi[:, ESP32_BINS, None, None], np.array(peer.rssi))

        return _one_packet("esp32", file, line, {"csiread": with_csiread})


def nexmon_decode() -> dict:
    def with_csiread(file: Path) -> np.ndarray:
        log = csiread.NexmonPull46(str(file), "43455c0", 80, if_report=False)
        log.read()
        return _scaled(log.csi[:, VHT_80_BINS, None, None], log.rssi)

    def with_csikit(file: Path) -> np.ndarray:
        frames = NEXBeamformReader().read_file(str(file)).frames
        csi = np.array([f.csi_matrix for f in frames]).reshape(len(frames), -1, 1, 1)
        return _scaled(csi[:, VHT_80_BINS], np.array([f.rssi for f in frames]))

    with _log("nexmon", "43455c0.pcap", 80, 1) as file:
        return _whole_file("nexmon", file, {"csiread": with_csiread, "CSIKit": with_csikit})


def nexmon_decode_floats() -> dict:
    def with_csiread(file: Path) -> np.ndarray:  # CSIKit's unpacker of floats fails under NumPy 2
        log = csiread.Nexmon(str(file), "4366c0", 80, if_report=False)
        log.read()
        rssi = (log.magic >> 16).astype(np.int8)
        dbm = np.where(rssi < 0, rssi, 10 * np.log10(POWER_WITHOUT_RSSI_MW))
        return _scaled(log.csi[:, VHT_80_BINS, None, None], dbm)

    with _log("nexmon", "4366c0.pcap", 80, 1, chip="4366c0") as file:
        return _whole_file("nexmon", file, {"csiread": with_csiread})


def nexmon_decode_packet() -> dict:
    with _log("nexmon", "43455c0.pcap", 80, 1) as file:
        start = FILE_HEADER_BYTES + RECORD_HEADER_BYTES + UDP_HEADERS_BYTES
        datagram = file.read_bytes()[start : start + 18 + 4 * 256]
        peer = csiread.NexmonPull46(None, "43455c0", 80)

        def with_csiread() -> np.ndarray:
            peer.pmsg(datagram)
            return _scaled(peer.csi[:, VHT_80_BINS, None, None], peer.rssi)

        return _one_packet(
            "nexmon", file, PREFIX.pack(len(datagram), 0) + datagram, {"csiread": with_csiread}
        )


def feitcsi_decode() -> dict:
    def with_csikit(file: Path) -> np.ndarray:  # csiread does not read this format
        frames = FeitCSIBeamformReader().read_file(str(file), interpolate=False).frames
        rssi = np.array([(f.rssi_1, f.rssi_2) for f in frames])
        return _scaled_by_antenna(np.array([f.csi_matrix for f in frames]), rssi)

    with _log("feitcsi", "vht80.csi", 80, 2) as file:
        return _whole_file("feitcsi", file, {"CSIKit": with_csikit})


def feitcsi_decode_packet() -> dict:
    with _log("feitcsi", "vht80.csi", 80, 2) as file:
        record, peer = feitcsi_datagrams(file.read_bytes())[0], FeitCSIBeamformReader()

        def with_csikit() -> np.ndarray:
            header = peer.parseHeader(record)
            csi = peer.parseCsiData(record[HEADER_BYTES:], header)
            return _scaled_by_antenna(csi[None], np.array([(header["rssi_1"], header["rssi_2"])]))

        return _one_packet("feitcsi", file, record, {"CSIKit": with_csikit})


def _scaled_by_antenna(csi: np.ndarray, rssi: np.ndarray) -> np.ndarray:
    csi = csi[:, VHT_80_POSITIONS]
    return np.concatenate([_scaled(csi[:, :, [rx]], -rssi[:, rx]) for rx in range(2)], axis=2)


def _scaled(csi: np.ndarray, dbm: np.ndarray) -> np.ndarray:
    flat = csi.reshape(len(csi), -1)
    gain = np.sqrt(csi.shape[1] * 10 ** (dbm / 10) / np.vecdot(flat, flat).real)
    return csi * gain[:, None, None, None]


def _whole_file(kind: str, file: Path, peers: dict[str, Callable[[Path], np.ndarray]]) -> dict:
    device = device_of(kind)
    settings, read_log = device.settings(), device.read_log
    assert read_log

    def ours() -> list:
        decoder = device.decoder(settings)
        return [csi for chunk in read_log(settings, file, 0.0, Counter()) for csi in decoder.decode(chunk)]

    return _compare(ours, {name: partial(peer, file) for name, peer in peers.items()}, file)


def _one_packet(kind: str, file: Path, packet: bytes, peers: Peers) -> dict:
    device = device_of(kind)
    decode = partial(device.decoder(device.settings()).decode, Chunk(0.0, packet))
    return _compare(decode, peers, file)


def _compare(ours: Callable[[], list], peers: Peers, file: Path) -> dict:
    h = Csi.join(ours()).h
    with (
        contextlib.redirect_stdout(io.StringIO()),
        np.errstate(all="ignore"),
    ):  # CSIKit prints, and gives zeros
        outputs = {name: peer() for name, peer in peers.items()}
        peer_seconds = best_times({**peers, "ours": ours})
    ours_s = peer_seconds.pop("ours")
    fastest = min(peer_seconds, key=peer_seconds.__getitem__)
    theirs = outputs[fastest]
    np.testing.assert_allclose(h[:, :, : theirs.shape[2]], theirs, rtol=1e-4, err_msg=fastest)
    return {
        "ratio": peer_seconds[fastest] / ours_s,
        "ours_s": ours_s,
        "peer_s": peer_seconds[fastest],
        "peer": fastest,
        "input": file.name,
        "packets": len(h),
        "peers_s": peer_seconds,
    }


@contextlib.contextmanager
def _scratch(name: str, content: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, name)
        file.write_bytes(content)
        yield file


def _log(
    kind: str, capture: str, mhz: int, rx: int, **options: str
) -> contextlib.AbstractContextManager[Path]:
    """The real capture, or else packets of its shape at 100 a second."""
    if (file := DATA / "captures" / kind / capture).exists():
        return contextlib.nullcontext(file)
    encoder = import_module(f"firmware_bridge.devices.{kind}.encode")
    shape = (GENERATED_PACKETS, len(encoder.subcarrier_hz(mhz)), rx, 2)
    channels = np.random.default_rng(0).normal(scale=1e-3, size=shape).view(complex)
    packets = [
        encoder.encode(h, 10_000 * i + 1, i, "00:16:ea:12:34:56", mhz, **options)
        for i, h in enumerate(channels)
    ]
    return _scratch(f"generated{file.suffix}", encoder.log_file(b"".join(packets)))


def _esp32_log(heading: bool) -> contextlib.AbstractContextManager[Path]:
    """In ESP32-CSI-Tool's dialect, the only one that csiread reads."""
    if (file := DATA / "captures" / "esp32" / "csi-tool.csv").exists():
        name = f"{file.stem}-x{ESP32_REPEATS}.csv"
        lines = file.read_text().splitlines(keepends=True)[1:] * ESP32_REPEATS
    else:
        name = "generated.csv"
        lines = [
            f"CSI_DATA,AP,00:16:EA:12:34:56,-60,11,1,0,0,1,1,0,0,0,0,-93,0,1,0,{10_000 * i},0,101,0,0,"
            f"{i / 100},128,[{' '.join(map(str, values))} ]\n"
            for i, values in enumerate(np.random.default_rng(0).integers(-40, 40, (GENERATED_PACKETS, 128)))
        ]
    columns = (
        "type,role,mac,rssi,rate,sig_mode,mcs,bandwidth,smoothing,not_sounding,aggregation,stbc,fec_coding,"
        "sgi,noise_floor,ampdu_cnt,channel,secondary_channel,local_timestamp,ant,sig_len,rx_state,real_time_set,"
        "real_timestamp,len,CSI_DATA\n"
    )
    return _scratch(name, "".join([columns] * heading + lines).encode())


BENCHMARKS: dict[str, Callable[[], dict]] = {
    "intel_decode": intel_decode,
    "intel_decode_packet": intel_decode_packet,
    "intel_decode_links": intel_decode_links,
    "esp32_decode": esp32_decode,
    "esp32_decode_packet": esp32_decode_packet,
    "nexmon_decode": nexmon_decode,
    "nexmon_decode_floats": nexmon_decode_floats,
    "nexmon_decode_packet": nexmon_decode_packet,
    "feitcsi_decode": feitcsi_decode,
    "feitcsi_decode_packet": feitcsi_decode_packet,
}
