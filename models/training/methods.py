"""The methods that `train` offers. Their modules are imported when they are used."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name
from types import ModuleType

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi, Images, Magnetic, Pressure, Reading, Rssi
from models.recording import Recording
from models.senses.knn import fit_knn
from models.senses.sense import SenseModel
from models.training import pressure
from models.training.job import Job

# The default method has senses for each kind of reading in the survey. Each module has two functions of
# (recordings, job): `fit` returns those senses, and `fingerprint_model` the features of the kNN baseline.
TRAINERS: dict[type[Reading], str] = {
    Csi: "models.training.csi",
    Rssi: "models.training.radio.scans",
    Magnetic: "models.training.magnetic",
    Images: "models.training.camera",
}

DEFAULT_OPTIONS = ("backbone", "csi_cells")

METHODS = {
    "wayfix": "models.training.methods:DEFAULT",
    "dfloc": "models.training.published.dfloc:METHOD",
    "djmdan": "models.training.published.djmdan:METHOD",
    "awfloc": "models.training.published.awfloc:METHOD",
    "multicnn": "models.training.published.multicnn:METHOD",
}


@dataclass(frozen=True)
class Method:
    fit: Callable[[list[Recording], Job], list[SenseModel]]
    held_out_fits: int  # how many times `train` can afford to fit it again, to measure and calibrate it
    adapts: bool = False  # `fit` learns from `job.unlabelled` too


def method_named(name: str) -> Method:
    return resolve_name(METHODS[name])


def _trainers(recordings: list[Recording]) -> list[tuple[ModuleType, list[Recording]]]:
    by_kind = {kind: [take for take in recordings if take.of(kind)] for kind in TRAINERS}
    if not any(by_kind.values()):
        raise UserError("The survey's labelled takes hold no sensor that tells places apart.")
    return [(import_module(TRAINERS[kind]), takes) for kind, takes in by_kind.items() if takes]


def fit_default(recordings: list[Recording], job: Job) -> list[SenseModel]:
    if unknown := job.options.keys() - DEFAULT_OPTIONS:
        raise UserError(f"Unknown option {min(unknown)!r}. This method has {' and '.join(DEFAULT_OPTIONS)}.")
    senses = [model for trainer, takes in _trainers(recordings) for model in trainer.fit(takes, job)]
    with_pressure = [take for take in recordings if take.of(Pressure)]  # it places nothing alone
    return senses + (pressure.fit(with_pressure, job) if with_pressure else [])


def fit_baselines(recordings: list[Recording], job: Job) -> list[SenseModel]:
    return [fit_knn(trainer.fingerprint_model(takes, job), takes) for trainer, takes in _trainers(recordings)]


DEFAULT = Method(fit_default, held_out_fits=4)
