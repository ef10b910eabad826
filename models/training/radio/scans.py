"""Training the sense of signal strengths."""

import hashlib

import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Rssi
from models.recording import Recording
from models.senses.radio.addresses import MAX_TRANSMITTERS, Transmitters, salted_hash
from models.senses.radio.fingerprints import all_strengths
from models.senses.radio.scans import scan_levels
from models.senses.sense import SenseModel
from models.training.job import Job
from models.training.radio import fit_radio_map

MOST_FOR_KNN = 1024
MIN_READINGS = 3  # in a crowded survey, a transmitter heard less often was a passer-by's


def fit(recordings: list[Recording], job: Job) -> list[SenseModel]:
    model = _heard_most(recordings, None)
    transmitters = Transmitters(model)
    fitted = fit_radio_map(
        recordings,
        lambda take: scan_levels(transmitters, all_strengths(take)),
        np.ones(len(transmitters), bool),
        "Wi-Fi scan",
    )
    layout = {"rssi": {recordings[0].of(Rssi)[0].name: f"{len(transmitters)} access points and beacons"}}
    return [SenseModel("rssi", model.settings | fitted.settings, model.arrays | fitted.arrays, layout=layout)]


def fingerprint_model(recordings: list[Recording], job: Job) -> SenseModel:
    return _heard_most(recordings, MOST_FOR_KNN)


def _heard_most(recordings: list[Recording], most: int | None) -> SenseModel:
    """The transmitters' hashes. The salt comes from the readings, so training is repeatable."""
    readings = [reading for take in recordings for reading in take.of(Rssi)]
    salt = hashlib.blake2b(
        b"".join(r.t.tobytes() + r.dbm.tobytes() for r in readings), digest_size=16
    ).hexdigest()
    addresses, counts = np.unique(np.concatenate([r.address for r in readings]), return_counts=True)
    if most is None and len(addresses) > MAX_TRANSMITTERS:
        most = int(np.sum(counts >= MIN_READINGS))
        if most > MAX_TRANSMITTERS:
            raise UserError(
                f"The survey hears {most} access points and beacons, and a bundle holds {MAX_TRANSMITTERS}. "
                "Give each building its own survey."
            )
    kept = addresses[np.argsort(-counts, kind="stable")[:most]]
    hashes = sorted(salted_hash(address, salt) for address in kept.tolist())
    return SenseModel("rssi", {"salt": salt}, {"hashes": np.array(hashes, np.uint64)})
