"""Choosing a method's links and windows from a survey, and cutting the survey into network inputs."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.readings import Csi, Reading
from models.conditioning import Conditioning
from models.recording import Recording
from models.senses.csi.links import Link, find_links
from models.senses.published.sense import Sensors
from models.senses.published.taps import CsiImages, CsiWindow, inputs_at
from models.site.floors import Bounds
from models.training.camera.backbone import embed
from models.training.job import Job
from models.training.motion import survey_speeds

NR_SUBCARRIERS = 60
# A moving window spans this share of the site's diagonal in travel. A standing one is half a take.
WINDOW_TRAVEL = 0.01
LONGEST_WINDOW_S, MOST_PACKETS = 5.0, 90
MOST_WINDOWS, MOST_AMPLITUDES = 24_000, 40_000_000
MIN_WINDOWS = 8


def takes_with(method: str, needs: dict[type[Reading], str], recordings: list[Recording]) -> list[Recording]:
    if missing := [name for kind, name in needs.items() if not any(take.of(kind) for take in recordings)]:
        raise UserError(
            f"{method} needs {' and '.join(needs.values())}, but the survey lacks {' and '.join(missing)}."
            " Survey with them, or choose another method."
        )
    if whole := [take for take in recordings if all(take.of(kind) for kind in needs)]:
        return whole
    raise UserError(f"{method} needs {' and '.join(needs.values())} in the same take. Record them together.")


def site_of(recordings: list[Recording]) -> Bounds:
    return Bounds.around(np.concatenate([take.positions for take in recordings]))


def csi_images(
    recordings: list[Recording],
    rows: int,
    *,
    prefer_5g: bool = False,
    conditioned: bool = False,
    packets: int | None = None,
) -> CsiImages:
    links, speeds = find_links(recordings), survey_speeds(recordings)
    if len(speeds):
        window_s = WINDOW_TRAVEL * site_of(recordings).diagonal / float(np.median(speeds))
    else:
        window_s = float(np.median([np.ptp(take.span) for take in recordings])) / 2
    offsets_hz = {
        (reading.name, len(reading.subcarrier_hz)): reading.subcarrier_hz
        for take in recordings
        for reading in take.of(Csi)
    }
    windows = []
    for link in _stackable(links, prefer_5g):
        span = packets or int(np.clip(round(min(window_s, LONGEST_WINDOW_S) * link.rate_hz), 1, MOST_PACKETS))
        # A window set by hand keeps the paper's ratio. Otherwise the filters stay within it.
        smoothing = 200 * span // MOST_PACKETS + 1 if packets else max(span // 2, 1)
        conditioning = Conditioning.for_window(smoothing) if conditioned else None
        offsets = offsets_hz[link.name, link.shape.subcarriers].tolist()
        windows.append(CsiWindow(links.index(link), offsets, span, conditioning))
    return CsiImages(links=links, windows=windows, rows=rows)


def _stackable(links: list[Link], prefer_5g: bool) -> list[Link]:
    """Each transmitter's usual packets, for the one kind of radio that has the most to say."""
    usual = {link.name: link for link in sorted(links, key=lambda link: link.rate_hz)}
    radios: dict[int, list[Link]] = {}
    for _, link in sorted(usual.items()):
        radios.setdefault(link.shape.subcarriers, []).append(link)
    return radios[
        max(
            radios, key=lambda n: ((n == NR_SUBCARRIERS) == prefer_5g, sum(link.chains for link in radios[n]))
        )
    ]


@dataclass(frozen=True)
class Windows:
    """Network inputs, in the order of their takes and times."""

    inputs: list[np.ndarray]
    t: np.ndarray  # that each describes
    take: np.ndarray
    poses: np.ndarray  # NaN for unlabelled takes

    def inputs_of(self, chosen: np.ndarray) -> list[np.ndarray]:
        return [rows[chosen] for rows in self.inputs]


def cut_windows(recordings: list[Recording], sensors: Sensors, job: Job, labelled: bool = True) -> Windows:
    links = sensors.csi.used
    most = min(
        MOST_WINDOWS, MOST_AMPLITUDES // sum(sensors.csi.rows * k.chains * k.shape.subcarriers for k in links)
    )
    # Evenly in time, and no faster than packets come.
    period_s = max(sum(np.ptp(take.span) for take in recordings) / most, 1 / max(k.rate_hz for k in links))
    parts = []
    for number, take in enumerate(recordings):
        taps = sensors.taps(partial(embed, take, job=job))
        for tap in taps:
            for reading in take.of(tap.reads):
                with suppress(UserError):  # a link or camera that the survey seldom has
                    tap.hear(reading)
        ends = np.arange(take.span[1], take.span[0] - 1e-9, -period_s)[::-1]
        t = ends - sensors.csi.lag_s
        inputs, usable = inputs_at(taps, ends)
        poses = take.pose_at(t)
        if labelled:
            usable &= np.isfinite(poses[:, 0])
        parts.append([column[usable] for column in (t, np.full(len(t), number), poses, *inputs)])
    t, take_of, poses, *inputs = map(np.concatenate, zip(*parts, strict=True))
    if len(t) < MIN_WINDOWS:
        takes = "survey has" if labelled else "unlabelled takes have"
        raise UserError(f"The {takes} only {len(t)} windows that this method can use. Record longer takes.")
    return Windows(inputs, t, take_of, poses)


def mean_and_gain(rows: np.ndarray) -> np.ndarray:
    """One gain for a whole input, so that what hardly varies stays small."""
    known = np.ma.masked_invalid(rows[:: 1 + len(rows) // 2000])
    mean = known.mean(axis=0, dtype=np.float64).filled(0)
    gain = 1 / np.sqrt(known.var(axis=0, dtype=np.float64).mean() + 1e-6)
    return np.array([mean, np.full_like(mean, gain)], np.float32)
