"""What decoders produce: batches of timestamped measurements, in physical units."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import msgspec
import numpy as np


class Mount(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Where a sensor sits in the body frame (x forward, y left): metres and radians."""

    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0


AT_ORIGIN = Mount()


@dataclass(slots=True, kw_only=True, eq=False)
class Reading:
    """Measurements from one source, oldest first. Every value is finite unless a field says not."""

    # The arrays that hold one row for each entry of `t`.
    ROWS: ClassVar[tuple[str, ...]] = ()

    t: np.ndarray  # (n,) float64 seconds
    name: str = ""  # tells links or cameras apart
    mount: Mount = AT_ORIGIN

    def __len__(self) -> int:
        return len(self.t)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return replace(self, **{field: getattr(self, field)[rows] for field in ("t", *self.ROWS)})

    def in_time_order(self) -> Self:
        return self if (np.diff(self.t) >= 0).all() else self[np.argsort(self.t, kind="stable")]

    @property
    def source(self) -> tuple:
        """Readings with equal sources can be joined."""
        return (type(self), self.name)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        """One batch from several of one source, in the order given."""
        if len(batches) == 1:
            return batches[0]
        rows: dict[str, Any] = {
            field: np.concatenate([getattr(batch, field) for batch in batches]) for field in ("t", *cls.ROWS)
        }
        return replace(batches[0], **rows)


def joined_by_source(readings: Iterable[Reading]) -> list[Reading]:
    """One batch for each source, in time order."""
    by_source = defaultdict(list)
    for reading in readings:
        by_source[reading.source].append(reading)
    return [batches[0].join(batches).in_time_order() for batches in by_source.values()]


@dataclass(slots=True, kw_only=True, eq=False)
class Csi(Reading):
    """Channel estimates of one link: a Wi-Fi transmitter or a 5G beam."""

    ROWS = ("h",)

    # (n, subcarriers, rx, tx) complex64. |h|² averaged over subcarriers and summed over the rest is the
    # received power in mW, or in the receiver's own fixed unit. An absent antenna or stream is zero.
    h: np.ndarray
    subcarrier_hz: np.ndarray  # (subcarriers,) offsets from the centre, ascending

    @property
    def source(self) -> tuple:
        return (Csi, self.name, self.h.shape[1:3], float(self.subcarrier_hz[-1] - self.subcarrier_hz[0]))

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        t = np.concatenate([batch.t for batch in batches])
        streams = max(batch.h.shape[3] for batch in batches)
        h = np.zeros((len(t), *batches[0].h.shape[1:3], streams), np.complex64)
        row = 0
        for batch in batches:
            h[row : row + len(batch), :, :, : batch.h.shape[3]] = batch.h
            row += len(batch)
        return replace(batches[0], t=t, h=h)


@dataclass(slots=True, kw_only=True, eq=False)
class Magnetic(Reading):
    """The magnetic field, with iron calibration and the mount's yaw applied."""

    ROWS = ("field_ut",)

    field_ut: np.ndarray  # (n, 3) µT along the body's axes


@dataclass(slots=True, kw_only=True, eq=False)
class Inertial(Reading):
    """Accelerometer and gyroscope, along the body's axes."""

    ROWS = ("acceleration", "rotation")

    acceleration: np.ndarray  # (n, 3) m/s², gravity included
    rotation: np.ndarray  # (n, 3) rad/s; NaN throughout without a gyroscope


IMAGE_WIDTH, IMAGE_HEIGHT = 160, 120


@dataclass(slots=True, kw_only=True, eq=False)
class Images(Reading):
    """Frames of one camera, which looks along `mount.yaw`."""

    ROWS = ("rgb",)

    rgb: np.ndarray  # (n, IMAGE_HEIGHT, IMAGE_WIDTH, 3) uint8


@dataclass(slots=True, kw_only=True, eq=False)
class Rssi(Reading):
    """Signal strengths, one row for each access point heard."""

    ROWS = ("address", "dbm")

    address: np.ndarray  # (n,) uint64
    dbm: np.ndarray  # (n,)


@dataclass(slots=True, kw_only=True, eq=False)
class Pressure(Reading):
    """Air pressure. Each barometer has its own offset and the weather moves it, so only changes count."""

    ROWS = ("hpa",)

    hpa: np.ndarray  # (n,)


@dataclass(slots=True, kw_only=True, eq=False)
class Odometry(Reading):
    """The body's pose in a frame of its own, which drifts."""

    ROWS = ("pose",)

    pose: np.ndarray  # (n, 3) x, y, heading


@dataclass(slots=True, kw_only=True, eq=False)
class Truth(Reading):
    """The body's pose in the site's frame. It labels a take, and never reaches the engine."""

    ROWS = ("pose",)

    pose: np.ndarray  # (n, 3) x, y, heading; the heading is NaN where unknown
    floor: np.ndarray | None = None  # (n,) str, if the rows name their floors; "" where one does not
    sigma_m: np.ndarray | None = None  # (n,) the standard deviation of x and of y, if the path was estimated

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        floor = None if self.floor is None else self.floor[rows]
        sigma_m = None if self.sigma_m is None else self.sigma_m[rows]
        return replace(self, t=self.t[rows], pose=self.pose[rows], floor=floor, sigma_m=sigma_m)

    @classmethod
    def join(cls, batches: Sequence[Self]) -> Self:
        joined = super(Truth, cls).join(batches)
        if any(batch.sigma_m is not None for batch in batches):
            sigmas = [np.zeros(len(batch)) if batch.sigma_m is None else batch.sigma_m for batch in batches]
            joined = replace(joined, sigma_m=np.concatenate(sigmas))
        if all(batch.floor is None for batch in batches):
            return joined
        floors = [np.full(len(batch), "") if batch.floor is None else batch.floor for batch in batches]
        return replace(joined, floor=np.concatenate(floors))


@dataclass(slots=True, kw_only=True, eq=False)
class Anchors(Truth):
    """The body's pose at a few instants, with the path between them unknown."""
