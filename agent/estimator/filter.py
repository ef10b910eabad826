"""The Bayes filter (Thrun, Burgard and Fox, Probabilistic Robotics, 4.3 and 8.3).

A particle's likelihood is relative to "somewhere unsurveyed". The weight that lies "anywhere on the site"
becomes particles when a measurement says where, so a search and a recovery are ordinary updates.
"""

import math

import numpy as np

from agent.estimator.belief import BIASES, HEADING, VELOCITY, Belief, Columns
from agent.estimator.constants import (
    CARRIED_OFF_PER_S,
    FEWEST_SEARCHING,
    HINTED,
    KEPT_SHARE,
    LEAVES_PER_S,
    MOST_SEARCHING,
    NEGLIGIBLE,
    NEWCOMER_SHARE,
    OUTLIER,
    PASSES_PER_S,
    RETURNS_PER_S,
    RIVAL_SHARE,
    STILL_ON_STAIRS,
    STRAYS,
    THROUGH_WALL,
    UNSEEN_RAD_PER_M,
)
from agent.estimator.estimate import Estimate
from agent.estimator.modes import relaxed
from agent.estimator.motion import Move, Reckoned, any_velocity
from agent.estimator.pool import Observation
from models.motion import MotionModel
from models.senses.sense import Measurement, Sense
from models.senses.shapes import Spread
from models.site.grid import draw_in_proportion
from models.site.poses import NO_STEP, all_after
from models.site.prior import UNTRODDEN, Site


class ParticleFilter:
    def __init__(self, motion: MotionModel, site: Site, senses: list[Sense]) -> None:
        self._motion, self._site, self._senses = motion, site, senses
        self.columns = Columns(senses)
        self.belief = Belief.prior(self.columns)
        self.rng = np.random.default_rng(0)
        self.speaking = senses  # those whose needs set the number of particles
        self._count = 0  # as of the last resampling
        self.compass: Measurement | None = None  # a recent one that may tell newcomers their heading

    def predict(self, move: Move) -> None:
        belief, site = self.belief, self._site
        belief.carry_off(-math.expm1(-CARRIED_OFF_PER_S * move.elapsed_s))
        leaves, returns = (-math.expm1(-rate * move.elapsed_s) for rate in (LEAVES_PER_S, RETURNS_PER_S))
        unsurveyed = belief.unsurveyed
        belief.scale(1 - leaves)
        belief.anywhere += returns * unsurveyed
        belief.unsurveyed += leaves - returns * unsurveyed
        if not len(belief):
            return
        before = belief.particles[:, :2].copy()
        move.apply(belief.particles, self.rng)
        if site.walls:
            belief.weight[site.walls.stop(before, belief.particles[:, :2])] *= THROUGH_WALL
        if site.are_stairs.any():
            self._keep_on_stairs(before)
        is_driving = isinstance(move, Reckoned) and not move.is_on_foot
        self.pass_floors(-math.expm1(-PASSES_PER_S * move.elapsed_s), is_driving)
        self._keep_to_paths(move.travel_m / (STRAYS * site.straying.usual_m))
        belief.normalise()

    def _keep_on_stairs(self, before: np.ndarray) -> None:
        """Flights are long and fold back, so steps that seem to leave the stairs may still be on them."""
        particles, site = self.belief.particles, self._site
        leaving = site.at_passages(before) & ~site.at_passages(particles) & site.are_stairs
        rows, ways = (leaving & (self.rng.random(leaving.shape) < STILL_ON_STAIRS)).nonzero()
        particles[rows, :2] = self._scattered(site.entrances[ways])

    def _scattered(self, points: np.ndarray) -> np.ndarray:
        """On stairs, steps say little about where they lead."""
        scatter = self.rng.standard_normal(points.shape)
        return points + scatter * ~self._site.walls.hold(points + scatter)[:, None]

    def _keep_to_paths(self, exponent: float) -> None:
        """Within the survey's reach its paths are likelier. Beyond, a body is somewhere unsurveyed."""
        belief, trodden = self.belief, self._site.trodden(self.belief.particles)
        is_within, total = trodden > 0, float(belief.weight.sum())
        kept = total - float(belief.weight @ ~is_within) * (1 - UNTRODDEN**exponent)
        belief.weight *= np.maximum(trodden, UNTRODDEN**2 + UNTRODDEN * is_within) ** exponent
        belief.weight *= kept / (float(belief.weight.sum()) or 1.0)
        belief.unsurveyed += total - kept

    def nudge(self, chance: float, spread_m: float) -> None:
        """With this chance, the body has made a move that dead reckoning missed."""
        belief, count = self.belief, int(NEWCOMER_SHARE * len(self.belief)) + 1
        if not (total := float(belief.weight.sum())):
            return
        poses = belief.particles[draw_in_proportion(belief.weight, count, self.rng), :3]
        poses += spread_m * self.rng.standard_normal((count, 3)) * (1, 1, UNSEEN_RAD_PER_M)
        if len(poses := poses[~self._site.walls.hold(poses)]):
            belief.weight *= 1 - chance
            belief.add(self._newborn(poses), np.full(len(poses), chance * total / len(poses)))

    def pass_floors(self, chance: float, is_driving: bool = False) -> None:
        """With this chance, each particle at stairs or a lift comes out at their other end."""
        if not (self._site.passages and len(self.belief)):
            return
        particles, rng = self.belief.particles, self.rng
        trying = np.flatnonzero(rng.random(len(particles)) < chance)
        at_passages = self._site.at_passages(particles[trying])
        if not at_passages.any():
            return
        at_passages &= [not (is_driving and passage.is_ride) for passage in self._site.passages]
        way = np.where(
            at_passages.any(axis=1), (at_passages * rng.random(at_passages.shape)).argmax(axis=1), -1
        )
        for number in np.unique(way[way >= 0]).tolist():
            passage, rows = self._site.passages[number], trying[way == number]
            if passage.is_lift:  # it keeps the body's place in the car
                offset = (particles[rows, :2] - passage.start) @ (1, 1j) * np.exp(1j * passage.turn_rad)
                particles[rows, :2] = np.column_stack([offset.real, offset.imag]) + passage.end
            else:
                particles[rows, :2] = self._scattered(np.tile(passage.end, (len(rows), 1)))
            particles[rows, HEADING] += passage.turn_rad

    def hint(self, guesses: list[Spread], heading: float | None) -> None:
        poses = np.concatenate([guess.propose(FEWEST_SEARCHING, self.rng) for guess in guesses])
        poses = poses[~self._site.walls.hold(poses)]
        if heading is not None:  # it may have been turned since
            poses[np.arange(len(poses)) % 4 > 0, HEADING] = heading
        if len(self.belief) > MOST_SEARCHING:
            self.belief.resample(np.ones(len(self.belief), bool), MOST_SEARCHING // 2, 0, self.rng)
        if len(poses):
            self.belief.scale(1 - HINTED)
            self.belief.add(self._newborn(poses), np.full(len(poses), HINTED / len(poses)))

    def update(
        self, observation: Observation, move: Move | None, now: float, may_propose: bool = True
    ) -> None:
        """weight ← weight · (failed + (1 − failed) · (likelihood + OUTLIER) ^ exponent)"""
        number, measurement, exponent, _, elapsed_s = observation
        if not exponent:
            return
        belief, failure, column = self.belief, self._senses[number].failure, self.columns.failed[number]
        failed = relaxed(belief.particles[:, column], failure.begins_per_s, failure.ends_per_s, elapsed_s)
        before = belief.weight * (1 - failed)
        after = before * self._tempered(observation, belief.particles, move, now)
        broken = belief.weight * failed

        # Of the weight that lies anywhere, all that outliers do not explain becomes newcomers.
        anywhere_before = belief.anywhere * (1 - failure.prior)
        anywhere_after = anywhere_before
        if may_propose and (
            count := self._newcomers_needed(float(after.sum() + NEWCOMER_SHARE * broken.sum()))
        ):
            anywhere_after *= OUTLIER**exponent
            newcomers, weight = self._draw(observation, count, move, now)
            belief.particles = np.concatenate([belief.particles, newcomers])
            after, broken = (
                np.append(after, anywhere_before * weight),
                np.append(broken, np.zeros(len(weight))),
            )

        odds = (float(after.sum()) + anywhere_after) / (float(before.sum()) + anywhere_before + 1e-300)
        discount = min((measurement.most_odds + OUTLIER) ** exponent / (odds or 1.0), 1.0)
        belief.weight = broken + discount * after
        belief.particles[:, column] = broken / (belief.weight + 1e-300)
        belief.anywhere += discount * anywhere_after - anywhere_before
        belief.normalise()

    def _tempered(
        self, observation: Observation, particles: np.ndarray, move: Move | None, now: float
    ) -> np.ndarray:
        if not len(particles):
            return np.empty(0)
        to_sensor = (float(observation.measurement.mount.x), float(observation.measurement.mount.y), 0.0)
        poses = (
            move.shift(particles, now, observation.t, to_sensor) if move else all_after(particles, to_sensor)
        )
        return self._likelihood(observation, poses, particles)

    def _likelihood(self, observation: Observation, poses: np.ndarray, particles: np.ndarray) -> np.ndarray:
        memory, exponent = particles[:, self.columns.memory[observation.sense]], observation.exponent
        likelihood = np.exp(observation.measurement.log_likelihood(poses, memory, exponent)) + OUTLIER
        return likelihood if exponent == 1 else likelihood**exponent

    def _draw(
        self, observation: Observation, count: int, move: Move | None, now: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Importance sampling. Tempering widens a likelihood, so then some of the draws follow the prior."""
        measurement, exponent, site = observation.measurement, observation.exponent, self._site
        from_prior = int(count * max(1 - exponent, 0.0) / 2)
        poses = np.concatenate(
            [measurement.propose(count - from_prior, self.rng), site.draw(from_prior, self.rng)]
        )
        prior = site.density(poses)
        poses, prior = poses[prior > 0], prior[prior > 0]
        if len(poses) < 2:
            return self.belief.particles[:0], np.empty(0)
        particles = self._newborn(poses, None if measurement.uses_heading else self.compass)
        poses = all_after(particles, NO_STEP)
        drawn = (count - from_prior) * measurement.proposal_density(poses) + from_prior * site.draw_density(
            poses
        )
        explained = self._likelihood(observation, poses, particles) - OUTLIER**exponent
        weight = measurement.route_gain * prior * explained / np.maximum(drawn, 1e-12)
        particles[:, :3] = all_after(
            particles, (-float(measurement.mount.x), -float(measurement.mount.y), 0.0)
        )
        if move:
            particles[:, :3] = move.shift(particles, observation.t, now, NO_STEP)
        return particles, weight.clip(0)

    def _newborn(self, poses: np.ndarray, compass: Measurement | None = None) -> np.ndarray:
        particles = self.columns.first_row[None].repeat(len(poses), 0)
        facing = compass.headings(poses, self.rng) if compass else self.rng.uniform(-np.pi, np.pi, len(poses))
        particles[:, :2], particles[:, HEADING] = (
            poses[:, :2],
            np.where(np.isnan(poses[:, 2]), facing, poses[:, 2]),
        )
        particles[:, BIASES] = self.rng.standard_normal((len(poses), 3))
        particles[:, VELOCITY] = any_velocity(len(poses), self._motion, self.rng)
        for sense, memory in zip(self._senses, self.columns.memory, strict=True):
            if not sense.locates and self.belief.weight.any():  # a barometer keeps its offset, wherever it is
                parents = self.rng.permutation(draw_in_proportion(self.belief.weight, len(poses), self.rng))
                particles[:, memory] = self.belief.particles[parents, memory]
        return particles

    def resample(self, estimate: Estimate) -> None:
        # Each further hypothesis, such as the same place on another floor, needs particles of its own.
        count = self._needed(math.pi * estimate.radius95**2, 1 / max(estimate.floor_probability, 0.1) ** 2)
        count = self._count = max(count, int(KEPT_SHARE * self._count))
        rivals = int(count * min(max(1 - estimate.hypotheses[0].probability, RIVAL_SHARE), 1 - RIVAL_SHARE))
        # A newcomer beside the track is a rival too. Among the track's own particles it would be lost.
        belief = self.belief
        leading = estimate.in_strongest & (belief.weight > OUTLIER * belief.weight.mean())
        # Particles whose senses have all failed must not crowd out those that a search still tries.
        columns = [
            c
            for c, s in zip(self.columns.failed, self._senses, strict=True)
            if s.locates and s in self.speaking
        ]
        is_blind = belief.particles[:, columns].min(axis=1, initial=1.0) > 0.9
        if belief.weight @ is_blind > belief.weight.sum() / 2:
            leading, rivals = is_blind, count // 2
        belief.resample(leading, count - rivals, rivals, self.rng)

    def _needed(self, area_in_doubt: float, floors: float = 1.0) -> int:
        """A second sensor narrows the search that one would need alone."""
        senses = [sense for sense in self.speaking if sense.locates] or self._senses
        help_ = 0.25 if len({sense.sensors for sense in senses}) > 1 else 1.0
        density = help_ * max(sense.search_density for sense in senses)
        most = min(max(density * self._site.area, FEWEST_SEARCHING), help_ * MOST_SEARCHING)
        return int(
            min(floors * (max(sense.tracking_particles for sense in senses) + density * area_in_doubt), most)
        )

    def _newcomers_needed(self, tracked: float) -> int:
        share = self.belief.anywhere / (self.belief.anywhere + tracked + 1e-300)
        if share < NEGLIGIBLE:
            return 0
        return int(
            max(
                share * self._needed(math.inf), NEWCOMER_SHARE * min(len(self.belief), self._needed(math.inf))
            )
        )
