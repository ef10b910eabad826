"""Writing measured figures into the tables of the docs."""

import re
from pathlib import Path

import click

DOCS = Path(__file__).resolve().parents[1] / "docs"
PERFORMANCE = DOCS / "performance.md"


def write_cells(page: Path, name: str, cells: list[str], below: str = "") -> None:
    """Print a row, and put its cells in the place of the last ones in the next row of that name `below`."""

    def replaced(row: re.Match) -> str:
        described = row[1].split(" | ")[: -len(cells)]
        return f"| {' | '.join([name, *described, *cells])} |"

    click.echo(f"| {' | '.join([name, *cells])} |")
    start = (text := page.read_text()).index(below)
    pattern = rf"(?m)^\| {re.escape(name)} \| (.*) \|$"
    page.write_text(text[:start] + re.sub(pattern, replaced, text[start:], count=1))
