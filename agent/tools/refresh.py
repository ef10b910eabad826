"""The middle of the routine that keeps a map fresh: from a fleet's takes to a bundle that was judged."""

import subprocess
import sys
from pathlib import Path

from agent.files import staging_area
from agent.mapping.comparison import Comparison, compare_bundles
from agent.survey.labels import counted
from agent.survey.store import KEPT, Survey
from firmware_bridge.errors import UserError
from models.bundle_file import bundle_id, load_bundle, read_bundle_bytes

HELD_OUT_ONE_IN = 3


def bundle_file(folder: Path, wanted: str) -> Path:
    for file in sorted(folder.glob("*.bundle")):
        if bundle_id(read_bundle_bytes(file)) == wanted:
            return file
    raise UserError(f"The fleet runs bundle {wanted!r}, which is not in {folder}. Copy its file there.")


def adapt_and_compare(bundle: Path, survey: Path, recent: Survey, output: Path) -> Comparison | None:
    """None if `adapt` declines. A bundle flatters the takes that it learnt from, so others judge it."""
    files = [take.path for take in recent.takes()]
    if len(files) < 2:
        raise UserError(
            f"The fleet gave {counted(len(files), 'recent take')}, and a refresh needs one to learn from and "
            "one to judge by.\nSet keep_takes_mb on them, and let them drive."
        )
    with staging_area(output) as staging:
        learning, judging = (Survey.create(staging / name) for name in ("learning", "judging"))
        for number, file in enumerate(files):
            part = judging if number % HELD_OUT_ONE_IN == 1 else learning
            (part.folder / KEPT / file.name).symlink_to(file.absolute())
        run_adapt(bundle, survey, learning.folder, output)
        old, new = load_bundle(bundle), load_bundle(output)
        return None if new.id == old.id else compare_bundles(old, new, judging)


def is_worth_pushing(comparison: Comparison) -> bool:
    """One that merely does as well knows today's site, and so can still label next month's takes.

    A fleet that waited for `better` would wait until it was lost.
    """
    word = comparison.verdict.word
    return word == "better" or (word == "same" and not comparison.judgement.has_doubts)


def run_adapt(bundle: Path, survey: Path, takes: Path, output: Path) -> None:
    """In a process of its own, which gives its memory back."""
    arguments = map(str, ["-o", output, "--", bundle, survey, takes])
    if subprocess.run([sys.executable, "-P", "-m", "agent", "adapt", *arguments]).returncode:
        raise UserError("`adapt` failed, so the fleet keeps its bundle.")
