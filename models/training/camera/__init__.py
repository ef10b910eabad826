"""Training the camera sense."""

import math
from dataclasses import asdict

import msgspec
import numpy as np

from firmware_bridge.readings import Images
from models.recording import Recording
from models.senses.camera.backbone import Backbone
from models.senses.camera.fingerprints import descriptions
from models.senses.camera.model import CameraSettings
from models.senses.camera.views import INT8_SCALE, Describer, Views
from models.senses.sense import SenseModel
from models.site.grid import Grid
from models.training.camera.augment import displaced, relit
from models.training.camera.backbone import backbone
from models.training.camera.calibration import fit_geometry, least_contrast, run_trials, similarity_levels
from models.training.camera.frames import collect_frames, one_of_each_view
from models.training.camera.projection import fit_describer
from models.training.job import Job

PAIRS, TRIALS = 800, 400
TURN_PX = 8.0  # half a column: matching takes care of more
SITE_MARGIN_M = 1.0


def fit(recordings: list[Recording], job: Job) -> list[SenseModel]:
    frames, rng, network = collect_frames(recordings), job.rng(), backbone(recordings, job)
    run, describe = Backbone(network), _describer(recordings, job)
    pictures = job.progress(frames.pictures, "describing views", "view")
    columns = np.rint(INT8_SCALE * descriptions(pictures, network, describe)).astype(np.int8)
    kept = one_of_each_view(frames.poses, rng)
    views = Views(columns[kept], frames.poses[kept].astype(np.float32))

    tried = np.resize(rng.permutation(len(columns)), TRIALS)
    disguised = np.array([describe(run(relit(frames.pictures[index], rng))) for index in tried])
    queries = zip(disguised, frames.poses[tried], frames.take[tried], strict=True)
    trials = run_trials(views, frames.take[kept], queries, rng)
    visits = len({take.visit for take in recordings})
    familiar, strange = similarity_levels(trials, visits)
    area = len(Grid.near(frames.poses[:, :2], SITE_MARGIN_M, SITE_MARGIN_M / 2)[0]) * (SITE_MARGIN_M / 2) ** 2
    settings = CameraSettings(
        geometry=fit_geometry(trials, area),
        familiar=familiar,
        strange=strange,
        least_contrast=least_contrast(trials, visits),
    )
    arrays, layout = asdict(describe) | asdict(views), {"camera": _cameras(recordings)}
    return [SenseModel("camera", msgspec.to_builtins(settings), arrays, {"backbone": network}, layout)]


def fingerprint_model(recordings: list[Recording], job: Job) -> SenseModel:
    settings, networks = {"cameras": list(_cameras(recordings))}, {"backbone": backbone(recordings, job)}
    return SenseModel("camera", settings, asdict(_describer(recordings, job)), networks)


def _describer(recordings: list[Recording], job: Job) -> Describer:
    """It learns from no label, so like the backbone it is made once for a training."""
    if "describer" not in job.cache:
        run, rng, surveyed = (
            Backbone(backbone(recordings, job)),
            job.rng(),
            collect_frames(recordings).pictures,
        )
        pictures = [surveyed[index] for index in np.resize(rng.permutation(len(surveyed)), PAIRS)]
        disguised = (relit(displaced(rgb, rng, rng.normal(0, TURN_PX)), rng) for rgb in pictures)
        job.cache["describer"] = fit_describer(
            *(np.array([*map(run, side)]) for side in (pictures, disguised))
        )
    return job.cache["describer"]


def _cameras(recordings: list[Recording]) -> dict[str, str]:
    yaws = {camera.name: camera.mount.yaw for take in recordings for camera in take.of(Images)}
    return {name: f"looking {math.degrees(yaw):.0f}° from ahead" for name, yaw in sorted(yaws.items())}
