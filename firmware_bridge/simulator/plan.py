"""The site's plan, as the occupancy map that ROS's map_server reads."""

import cv2
import numpy as np

from firmware_bridge.simulator.site import SURVEY_VISITS, Interior

RESOLUTION_M = 0.05
MARGIN_M = 0.5
OCCUPIED, UNKNOWN, FREE = 0, 205, 254


def ros_map(site: Interior, stem: str = "map", corner: tuple[float, float] = (0.0, 0.0)) -> dict[str, bytes]:
    """The map's files by name, with the furniture where the survey first found it.

    `corner` is where the site's south-west corner lies in the map's frame.
    """
    image = np.full(_cells(np.array(site.bounds[2:]) + MARGIN_M)[::-1], UNKNOWN, np.uint8)
    _fill(image, np.array(site.bounds), FREE)
    for piece in site.furniture(SURVEY_VISITS[0]):
        _fill(image, piece.box.corners[::2].ravel(), OCCUPIED)
    for wall in site.walls:
        _fill(image, wall + np.array([-1, -1, 1, 1]) * RESOLUTION_M / 2, OCCUPIED)
    x, y = (round(at - MARGIN_M, 6) for at in corner)
    description = (
        f"image: {stem}.png\nresolution: {RESOLUTION_M}\norigin: [{x}, {y}, 0.0]\n"
        "negate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.196\n"
    )
    return {
        f"{stem}.png": cv2.imencode(".png", image[::-1])[1].tobytes(),
        f"{stem}.yaml": description.encode(),
    }


def _fill(image: np.ndarray, bounds_m: np.ndarray, value: int) -> None:
    x0, y0, x1, y1 = _cells(bounds_m)
    image[y0 : y1 + 1, x0 : x1 + 1] = value


def _cells(metres: np.ndarray) -> np.ndarray:
    return np.floor((metres + MARGIN_M) / RESOLUTION_M).astype(int)
