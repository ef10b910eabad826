"""Readings that no decoder made. The compiled code checks no bounds, so they are checked here."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import IMAGE_HEIGHT, IMAGE_WIDTH, Csi, Reading

R = TypeVar("R", bound=Reading)

# array -> its type, the shape of one row, and the largest size of a value. None stands for any length.
ARRAYS: dict[str, tuple[type, tuple[int | None, ...], float]] = {
    "t": (np.float64, (), 1e11),
    "h": (np.complex64, (None, None, None), 1e12),
    "subcarrier_hz": (np.float64, (), 1e10),
    "field_ut": (np.float64, (3,), 1e4),
    "acceleration": (np.float64, (3,), 1e4),
    "rotation": (np.float64, (3,), 1e4),
    "rgb": (np.uint8, (IMAGE_HEIGHT, IMAGE_WIDTH, 3), 255),
    "address": (np.uint64, (), 2.0**64),
    "dbm": (np.float64, (), 200),
    "hpa": (np.float64, (), 1e4),
    "pose": (np.float64, (3,), 1e8),
}


def checked(reading: R) -> R:
    """A copy with arrays of the right types, oldest row first. Lists will do for arrays."""
    if not isinstance(reading, Reading):
        raise UserError(f"Expected a reading, such as Csi or Odometry, not a {type(reading).__name__}.")
    arrays: dict[str, Any] = {
        name: _array(reading, name, np.size(reading.t)) for name in ("t", *reading.ROWS)
    }
    if isinstance(reading, Csi):
        arrays["subcarrier_hz"] = _array(reading, "subcarrier_hz", arrays["h"].shape[1])
    return replace(reading, **arrays)[np.argsort(arrays["t"], kind="stable")]


def _array(reading: Reading, name: str, rows: int) -> np.ndarray:
    (dtype, row, largest), label = ARRAYS[name], f"{type(reading).__name__}.{name}"
    given, wanted = np.asarray(getattr(reading, name)), (rows, *row)
    if given.dtype.kind not in {np.complex64: "iufc", np.float64: "iuf"}.get(dtype, "iu") and given.size:
        raise UserError(f"{label} must hold {dtype.__name__}, not {given.dtype}.")
    if given.ndim != len(wanted) or any(
        has == 0 if wants is None else has != wants for has, wants in zip(given.shape, wanted, strict=True)
    ):
        raise UserError(
            f"{label} must have the shape {str(wanted).replace('None', 'any')}, not {given.shape}."
        )
    has_no_gyroscope = name == "rotation" and np.isnan(given).all()
    if not (has_no_gyroscope or (np.abs(given) <= largest).all()):
        raise UserError(f"{label} must be finite, and at most {largest:g} in size. Leave such rows out.")
    return given.astype(dtype, order="C", copy=False)
