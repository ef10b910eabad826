"""An inquiry as a picture: the track on the plan, and beside it each sense's account over time."""

import io
import math

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import Affine2D
from PIL import Image

from agent.tools.why.inquiry import Inquiry
from agent.tools.why.times import clock, date_and_clock
from models.bundle import SURVEYED, Bundle

INCHES = (13.0, 6.5)
MARGIN_M = 3.0
LEAD_S = 5.0  # the wheels' own path sets off this long before the first cause
# Okabe and Ito's colours, which need no full colour vision.
BLUE, ORANGE, RED, PINK, GREY = "#0072b2", "#e69f00", "#d55e00", "#cc79a7", "#bbbbbb"
BANDS = {
    "tracking, or in use": (BLUE, ("tracking", "used")),
    "searching, or in doubt": (ORANGE, ("searching", "unfamiliar")),
    "lost, or set aside": (RED, ("lost", "set aside", "alien")),
    "silent": (GREY, ("silent",)),
}


def picture_png(inquiry: Inquiry) -> bytes:
    rows = [
        _bands,
        _radius,
        *[_field] * bool(inquiry.field),
        *[_speed] * bool(inquiry.track.wheels.are_heard.any()),
    ]
    kinds = dict.fromkeys(cause.kind for cause in inquiry.causes)
    png = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "legend.fontsize": 8}):
        figure = Figure(INCHES, layout="constrained")
        figure.suptitle(f"{date_and_clock(inquiry.t)}: {', '.join(kinds) or 'no cause found'}", fontsize=12)
        left, right = figure.subfigures(1, 2, squeeze=False)[0]
        _map(inquiry, left.subplots())
        for draw, axes in zip(rows, right.subplots(len(rows), sharex=True), strict=True):
            draw(inquiry, axes)
            _mark_times(inquiry, axes)
        figure.savefig(png, format="png", dpi=100)
    return png.getvalue()


def _map(inquiry: Inquiry, axes: Axes) -> None:
    flight = inquiry.flight
    (placed,) = np.isfinite(flight.poses[:, 0]).nonzero()
    if not len(placed):
        axes.set_axis_off()
        axes.set_title("No fix had a position.")
        return
    nearest = int(placed[np.abs(placed - inquiry.moment).argmin()])
    floor = str(flight.floors[nearest])
    points = np.where((flight.floors == floor)[:, None], flight.poses[:, :2], np.nan)
    tracked = np.where(flight.is_tracking[:, None], points, np.nan)
    axes.plot(*tracked.T, ".", color=BLUE, markersize=3, label="tracking")
    axes.plot(*points[~flight.is_tracking].T, ".", color=ORANGE, markersize=3, label="searching")
    began = flight.tick_at(min([inquiry.t, *(cause.span.start for cause in inquiry.causes)]) - LEAD_S)
    (good,) = np.isfinite(tracked[:, 0] + flight.poses[:, 2]).nonzero()
    if len(good) and inquiry.track.wheels.are_heard.any():
        start = int(good[np.abs(good - began).argmin()])
        path = inquiry.track.wheels.reckoned(start, slice(start, None))
        axes.plot(
            path.real, path.imag, "--", color=PINK, label=f"the wheels alone, from {clock(flight.t[start])}"
        )
    x, y, _, radius_m = flight.poses[nearest].tolist()
    axes.plot(x, y, "k+", markersize=12, label=f"the fix at {clock(flight.t[nearest])}, and its radius")
    view = axes.dataLim.padded(MARGIN_M).frozen()
    axes.add_patch(Circle((x, y), radius_m, fill=False))
    if inquiry.bundle:
        _site(inquiry.bundle, floor, axes)
    axes.set(xlim=view.intervalx, ylim=view.intervaly, aspect="equal", xlabel="x, m", ylabel="y, m")
    axes.set_title(f"floor {floor}" if floor else "")
    axes.figure.legend(loc="outside lower center", ncols=3, frameon=False)


def _site(bundle: Bundle, floor: str, axes: Axes) -> None:
    atlas = bundle.card.atlas
    if plan := bundle.plans().get(floor):
        (x, y, yaw), (width, height) = plan.origin, plan.size_m
        placed = Affine2D().rotate(yaw).translate(x, y) + axes.transData
        picture = Image.open(io.BytesIO(plan.png)).convert("RGB")
        axes.imshow(picture, extent=(0, width, 0, height), transform=placed, alpha=0.4)
    if (surveyed_m := bundle.arrays.get(SURVEYED)) is not None:
        own = atlas.on_own_floor(surveyed_m[atlas.floor_at(surveyed_m) == atlas.number_of(floor)])
        axes.plot(*own.T, ".", color=GREY, markersize=2, zorder=1, label="surveyed")


def _bands(inquiry: Inquiry, axes: Axes) -> None:
    flight = inquiry.flight
    rows = {"state": np.array([entry.fix.state for entry in flight.entries]), **flight.senses}
    for row, words in enumerate(rows.values()):
        for colour, meant in BANDS.values():
            spans = map(flight.span, flight.spells(np.isin(words, meant)))
            bars = [(start, end - start + 1 / flight.summary.rate_hz) for start, end in spans]
            axes.broken_barh(bars, (-row - 0.4, 0.8), color=colour, linewidth=0, zorder=2)
    axes.set_yticks(-np.arange(len(rows)), list(rows))
    handles = [Patch(color=colour, label=label) for label, (colour, _) in BANDS.items()]
    axes.legend(handles=handles, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False)


def _radius(inquiry: Inquiry, axes: Axes) -> None:
    axes.plot(inquiry.flight.t, inquiry.flight.poses[:, 3], color=BLUE)
    axes.set(ylabel="radius, m", ylim=(0, None))


def _field(inquiry: Inquiry, axes: Axes) -> None:
    assert inquiry.field is not None
    t, read_ut, mapped_ut = inquiry.flight.t, inquiry.field.read_ut, inquiry.field.mapped_ut
    axes.plot(t, np.hypot(*mapped_ut.T), ".", color=GREY, markersize=5, label="the map")
    axes.plot(t, np.hypot(*read_ut.T), ".", color=BLUE, markersize=2, label="read")
    axes.set_ylabel("field, µT")
    axes.legend(ncols=2)


def _speed(inquiry: Inquiry, axes: Axes) -> None:
    """Over a second, so that neither is noisy."""
    flight, wheels = inquiry.flight, inquiry.track.wheels
    lag = math.ceil(flight.summary.rate_hz)
    t, elapsed_s = flight.t[lag:], flight.now[lag:] - flight.now[:-lag]
    tracked = np.where(flight.is_tracking[:, None], flight.poses[:, :2], np.nan)
    counted_m = np.where(wheels.are_heard, wheels.travel_m, np.nan)
    of_wheels = (counted_m[lag:] - counted_m[:-lag]) / elapsed_s
    axes.plot(t, np.hypot(*(tracked[lag:] - tracked[:-lag]).T) / elapsed_s, color=BLUE, label="the track")
    axes.plot(t, of_wheels, "--", color=PINK, label="the wheels")
    axes.set(ylabel="speed, m/s", ylim=(0, 2 * np.nanmax([0.1, *of_wheels])))  # a jump would dwarf the rest
    axes.legend(ncols=2)


def _mark_times(inquiry: Inquiry, axes: Axes) -> None:
    for cause in inquiry.causes:
        axes.axvspan(*cause.span, color=RED, alpha=0.1, linewidth=0)
    axes.axvline(inquiry.t, color="black", linewidth=0.8, zorder=3)
    axes.set_xlim(inquiry.flight.t[0] - 0.5, inquiry.flight.t[-1] + 0.5)
    axes.xaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 3, 6, 10], integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda t, _: clock(t)))
