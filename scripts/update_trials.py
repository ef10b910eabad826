"""Wrong and right bundles, before `compare` and on probation. It writes the table of docs/operator.md.

    python -m scripts.update_trials WORK_FOLDER [SITE ...]

A wrong bundle is fitted to moved labels, and keeps the old calibration. A right one is trained on a new
survey or on a part that covers the site, or adapted to other takes than those that judge it.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import click

from agent.config import Stream
from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from agent.mapping.adaptation import adapt_bundle
from agent.mapping.comparison import Comparison
from agent.mapping.training import load_labelled, train_recordings
from agent.survey.store import Survey, new_survey
from agent.survey.take import TakeInfo
from firmware_bridge.simulator.hospital.building import Hospital
from firmware_bridge.simulator.hospital.rig import HospitalRig
from firmware_bridge.simulator.hospital.routes import further_routes, survey_routes
from models.bundle import Bundle
from models.bundle_file import load_bundle, pack, unpack
from models.recording import Recording
from models.training.job import Job
from scripts.datasets import survey_at, wayfix
from scripts.pages import DOCS, write_cells
from tests.support.probation import Swapping, moved, refitted, swapped, unmarked

PAGE = DOCS / "operator.md"
PROBATION_S = 30.0
SIMULATED, REAL = "two-floors", "aalto"
AREA_M2, FLOORS, KINDS = 300, 2, ("rssi", "odometry")
NEW_SURVEYS, SHIFTED_SURVEYS = 12, 4
HALF_A_METRE = moved(0.3 + 0.4j)

Trials = Iterator[tuple[str, Bundle, list[Recording]]]  # the row of the table, and the takes that judge


@dataclass
class Site:
    work: Path
    name: str

    def __post_init__(self) -> None:
        if self.name == SIMULATED and not (self.work / self.name).exists():
            options = "--area", AREA_M2, "--floors", FLOORS, "--sensors", ",".join(KINDS)
            wayfix("simulate", "-o", self.work / self.name, "--building", "hospital", *options)
        self.survey = survey_at(self.work, f"{self.name}/survey")
        self.surveyed = load_labelled(Survey.open(self.survey))[0]
        takes = (take.load() for take in Survey.open(survey_at(self.work, f"{self.name}/test")).takes())
        self.later = [Recording(take.visit, take.name, take.readings) for take in takes]
        self.old = self._trained("first", self.surveyed, 0)

    def wrong(self) -> Trials:
        changes = [HALF_A_METRE, moved(2), moved(turn_deg=5)] + [swapped] * bool(self.old.card.floor_names)
        for change in changes:
            bundle = unpack(refitted(self.survey, self.old, change))
            yield "Labels moved", bundle, self.later[:1]
            yield "Labels moved, unmarked", unmarked(bundle), self.later[:1]
        for number in range(1, SHIFTED_SURVEYS + 1) if self.name == SIMULATED else ():
            bundle = unpack(refitted(self._new_survey(number), self.old, HALF_A_METRE))
            yield "A new survey, shifted by 0.5 m", bundle, self.later[:1]

    def right(self) -> Trials:
        if self.name == REAL:  # each pass roams the whole room
            for number in range(len(self.surveyed)):
                takes = self.surveyed[:number] + self.surveyed[number + 1 :]
                yield "Retrained", self._trained(f"part{number}", takes, number + 1), self.later
            return
        for number in range(1, NEW_SURVEYS + 1):
            takes = load_labelled(Survey.open(self._new_survey(number)))[0]
            judging = self.later[number % len(self.later)]
            yield "Retrained", self._trained(f"survey{number}", takes, number), [judging]
        for judging in self.later:
            takes = [take for take in self.later if take is not judging]
            if adapted := adapt_bundle(self.old, self.surveyed, takes, Job()).bundle:
                yield "Adapted", unpack(pack(adapted)), [judging]

    def _new_survey(self, number: int) -> Path:
        """On another day, and on other lanes."""
        if not (folder := self.work / self.name / f"survey{number}").exists():
            hospital, visit = Hospital(0, AREA_M2, FLOORS), 1 + number % 2
            routes = survey_routes(hospital) | further_routes(hospital, number)
            with new_survey(folder) as survey:
                for take, (name, path) in enumerate(routes.items(), 100 * number):
                    rig = HospitalRig(hospital, visit, path, (*KINDS, "truth"), take=take)
                    with survey.write_take(TakeInfo(f"day{visit + 1}", name, simulated=True)) as writer:
                        for stream, chunk in rig.advance(path.duration_s):
                            writer.write(Stream(*stream), chunk)
        return folder

    def _trained(self, title: str, takes: list[Recording], seed: int) -> Bundle:
        """In a frame of its own name, as from a new import, and with no plan to give moved labels away."""
        if not (file := self.work / self.name / f"{title}.bundle").exists():
            trained = train_recordings(takes, title, self.name == SIMULATED, "wayfix", Job(seed))
            file.write_bytes(pack(trained.bundle))
        return load_bundle(file)


def on_probation(old: Bundle, new: Bundle, takes: list[Recording]) -> str:
    """The new bundle arrives once the old one tracks. No fix of it may be published before it has passed.

    Takes do not follow on from each other, so both engines start afresh on each, and the evidence is kept.
    """
    judgement = None
    for take in takes:
        fixes = replay(Engine(old), in_chunks(take.readings))
        run = Swapping(old, new, next((fix.seq for fix in fixes if fix.state == "tracking"), 0), PROBATION_S)
        run.earlier = judgement
        for fix in replay(run, in_chunks(take.readings)):
            if run.trial and run.trial.has_passed:
                return f"passed {run.trial.judgement.seconds:.0f} s"
            assert fix.bundle == old.id
            if run.trial and run.trial.failure:
                return f"rolled back {run.trial.judgement.seconds:.0f} s"
        judgement = run.trial.judgement
        judgement.end_take()
    return "open"


@click.command(help=__doc__)
@click.argument("work", type=click.Path(file_okay=False, path_type=Path))
@click.argument("names", nargs=-1, type=click.Choice([SIMULATED, REAL]))
def main(work: Path, names: tuple[str, ...]) -> None:
    for name in names or (SIMULATED, REAL):
        site, counts = Site(work, name), dict[str, Counter[str]]()
        for title, new, takes in chain(site.wrong(), site.right()):
            comparison = Comparison(site.old, new)
            for take in takes:
                comparison.add(take)
            (word, reason), outcome = comparison.verdict, on_probation(site.old, new, takes)
            click.echo(f"{title}: {word}, since {reason}; {outcome}", err=True)
            counts.setdefault(title, Counter()).update(["all", word, outcome.split()[0]])
        for title, own in counts.items():
            cells = [str(own[key]) for key in ("all", "worse", "rolled", "passed")]
            write_cells(PAGE, f"`{name}`: {title.lower()}", cells)


if __name__ == "__main__":
    main()
