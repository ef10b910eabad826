"""The start of each source as a row of plots: raw on the left, and conditioned on the right."""

import io
from collections.abc import Callable
from functools import partial

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from agent.tools.inspection.sources import Source
from firmware_bridge.readings import Csi, Images, Inertial, Magnetic, Odometry, Pressure, Rssi, Truth
from models.conditioning import Conditioner, Conditioning
from models.kernels.phase import calibrate_phase
from models.senses.csi.features import amplitude_and_power

MAX_ROWS = 24
ROW_INCHES = (13.0, 2.4)
WINDOW_S, WINDOW_PACKETS = 0.1, (4, 201)  # as `train` smooths a standing take
PHASE_PACKETS = 30
ACCESS_POINTS = 10
SCALE_HEIGHT_M = 8500.0  # over which the air's pressure falls by a factor of e

Row = Callable[[Axes, Axes], None]


def plot_png(sources: list[Source]) -> bytes:
    rows = [(source.title, row) for source in sources for row in _rows(source)][:MAX_ROWS]
    png = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "lines.linewidth": 0.9}):
        figure = Figure((ROW_INCHES[0], ROW_INCHES[1] * len(rows)), layout="constrained")
        for (title, draw), (left, right) in zip(
            rows, figure.subplots(len(rows), 2, squeeze=False), strict=True
        ):
            draw(left, right)
            left.set_title(f"{title}: {left.get_title()}")
        figure.savefig(png, format="png", dpi=100)
    return png.getvalue()


def _rows(source: Source) -> list[Row]:
    match start := source.start:
        case Csi():
            return [partial(_amplitude, start, source.rate_hz or 1.0), partial(_phase, start)]
        case Magnetic():
            return [partial(_field, start)]
        case Inertial():
            return [partial(_inertial, start)]
        case Pressure():
            return [partial(_pressure, start)]
        case Rssi():
            return [partial(_signal_strength, start)]
        case Images():
            return [partial(_frames, start)]
        case Odometry() | Truth():
            return [partial(_path, start)]
    return []


def _over_time(axes: Axes, t: np.ndarray, values: np.ndarray, title: str, names: tuple[str, ...]) -> None:
    axes.plot(t - t[0], values)
    axes.set(title=title, xlabel="s")
    if names:
        axes.legend(names, loc="upper right", ncols=len(names))


def _strongest_chain(csi: Csi) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(np.abs(csi.h).sum(axis=(0, 1)).argmax(), csi.h.shape[2:])))


def _amplitude(csi: Csi, rate_hz: float, raw: Axes, conditioned: Axes) -> None:
    rx, tx = _strongest_chain(csi)
    window = int(np.clip(round(rate_hz * WINDOW_S), *WINDOW_PACKETS))
    normalised = amplitude_and_power(csi.h)[:, : csi.h[0].size].reshape(csi.h.shape)[:, :, rx, tx]
    smooth = Conditioner(Conditioning.for_window(window), normalised.shape[1])(normalised)
    for axes, values, title in (
        (raw, np.abs(csi.h[:, :, rx, tx]), f"amplitude of rx {rx + 1}, tx {tx + 1}"),
        (conditioned, smooth, f"normalised and filtered over {window} packets"),
    ):
        axes.imshow(values.T, aspect="auto", origin="lower", interpolation="nearest")
        axes.set(title=title, xlabel="packet", ylabel="subcarrier")


def _phase(csi: Csi, raw: Axes, conditioned: Axes) -> None:
    rx, tx = _strongest_chain(csi)
    h = csi.h[:PHASE_PACKETS, :, rx, tx]
    calibrated = calibrate_phase(h[:, :, None], csi.subcarrier_hz)[:, :, 0]
    for axes, phase, title in (
        (raw, np.angle(h), f"phase of {len(h)} packets"),
        (conditioned, calibrated, "calibrated"),
    ):
        axes.plot(csi.subcarrier_hz / 1e6, phase.T, color="C0", alpha=0.4)
        axes.set(title=title, xlabel="MHz from the centre", ylabel="rad")


def _field(magnetic: Magnetic, raw: Axes, level: Axes) -> None:
    x, y, z = magnetic.field_ut.T
    _over_time(raw, magnetic.t, magnetic.field_ut, "field, µT", ("x", "y", "z"))
    parts = np.column_stack([np.hypot(x, y), z])
    _over_time(level, magnetic.t, parts, "what heading leaves alone, µT", ("horizontal", "vertical"))


def _inertial(inertial: Inertial, left: Axes, right: Axes) -> None:
    _over_time(left, inertial.t, inertial.acceleration, "acceleration, m/s²", ("x", "y", "z"))
    _over_time(right, inertial.t, inertial.rotation, "rotation, rad/s", ("x", "y", "z"))


def _pressure(pressure: Pressure, raw: Axes, height: Axes) -> None:
    _over_time(raw, pressure.t, pressure.hpa, "pressure, hPa", ())
    climb_m = SCALE_HEIGHT_M * np.log(pressure.hpa[0] / pressure.hpa)
    _over_time(height, pressure.t, climb_m, "height above the start, m", ())


def _signal_strength(rssi: Rssi, left: Axes, right: Axes) -> None:
    addresses, counts = np.unique(rssi.address, return_counts=True)
    for address in addresses[np.argsort(-counts)[:ACCESS_POINTS]]:
        heard = rssi[rssi.address == address]
        left.plot(heard.t - rssi.t[0], heard.dbm, marker=".", markersize=2)
    left.set(title="the access points heard most, dBm", xlabel="s")
    _over_time(right, *np.unique(rssi.t, return_counts=True), "access points in each scan", ())


def _frames(images: Images, left: Axes, right: Axes) -> None:
    for axes, frames in zip((left, right), np.array_split(images.rgb, 2), strict=True):
        if len(frames):
            axes.imshow(np.hstack(list(frames)))
        axes.set_axis_off()
    left.set_title("first frames")


def _path(poses: Odometry | Truth, left: Axes, right: Axes) -> None:
    left.plot(*poses.pose[:, :2].T)
    left.set(title="path, m", aspect="equal", adjustable="datalim")
    _over_time(right, poses.t, poses.pose[:, 2], "heading, rad", ())
