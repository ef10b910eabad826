"""Signal strengths as columns `t`, `address` and `dbm`, in tables and in chunks.

A wide table has a column for each access point instead, and is read as if it were long.
"""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from firmware_bridge.device import Chunk, Settings
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import head_of
from firmware_bridge.logs.columns import MAC, TRANSMITTERS
from firmware_bridge.logs.csv_table import Table, has_columns
from firmware_bridge.logs.tables import WEAKEST_DBM, TableDecoder, table_chunks
from firmware_bridge.logs.time_series import INCOMPLETE, Columns, Series, parse_column, select
from firmware_bridge.logs.unit_checks import check_time
from firmware_bridge.readings import Reading, Rssi

MAX_SCAN_STEP_S = 45.0  # 20 scans a second, timed in milliseconds, is beyond it
MAC_BITS = 48
BLOCK_CELLS = 1 << 16

_MAC = re.compile(MAC)
_NUMBERED = re.compile(r"wayfix:([0-9a-f]{13})")  # stands for a name, of which only the hash is kept


def address_number(text: str) -> int:
    """A MAC address's own bits, or for any other text a hash above them. Either is exact as a float."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if _MAC.fullmatch(text):
        return int(re.sub("[:.-]", "", text), 16)
    if numbered := _NUMBERED.fullmatch(text):
        return int(numbered[1], 16)
    return 1 << MAC_BITS | int.from_bytes(hashlib.blake2b(text.encode(), digest_size=MAC_BITS // 8).digest())


def address_text(number: int) -> str:
    """What `address_number` reads as this number."""
    return f"wayfix:{number:013x}" if number >> MAC_BITS else number.to_bytes(MAC_BITS // 8).hex(":")


def _heard(dbm: np.ndarray) -> np.ndarray:
    """Data sets write 0, 100 or −200 for an access point that was not heard."""
    return (dbm >= WEAKEST_DBM) & (dbm < 0)


def _is_percentage(dbm: np.ndarray) -> np.ndarray:
    return (dbm > 0) & (dbm < 100)


def _check_units(table: Table, rows: Columns) -> None:
    check_time(table, rows, MAX_SCAN_STEP_S)
    dbm = rows["dbm"]
    if not _heard(dbm).any() or np.mean(_is_percentage(dbm)) > 0.5:
        raise UserError(
            f"{table.where}: dbm is not between {WEAKEST_DBM:g} and 0. Is it a percentage? "
            "Give signal strengths in dBm, such as -63."
        )


class _WideSeries(Series):
    def _parse(self, table: Table, dropped: Counter[str]) -> Iterator[Columns]:
        addresses = np.array([column.name for column in table.transmitters], object)
        records = table.records()
        while rows := list(islice(records, BLOCK_CELLS // len(addresses))):
            lines = [line for line, _ in rows]
            t = parse_column(table, "t", [cells[table.columns["t"].position] for _, cells in rows], lines)
            strengths = [
                cells[column.position] or "nan" for _, cells in rows for column in table.transmitters
            ]
            values = parse_column(table, "dbm", strengths, np.repeat(lines, len(addresses)).tolist())
            values = values.reshape(len(rows), -1)
            # What may be a percentage stays, for the check of the units to see.
            row, column = np.nonzero((_heard(values) | _is_percentage(values)) & np.isfinite(t)[:, None])
            dropped += Counter({INCOMPLETE: int(np.isnan(t).sum())})
            if len(row):
                yield {"t": t[row], "address": addresses[column], "dbm": values[row, column]}


class _LongOrWideSeries(Series):
    def recognises(self, head: bytes) -> bool:
        return super().recognises(head) or _WIDE.recognises(head)

    def read(self, path: Path, start: float | None, dropped: Counter[str]) -> Iterator[Columns]:
        head = head_of(path) if path.is_file() else b""
        if not super().recognises(head) and has_columns(head, [TRANSMITTERS]):
            return _WIDE.read(path, start, dropped)
        if has_columns(head, ["t"]) and not any(has_columns(head, [name]) for name in ("address", "dbm")):
            raise UserError(
                f"{path} has no column address or dbm. If it has a column for each access point, "
                "name them by their MAC addresses, as AP1 and AP2, or with their unit, as 'lobby [dBm]'."
            )
        return super().read(path, start, dropped)


SERIES = _LongOrWideSeries(("t", "address", "dbm"), _check_units, key=("t", "address"))
_WIDE = _WideSeries(("t", TRANSMITTERS), _check_units, key=SERIES.key)


def read_log(settings: Settings, file: Path, start: float | None, dropped: Counter[str]) -> Iterator[Chunk]:
    for block in SERIES.read(file, start, dropped):
        heard = _heard(block["dbm"])
        if not heard.all():
            dropped["not heard"] += int((~heard).sum())
        if heard.any():
            names, which = np.unique(block["address"], return_inverse=True)
            addresses = np.array([address_number(name) for name in names])[which]
            yield from table_chunks(select(block | {"address": addresses}, heard))


def decoder(settings: Settings) -> TableDecoder:
    return TableDecoder(settings, SERIES.required, _readings)


def _readings(settings: Settings, rows: Columns) -> list[Reading]:
    address = rows["address"].astype(np.uint64)
    return [Rssi(t=rows["t"], name=settings.name, mount=settings.mount, address=address, dbm=rows["dbm"])]
