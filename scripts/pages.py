"""Writing measured figures into the tables of the docs."""

import re
from pathlib import Path

import click

DOCS = Path(__file__).resolve().parents[1] / "docs"
PERFORMANCE = DOCS / "performance.md"


def write_cells(page: Path, name: str, cells: list[str]) -> None:
    """Print a row, and put its cells in the place of the last ones in the page's row of that name."""

    def replaced(row: re.Match) -> str:
        described = row[1].split(" | ")[: -len(cells)]
        return f"| {' | '.join([name, *described, *cells])} |"

    click.echo(f"| {' | '.join([name, *cells])} |")
    page.write_text(re.sub(rf"(?m)^\| {re.escape(name)} \| (.*) \|$", replaced, page.read_text(), count=1))
