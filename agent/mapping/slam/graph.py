"""The pose graph's variables, and the factors that need no loop closure.

The variables are each node's pose, each take's and each visit's biases, and each frame's level field, which
points north. Legs whose relative poses are known share a *frame*. A frame that anchors fix is a floor's.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from agent.mapping.slam.gaits import FOOT, WHEELS, Biases
from agent.mapping.slam.least_squares import Factors, Solution, solve
from agent.mapping.slam.legs import Leg
from models.site.poses import step_between, wrap

SCALE, CRAB, VEER, TURN_SCALE, DRIFT, GYROSCOPE_SCALE, OFFSET = range(7)
BIASES = len(Biases._fields)

WHEEL_TURN_RAD = 0.015  # a random walk, after a metre or a radian
STANDING_M_PER_S = 0.01  # counts as travel, so that no step is ever exact
COMPASS_UT, COMPASS_PERSISTS_M = 8.0, 5.0  # steel bends the field by this much, over about this far
ANCHOR_RAD = 0.4  # for each metre of an anchor's own error
PINNED = 1e-3
# Real errors persist for longer than the factors assume, so they are this much larger than the graph's own.
OVERCONFIDENCE = 1.5
# A noise is corrected by the survey's misfits, within these limits, as if this many had shown the old one.
NOISE_LIMITS, TRUST_IN_NOISE = (0.25, 4.0), 30.0


def as_complex(rows: np.ndarray) -> np.ndarray:
    return rows[..., 0] + 1j * rows[..., 1]


def as_rows(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


class PoseGraph:
    def __init__(self, legs: list[Leg]) -> None:
        self.legs = legs
        self.starts = np.cumsum([0, *(len(leg.t) for leg in legs)])
        self.leg = np.repeat(np.arange(len(legs)), np.diff(self.starts))  # of each node, as are the next
        self.t = np.concatenate([leg.t for leg in legs])
        self.reckoned = np.concatenate([leg.reckoned(leg.t) for leg in legs])
        self.travel_m = np.concatenate([np.interp(leg.t, leg.path.t, leg.travel_m) for leg in legs])
        self.field_ut = np.concatenate([leg.scenery.field_at(leg.t) for leg in legs])
        self.on_foot = np.array([leg.gait is FOOT for leg in legs])[self.leg]

        self.frame = np.arange(len(legs))  # of each leg
        self.grounded: dict[str, int] = {}  # each floor's frame
        self.adrift: dict[str, int] = {}  # that of each floor that anchors do not fix
        self.anchor_nodes = np.concatenate(
            [start + leg.t.searchsorted(leg.anchors.t) for start, leg in zip(self.starts, legs, strict=False)]
        )
        self.anchor_poses = np.concatenate([leg.anchors.pose for leg in legs])
        # A labelled take's labels count as anchors that are never doubted.
        self.is_label = np.array([leg.is_labelled for leg in legs])[self.leg[self.anchor_nodes]]
        self.is_believed = np.ones(len(self.anchor_nodes), bool)
        self.anchor_slack = np.ones(len(self.anchor_nodes))  # multiplies each one's error

        takes = {leg.take: leg for leg in legs}
        visits = {(leg.visit, leg.gait): leg for leg in legs}
        sets = {key: 3 * len(self.t) + BIASES * n for n, key in enumerate([*takes, *visits])}
        self.first_bias = np.array([sets[leg.take] for leg in legs])  # the column, for each leg
        self._norths = 3 * len(self.t) + BIASES * len(sets)
        self._priors = _bias_priors(
            [(sets[take], sets[leg.visit, leg.gait], leg.gait.of_take) for take, leg in takes.items()],
            [(sets[key], leg.gait.of_visit) for key, leg in visits.items()],
        )
        self.values = np.zeros(self._norths + 2 * len(legs))
        self.poses[:] = self.reckoned
        self._guess_norths()
        self.noise: dict[str, float] = defaultdict(lambda: 1.0)  # what multiplies each kind's stated noise
        self.solution: Solution

    @property
    def poses(self) -> np.ndarray:
        return self.values[: 3 * len(self.t)].reshape(-1, 3)

    @property
    def points(self) -> np.ndarray:
        """Each node's x + iy."""
        return as_complex(self.poses)

    @property
    def norths(self) -> np.ndarray:
        """(frames, 2) µT."""
        return self.values[self._norths :].reshape(-1, 2)

    @property
    def node_frame(self) -> np.ndarray:
        return self.frame[self.leg]

    @property
    def point_draws(self) -> np.ndarray:
        """(nodes, draws) plausible errors of each node's x + iy."""
        draws = self.solution.draws
        return draws[: 3 * len(self.t) : 3] + 1j * draws[1 : 3 * len(self.t) : 3]

    @property
    def sigma_m(self) -> np.ndarray:
        """Of each node's x and y."""
        return OVERCONFIDENCE * np.sqrt(np.mean(np.abs(self.point_draws) ** 2, axis=1) / 2)

    def is_grounded(self, frames: np.ndarray | int) -> np.ndarray:
        return np.isin(frames, list(self.grounded.values()))

    def floor_of(self, frame: int) -> str | None:
        floors = (self.legs[leg].floor for leg in np.flatnonzero(self.frame == frame))
        return next((floor for floor in floors if floor is not None), None)

    def of_gait(self, name: str, nodes: np.ndarray) -> np.ndarray:
        return np.where(self.on_foot[nodes], getattr(FOOT, name), getattr(WHEELS, name))

    def pose_columns(self, nodes: np.ndarray, count: int = 3) -> np.ndarray:
        return 3 * nodes[..., None] + np.arange(count)

    def bias_columns(self, nodes: np.ndarray, *which: int) -> np.ndarray:
        return self.first_bias[self.leg[nodes]][..., None] + np.array(which)

    def nearest_nodes(self, leg: int, t: np.ndarray) -> np.ndarray:
        own = self.legs[leg].t
        return self.starts[leg] + np.rint(np.interp(t, own, np.arange(len(own)))).astype(int)

    def move(self, frame: int, turn: complex, shift: complex, into: int) -> None:
        """Turn and shift a frame's legs, which then belong to another."""
        nodes = self.node_frame == frame
        self.poses[nodes, :2] = as_rows(turn * self.points[nodes] + shift)
        self.poses[nodes, 2] += np.angle(turn)
        if into == frame or not self.norths[into].any():
            self.norths[into] = as_rows(turn * as_complex(self.norths[frame]))
        self.frame[self.frame == frame] = into

    def optimise(self, closures: Mapping[str, Factors], steps: int = 4) -> None:
        own = self._motion()
        learnt = [kind for kind in own if len(own[kind].columns)]
        own |= self._priors | self._compass() | self._anchors() | {"gauge": self._gauge()}
        self.solution = solve({**own, **closures}, self.values, steps)
        self.values = self.solution.values
        for kind in learnt:  # variance components: the misfits seen, over those expected
            seen = np.minimum(self.solution.misfits[kind] ** 2, 16).sum() + TRUST_IN_NOISE
            expected = self.solution.redundancy[kind].sum() + TRUST_IN_NOISE
            self.noise[kind] = float(np.clip(self.noise[kind] * np.sqrt(seen / expected), *NOISE_LIMITS))

    @property
    def used_anchors(self) -> np.ndarray:
        return np.flatnonzero(self.is_believed & self.is_grounded(self.node_frame[self.anchor_nodes]))

    def _anchors(self) -> dict[str, Factors]:
        nodes, stated = self.anchor_nodes[self.used_anchors], self.anchor_poses[self.used_anchors]
        sigma_m = self.of_gait("anchor_m", nodes)[:, None]
        # A walker's labels give the direction of travel, which need not be the sensor's.
        faced = np.isfinite(stated[:, 2]) & ~(self.on_foot[nodes] & self.is_label[self.used_anchors])
        heading, sigma_rad = stated[faced, 2:], ANCHOR_RAD * sigma_m[faced]
        sigma_m = sigma_m * self.anchor_slack[self.used_anchors, None]
        return {
            "anchors": Factors(self.pose_columns(nodes, 2), lambda v: (v - stated[:, :2]) / sigma_m),
            "headings": Factors(3 * nodes[faced, None] + 2, lambda v: wrap(v - heading) / sigma_rad, 3.0),
        }

    def _gauge(self) -> Factors:
        """A frame that nothing fixes stays where it is."""
        frames, first_legs = np.unique(self.frame, return_index=True)
        nodes = self.starts[first_legs[~self.is_grounded(frames)]]
        held = self.poses[nodes]
        return Factors(self.pose_columns(nodes), lambda pose: (pose - held) / PINNED)

    def _motion(self) -> dict[str, Factors]:
        nodes = np.flatnonzero(np.diff(self.leg) == 0)
        turned = np.concatenate([leg.gyroscope_rad for leg in self.legs])
        felt = turned[nodes + 1] - turned[nodes]
        has_gyroscope, on_foot = np.isfinite(felt), self.on_foot[nodes]
        factors = {"wheels' turns": self._wheel_turns(nodes[~on_foot])}
        for gait, own in ((WHEELS, ~on_foot), (FOOT, on_foot)):
            kind = f"travel on {gait.name}"
            factors[kind] = self._travel(nodes[own], gait.travel_m * self.noise[kind])
            kind, own = f"gyroscope on {gait.name}", own & (has_gyroscope | on_foot)
            factors[kind] = self._gyroscope(
                nodes[own], np.nan_to_num(felt[own]), gait.gyroscope_rad * self.noise[kind]
            )
        return factors

    def _steps(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """To the next node: the reckoned step, its time, and the travel that its noise grows with."""
        elapsed_s = np.maximum(self.t[nodes + 1] - self.t[nodes], 0.01)
        travel_m = self.travel_m[nodes + 1] - self.travel_m[nodes] + STANDING_M_PER_S * (elapsed_s + 1)
        return step_between(self.reckoned[nodes], self.reckoned[nodes + 1]), elapsed_s, travel_m

    def _travel(self, nodes: np.ndarray, noise_m: float) -> Factors:
        steps, _, travel_m = self._steps(nodes)
        step, sigma = as_complex(steps), noise_m * np.sqrt(travel_m)

        def misfit(v: np.ndarray) -> np.ndarray:
            moved = (as_complex(v[:, 3:5]) - as_complex(v)) * np.exp(-1j * v[:, 2])
            return as_rows((moved * np.exp(v[:, 5] - 1j * v[:, 6]) - step) / sigma)

        columns = (
            self.pose_columns(nodes),
            self.pose_columns(nodes + 1, 2),
            self.bias_columns(nodes, SCALE, CRAB),
        )
        return Factors(np.hstack(columns), misfit)

    def _wheel_turns(self, nodes: np.ndarray) -> Factors:
        steps, _, travel_m = self._steps(nodes)
        turn = self.reckoned[nodes + 1, 2] - self.reckoned[nodes, 2]
        sigma = WHEEL_TURN_RAD * self.noise["wheels' turns"] * np.sqrt(travel_m + np.abs(turn))
        return self._turns(nodes, turn, sigma, (VEER, TURN_SCALE), steps[:, 0], outlier_at=4.0)  # wheels slip

    def _gyroscope(self, nodes: np.ndarray, turn: np.ndarray, noise_rad: float) -> Factors:
        _, elapsed_s, _ = self._steps(nodes)
        return self._turns(nodes, turn, noise_rad * np.sqrt(elapsed_s), (DRIFT, GYROSCOPE_SCALE), elapsed_s)

    def _turns(
        self,
        nodes: np.ndarray,
        turn: np.ndarray,
        sigma: np.ndarray,
        biases: tuple[int, int],
        exposure: np.ndarray,
        outlier_at: float = np.inf,
    ) -> Factors:
        """The first bias adds in proportion to `exposure`, and the second to the turn."""

        def misfit(v: np.ndarray) -> np.ndarray:
            # A scale multiplies the true motion: on the reading, it would shrink to hide the noise.
            return (((v[:, 1] - v[:, 0]) * (1 + v[:, 3]) + v[:, 2] * exposure - turn) / sigma)[:, None]

        columns = np.column_stack([3 * nodes + 2, 3 * nodes + 5, self.bias_columns(nodes, *biases)])
        return Factors(columns, misfit, outlier_at)

    def _compass(self) -> dict[str, Factors]:
        """On average the level field points north. Turns then show the magnetometer's offset too."""
        metre = np.floor(self.travel_m)
        is_first = (np.diff(metre, prepend=-1) != 0) | (np.diff(self.leg, prepend=-1) != 0)
        nodes = np.flatnonzero(is_first & np.isfinite(self.field_ut[:, 0]))
        level = as_complex(self.field_ut[nodes])
        sigma = COMPASS_UT * np.sqrt(COMPASS_PERSISTS_M)

        def misfit(v: np.ndarray) -> np.ndarray:
            # In the body's frame: in the site's, a smaller field would always fit better.
            return as_rows(
                (level - as_complex(v[:, 1:3]) - as_complex(v[:, 3:]) * np.exp(-1j * v[:, 0])) / sigma
            )

        north = self._norths + 2 * self.node_frame[nodes, None] + np.arange(2)
        columns = np.column_stack([3 * nodes + 2, self.bias_columns(nodes, OFFSET, OFFSET + 1), north])
        return {"compass": Factors(columns, misfit, outlier_at=1.0)}

    def _guess_norths(self) -> None:
        for number in range(len(self.legs)):
            nodes = slice(*self.starts[number : number + 2])
            level = as_complex(self.field_ut[nodes]) * np.exp(1j * self.poses[nodes, 2])
            if np.isfinite(level).any():
                self.norths[number] = as_rows(np.nanmean(level))


def _bias_priors(
    takes: list[tuple[int, int, Biases]], visits: list[tuple[int, Biases]]
) -> dict[str, Factors]:
    """A take's biases lie near its visit's, and those near zero. Each set is named by its first column."""
    each = np.arange(BIASES)
    take_sigma, visit_sigma = (np.ravel([row[-1] for row in rows])[:, None] for rows in (takes, visits))
    pairs = np.concatenate([np.column_stack([take + each, visit + each]) for take, visit, _ in takes])
    singles = np.concatenate([visit + each for visit, _ in visits])[:, None]
    return {
        "takes' biases": Factors(pairs, lambda v: (v[:, :1] - v[:, 1:]) / take_sigma, outlier_at=4.0),
        "visits' biases": Factors(singles, lambda v: v / visit_sigma),
    }
