"""CSV tables as people and spreadsheets save them: finding the header, and reading row by row."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from firmware_bridge.errors import UserError
from firmware_bridge.logs.cells import (
    decimal_mark,
    is_clock_time,
    may_show_decimal_mark,
    parse_number,
    parse_time,
)
from firmware_bridge.logs.columns import TRANSMITTERS, Column, find_columns
from firmware_bridge.logs.units import TIMES, UNITS, unit_in

DELIMITERS = ",;\t| "
MAX_HEADER_LINE = 50
MAX_LINE_CHARACTERS = 1 << 16
MAX_COLUMNS = 4096  # short rows are padded to the header's width
NUMBERS_TO_FIND_DECIMAL_MARK = 5000  # whole ones do not count, since a log may begin with a long rest


class Table:
    """A CSV file whose header has been found. `columns` holds those asked for that it has."""

    def __init__(self, path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        self.path = path
        with self._open() as stream:
            header = _find_header(self._lines(stream), required)
        if header is None:
            raise UserError(self._why_no_header(required))
        self._header_line, self._delimiter, self._header = header
        if len(self._header) > MAX_COLUMNS:
            raise UserError(f"{self.where}: over {MAX_COLUMNS} columns. Remove those that are not needed.")
        found = {name: find_columns(self._header, name) for name in (*required, *optional)}
        self.transmitters = found.pop(TRANSMITTERS, [])
        self.columns = {name: self._only(name, columns) for name, columns in found.items() if columns}
        self._skipped_lines = self._header_line
        self._adopt_units_row()
        self._adopt_clock_times()
        numeric = [column for name, column in self.columns.items() if name in UNITS] + self.transmitters
        numbers = (cells[column.position] for _, cells in self.records() for column in numeric)
        sample = islice(filter(may_show_decimal_mark, numbers), NUMBERS_TO_FIND_DECIMAL_MARK)
        self.decimal_mark = decimal_mark(sample, self._delimiter)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """The line number and cells of each row that holds data, with a cell for every column."""
        width = len(self._header)
        with self._open() as stream:
            lines = islice(self._lines(stream), self._skipped_lines, None)
            reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
            last_line = self._skipped_lines
            try:
                for cells in reader:
                    line, last_line = last_line + 1, self._skipped_lines + reader.line_num
                    if last_line > line and self._swallows_rows(cells):
                        raise UserError(f"{self.path}:{line}: a quote is never closed. Close or remove it.")
                    if cells == self._header or _is_decoration(cells):
                        continue
                    if len(cells) != width:
                        if "".join(cells[width:]).strip():
                            raise UserError(
                                f"{self.path}:{line}: {len(cells)} cells under a header of {width}. "
                                f"Put quotes around any cell that holds {self._delimiter!r}."
                            )
                        cells += [""] * (width - len(cells))
                    yield line, cells
            except csv.Error as error:
                raise UserError(
                    f"{self.path}:{last_line + 1}: {error}. Look for an unclosed quote."
                ) from None

    def number(self, name: str, cell: str, line: int) -> float:
        """A cell of column `name` in the header's unit, or NaN if it is empty."""
        try:
            if name in TIMES and is_clock_time(cell):
                return parse_time(cell) * self.divisor(name)
            return parse_number(cell, self.decimal_mark)
        except ValueError as error:
            # A cell in the wrong column could be a neighbour's address or network name.
            shown = "" if "address" in self.columns else f" = {cell.strip()[:40]!r}"
            raise UserError(f"{self.path}:{line}: {name}{shown} {error}.") from None

    def divisor(self, name: str) -> float:
        """What turns the numbers of a column into our unit."""
        unit = self.columns[name].unit if name in self.columns else ""
        return UNITS[name][unit] if unit and name in UNITS else 1.0

    @property
    def where(self) -> str:
        """The file and line of the header."""
        return f"{self.path}:{self._header_line}"

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            with self.path.open(encoding="utf-8-sig", newline="") as stream:
                yield stream
        except UnicodeDecodeError:
            raise UserError(f"{self.path} is not UTF-8 text. Save the table as CSV in UTF-8.") from None
        except OSError as error:
            raise UserError(f"Cannot read {self.path}: {error.strerror}.") from None

    def _lines(self, stream: TextIO) -> Iterator[str]:
        while line := stream.readline(MAX_LINE_CHARACTERS):
            if len(line) == MAX_LINE_CHARACTERS:
                raise UserError(f"{self.path} is no table: a line has over {MAX_LINE_CHARACTERS} characters.")
            yield line

    def _adopt_units_row(self) -> None:
        """Loggers often write the units in a row of their own, under the names."""
        for line, cells in islice(self.records(), 1):
            units = {name: unit_in(cells[c.position]) for name, c in self.columns.items() if name in UNITS}
            units = {name: unit for name, unit in units.items() if unit not in ("", "-")}
            if any(unit in UNITS[name] for name, unit in units.items()):
                self._skipped_lines = line
                for name, unit in units.items():
                    self.columns[name] = self._only(name, [self.columns[name]._replace(unit=unit)])

    def _adopt_clock_times(self) -> None:
        """They leave no doubt about the unit."""
        if t := self.columns.get("t"):
            for _, cells in islice(self.records(), 1):
                if is_clock_time(cells[t.position]):
                    self.columns["t"] = t._replace(unit="s")

    def _swallows_rows(self, cells: list[str]) -> bool:
        return any(
            later.count(self._delimiter) >= len(self._header) - 1
            for cell in cells
            for later in cell.splitlines()[1:]
        )

    def _only(self, name: str, found: list[Column]) -> Column:
        if len(found) > 1:
            raise UserError(f"{self.where}: {len(found)} columns stand for {name}. Remove or rename one.")
        unit = found[0].unit
        if unit and name in UNITS and unit not in UNITS[name]:
            raise UserError(
                f"{self.where}: {name} has the unknown unit {unit!r}. Use {', '.join(UNITS[name])}."
            )
        return found[0]

    def _why_no_header(self, required: Sequence[str]) -> str:
        with self._open() as stream:
            lacks = [
                ([name for name in required if not find_columns(cells, name)], line)
                for line, _, cells in _possible_headers(self._lines(stream))
            ]
        cure = f"The header must name {', '.join(required)}."
        if not lacks:
            return f"{self.path} is empty. {cure}"
        missing, line = min(lacks, key=lambda lack: len(lack[0]))
        return f"{self.path}:{line}: no column {', '.join(missing)}. {cure}"


@dataclass(frozen=True, slots=True)
class Row:
    table: Table
    line: int
    cells: list[str]

    @property
    def where(self) -> str:
        return f"{self.table.path}:{self.line}"

    def text(self, column: str) -> str:
        """The cell without the spaces around it; "" if the table has no such column."""
        found = self.table.columns.get(column)
        return self.cells[found.position].strip() if found else ""

    def number(self, column: str) -> float | None:
        """The cell in seconds, metres or radians; None if it is empty."""
        value = self.table.number(column, self.text(column), self.line)
        if math.isinf(value):
            raise UserError(f"{self.where}: {column} is infinite. Write a number, or leave it empty.")
        return None if math.isnan(value) else value / self.table.divisor(column)


def read_rows(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Iterator[Row]:
    table = Table(path, required, optional)
    return (Row(table, line, cells) for line, cells in table.records())


def has_columns(head: bytes, required: Sequence[str]) -> bool:
    """Whether a file that starts with these bytes is a table with these columns."""
    return _find_header(head.decode("utf-8-sig", "replace").splitlines(), required) is not None


def _is_decoration(cells: list[str]) -> bool:
    """Whether a row is empty, a rule or a comment."""
    if not "".join(cells).strip().strip("-=` "):
        return True
    # `#1` may be a name, so a comment has a space after its mark or is alone on its line.
    return cells[0].startswith("#") and (len(cells) == 1 or cells[0][1:2] in ("", " "))


def _possible_headers(lines: Iterable[str]) -> Iterator[tuple[int, str, list[str]]]:
    for line, text in enumerate(islice(lines, MAX_HEADER_LINE), 1):
        if text := text.strip("\r\n").removeprefix("# "):
            for delimiter in DELIMITERS:
                if delimiter in text or delimiter == ",":
                    yield (
                        line,
                        delimiter,
                        next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)),
                    )


def _find_header(lines: Iterable[str], required: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The line, delimiter and cells of the header. A title may name the columns too, so spaces come last."""
    headers = (h for h in _possible_headers(lines) if all(find_columns(h[2], name) for name in required))
    return min(headers, key=lambda header: header[1] == " ", default=None)
