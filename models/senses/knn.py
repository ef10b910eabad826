"""The baseline that every result is shown beside: five distance-weighted neighbours on one sensor."""

from pkgutil import resolve_name

import numpy as np

from models.recording import Recording
from models.senses.sense import SenseModel

NEIGHBOURS = 5
MAX_ROWS, MAX_VALUES = 8000, 20_000_000
QUERY_BATCH = 256

# sensor -> function (SenseModel, Recording) -> (times, a row of features for each)
FINGERPRINTS = {
    "csi": "models.senses.csi.fingerprints:fingerprints",
    "rssi": "models.senses.radio.fingerprints:fingerprints",
    "magnetic": "models.senses.magnetic.fingerprints:fingerprints",
    "camera": "models.senses.camera.fingerprints:fingerprints",
}


def fingerprints_of(model: SenseModel, take: Recording) -> tuple[np.ndarray, np.ndarray]:
    """A standing take gives one row: its mean."""
    t, rows = resolve_name(FINGERPRINTS[model.kind])(model, take)
    return (t[-1:], rows.mean(axis=0, keepdims=True)) if take.point and len(t) else (t, rows)


def fit_knn(features: SenseModel, recordings: list[Recording]) -> SenseModel:
    """Add the survey's fingerprints, in eight bits, to the model that says how to compute them."""
    tables = []
    for take in recordings:
        t, rows = fingerprints_of(features, take)
        stride = 1 + rows.size * len(recordings) // (4 * MAX_VALUES)  # a building's many links make long rows
        tables += [(rows[::stride].copy(), take.pose_at(t[::stride])[:, :2])] * bool(len(t))
    rows, positions = (np.concatenate(column) for column in zip(*tables, strict=True))
    kept = np.flatnonzero(np.isfinite(positions).all(axis=1))
    kept = kept[:: 1 + max(len(kept) // MAX_ROWS, rows.size // MAX_VALUES)]
    low, step = rows.min(axis=0), np.maximum(np.ptp(rows, axis=0), 1e-9) / 255
    table = {
        "knn_rows": np.rint((rows[kept] - low) / step).astype(np.uint8),
        "knn_range": np.array([low, step], np.float32),
        "knn_positions": positions[kept].astype(np.float32),
    }
    return SenseModel(features.kind, features.settings, features.arrays | table, features.networks)


def locate_knn(model: SenseModel, take: Recording, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Times, and a position for each: of the fingerprints that are the newest at any of the instants `at`."""
    t, queries = fingerprints_of(model, take)
    ends = np.unique(t.searchsorted(at + 1e-9, side="right"))
    t, queries = t[ends[ends > 0] - 1], queries[ends[ends > 0] - 1]
    low, step = model.arrays["knn_range"]
    rows, positions = model.arrays["knn_rows"] * step, model.arrays["knn_positions"]
    count, norms = min(NEIGHBOURS, len(rows)), (rows**2).sum(axis=1)
    answers = np.empty((len(t), 2))
    for start in range(0, len(t), QUERY_BATCH):
        batch = (queries[start : start + QUERY_BATCH] - low).astype(np.float32)
        squared = norms - 2 * batch @ rows.T + (batch**2).sum(axis=1, keepdims=True)
        nearest = np.argpartition(squared, count - 1, axis=1)[:, :count]
        weights = 1 / np.sqrt(np.maximum(np.take_along_axis(squared, nearest, axis=1), 1e-12))
        answers[start : start + QUERY_BATCH] = np.einsum(
            "nk,nkd->nd", weights, positions[nearest]
        ) / weights.sum(axis=1, keepdims=True)
    return t, answers
