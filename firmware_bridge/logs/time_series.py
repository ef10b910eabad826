"""Long tables with a column `t`, read in sorted blocks of columns."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.logs.csv_table import Table, has_columns
from firmware_bridge.logs.formulas import unguarded
from firmware_bridge.logs.units import UNITS

log = logging.getLogger(__name__)

Columns = dict[str, np.ndarray]

BLOCK_ROWS = 2048
MAX_NUMBER = 1e30  # some loggers write the largest float for "no value"
INCOMPLETE = "missing or non-finite value"
MAX_SAMPLE_BLOCKS = 16  # spread over the file, to judge its units


@dataclass(frozen=True)
class Series:
    """A kind of table."""

    required: tuple[str, ...]
    # Raises UserError if a sample of the rows, in time order, cannot be in our units.
    check_units: Callable[[Table, Columns], None]
    optional: tuple[str, ...] = ()  # NaN where a cell is empty
    key: tuple[str, ...] = ("t",)  # what no two rows may share
    doubtful: tuple[str, ...] = ()  # columns with which a table could as well be of another kind

    def recognises(self, head: bytes) -> bool:
        return has_columns(head, self.required) and not any(
            has_columns(head, (*self.required, name)) for name in self.doubtful
        )

    def read(self, path: Path, start: float | None, dropped: Counter[str]) -> Iterator[Columns]:
        """Blocks in time order, with `start` as the first time if it is given.

        Every error is raised before the first block. Only an unsorted file is held in memory.
        """
        table = Table(path, self.required, self.optional)
        sample, in_order = _sample(self._parse(table, Counter()))
        if not sample:
            raise UserError(f"{path} holds no complete row. Each needs {', '.join(self.required)}.")
        blocks = self._parse(table, dropped)
        if not in_order:
            sample = [_join(list(blocks))]
            blocks = iter(sample)
        self._check(table, _join(sample))
        if not in_order:
            log.warning("%s: sorted the rows by time. If its clock restarted, split it into takes.", path)

        shift = 0.0 if start is None else start - sample[0]["t"].min()
        for block in _keep_instants_whole(blocks) if in_order else blocks:
            unique = _sort_unique(block, self.key)
            if repeats := len(block["t"]) - len(unique["t"]):
                dropped["repeated row"] += repeats
            yield unique | {"t": unique["t"] + shift}

    def _check(self, table: Table, sample: Columns) -> None:
        unique = _sort_unique(sample, self.key)
        if len(_sort_unique(sample, list(sample))["t"]) > 2 * len(unique["t"]):
            raise UserError(
                f"{table.where}: most rows share their time with others. "
                "Save t with all its digits; a spreadsheet may have rounded it."
            )
        self.check_units(table, unique)

    def _parse(self, table: Table, dropped: Counter[str]) -> Iterator[Columns]:
        records = table.records()
        while rows := list(islice(records, BLOCK_ROWS)):
            lines = [line for line, _ in rows]
            block = {
                name: parse_column(table, name, [cells[column.position] for _, cells in rows], lines)
                for name, column in table.columns.items()
            }
            filled = [
                np.isfinite(block[name]) if name in UNITS else block[name] != "" for name in self.required
            ]
            complete = np.all(filled, axis=0)
            if not complete.all():
                dropped[INCOMPLETE] += int((~complete).sum())
            if complete.any():
                yield select(block, complete)


def select(block: Columns, rows: np.ndarray | slice) -> Columns:
    return {name: values[rows] for name, values in block.items()}


def parse_column(table: Table, name: str, cells: list[str], lines: list[int]) -> np.ndarray:
    if name not in UNITS:
        return np.array([unguarded(cell.strip()) for cell in cells], object)
    values = _parse_plain(cells, table.decimal_mark)
    if values is None:
        values = np.array([table.number(name, cell, line) for cell, line in zip(cells, lines, strict=True)])
    return np.where(np.abs(values) <= MAX_NUMBER, values, np.nan) / table.divisor(name)


def _parse_plain(cells: list[str], decimal_mark: str) -> np.ndarray | None:
    """All cells at once, or None if any needs a closer look."""
    if decimal_mark != ".":
        if not decimal_mark or "." in "".join(cells):
            return None
        cells = [cell.replace(",", ".") for cell in cells]
    try:
        return np.array(cells, float)
    except ValueError:
        return None


def _join(blocks: list[Columns]) -> Columns:
    return {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}


def _sample(blocks: Iterator[Columns]) -> tuple[list[Columns], bool]:
    """A few evenly spread blocks, the first among them, and whether all rows are in time order."""
    sample: list[Columns] = []
    stride, newest, in_order = 1, -np.inf, True
    for count, block in enumerate(blocks):
        in_order &= bool((np.diff(block["t"], prepend=newest) >= 0).all())
        newest = block["t"][-1]
        if count % stride == 0:
            sample.append(block)
        if len(sample) > MAX_SAMPLE_BLOCKS:
            sample, stride = sample[::2], 2 * stride
    return sample, in_order


def _keep_instants_whole(blocks: Iterator[Columns]) -> Iterator[Columns]:
    """Sorted blocks, cut again so that rows with one time are in one block."""
    held = next(blocks)
    for block in blocks:
        cut = int(np.searchsorted(held["t"], block["t"][0]))
        if cut:
            yield select(held, slice(cut))
        held = _join([select(held, slice(cut, None)), block])
    yield held


def _sort_unique(block: Columns, key: Sequence[str]) -> Columns:
    """One row for each key. The other columns break ties, so the file's order never matters."""
    if (np.diff(block["t"]) > 0).all():
        return block
    ranks = {name: np.unique(values, return_inverse=True)[1] for name, values in block.items()}
    order = np.lexsort([ranks[name] for name in reversed([*key, *block])])
    first = np.any([np.diff(ranks[name][order], prepend=-1) != 0 for name in key], axis=0)
    return select(block, order[first])
