"""Matching one reading against the map. Each particle weighs two accounts of its misfit.

- The sensor reads as the survey's did. This keeps the search quick.
- It adds a constant offset in the body frame, which a Kalman filter follows.

Somewhere unsurveyed the field is smooth too, so a reading there is much like the last. The map earns odds
only as far as it predicts better than that: where it is surer than the field has lately been changeable.
"""

import math

import numba
import numpy as np

OTHER_SENSOR = 0.3  # the prior chance of an offset
OFFSET_UT = 6.0  # its prior spread on each axis
FREEDOM = 4  # of Student's t
USUAL_FIT = 0.25  # the density of a typical reading against that of a perfect one
# These are for each independent reading.
DRIFT_UT = 0.1  # of the offset
SWITCH = 0.002  # the chance that an offset comes or goes

# A particle's memory. The offset takes three columns: x, y and z in the body frame.
OFFSET, LEVEL_DOUBT, VERTICAL_DOUBT, HAS_OFFSET = 0, 3, 4, 5
FIRST_MEMORY = np.array([0, 0, 0, OFFSET_UT**2, OFFSET_UT**2, OTHER_SENSOR])


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def match(
    field_ut: np.ndarray,
    mapped: np.ndarray,
    heading: np.ndarray,
    uses_heading: bool,
    unsurveyed: tuple[float, float],
    exponent: float,
    memory: np.ndarray,
) -> np.ndarray:
    """Each particle's log likelihood. It updates `memory`.

    `unsurveyed` is the reading's density there or, if that is 0, the variance of the field's changes.
    """
    if memory.shape != (len(mapped), len(FIRST_MEMORY)) or len(heading) != len(mapped):
        raise ValueError("each pose needs a row of memory")
    log_likelihood, level_ut = np.empty(len(mapped)), math.hypot(field_ut[0], field_ut[1])
    known_density, change = unsurveyed
    for i in range(len(mapped)):
        m, place = memory[i], mapped[i]
        level, vertical = place[3] ** 2, place[4] ** 2
        elsewhere = known_density or USUAL_FIT * _density(
            0.0, 0.0, max(level, change), max(vertical, change), uses_heading
        )
        x, y, z = _misfit(field_ut, place, heading[i], uses_heading, m)
        own_level = (
            x * x + y * y if uses_heading else (level_ut - math.sqrt(place[0] ** 2 + place[1] ** 2)) ** 2
        )
        own = _density(own_level, z * z, level, vertical, uses_heading)

        # An offset's doubt is the same for every reading, so it is not tempered as the map's errors are.
        rest_x, rest_y, rest_z = x - m[OFFSET], y - m[OFFSET + 1], z - m[OFFSET + 2]
        wide_level, wide_vertical = level + exponent * m[LEVEL_DOUBT], vertical + exponent * m[VERTICAL_DOUBT]
        other = _density(rest_x**2 + rest_y**2, rest_z**2, wide_level, wide_vertical, uses_heading)

        has_offset = m[HAS_OFFSET] + exponent * SWITCH * (1 - 2 * m[HAS_OFFSET])
        own = (1 - has_offset) * (own / elsewhere) ** exponent
        other = has_offset * (other / elsewhere) ** exponent
        log_likelihood[i] = math.log(own + other + 1e-300) / exponent
        m[HAS_OFFSET] = other / (own + other + 1e-300)

        squared = (rest_x**2 + rest_y**2) / wide_level + rest_z**2 / wide_vertical
        trust = exponent * min((FREEDOM + 3) / (FREEDOM + squared), 1)
        gain_level = trust * m[LEVEL_DOUBT] / (level + trust * m[LEVEL_DOUBT])
        gain_vertical = trust * m[VERTICAL_DOUBT] / (vertical + trust * m[VERTICAL_DOUBT])
        m[OFFSET] += gain_level * rest_x
        m[OFFSET + 1] += gain_level * rest_y
        m[OFFSET + 2] += gain_vertical * rest_z
        m[LEVEL_DOUBT] = (1 - gain_level) * m[LEVEL_DOUBT] + exponent * DRIFT_UT**2
        m[VERTICAL_DOUBT] = (1 - gain_vertical) * m[VERTICAL_DOUBT] + exponent * DRIFT_UT**2
    return log_likelihood


@numba.njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _misfit(
    field_ut: np.ndarray, place: np.ndarray, heading: float, uses_heading: bool, memory: np.ndarray
) -> tuple[float, float, float]:
    """The reading less the map, in the body frame. Without a heading, the body faces as fits best."""
    if uses_heading:
        cos, sin = math.cos(heading), math.sin(heading)
        x, y = cos * place[0] + sin * place[1], cos * place[1] - sin * place[0]
    else:
        x, y = field_ut[0] - memory[OFFSET], field_ut[1] - memory[OFFSET + 1]
        scale = math.sqrt((place[0] ** 2 + place[1] ** 2) / (x * x + y * y + 1e-9))
        x, y = scale * x, scale * y
    return field_ut[0] - x, field_ut[1] - y, field_ut[2] - place[2]


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def _density(
    level_squared: float, vertical_squared: float, level: float, vertical: float, uses_heading: bool
) -> float:
    """Student's t with four degrees of freedom and these variances, over three axes or two strengths."""
    base = 1 + (level_squared / level + vertical_squared / vertical) / FREEDOM
    if uses_heading:
        return 15 / (64 * math.pi * base**3 * level * math.sqrt(base * vertical))
    return 1 / (2 * math.pi * base**3 * math.sqrt(level * vertical))
