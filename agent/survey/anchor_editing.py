"""Giving a finished take anchors, and taking them away again."""

import math

from msgspec.structs import replace

from agent.config import Spot
from agent.survey.anchors import Anchor, has_gaps_in_floors
from agent.survey.editing import changing_anchors
from agent.survey.labels import counted
from agent.survey.store import Survey
from firmware_bridge.errors import UserError
from firmware_bridge.readings import Truth

SAME_MOMENT_S = 0.05  # times are shown to a tenth of a second
END_SLACK_S = 1.0  # a take's length as it is listed, or as a slider rounds it, may overshoot its readings


def add_anchor(survey: Survey, number: int, t: float, spot: Spot) -> str:
    """`t` is on the take's clock; -inf and inf are its start and end. It replaces an anchor at that time."""
    with changing_anchors(survey, number) as (take, anchors):
        if take.info.point or take.info.place:
            raise UserError(f"Take {number} stands still, and needs no anchor. Move it with `relabel`.")
        times = [at for r in take.readings() if not isinstance(r, Truth) for at in r.t[[0, -1]].tolist()]
        if not times:
            raise UserError(f"Take {number} holds no usable reading. Remove it.")
        first, last = max(min(times), take.info.first_t), max(times)
        if not (math.isinf(t) or first - END_SLACK_S <= t <= last + END_SLACK_S):
            raise UserError(f"Take {number} runs from {first:.1f} to {last:.1f} s. Give a time within that.")
        floor = spot.floor and survey.enter_floor(spot.floor)
        anchor = Anchor(min(max(t, first), last), spot.x, spot.y, spot.heading, floor)
        anchors[:] = [other for other in anchors if abs(other.t - anchor.t) > SAME_MOMENT_S]
        anchors.append(replace(anchor, floor=None) if floor == take.info.floor else anchor)
        if has_gaps_in_floors(anchors, take.info.floor):
            cure = f"Run `relabel {number} --floor NAME` first" if floor else "Give this one its floor too"
            raise UserError(f"Only some anchors of take {number} would have a floor. {cure}.")
    return f"Take {number} was at {anchor}."


def remove_anchors(survey: Survey, number: int, which: list[int]) -> str:
    """`which` counts from 1, in time order."""
    with changing_anchors(survey, number) as (_, anchors):
        if unknown := [n for n in which if not 1 <= n <= len(anchors)]:
            raise UserError(
                f"Take {number} has {counted(len(anchors), 'anchor')}, and no number {unknown[0]}. "
                f"`wayfix survey {survey.folder} anchors` lists them."
            )
        removed = [anchors.pop(n - 1) for n in sorted(set(which), reverse=True)]
    return "\n".join(f"Removed take {number}'s anchor {anchor}." for anchor in reversed(removed))
