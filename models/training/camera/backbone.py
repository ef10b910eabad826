"""The image backbone of a training, and the survey's frames as it sees them. Both are made once."""

from pathlib import Path

import numpy as np

from firmware_bridge.readings import Images
from models.recording import Recording
from models.senses.camera.backbone import Backbone, standardise
from models.training.camera.augment import relit
from models.training.export import export
from models.training.job import Job

TINY_PICTURES = 500
RANGE_PICTURES = 48  # set the int8 ranges


def backbone(recordings: list[Recording], job: Job) -> bytes:
    """The TFLite network that `--option backbone` names, for `models.camera.backbone.Backbone`."""
    if "backbone" not in job.cache:
        job.cache["backbone"] = _build(recordings, job)
    return job.cache["backbone"]


def embed(take: Recording, frames: Images, job: Job) -> np.ndarray:
    """(frames, rows, columns, channels) float16 features of one camera of a take. Call `backbone` first."""
    known = job.cache.setdefault(("features", take.visit, take.name, frames.name), {})
    times = frames.t.tolist()
    if new := [(t, rgb) for t, rgb in zip(times, frames.rgb, strict=True) if t not in known]:
        network = Backbone(job.cache["backbone"])
        known.update({t: network(rgb).astype(np.float16) for t, rgb in new})
    return np.array([known[t] for t in times])


def _build(recordings: list[Recording], job: Job) -> bytes:
    rng, choice = job.rng(), job.options.get("backbone")
    frames = [rgb for take in recordings for camera in take.of(Images) for rgb in camera.rgb]
    pictures = np.array([frames[index] for index in rng.permutation(len(frames))[:TINY_PICTURES]])
    if choice == "tiny":
        from models.training.camera.tiny import train_tiny

        model = train_tiny(pictures, job)
    else:
        from models.training.camera import efficientnet

        model = efficientnet.load(Path(choice).expanduser() if choice else efficientnet.download())
    examples = [relit(rgb, rng) if n % 2 else rgb for n, rgb in enumerate(pictures[:RANGE_PICTURES])]
    return export(model, [np.array([standardise(rgb) for rgb in examples])], job.int8)
