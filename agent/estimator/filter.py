"""The particle filter.

Evidence is a likelihood ratio against "anywhere on the site", so hypotheses drawn afresh from it weigh 1 on
average. Every update lets such newcomers in with a small prior: the chance that the body was carried off.
A track that keeps fitting outweighs them; one that stops fitting is overtaken, with no rule of its own.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numba
import numpy as np

from agent.estimator.cloud import Cloud
from agent.estimator.estimate import Estimate, estimate
from agent.estimator.motion import Drive, Walk, any_velocity
from agent.estimator.walls import passing_ratio
from models.motion import MotionModel
from models.senses.evidence import Bounds
from models.senses.sense import Evidence, Sense
from models.site.plan import Plan
from models.site.poses import all_after

MIN_SEARCH_PARTICLES, MAX_SEARCH_PARTICLES = 3000, 60_000
LEAST_DENSITY = 100  # particles for each m² in doubt
HELPED_SEARCH_SHARE = 0.25  # a second sense narrows the search that one needs alone
NEWCOMER_SHARE = 0.1  # of the particles
UNSEEN = 1e-5  # newcomers that would weigh less than this against the track, by every sense, are not drawn
RIVAL_SHARE = 0.15  # of the particles, kept for whatever lies outside the strongest hypothesis
# Senses have no map this far outside the survey, and the body is unlikely to be there.
SITE_MARGIN_M = 2.0
OFF_SITE_RATIO = 0.5


@dataclass(frozen=True)
class Clue:
    """Evidence, and how the tracker is to use it."""

    evidence: Evidence
    sense: int | None = None  # whose memory it keeps
    weight: float = 1.0  # 0 only measures its support


class ParticleFilter:
    def __init__(
        self,
        motion: MotionModel,
        site: Bounds,
        senses: list[Sense],
        plan: Plan | None = None,
    ) -> None:
        self._walled = plan if plan and plan.walls is not None else None
        self._motion = motion
        self._corners = np.array([[site.x0, site.y0], [site.x1, site.y1]], float)
        self._corners += [[-SITE_MARGIN_M], [SITE_MARGIN_M]]
        memories = [sense.first_memory for sense in senses]
        self._first_memory = np.concatenate([np.empty(0), *memories])
        self._columns = [slice(*ends) for ends in pairwise(accumulate(map(len, memories), initial=0))]
        self._site_area = site.area
        self.speaking = senses  # those whose needs set the number of particles
        self._rng = np.random.default_rng(0)
        self._at_stop: Cloud | None = None
        self.cloud: Cloud | None = None
        self.estimate: Estimate | None = None

    def take_over(self, previous: "ParticleFilter", senses_there: list[int | None]) -> None:
        """Adopt another filter's belief, with the memory of each of our senses that it has too."""
        if previous.cloud is None:
            return
        self.cloud, self.estimate = previous.cloud.copy(), previous.estimate
        self.cloud.memory = np.tile(self._first_memory, (len(self.cloud), 1))
        for ours, there in zip(self._columns, senses_there, strict=True):
            if there is not None:
                theirs = previous.cloud.memory[:, previous._columns[there]]
                if theirs.shape[1] == ours.stop - ours.start:
                    self.cloud.memory[:, ours] = theirs

    def move(self, motion: Drive | Walk, clues: list[Clue], carried_off: float) -> list[float]:
        """Move, and multiply the clues in. Returns each one's log ratio for the belief before it."""
        if self.cloud is not None:
            self.cloud = self._resampled(self.cloud) if clues else self.cloud
            before = self.cloud.pose.copy()
            motion.apply(self.cloud, self._motion, self._rng)
            if self._walled:
                self.cloud.weight *= passing_ratio(self._walled, before[:, :2], self.cloud.pose[:, :2])
        return self._update(self.cloud, clues, carried_off, motion, self._rng)

    def mean_memory(self, sense: int) -> np.ndarray:
        assert self.cloud is not None
        return self.cloud.weight.dot(self.cloud.memory)[self._columns[sense]]

    def stop(self) -> None:
        """Keep the present belief as the prior of every `stand` that follows."""
        self._at_stop = self.cloud

    def stand(self, clues: list[Clue], carried_off: float) -> list[float]:
        """Apply the clues to the belief held when the body stopped, so that no reading counts twice."""
        # The same draws each time, so that only new readings move the estimate.
        return self._update(
            self._at_stop and self._at_stop.copy(), clues, carried_off, None, np.random.default_rng(0)
        )

    def _update(
        self,
        cloud: Cloud | None,
        clues: list[Clue],
        carried_off: float,
        motion: Drive | Walk | None,
        rng: np.random.Generator,
    ) -> list[float]:
        support = [0.0] * len(clues)
        parts, sources = [], [clue for clue in clues if clue.weight > 0]
        if cloud is not None:
            support = self._weigh(cloud, clues, motion)
            cloud.weight *= 1 - carried_off
            parts.append(cloud)
            if clues and math.log(carried_off or UNSEEN) - min(support) < math.log(UNSEEN):
                sources = []
        for source in sources:
            count = self._needed(None) if cloud is None else self._newcomers_needed(carried_off)
            newcomers = self._draw(source, max(count // len(sources), 1), motion, rng)
            newcomers.weight *= carried_off / len(sources)
            self._weigh(newcomers, sources, motion, drawn_from=source)
            parts.append(newcomers)
        if parts:
            self.cloud = Cloud.join(parts) if len(parts) > 1 else parts[0]
            self.cloud.weight /= self.cloud.weight.sum()
            self.estimate = estimate(self.cloud)
        return support

    def _weigh(
        self, cloud: Cloud, clues: list[Clue], motion: Drive | Walk | None, drawn_from: Clue | None = None
    ) -> list[float]:
        support, prior = [], cloud.weight
        for clue in clues:
            evidence = clue.evidence
            memory = cloud.memory[:, :0] if clue.sense is None else cloud.memory[:, self._columns[clue.sense]]
            if clue is drawn_from and not memory.size:
                continue
            to_sensor = (evidence.mount.x, evidence.mount.y, 0.0)
            if motion:
                poses = motion.shift(cloud.pose, cloud.velocity, motion.now, evidence.t, to_sensor)
            else:
                poses = all_after(cloud.pose, to_sensor)
            log_ratio = evidence.log_ratio(poses, memory if clue.weight else memory.copy())
            if clue is not drawn_from:
                ratio = np.exp(log_ratio)
                support.append(math.log(prior.dot(ratio)))
                cloud.weight = cloud.weight * (ratio if clue.weight == 1 else ratio**clue.weight)
        if clues and drawn_from is None:
            _doubt_outside(self._corners, cloud.pose, cloud.weight)
        return support

    def _draw(self, clue: Clue, count: int, motion: Drive | Walk | None, rng: np.random.Generator) -> Cloud:
        evidence = clue.evidence
        poses = evidence.propose(count, rng)
        poses[:, 2] = np.where(np.isnan(poses[:, 2]), rng.uniform(-np.pi, np.pi, count), poses[:, 2])
        poses = all_after(poses, (-evidence.mount.x, -evidence.mount.y, 0.0))
        velocity = (
            np.zeros((count, 2)) if isinstance(motion, Drive) else any_velocity(count, self._motion, rng)
        )
        if motion:
            poses = motion.shift(poses, velocity, evidence.t, motion.now)
        return Cloud(poses, velocity, self._first_memory[None].repeat(count, 0), np.full(count, 1 / count))

    def _needed(self, estimate: Estimate | None) -> int:
        """Particles in proportion to the area still in doubt."""
        share = HELPED_SEARCH_SHARE if len(self.speaking) > 1 else 1
        density = share * max((sense.search_density for sense in self.speaking), default=0)
        fewest = max((sense.tracking_particles for sense in self.speaking), default=Sense.tracking_particles)
        most = min(max(density * self._site_area, MIN_SEARCH_PARTICLES), share * MAX_SEARCH_PARTICLES)
        area = math.pi * estimate.radius95**2 if estimate else math.inf
        return int(min(fewest + max(density, LEAST_DENSITY) * area, most))

    def _newcomers_needed(self, carried_off: float) -> int:
        return int(max(NEWCOMER_SHARE, carried_off) * self._needed(self.estimate))

    def _resampled(self, cloud: Cloud) -> Cloud:
        assert self.estimate is not None
        count, strongest = self._needed(self.estimate), self.estimate.in_strongest
        rivals = int(count * min(max(1 - self.estimate.hypotheses[0].probability, RIVAL_SHARE), 0.95))
        return cloud.resampled(strongest, count - rivals, rivals, self._rng)


@numba.njit(cache=True)
def _doubt_outside(corners: np.ndarray, pose: np.ndarray, weight: np.ndarray) -> None:
    for i in range(len(weight)):
        if not (
            corners[0, 0] <= pose[i, 0] <= corners[1, 0] and corners[0, 1] <= pose[i, 1] <= corners[1, 1]
        ):
            weight[i] *= OFF_SITE_RATIO
