"""CSV tables as people and spreadsheets save them: finding the header, and reading row by row."""

import csv
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

from firmware_bridge.errors import UserError
from firmware_bridge.logs.cells import decimal_mark, parse_number, parse_time
from firmware_bridge.logs.columns import TRANSMITTERS, Column, find_columns
from firmware_bridge.logs.units import TIMES, UNITS, unit_in

MAX_HEADER_LINE = 50
MAX_LINE_CHARACTERS = 1 << 16
MAX_COLUMNS = 4096  # short rows are padded to the header's width


class Table:
    """A CSV file whose header has been found. `columns` holds those asked for that it has."""

    def __init__(self, path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> None:
        missing, self._skipped_lines, self._delimiter, self._header = _best_header(_lines(path), required)
        self.path, self.where = path, f"{path}:{self._skipped_lines}"
        if missing:
            lack = f"{self.where}: no column {', '.join(missing)}" if self._header else f"{path} is empty"
            raise UserError(f"{lack}. The header must name {', '.join(required)}.")
        if len(self._header) > MAX_COLUMNS:
            raise UserError(f"{self.where}: over {MAX_COLUMNS} columns. Remove those that are not needed.")
        found = {name: find_columns(self._header, name) for name in (*required, *optional)}
        self.transmitters = found.pop(TRANSMITTERS, [])
        self.columns = {name: self._only(name, columns) for name, columns in found.items() if columns}
        self._take_units_from_first_rows()
        numeric = [column for name, column in self.columns.items() if name in UNITS] + self.transmitters
        numbers = (cells[column.position] for _, cells in self.records() for column in numeric)
        self.decimal_mark = decimal_mark(numbers, self._delimiter)

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """The line number and cells of each row that holds data, with a cell for every column."""
        width, last_line = len(self._header), self._skipped_lines
        lines = islice(_lines(self.path), self._skipped_lines, None)
        reader = csv.reader(lines, delimiter=self._delimiter, skipinitialspace=True)
        try:
            for cells in reader:
                line, last_line = last_line + 1, self._skipped_lines + reader.line_num
                # A quoted cell may hold line breaks, but not whole rows.
                quoted = (text for cell in cells for text in cell.splitlines()[1:])
                if last_line > line and any(text.count(self._delimiter) >= width - 1 for text in quoted):
                    raise UserError(f"{self.path}:{line}: a quote is never closed. Close or remove it.")
                if cells == self._header or _is_decoration(cells):
                    continue
                if "".join(cells[width:]).strip():
                    raise UserError(
                        f"{self.path}:{line}: {len(cells)} cells under a header of {width}. "
                        f"Put quotes around any cell that holds {self._delimiter!r}."
                    )
                yield line, cells + [""] * (width - len(cells))
        except csv.Error as error:
            raise UserError(f"{self.path}:{last_line + 1}: {error}. Look for an unclosed quote.") from None

    def number(self, name: str, cell: str, line: int) -> float:
        """A cell of column `name` in the header's unit, or NaN if it is empty."""
        try:
            if name in TIMES and ":" in cell:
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

    def _take_units_from_first_rows(self) -> None:
        """Loggers often write the units in a row of their own, and clock times are always in seconds."""
        for line, cells in list(islice(self.records(), 2)):
            units = {name: unit_in(cells[c.position]) for name, c in self.columns.items() if name in UNITS}
            if not any(unit in UNITS[name] for name, unit in units.items()):
                if ":" in units.get("t", ""):
                    self.columns["t"] = self.columns["t"]._replace(unit="s")
                return
            self._skipped_lines = line
            for name in (name for name, unit in units.items() if unit not in ("", "-")):
                self.columns[name] = self._only(name, [self.columns[name]._replace(unit=units[name])])

    def _only(self, name: str, found: list[Column]) -> Column:
        if len(found) > 1:
            raise UserError(f"{self.where}: {len(found)} columns stand for {name}. Remove or rename one.")
        if (unit := found[0].unit) and name in UNITS and unit not in UNITS[name]:
            known = ", ".join(UNITS[name])
            raise UserError(f"{self.where}: {name} has the unknown unit {unit!r}. Use {known}.")
        return found[0]


class Row(NamedTuple):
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
    missing, *_ = _best_header(head.decode("utf-8-sig", "replace").splitlines(), required)
    return not missing


def _lines(path: Path) -> Iterator[str]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as stream:
            while line := stream.readline(MAX_LINE_CHARACTERS):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise UserError(f"{path} is no table: a line has over {MAX_LINE_CHARACTERS} characters.")
                yield line
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save the table as CSV in UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def _is_decoration(cells: list[str]) -> bool:
    """Whether a row is empty, a rule or a comment."""
    if not "".join(cells).strip().strip("-=` "):
        return True
    # `#1` may be a name, so a comment has a space after its mark or is alone on its line.
    return cells[0].startswith("#") and (len(cells) == 1 or cells[0][1:2] in ("", " "))


def _best_header(lines: Iterable[str], required: Sequence[str]) -> tuple[list[str], int, str, list[str]]:
    """Of the line that lacks the fewest columns: those that it lacks, and its number, delimiter and cells."""
    top = [text.strip("\r\n").removeprefix("# ") for text in islice(lines, MAX_HEADER_LINE)]
    tried = []
    for delimiters in (",;\t|", " "):  # a title may name the columns too, so spaces come last
        for (line, text), delimiter in product(enumerate(top, 1), delimiters):
            if text and (delimiter in text or delimiter == ","):
                cells = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
                missing = [name for name in required if not find_columns(cells, name)]
                tried.append((missing, line, delimiter, cells))
                if not missing:
                    return tried[-1]
    return min(tried, key=lambda header: len(header[0]), default=(list(required), 0, ",", []))
