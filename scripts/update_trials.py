"""Wrong and right bundles, before `compare` and on probation.

    python -m scripts.update_trials WORK_FOLDER [SITE ...]

A right one is trained with another seed and one take less. A wrong one is fitted to moved labels, also less a
take, and keeps the old calibration. It is tried again without its marks, as if it came from another survey.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import click

from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from agent.mapping.comparison import Comparison
from agent.mapping.training import load_labelled, train_recordings
from agent.survey.store import Survey
from models.bundle import Bundle
from models.bundle_file import load_bundle, pack, unpack
from models.recording import Recording
from models.training.job import Job
from scripts.datasets import survey_at, wayfix
from tests.support.probation import Swapping, moved, refitted, swapped, unmarked

PROBATION_S = 30.0
SIMULATED: dict[str, tuple[object, ...]] = {
    "room": ("--area", 30, "--sensors", "intel5300,odometry"),
    "two-floors": ("--building", "hospital", "--area", 300, "--floors", 2, "--sensors", "rssi,odometry"),
}
REAL = ("aalto",)


@dataclass
class Site:
    work: Path
    name: str

    def __post_init__(self) -> None:
        if self.name in SIMULATED and not (self.work / self.name).exists():
            wayfix("simulate", "-o", self.work / self.name, *SIMULATED[self.name])
        self.survey = survey_at(self.work, f"{self.name}/survey")
        self.surveyed = load_labelled(Survey.open(self.survey))[0]
        take = Survey.open(survey_at(self.work, f"{self.name}/test")).takes()[0].load()
        self.unlabelled = Recording(take.visit, take.name, take.readings)
        self.old = self._trained("first", self.surveyed, 0)

    def wrong(self) -> Iterator[tuple[str, Bundle]]:
        changes = {"floors swapped": swapped} if self.old.card.floor_names else {}
        changes |= {
            "shifted 0.5 m": moved(0.3 + 0.4j),
            "shifted 2 m": moved(2),
            "turned 5°": moved(turn_deg=5),
        }
        for title, change in changes.items():
            bundle = unpack(refitted(self.survey, self.old, lambda takes, change=change: change(takes[1:])))
            yield title, bundle
            yield f"{title}, unmarked", unmarked(bundle)

    def right(self, count: int) -> Iterator[tuple[str, Bundle]]:
        for number in range(min(count, len(self.surveyed))):
            title, takes = f"retrained {number + 1}", self.surveyed[:number] + self.surveyed[number + 1 :]
            yield title, self._trained(title, takes, number + 1)

    def _trained(self, title: str, takes: list[Recording], seed: int) -> Bundle:
        """In a frame of its own name, as from a new import, and with no plan to give moved labels away."""
        if not (file := self.work / self.name / f"{title}.bundle").exists():
            trained = train_recordings(takes, title, self.name in SIMULATED, "wayfix", Job(seed))
            file.write_bytes(pack(trained.bundle))
        return load_bundle(file)


def on_probation(old: Bundle, new: Bundle, take: Recording) -> str:
    """The new bundle arrives once the old one tracks. No fix of it may be published before it has passed."""
    fixes = replay(Engine(old), in_chunks(take.readings))
    run = Swapping(old, new, next((fix.seq for fix in fixes if fix.state == "tracking"), 0), PROBATION_S)
    for fix in replay(run, in_chunks(take.readings)):
        if run.trial and run.trial.has_passed:
            return f"passed {run.trial.judgement.seconds:.0f} s"
        assert fix.bundle == old.id
        if run.trial and run.trial.failure:
            return f"rolled back {run.trial.judgement.seconds:.0f} s"
    return "open"


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice([*SIMULATED, *REAL]))
@click.option("--retrained", default=3, show_default=True, help="At most so many right bundles a site.")
def main(work: Path, names: tuple[str, ...], retrained: int) -> None:
    print("| Site | New bundle | `compare` | Probation | Reason |\n|---|---|---|---|---|")
    for name in names or (*SIMULATED, *REAL):
        site = Site(work, name)
        for title, new in chain(site.wrong(), site.right(retrained)):
            (comparison := Comparison(site.old, new)).add(site.unlabelled)
            (word, reason), outcome = comparison.verdict, on_probation(site.old, new, site.unlabelled)
            print(f"| {name} | {title} | {word} | {outcome} | {reason} |", flush=True)


if __name__ == "__main__":
    main()
