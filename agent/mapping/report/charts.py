"""The geometry of the report's drawings, in SVG's units: y runs down."""

import base64
import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from models.site.plan import Plan

MAP_WIDTH, MAP_HEIGHT, MAP_MARGIN = 900, 620, 30
MAX_SURVEY_DOTS = 20_000
# From good to bad, and in order of darkness, so that they need no colour vision.
ERROR_COLOURS = ("#f6d746", "#f3771a", "#c63d4d", "#781c6d", "#210c4a")
CURVE_LEFT, CURVE_WIDTH, CURVE_TOP, CURVE_HEIGHT = 42, 380, 10, 220


def round_number(value: float) -> float:
    """The greatest of 1, 2, 5, 10, 20… not above `value`."""
    decade = 10.0 ** math.floor(math.log10(value))
    return decade * max(step for step in (1, 2, 5) if step * decade <= value * 1.000001)


@dataclass(frozen=True)
class MapFrame:
    """From the site's frame to the drawing."""

    top_left_m: np.ndarray
    scale: float  # units a metre
    width: float
    height: float

    @classmethod
    def around(cls, points_m: np.ndarray, plan: Plan | None) -> Self:
        low, high = points_m.min(axis=0), points_m.max(axis=0)
        # Enough of the plan to recognise the place by, even if the plan is of a whole campus.
        context_m = max((high - low).max() * (0.1 if plan else 0.05), 1.5 if plan else 0.1)
        size_m = high - low + 2 * context_m
        scale = float(min((np.array([MAP_WIDTH, MAP_HEIGHT]) - 2 * MAP_MARGIN) / size_m))
        width, height = np.maximum(size_m * scale + 2 * MAP_MARGIN, (MAP_HEIGHT, MAP_HEIGHT / 4))
        return cls((low + high) / 2 + np.array([-width, height]) / 2 / scale, scale, width, height)

    def __call__(self, points_m: np.ndarray | tuple[float, float]) -> np.ndarray:
        return ((np.asarray(points_m) - self.top_left_m) * (self.scale, -self.scale)).round(1)

    @property
    def bar_m(self) -> float:
        return round_number(self.width / self.scale / 5)

    def picture(self, plan: Plan) -> dict[str, str | float]:
        """The attributes of the plan's <image>."""
        (x, y), (width, height) = self(plan.origin[:2]), np.multiply(plan.size_m, self.scale).tolist()
        return {
            "href": "data:image/png;base64," + base64.b64encode(plan.png).decode(),
            "width": width,
            "height": height,
            "transform": f"translate({x} {y}) rotate({-math.degrees(plan.origin[2])}) translate(0 {-height})",
        }

    def stipple(self, points_m: np.ndarray) -> str:
        """A path of dots, to be stroked with round caps."""
        dots = np.unique(np.round(self(points_m) / 2) * 2, axis=0)
        return "".join(f"M{x:g} {y:g}h0" for x, y in dots[:: 1 + len(dots) // MAX_SURVEY_DOTS])

    @property
    def axes(self) -> "Axes":
        step_m = round_number(self.width / self.scale / 3.5)
        (left_m, top_m), digits = self.top_left_m, max(-math.floor(math.log10(step_m)), 0)

        def ticks(low_m: float, length: float) -> list[float]:
            high_m = low_m + length / self.scale
            return [n * step_m for n in range(math.ceil(low_m / step_m), math.floor(high_m / step_m) + 1)]

        return Axes(
            [(self((x, top_m))[0], f"{x:z.{digits}f}") for x in ticks(left_m, self.width)],
            [
                (self((left_m, y))[1], f"{y:z.{digits}f}")
                for y in ticks(top_m - self.height / self.scale, self.height)
            ],
            round(self.width / 23),
        )


class Axes(NamedTuple):
    x: list[tuple[float, str]]  # where each tick is drawn, and its metres
    y: list[tuple[float, str]]
    phone_font: int  # about 12 px, when the map is as wide as a phone

    @property
    def gutter(self) -> int:
        """Room for the labels on the left."""
        return round(0.65 * self.phone_font * max([2, *(len(label) for _, label in self.y)]) + 12)


def patch_means(points_m: np.ndarray, errors_m: np.ndarray, side_m: float) -> list[list[float]]:
    """x, y, the mean error and the count of each square that holds a point, the worst last."""
    _, patch, counts = np.unique(np.round(points_m / side_m), axis=0, return_inverse=True, return_counts=True)
    means = [np.bincount(patch, values) / counts for values in (*points_m.T, errors_m)]
    return sorted(np.column_stack([*means, counts]).tolist(), key=lambda row: row[2])


def colour_limits(errors_m: np.ndarray) -> list[float]:
    """The errors at which the colour changes."""
    limits = [round_number(max(float(np.quantile(errors_m, 0.98)), 0.1))]
    while len(limits) < len(ERROR_COLOURS) - 1:
        limits.insert(0, round_number(0.9 * limits[0]))
    return limits


@dataclass(frozen=True)
class Curves:
    """The share of instants within each error, on a logarithmic axis."""

    lines: list[str]  # a polyline's points for each series
    error_ticks: list[tuple[float, float]]  # x, metres
    share_ticks: list[tuple[float, float]]  # y, share

    @classmethod
    def of(cls, series: list[np.ndarray]) -> Self:
        low = math.floor(math.log10(max(min(np.quantile(errors, 0.1) for errors in series), 1e-3)))
        high = max(math.ceil(math.log10(max(1e-3, *(errors.max() for errors in series)))), low + 1)
        along = np.linspace(0, 1, CURVE_WIDTH // 2)
        errors_m, x = 10 ** (low + along * (high - low)), CURVE_LEFT + along * CURVE_WIDTH

        def y(share: np.ndarray) -> np.ndarray:
            return CURVE_TOP + (1 - share) * CURVE_HEIGHT

        heights = [y(np.sort(errors).searchsorted(errors_m, "right") / len(errors)) for errors in series]
        shares, decades = np.linspace(0, 1, 5), np.arange(low, high + 1)
        return cls(
            [" ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, height, strict=True)) for height in heights],
            list(zip(np.linspace(x[0], x[-1], len(decades)), 10.0**decades, strict=True)),
            list(zip(y(shares), shares, strict=True)),
        )
