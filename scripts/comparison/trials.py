"""What is compared, and in which order."""

from dataclasses import dataclass, replace

from scripts.datasets import DATASETS

SEEDS = (0, 1, 2)
DEFAULT, BASELINES = "wayfix", "baselines"
CSI_SETS = ("polyu/short", "wsr/los", "simulated", "grid", "polyu/long", "wsr/nlos", "hallways")
SETS_OF = {
    BASELINES: CSI_SETS,
    "dfloc": CSI_SETS,
    "djmdan": CSI_SETS,
    "awfloc": ("simulated",),
    "multicnn": ("simulated",),
    DEFAULT: CSI_SETS,
}


@dataclass(frozen=True)
class Trial:
    method: str
    dataset: str
    adapted: bool = False
    options: str = ""  # KEY=VALUE, with spaces between
    seed: int = 0

    @property
    def name(self) -> str:
        parts = [
            self.method,
            self.dataset,
            *["adapted"] * self.adapted,
            *self.options.split(),
            str(self.seed),
        ]
        return "_".join(parts).replace("/", "-")

    @property
    def measures_int8(self) -> bool:
        return self.method != DEFAULT and self == Trial(self.method, self.dataset)


@dataclass(frozen=True)
class Ablation:
    """A paper's claim that the whole method beats each of its rivals."""

    whole: Trial
    rivals: dict[str, Trial]


def _ablation(whole: Trial, rivals: dict[str, tuple[bool, str]]) -> Ablation:
    return Ablation(whole, {name: replace(whole, adapted=a, options=o) for name, (a, o) in rivals.items()})


ABLATIONS = {
    "DF-Loc": _ablation(
        Trial("dfloc", "polyu/short", adapted=True),
        {
            "M1: no conditioning": (True, "conditioning=false"),
            "M2: no attention": (True, "attention=false"),
            "M3: no adaptation": (False, "sources=1"),
            "M4: no attention or adaptation": (False, "attention=false sources=1"),
            "M5: none of the three": (False, "attention=false conditioning=false sources=1"),
        },
    ),
    "DJMDAN": _ablation(
        Trial("djmdan", "polyu/short", adapted=True),
        {"DAN": (True, "loss=dan"), "DeepCORAL": (True, "loss=coral"), "Plain CNN": (False, "")},
    ),
    "AW-FLoc": _ablation(
        Trial("awfloc", "simulated"),
        {
            "All gates set to 1": (False, "gates=false"),
            "Images alone": (False, "csi=false"),
            "Views weighed equally": (False, "texture=false"),
        },
    ),
    "Multi-CNN": _ablation(Trial("multicnn", "simulated"), {"One spliced input": (False, "branches=false")}),
}


def main_trials() -> list[Trial]:
    return [
        Trial(method, name, adapted)
        for name in CSI_SETS
        for method, sets in SETS_OF.items()
        if name in sets
        for adapted in (False, True)
        if not adapted or (DATASETS[name].unlabelled and method != BASELINES)
    ]


def all_trials() -> list[Trial]:
    """The most telling first, so that a run cut short still fills the page."""
    main = main_trials()
    ablations = [trial for ablation in ABLATIONS.values() for trial in ablation.rivals.values()]
    rounds = [(main, 0), (main, 1), (main, 2), (ablations, 0), (ablations, 1), (ablations, 2)]
    trials = (replace(trial, seed=SEEDS[n]) for group, n in rounds for trial in group)
    return list(dict.fromkeys(trial for trial in trials if trial.method != BASELINES or trial.seed == 0))
