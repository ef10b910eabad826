"""What the original survey says of an adapted bundle."""

import numpy as np
from msgspec.structs import replace as replace_fields

from agent.mapping import validation
from agent.mapping.evaluation.scoring import Scores
from agent.mapping.training import Trained, held_out_trials
from agent.mapping.validation import Trial
from agent.progress import progress
from models.bundle import Bundle, Card
from models.training.job import Job

MOST_LOSS = 0.05  # of the mean error, beyond what chance explains


def harm_at_home(old: Bundle, new: Trained, weights: dict[str, float], job: Job) -> str | None:
    before, after = _held_out(new, weights, job) or _on_own_takes(old, new)
    takes = np.intersect1d(before.take, after.take)
    if not len(takes):
        return None
    errors_m = np.array([[own.error[own.take == take].mean() for own in (before, after)] for take in takes])
    (old_m, new_m), chance_m = errors_m.mean(axis=0), np.diff(errors_m).std() / np.sqrt(len(takes))
    if new_m - old_m <= MOST_LOSS * old_m + validation.MIN_GAIN_M + min(2 * chance_m, old_m):
        return None
    return f"the error on the original survey would rise from {old_m:.3f} m to {new_m:.3f} m"


def with_narrower_radius(new: Trained, parent: Card) -> Card:
    """The survey's takes grow stale beside a fresh map, so a wider radius on them would only measure that."""
    card, radii_m = new.bundle.card, new.held_out.scores.radius95 if new.held_out else np.empty(0)
    if not np.isfinite(radii_m).any():
        return card
    usual_m = np.nanmedian(radii_m)
    if (
        parent.radius_scale * (usual_m - card.radius_margin_m) / card.radius_scale + parent.radius_margin_m
        > usual_m
    ):
        return card
    return replace_fields(card, radius_scale=parent.radius_scale, radius_margin_m=parent.radius_margin_m)


def _held_out(new: Trained, weights: dict[str, float], job: Job) -> tuple[Scores, Scores] | None:
    """The same parts of the survey held out, without and with the new takes."""
    if new.held_out is None:
        return None
    trials, baselines = held_out_trials(new.bundle, new.parts, [], job)
    judged = validation.judge([t.weighted(weights) for t in trials], new.parts, baselines, new.bundle.card)
    return judged and (judged[0].scores, new.held_out.scores)


def _on_own_takes(old: Bundle, new: Trained) -> tuple[Scores, Scores]:
    """For a survey that passes few places twice. It flatters both bundles, but shows a spoilt map."""
    card = new.bundle.card
    takes = list(map(card.atlas.take_back, new.recordings))
    takes = takes[:: max(round(validation.amount(takes, card)), 1)]
    before, after = (
        Scores.join(Trial(bundle, t, validation.settling_s(t)).scores() for t in progress(takes, "checking"))
        for bundle in (old, new.bundle)
    )
    return before, after
