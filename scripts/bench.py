"""Times wayfix against its peers, on the same input: python scripts/bench.py [--json] [NAME]..."""

import importlib
import json
import logging
import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path

import click


def all_benchmarks() -> dict[str, Callable[[], dict]]:
    found: dict[str, Callable[[], dict]] = {}
    for module in pkgutil.iter_modules([str(Path(__file__).with_name("benchmarks"))]):
        found |= getattr(importlib.import_module(f"scripts.benchmarks.{module.name}"), "BENCHMARKS", {})
    return found


def table(results: dict[str, dict]) -> str:
    lines = [f"{'benchmark':<20}{'ratio':>8}  details"]
    for name, result in results.items():
        details = ", ".join(
            f"{key} {value:.3g}" if isinstance(value, float) else f"{key} {value}"
            for key, value in result.items()
            if key != "ratio"
        )
        lines.append(f"{name:<20}{result['ratio']:>8.1f}  {details}")
    return "\n".join(lines)


def write_rows(results: dict[str, dict]) -> None:
    from scripts.pages import PERFORMANCE, write_cells  # the checkout is not on the path until `main` runs

    for name, result in results.items():
        if "ours_s" in result:  # the 5G receiver has no peer, and a page of its own
            times = [duration(result[side]) for side in ("peer_s", "ours_s")]
            cells = [result["peer"], *times, f"{result['ratio']:.1f}"]
            write_cells(PERFORMANCE, f"`{name}`", cells, below="## Against other libraries")


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.3g} µs"


@click.command()
@click.argument("names", nargs=-1)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of a table.")
@click.option("--write", is_flag=True, help="Write the rows of docs/performance.md, and print those.")
def main(names: tuple[str, ...], as_json: bool, write: bool) -> None:
    """Run the benchmarks in NAMES, or all. A ratio is the peer's time over ours."""
    benchmarks = all_benchmarks()
    if unknown := [name for name in names if name not in benchmarks]:
        raise click.UsageError(f"No benchmark is called {unknown[0]}. Choose from: {', '.join(benchmarks)}.")
    logging.disable(logging.WARNING)  # a capture that is repeated would warn of its clock at every call
    results = {}
    for name in names or benchmarks:
        click.echo(f"Timing {name}", err=True)
        results[name] = benchmarks[name]()
    if write:
        write_rows(results)
    else:
        click.echo(json.dumps(results) if as_json else table(results))


if __name__ == "__main__":
    sys.path[0] = str(Path(__file__).resolve().parents[1])  # the checkout, in place of this folder
    main()
