"""Takes' labels in words: checking what people type, and saying it back."""

from collections.abc import Iterable

from agent.survey.anchors import Anchor
from agent.survey.route import Point
from firmware_bridge.errors import UserError
from firmware_bridge.floors import in_floor_order

MAX_NAME_LENGTH = 100
MAX_COORDINATE_M = 1e6


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def describe_floors(floors: Iterable[str | None]) -> str:
    """To follow a label; empty without a floor."""
    names = in_floor_order(set(filter(None, floors)))
    return f" on floor{'s' * (len(names) > 1)} {', '.join(names)}" if names else ""


def describe_anchors(anchors: list[Anchor], takes_floor: str | None) -> str:
    floors = [anchor.floor or takes_floor for anchor in anchors]
    return counted(len(anchors), "anchor") + describe_floors(floors)


def describe_label(point: Point | None, place: str | None) -> str:
    return " ".join(filter(None, [place, point and "({:g}, {:g})".format(*point)])) or "unlabelled"


def checked_name(text: str, what: str) -> str:
    name = text.strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise UserError(f"Give the {what} a name of 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def checked_point(point: Point) -> Point:
    if not all(abs(metres) <= MAX_COORDINATE_M for metres in point):
        raise UserError(f"{point} is not a point of a site. Give x and y in metres.")
    return point
