"""Does surveying where the report suggests cut the error more than as many random points? Simulated.

Each site gets a thin survey of random standing points. The report of its training suggests more, and
every enlarged survey is scored on fresh points from a later visit, which the report never saw.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import sem

from agent.config import Stream
from agent.mapping.evaluation import score_take
from agent.mapping.evaluation.scoring import Scores
from agent.mapping.report.findings import of_training
from agent.mapping.training import Trained, train_recordings
from agent.survey.plan_files import read_ros_map
from agent.survey.store import Survey
from agent.survey.take import Take, TakeInfo
from firmware_bridge.simulator.paths import stand
from firmware_bridge.simulator.plan import ros_map
from firmware_bridge.simulator.rig import Rig
from firmware_bridge.simulator.site import TEST_VISIT, Site
from models.recording import Recording
from models.site.plan import Plan
from models.site.surveyed import clearance_m
from models.training.job import Job

AREA_M2 = 100
SURVEY_POINTS, TEST_POINTS, RANDOM_DRAWS = 15, 100, 4
VISITS = (0, 1)
TAKE_S = 10.0


class Trial:
    def __init__(self, seed: int, sensors: list[str], folder: Path) -> None:
        self.site, self.sensors, self.rng = Site(seed, AREA_M2), sensors, np.random.default_rng(seed)
        for name, content in ros_map(self.site).items():
            (folder / name).write_bytes(content)
        self.plan: Plan = read_ros_map(folder / "map.yaml")
        self.scratch = Survey.create(folder / "takes")

    def random_points(self, count: int) -> np.ndarray:
        points = self.rng.uniform(self.site.bounds[:2], self.site.bounds[2:], (10 * count, 2))
        return points[clearance_m(self.plan, points) > 0.25][:count]

    def record(self, points: np.ndarray, visits: tuple[int, ...] = VISITS) -> list[Recording]:
        return [self._stand(x, y, visit) for visit in visits for x, y in points.tolist()]

    def _stand(self, x: float, y: float, visit: int) -> Recording:
        number = self.scratch.next_number()
        info = TakeInfo(str(visit), str(number), (x, y), simulated=True)
        rig = Rig(self.site, visit, stand(x, y, 0.0, TAKE_S), self.sensors, take=number)
        with self.scratch.write_take(info) as writer:
            for stream, chunk in rig.advance(TAKE_S):
                writer.write(Stream(*stream), chunk)
        return Take.open(writer.path).load()

    def train(self, takes: list[Recording]) -> Trained:
        return train_recordings(takes, self.site.frame, True, "wayfix", Job(), {"": self.plan})

    def mean_errors_m(self) -> list[float]:
        """Before; with the suggested points; with random ones."""
        survey = self.record(self.random_points(SURVEY_POINTS))
        test = self.record(self.random_points(TEST_POINTS), (TEST_VISIT,))

        def error_m(trained: Trained) -> float:
            return float(Scores.join(score_take(trained.bundle, take, 0) for take in test).error.mean())

        first = self.train(survey)
        suggested = np.array(
            [place.spot[:2] for place in of_training(first, self.scratch, Job()).suggestions]
        )
        choices = [suggested, *(self.random_points(len(suggested)) for _ in range(RANDOM_DRAWS))]
        advised, *chance = (error_m(self.train(survey + self.record(points))) for points in choices)
        return [error_m(first), advised, float(np.mean(chance))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10, 22))
    parser.add_argument("--sensors", default="rssi")
    arguments = parser.parse_args()
    print(f"{'simulated mean error, m':<24}{'before':>10}{'suggested':>10}{'random':>10}")
    rows = []
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(Trial(seed, arguments.sensors.split(","), Path(folder)).mean_errors_m())
        print(f"{f'site {seed}':<24}", *(f"{error:10.3f}" for error in rows[-1]), sep="", flush=True)
    print(f"{'mean':<24}", *(f"{error:10.3f}" for error in np.mean(rows, axis=0)), sep="")
    gains_m = np.array([chance - advised for _, advised, chance in rows])
    print(
        f"The advice won on {(gains_m > 0).sum()} of {len(rows)} sites, by {gains_m.mean():.3f} m on average "
        f"(standard error {sem(gains_m):.3f} m)."
    )


if __name__ == "__main__":
    main()
