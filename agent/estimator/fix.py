"""A fix: one estimate of where the body's origin is."""

from typing import Literal

import msgspec

State = Literal["searching", "tracking", "lost"]


class Fix(msgspec.Struct, frozen=True, kw_only=True):
    """Metres and radians in the site's frame. The position fields are null while the state is `lost`."""

    t: float  # the time that it describes
    seq: int
    state: State
    x: float | None = None
    y: float | None = None
    heading: float | None = None
    heading_variance: float | None = None  # rad²; null whenever the heading is
    # Only with a position, and a bundle whose survey names floors. x and y are that floor's own.
    floor: str | msgspec.UnsetType = msgspec.UNSET
    covariance: tuple[tuple[float, float], tuple[float, float]] | None = None
    radius95: float | None = None
    # Only with a bundle that knows named places. The place is null while it is unknown.
    place: str | msgspec.UnsetType | None = msgspec.UNSET
    place_probability: float | msgspec.UnsetType | None = msgspec.UNSET
    sensors: tuple[str, ...] = ()
    bundle: str
    frame: str
    simulated: bool | msgspec.UnsetType = msgspec.UNSET
