"""How often a bundle names the right place."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from agent.estimator.engine import Engine
from agent.estimator.replay import LayoutCheck
from agent.progress import progress
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from models.bundle import Bundle


@dataclass(frozen=True)
class PlaceEvaluation:
    answers: Counter[tuple[str, str | None]]  # (true place, place named by the take's last fix) -> takes

    def as_json(self) -> dict[str, Any]:
        takes = self.answers.total()
        right = sum(n for (true, named), n in self.answers.items() if _is_right(true, named))
        unknown = sum(n for (_, named), n in self.answers.items() if named is None)
        return {"mean": None, "takes": takes, "right_place": right / takes, "unknown_place": unknown / takes}

    def __str__(self) -> str:
        summary = self.as_json()
        mistakes = [
            f"{count} in {true!r} taken for {'an unknown place' if named is None else repr(named)}"
            for (true, named), count in self.answers.most_common()
            if not _is_right(true, named)
        ]
        return "\n".join(
            [f"The right place in {summary['right_place']:.0%} of {summary['takes']} takes.", *mistakes]
        )


def _is_right(true: str, named: str | None) -> bool:
    return named is not None and named.casefold() == true.casefold()


def evaluate_places(bundle: Bundle, survey: Survey, track: bool = True) -> PlaceEvaluation:
    answers: Counter[tuple[str, str | None]] = Counter()
    check = LayoutCheck()
    for take in progress(survey.takes(), "evaluating"):
        if take.info.place:
            named = None
            for fix in check.replay(Engine(bundle, track=track), take.readings(), str(take)):
                named = fix.place or None
            answers[take.info.place, named] += 1
    if not answers:
        raise UserError(f"The bundle knows only named places, and no take of {survey.folder} has one.")
    return PlaceEvaluation(answers)
