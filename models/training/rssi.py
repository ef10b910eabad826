"""Training the signal-strength sense."""

import hashlib

import msgspec
import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Rssi
from models.recording import Recording
from models.senses.rssi.addresses import UNHEARD_DBM, AccessPoints, salted_hash
from models.senses.rssi.scans import MAX_ACCESS_POINTS, scan_ends
from models.senses.rssi.signal_map import STEP_DB, RssiSettings
from models.senses.sense import SenseModel
from models.site.grid import Grid
from models.training.cells import group_means
from models.training.job import Job
from models.training.motion import usual_speed
from models.training.smooth_map import SmoothMap, bin_of, distance_to_survey, separate_fields, spacing_m

REACH_M = 2.0  # the map ends this far from the survey
FINEST_STEP_M, NODES = 0.1, 6000
FILL_M = 2.0  # an access point that one scan missed is filled in from those this near
STANDING_M = 0.05  # scans this close together differ by noise alone
MIN_NOISE_DB, USUAL_NOISE_DB, MIN_PAIRS = 1.0, 2.5, 30
# A survey of far-apart points cannot tell noise from the differences between places.
MAX_PLACE_NOISE_DB = 1.5
# What another day adds. After a survey of standing points, the laptop will not lie on the very same spot.
OTHER_DAY_DB, OTHER_SPOT_DB = 1.0, 3.0
USUAL_SCAN_PERIOD_S = 30.0  # a laptop scans less often at work than on its survey


def fit(recordings: list[Recording], job: Job) -> SenseModel:
    model = fingerprint_model(recordings, job)
    access_points = AccessPoints(model)
    positions, columns, dbm, take_of = _labelled_readings(recordings, access_points)
    step_m = _step_m(positions)
    bins = bin_of(positions, step_m)
    places = group_means(positions, bins, bins.max() + 1)
    shape = (len(places), len(access_points))
    sums, counts = (csr_array((part, (bins, columns)), shape).toarray() for part in (dbm, np.ones(len(dbm))))
    levels, in_range = _filled(places, sums, counts)

    # Access points out of range are flat, and must not make the others look smooth.
    scale = np.sqrt(in_range)
    smooth = SmoothMap(separate_fields(places, step_m), places, levels / scale, step_m)
    if spacing_m(places) > REACH_M:
        smooth.weights[-1] = min(smooth.weights[-1], MAX_PLACE_NOISE_DB**2)
    grid = Grid.around(places, REACH_M + 2 * step_m, step_m)
    nodes = np.flatnonzero(np.isfinite(distance_to_survey(grid, places, max(REACH_M, step_m))))
    mean, variance = smooth.predict(grid.positions(nodes))

    noise_db = _noise_db(positions, columns, dbm, take_of)
    repeats = len(dbm) - np.count_nonzero(counts)
    within_bins = np.sum((dbm - levels[bins, columns]) ** 2) / max(repeats, 1)
    surveyed_moving = any(take.truth for take in recordings)
    unseen_db = OTHER_DAY_DB if surveyed_moving else OTHER_SPOT_DB
    lasting = smooth.weights[-1] + max(within_bins - noise_db**2, 0) + unseen_db**2
    periods = np.concatenate([np.diff(scan_ends(take.of(Rssi)[0])) for take in recordings])
    settings = RssiSettings(
        grid=grid,
        salt=model.settings["salt"],
        noise_db=noise_db,
        scan_period_s=float(np.median(periods)) if surveyed_moving and len(periods) else USUAL_SCAN_PERIOD_S,
        surveyed_moving=surveyed_moving,
        usual_speed=usual_speed(recordings),
    )
    arrays: dict[str, np.ndarray] = {
        **model.arrays,
        "nodes": nodes.astype(np.int32),
        "levels": np.ascontiguousarray(np.rint(-mean.T * scale / STEP_DB).clip(0, 255), np.uint8),
        "spread_db": np.sqrt(variance[:, 0] + lasting).astype(np.float16),
    }
    layout = {"rssi": {recordings[0].of(Rssi)[0].name: f"{len(access_points)} access points"}}
    return SenseModel("rssi", msgspec.to_builtins(settings), arrays, layout=layout)


def fingerprint_model(recordings: list[Recording], job: Job) -> SenseModel:
    """The access points heard most often. The salt comes from the readings, so training is repeatable."""
    readings = [take.of(Rssi)[0] for take in recordings]
    salt = hashlib.blake2b(
        b"".join(r.t.tobytes() + r.dbm.tobytes() for r in readings), digest_size=16
    ).hexdigest()
    addresses, counts = np.unique(np.concatenate([r.address for r in readings]), return_counts=True)
    kept = addresses[np.argsort(-counts, kind="stable")[:MAX_ACCESS_POINTS]]
    hashes = sorted(salted_hash(address, salt) for address in kept.tolist())
    return SenseModel("rssi", {"salt": salt}, {"hashes": np.array(hashes, np.uint64)})


def _labelled_readings(recordings: list[Recording], access_points: AccessPoints) -> list[np.ndarray]:
    """Each reading's position, column, strength and take."""
    parts = [
        (
            take.pose_at(rssi.t, rssi.mount)[:, :2],
            access_points.columns(rssi.address.tolist()),
            rssi.dbm,
            np.full(len(rssi), n),
        )
        for n, take in enumerate(recordings)
        for rssi in take.of(Rssi)[:1]
    ]
    table = [np.concatenate(column) for column in zip(*parts, strict=True)]
    usable = np.isfinite(table[0][:, 0]) & (table[1] >= 0)
    if not usable.any():
        raise UserError("No Wi-Fi scan falls within the labels' times. Check the takes' clocks.")
    return [column[usable] for column in table]


def _step_m(positions: np.ndarray) -> float:
    """The grid's step that covers the survey's surroundings with about `NODES` nodes."""
    area = (bin_of(positions, 2 * REACH_M).max() + 1) * (2 * REACH_M) ** 2
    return max(float(np.sqrt(area / NODES)), FINEST_STEP_M)


def _filled(places: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, float]:
    """A strength for every access point at every place, and the share of them that are in range."""
    tree = KDTree(places)
    pairs = tree.sparse_distance_matrix(tree, FILL_M, output_type="ndarray")
    nearness = csr_array((1 / (0.1 + pairs["v"]) ** 2, (pairs["i"], pairs["j"])))
    sums_near, counts_near = nearness @ sums, nearness @ counts
    sums, counts = np.where(counts > 0, sums, sums_near), np.where(counts > 0, counts, counts_near)
    levels = np.divide(sums, counts, out=np.full(sums.shape, UNHEARD_DBM), where=counts > 0)
    return levels, float(np.mean(counts > 0))


def _noise_db(positions: np.ndarray, columns: np.ndarray, dbm: np.ndarray, take: np.ndarray) -> float:
    """From successive readings of one access point at one spot."""
    order = np.lexsort((columns, take))
    is_pair = (np.diff(columns[order]) == 0) & (np.diff(take[order]) == 0)
    is_pair &= np.linalg.norm(np.diff(positions[order], axis=0), axis=1) <= STANDING_M
    if is_pair.sum() < MIN_PAIRS:
        return USUAL_NOISE_DB
    return max(float(np.diff(dbm[order])[is_pair].std() / np.sqrt(2)), MIN_NOISE_DB)
