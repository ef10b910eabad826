"""Wrong and right bundles, before `compare` and on probation.

    python -m scripts.update_trials WORK_FOLDER [SITE ...]

Each is trained afresh, in a frame of another name, as from a new import. A wrong one has moved labels, and is
tried again without its marks, as if from another survey. A right one has another seed and one take less.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import click

from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from agent.mapping.comparison import Comparison
from agent.mapping.training import load_labelled, train_recordings
from agent.survey.store import Survey
from models.bundle import Bundle
from models.bundle_file import load_bundle, pack
from models.recording import Recording
from models.training.job import Job
from scripts.datasets import survey_at, wayfix
from tests.support.probation import Swapping, moved, swapped, unmarked

Change = Callable[[list[Recording]], list[Recording]]

PROBATION_S = 30.0
HOSPITAL = ("--building", "hospital", "--area", 300, "--floors", 2)
SIMULATED: dict[str, tuple[object, ...]] = {
    "office": ("--area", 108, "--seed", 1, "--sensors", "witmotion,rssi,odometry"),
    "office-csi": ("--area", 60, "--sensors", "intel5300,odometry"),
    "two-floors": (*HOSPITAL, "--sensors", "witmotion,rssi,pressure,odometry"),
}
REAL = ("aalto", "canteen")
TAKES = 3


@dataclass
class Site:
    work: Path
    name: str

    def __post_init__(self) -> None:
        if self.name in SIMULATED and not (self.work / self.name).exists():
            wayfix("simulate", "-o", self.work / self.name, *SIMULATED[self.name])
        survey, test = (Survey.open(survey_at(self.work, f"{self.name}/{p}")) for p in ("survey", "test"))
        self.surveyed = load_labelled(survey)[0]
        loaded = (take.load() for take in test.takes()[:TAKES])
        self.unlabelled = [Recording(take.visit, take.name, take.readings) for take in loaded]

    def trained(self, title: str, change: Change = list, seed: int = 0) -> Bundle:
        """Without the plan, whose walls would give moved labels away."""
        if not (file := self.work / self.name / f"{title}.bundle").exists():
            trained = train_recordings(
                change(self.surveyed), title, self.name in SIMULATED, "wayfix", Job(seed)
            )
            file.write_bytes(pack(trained.bundle))
        return load_bundle(file)

    def wrong(self) -> Iterator[tuple[str, Bundle]]:
        changes = {
            "shifted 0.5 m": moved(0.3 + 0.4j),
            "shifted 2 m": moved(2),
            "turned 5°": moved(turn_deg=5),
        }
        if "floors" in self.name:
            changes["floors swapped"] = swapped
        for title, change in changes.items():
            yield title, (bundle := self.trained(title, change, seed=1))
            yield f"{title}, unmarked", unmarked(bundle)

    def right(self, count: int) -> Iterator[tuple[str, Bundle]]:
        for number in range(min(count, len(self.surveyed))):

            def less_one(takes: list[Recording], left_out: int = number) -> list[Recording]:
                return takes[:left_out] + takes[left_out + 1 :]

            yield (title := f"retrained {number + 1}"), self.trained(title, less_one, number + 1)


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
@click.option("--retrained", default=6, show_default=True, help="At most so many right bundles a site.")
def main(work: Path, names: tuple[str, ...], retrained: int) -> None:
    print("| Site | New bundle | `compare` | Probation, on each take | Reason |\n|---|---|---|---|---|")
    for name in names or (*SIMULATED, *REAL):
        site = Site(work, name)
        old = site.trained("first")
        for title, new in (*site.wrong(), *site.right(retrained)):
            comparison = Comparison(old, new)
            for take in site.unlabelled:
                comparison.add(take)
            word, reason = comparison.verdict
            trials = ", ".join(on_probation(old, new, take) for take in site.unlabelled)
            print(f"| {name} | {title} | {word} | {trials} | {reason} |", flush=True)


if __name__ == "__main__":
    main()
