"""CSI from a NumPy `.npz` file."""

import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from firmware_bridge import csi_frames
from firmware_bridge.device import Chunk, Settings
from firmware_bridge.errors import UserError

WIFI_SPACING_HZ = 312_500.0
MAX_UNPACKED_BYTES = 512 << 20
CHUNK_SPAN_S = 0.1
USUAL_MAX_ANTENNAS = 8  # on one side of a Wi-Fi link
KEYS = ("t", "csi", "subcarrier_hz")
CURE = "Write it with numpy.savez(file, t=seconds, csi=complex_array)."


def recognises(head: bytes) -> bool:
    return head.startswith(b"PK\x03\x04") and b"csi.npy" in head


def read_log(settings: Settings, file: Path, start: float | None, dropped: Counter[str]) -> Iterator[Chunk]:
    t, h, subcarrier_hz = _check(file, _load(file))
    rows = np.flatnonzero(csi_frames.usable_rows(t, h, dropped))
    if not len(rows):
        raise UserError(f"{file} holds no reading: `csi` has no row that is finite and not all zero.")
    rows = rows[np.argsort(t[rows], kind="stable")]
    t = t[rows] if start is None else t[rows] - t[rows[0]] + start
    first = 0
    while first < len(t):
        end = min(int(np.searchsorted(t, t[first] + CHUNK_SPAN_S, "right")), first + csi_frames.MAX_ROWS)
        yield Chunk(float(t[end - 1]), csi_frames.encode("", t[first:end], h[rows[first:end]], subcarrier_hz))
        first = end


def _load(file: Path) -> dict[str, np.ndarray]:
    try:
        with zipfile.ZipFile(file) as archive:
            members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
            if not {"t", "csi"} <= members.keys():
                held = ", ".join(list(members)[:8]) or "nothing"
                raise UserError(f"{file} needs the arrays `t` and `csi`, but holds {held}. {CURE}")
            wanted = {key: members[key] for key in KEYS if key in members}
            if sum(member.file_size for member in wanted.values()) > MAX_UNPACKED_BYTES:
                limit = f"{MAX_UNPACKED_BYTES >> 20} MiB"
                raise UserError(f"{file} unpacks to more than {limit}. Split it into several files.")
            return {
                key: np.lib.format.read_array(archive.open(member), allow_pickle=False)
                for key, member in wanted.items()
            }
    except UserError:
        raise
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror or error}.") from error
    except Exception as error:  # NumPy lets through what Python's parser and each decompressor raise
        reason = str(error).partition("\n")[0][:80]
        raise UserError(f"{file} is not an .npz file of plain arrays ({reason}). {CURE}") from error


@np.errstate(all="ignore")  # what overflows in a cast is refused or dropped
def _check(file: Path, arrays: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    t, h = arrays["t"], arrays["csi"]
    if h.dtype.kind != "c":
        raise UserError(f"{file}: `csi` is {h.dtype}, not complex. Save real + 1j * imaginary.")
    if h.ndim != 4 or not csi_frames.is_supported(*h.shape[1:]):
        raise UserError(
            f"{file}: `csi` has shape {h.shape}. Make it (n, subcarriers, rx, tx), with 2 to "
            f"{csi_frames.MAX_SUBCARRIERS} subcarriers and 1 to {csi_frames.MAX_ANTENNAS} antennas "
            "on each side."
        )
    if not _is_real(t, len(h)):
        raise UserError(f"{file}: `t` is {t.dtype} {t.shape}. Give seconds for each of the {len(h)} rows.")
    count = h.shape[1]
    if "subcarrier_hz" not in arrays and count <= USUAL_MAX_ANTENNAS < max(h.shape[2:]):
        axes = (0, 2, 1, 3) if h.shape[2] > h.shape[3] else (0, 3, 1, 2)
        raise UserError(
            f"{file}: `csi` has shape {h.shape}, which means {count} subcarriers and {max(h.shape[2:])} "
            f"antennas. Make it (n, subcarriers, rx, tx), perhaps with csi.transpose{axes}, "
            "or confirm it with `subcarrier_hz`."
        )
    subcarrier_hz = arrays.get("subcarrier_hz", (np.arange(count) - (count - 1) / 2) * WIFI_SPACING_HZ)
    if not _is_real(subcarrier_hz, count) or not csi_frames.is_ascending(subcarrier_hz.astype(np.float32)):
        raise UserError(f"{file}: `subcarrier_hz` must be {count} ascending offsets from the centre, in Hz.")
    return t.astype(float), h, subcarrier_hz


def _is_real(vector: np.ndarray, length: int) -> bool:
    return vector.dtype.kind in "fiu" and vector.shape == (length,)
