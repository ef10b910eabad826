"""Bundles of single senses, fitted and run in memory."""

from dataclasses import replace

import numpy as np
from models.senses.evidence import Bounds

from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from agent.mapping.evaluation.scoring import score
from models.bundle import Bundle, Card
from models.training.job import Job
from models.training.motion import fit_motion


def bundle_of(takes, *trainers):
    positions = np.concatenate([take.positions for take in takes])
    card = Card(
        method="wayfix",
        seed=0,
        frame="test",
        bounds=Bounds.around(positions),
        centre=tuple(positions.mean(axis=0)),
        motion=fit_motion(takes),
    )
    return Bundle(card, [trainer.fit(takes, Job()) for trainer in trainers])


def fixes_of(bundle, take):
    return list(replay(Engine(bundle), in_chunks(take.readings)))


def scores_of(bundle, take, settle_s):
    return score(take, fixes_of(bundle, take), bundle.card.centre, settle_s)


def changed(take, kind, change):
    return replace(take, readings=[change(r) if isinstance(r, kind) else r for r in take.readings])
