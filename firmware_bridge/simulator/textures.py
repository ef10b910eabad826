"""Paint, pictures, shelves and tiles, under one visit's light. Images are float RGB, from 0 to 1."""

import numpy as np

from firmware_bridge.simulator.site import TEST_VISIT, Interior

TEXELS_PER_M = 32
LAMP_SPACING_M, LAMP_REACH_M, LAMP_HALF_WIDTH_M = 3.0, 1.6, 0.3
TILE_M = 0.6
# Few paints and floorings, so that rooms can be mistaken for each other.
PAINTS = np.array([[0.86, 0.85, 0.80], [0.80, 0.83, 0.86], [0.84, 0.79, 0.68], [0.74, 0.81, 0.74]])
FLOORINGS = np.array([[0.42, 0.43, 0.46], [0.52, 0.42, 0.32], [0.33, 0.39, 0.47]])
FINISHES = np.array([[0.60, 0.44, 0.28], [0.55, 0.57, 0.60], [0.25, 0.25, 0.28], [0.85, 0.85, 0.83]])
WARM_LIGHT = np.array([1.12, 1.0, 0.78])


def texels(metres: float) -> int:
    return round(metres * TEXELS_PER_M)


class Light:
    """Ceiling lamps and daylight from one side. After the survey, it is evening and some lamps are off."""

    def __init__(self, site: Interior, visit: int) -> None:
        rng = site.rng("light", visit)
        later = visit >= TEST_VISIT
        x, y = (np.arange(texels(length) + 1, dtype=np.float32) / TEXELS_PER_M for length in site.bounds[2:])
        daylight = rng.uniform(0.0, 0.1) if later else rng.uniform(0.2, 0.5)
        self.colour = (WARM_LIGHT if later else 1.0) * rng.normal(1, 0.03, 3)
        self.level = np.tile(0.35 + daylight * (1 - y / y[-1])[:, None], len(x))  # on the plan, by y and x
        self.lit_lamps = np.zeros(self.level.shape, bool)
        for box in site.spaces:
            rows, columns = (
                slice(texels(box.y0), texels(box.y1) + 1),
                slice(texels(box.x0), texels(box.x1) + 1),
            )
            counts = np.round(box.size / LAMP_SPACING_M).astype(int)
            for cell in np.ndindex(*counts):
                if later and rng.random() < 0.25:
                    continue
                lamp_x, lamp_y = box.corners[0] + (np.array(cell) + 0.5) * box.size / counts
                dx, dy = np.abs(x[columns] - lamp_x), np.abs(y[rows, None] - lamp_y)
                self.level[rows, columns] += 0.4 * (1 + (dx**2 + dy**2) / LAMP_REACH_M**2) ** -1.5
                self.lit_lamps[rows, columns] |= np.maximum(dx, dy) < LAMP_HALF_WIDTH_M

    def on_face(self, face: np.ndarray, width: int) -> np.ndarray:
        """(width, 3) light just in front of a segment that faces left."""
        start, end = face[:2], face[2:]
        left = np.array([start[1] - end[1], end[0] - start[0]]) / np.linalg.norm(end - start)
        column, row = ((np.linspace(start, end, width + 4)[2:-2] + 0.1 * left) * TEXELS_PER_M).astype(int).T
        level = self.level[row.clip(0, len(self.level) - 1), column.clip(0, self.level.shape[1] - 1)]
        return level[:, None] * self.colour * (1.2 if left[0] else 1.05)


def floor(site: Interior, light: Light, floorings: np.ndarray) -> np.ndarray:
    rng = site.rng("floor")
    image = np.zeros((*light.level.shape, 3), np.float32)
    for box in site.spaces:
        image[texels(box.y0) :, texels(box.x0) :] = rng.choice(floorings)
    shade = _mottle(light.level.shape, texels(TILE_M), 0.05, rng) * _mottle(light.level.shape, 2, 0.03, rng)
    return image * (shade * light.level)[..., None] * light.colour.astype(np.float32)


def ceiling(light: Light) -> np.ndarray:
    shade = 0.8 * light.level
    shade[:: texels(TILE_M)] *= 0.85
    shade[:, :: texels(TILE_M)] *= 0.85
    shade[light.lit_lamps] = 2.0
    return shade[..., None] * light.colour.astype(np.float32)


def wall(length_m: float, height_m: float, paint: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Row 0 is at the floor. Posters, boards and cupboard doors hang at uneven intervals."""
    image = np.full((texels(height_m), texels(length_m), 3), paint)
    image[: texels(0.1)] = FINISHES[2]
    at_m = rng.uniform(0.1, 0.8)
    while at_m + (width_m := rng.uniform(0.5, 1.3)) < length_m:
        columns = slice(texels(at_m), texels(at_m + width_m))
        if rng.random() < 0.25:
            _shelves(image[: texels(2.0), columns], rng)
        else:
            bottom_m = rng.uniform(0.4, 1.3)
            poster(image[texels(bottom_m) : texels(bottom_m + rng.uniform(0.5, 1.1)), columns], rng)
        at_m += width_m + rng.uniform(0.2, 1.4)
    return image * _mottle(image.shape[:2], 3, 0.015, rng)[..., None]


def furniture(length_m: float, height_m: float, rng: np.random.Generator) -> np.ndarray:
    image = np.empty((texels(height_m), texels(length_m), 3))
    _shelves(image, rng)
    return image


def poster(image: np.ndarray, rng: np.random.Generator) -> None:
    image[:] = FINISHES[2]
    picture = image[1:-1, 1:-1]
    picture[:] = rng.uniform(0.3, 1.0, 3)
    row, column = np.indices(picture.shape[:2]) / np.reshape(picture.shape[:2], (2, 1, 1))
    for _ in range(rng.integers(2, 7)):
        dy, dx = (np.abs(axis - rng.random()) / rng.uniform(0.08, 0.4) for axis in (row, column))
        picture[(np.hypot(dx, dy) if rng.random() < 0.5 else np.maximum(dx, dy)) < 1] = rng.random(3)


def _shelves(image: np.ndarray, rng: np.random.Generator) -> None:
    """Rows of drawers, or of books and boxes."""
    image[:] = rng.choice(FINISHES)
    pitch = texels(rng.uniform(0.25, 0.45))
    for bottom in range(2, len(image) - pitch + 1, pitch):
        shelf = image[bottom : bottom + pitch - 2, 1:-1]
        if rng.random() < 0.5:
            shelf *= 0.85
            shelf[-3, shelf.shape[1] // 3 : -shelf.shape[1] // 3] = 0.1
        else:
            spines = np.cumsum(rng.random(shelf.shape[1]) < 0.3)
            shelf[:] = rng.uniform(0.1, 0.75, (spines[-1] + 1, 3))[spines]


def _mottle(shape: tuple[int, ...], grain: int, spread: float, rng: np.random.Generator) -> np.ndarray:
    patches = rng.normal(1, spread, (shape[0] // grain + 1, shape[1] // grain + 1)).astype(np.float32)
    return patches.repeat(grain, axis=0).repeat(grain, axis=1)[: shape[0], : shape[1]]
