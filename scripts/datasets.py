"""The sets that accuracy is measured on, and making them into surveys in a work folder."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from scripts.benchmarks.timing import DATA


@dataclass(frozen=True)
class Dataset:
    """Manifests are named within the data folder, without `.csv`. The simulator makes those in SIMULATED."""

    name: str
    survey: str
    test: str
    settle_s: float = 5.0
    unlabelled: str | None = None
    is_smoothed: bool = False  # as well as live


BUILDINGS = [
    Dataset("mall/F1", "mall/F1-survey", "mall/F1-test"),
    Dataset("mall", "mall/survey", "mall/test"),
    Dataset("museum", "museum/survey", "museum/test", is_smoothed=True),
    Dataset("museum/stairs", "museum/survey", "museum/stairs-test"),
    Dataset("museum/one-phone", "museum/one-phone-survey", "museum/test"),
    Dataset("campus", "campus/survey", "campus/test"),
    Dataset("hall", "hall/survey", "hall/test"),
    Dataset("hallways", "hallways/survey", "hallways/test"),
]
ROOMS = [
    Dataset("polyu/long", "polyu/long-survey", "polyu/long-test", 0, "polyu/long-unlabelled"),
    Dataset("polyu/short", "polyu/short-survey", "polyu/short-test", 0, "polyu/short-unlabelled"),
    Dataset("wsr/los", "wsr/los-survey", "wsr/los-test", 2),
    Dataset("wsr/nlos", "wsr/nlos-survey", "wsr/nlos-test", 2),
    Dataset("grid", "grid/survey", "grid/test", 0),
    Dataset("aalto/test", "aalto/survey", "aalto/test", 30),
    Dataset("aalto/shelves-test", "aalto/survey", "aalto/shelves-test", 30),
    Dataset("canteen", "canteen/survey", "canteen/test", 30),
    Dataset("corridor", "corridor/survey", "corridor/test"),
]
SIMULATIONS = [
    Dataset("simulated", "simulated/survey", "simulated/test"),
    Dataset("hospital", "hospital/survey", "hospital/test", 20),
]
DATASETS = {dataset.name: dataset for dataset in BUILDINGS + ROOMS + SIMULATIONS}

# A folder of the work folder -> the options of `wayfix simulate`
SIMULATED: dict[str, tuple[object, ...]] = {
    "simulated": (),
    "hospital": ("--building", "hospital"),
    "hospital-csi": ("--building", "hospital", "--sensors", "intel5300,odometry"),
    "hospital-cameras": ("--building", "hospital", "--sensors", "camera,odometry"),
    "field-home": ("--seed", 4, "--sensors", "witmotion,odometry"),
    "field-away": ("--seed", 5, "--sensors", "witmotion,odometry"),
}
PLANS = {"mall/F1-survey": {"": "F1"}, "mall/survey": {floor: floor for floor in ("F1", "F2", "F3")}}


def wayfix(*arguments: object) -> str:
    """Run a command as a user would, and return its stdout."""
    command = [sys.executable, "-m", "agent", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def survey_at(work: Path, name: str) -> Path:
    """The survey of this name in the work folder, made first if it is not there."""
    folder = work / name
    if not folder.exists():
        if (site := name.split("/")[0]) in SIMULATED:
            wayfix("simulate", "-o", folder.parent, *SIMULATED[site])
        else:
            wayfix("import", DATA / f"{name}.csv", "-o", folder)
        for floor, source in PLANS.get(name, {}).items():
            named = ["--floor", floor] if floor else []
            wayfix("plan", folder, DATA / "mall" / source / "map.yaml", *named)
    return folder
