"""Bundles from moved labels, and probation on a recording's clock."""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as replace_fields

from agent.estimator.engine import Engine
from agent.mapping.training import load_labelled, site_of
from agent.survey.store import Survey
from agent.updates.probation import Probation
from models.bundle import MARKS
from models.bundle_file import pack
from models.training.job import Job
from models.training.methods import method_named


def moved(shift_m=0j, turn_deg=0.0):
    """Changes takes' labels. It turns them about their middle, which moves them least."""

    def change(takes):
        middle, turn = np.concatenate([t.positions for t in takes]).mean(0) @ (1, 1j), np.radians(turn_deg)
        changed = []
        for take in takes:
            points = (take.positions @ (1, 1j) - middle) * np.exp(1j * turn) + middle + shift_m
            pose = np.column_stack([points.real, points.imag, take.truth.pose[:, 2] + turn])
            changed.append(replace(take, truth=replace(take.truth, pose=pose)))
        return changed

    return change


def swapped(takes):
    return [
        replace(take, floor=None, truth=replace(take.truth, floor=np.where(take.floors == "F1", "F2", "F1")))
        for take in takes
    ]


def refitted(survey, like, change):
    """The bytes of a bundle from changed labels, with the calibration of `like`, which takes long to find."""
    takes = change(load_labelled(Survey.open(survey))[0])
    site, takes = site_of(takes, like.card.frame, True, "wayfix", Job(), {})
    site.card = replace_fields(
        site.card, radius_scale=like.card.radius_scale, radius_margin_m=like.card.radius_margin_m
    )
    return pack(site.with_senses(method_named("wayfix").fit(takes, Job())))


def unmarked(bundle):
    """As if it came from another survey, so that only its track can give it away."""
    return replace(bundle, arrays={name: array for name, array in bundle.arrays.items() if name != MARKS})


class Swapping:
    """An engine for `replay`, to which a new bundle comes after `swap_tick` fixes."""

    def __init__(self, old, new, swap_tick, probation_s, frame_moved=False):
        self.old, self.new, self.trial = Engine(old), Engine(new), None
        self.swap_tick, self._terms = swap_tick, (probation_s, frame_moved)
        self.ticks, self.earlier = 0, None  # the judgement of earlier takes, to go on with

    def __getattr__(self, name):
        return getattr(self.trial or self.old, name)

    def fix(self, now):
        if self.ticks == self.swap_tick:
            self.trial = Probation(self.old, self.new, *self._terms)
            self.trial.judgement = self.earlier or self.trial.judgement
            self.trial.take_over(self.old)
        self.ticks += 1
        return (self.trial or self.old).fix(now)
