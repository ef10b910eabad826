"""Bundles of single senses, fitted and run in memory."""

from dataclasses import replace

from agent.estimator.engine import Engine
from agent.estimator.replay import in_chunks, replay
from agent.mapping.evaluation.scoring import score
from agent.mapping.training import site_of
from models.training.job import Job


def bundle_of(takes, *trainers):
    site, takes = site_of(takes, "test", False, "wayfix", Job(), {})
    return site.with_senses([model for trainer in trainers for model in trainer.fit(takes, Job())])


def fixes_of(bundle, take):
    return list(replay(Engine(bundle), in_chunks(take.readings)))


def scores_of(bundle, take, settle_s):
    return score(take, fixes_of(bundle, take), bundle.card, settle_s)


def changed(take, kind, change):
    return replace(take, readings=[change(r) if isinstance(r, kind) else r for r in take.readings])
