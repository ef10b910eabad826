"""Matching one reading against the map. Each particle weighs three accounts of its misfit.

- The sensor reads as the survey's did. This keeps the search quick.
- It adds a constant offset in the body frame, which a Kalman filter follows.
- Something nearby, such as a parked trolley, disturbs the field: the misfit is much like the last one.

Beside a surveyed line, a curl-free map knows the field along the line far better than across it, and that
alone tells left from right. So the level errors' covariance is skewed: σ² · [[1 + a, b], [b, 1 − a]].
"""

import math

import numba
import numpy as np

from models.site.poses import cos_sin

OTHER_SENSOR = 0.3  # the prior chance of an offset
OFFSET_UT = 6.0  # its prior spread on each axis
SKEW, MOST_SKEW = 5, 0.97  # the map's channels from this one on are a and b
FREEDOM = 4  # of Student's t
# These are for each independent reading.
DRIFT_UT = 0.1  # of the offset
SWITCH = 0.002  # the chance that an offset comes or goes
DISTURBANCE_BEGINS, DISTURBANCE_ENDS = 0.02, 0.15
DISTURBANCE_STEP = 0.5  # the share of its own size by which a disturbed misfit changes
# A disturbance must explain no more than "somewhere unsurveyed" does, or any track would last.
DISTURBED_FIT = 0.4

# A particle's memory. The offset and the earlier misfit each have three columns: x, y, z in the body frame.
OFFSET, LEVEL_DOUBT, VERTICAL_DOUBT, HAS_OFFSET, IS_DISTURBED, EARLIER_MISFIT = 0, 3, 4, 5, 6, 7
FIRST_MEMORY = np.array([0, 0, 0, OFFSET_UT**2, OFFSET_UT**2, OTHER_SENSOR, 0, 0, 0, 0])


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def match(
    field_ut: np.ndarray,
    mapped: np.ndarray,
    heading: np.ndarray,
    uses_heading: bool,
    unsurveyed: float,
    exponent: float,
    memory: np.ndarray,
) -> np.ndarray:
    """Each particle's log likelihood, against the density somewhere unsurveyed. It updates `memory`."""
    if memory.shape != (len(mapped), len(FIRST_MEMORY)) or len(heading) != len(mapped):
        raise ValueError("each pose needs a row of memory")
    log_likelihood, level_ut = np.empty(len(mapped)), math.hypot(field_ut[0], field_ut[1])
    for i in range(len(mapped)):
        m, place = memory[i], mapped[i]
        level, vertical = place[3] ** 2, place[4] ** 2
        facing = complex(*cos_sin(-heading[i])) if uses_heading else 0j
        x, y, z = _misfit(field_ut, place, facing, m)
        skew = level * complex(place[SKEW], place[SKEW + 1]) * facing * facing if len(place) > SKEW else 0j
        own_x, own_y = (x, y) if uses_heading else (level_ut - math.sqrt(place[0] ** 2 + place[1] ** 2), 0.0)
        own = _skewed_density(own_x, own_y, z, level, skew, vertical, uses_heading)

        # An offset's doubt is the same for every reading, so it is not tempered as the map's errors are.
        rest_x, rest_y, rest_z = x - m[OFFSET], y - m[OFFSET + 1], z - m[OFFSET + 2]
        wide_level, wide_vertical = level + exponent * m[LEVEL_DOUBT], vertical + exponent * m[VERTICAL_DOUBT]
        other = _skewed_density(rest_x, rest_y, rest_z, wide_level, skew, wide_vertical, uses_heading)

        dx, dy, dz = x - m[EARLIER_MISFIT], y - m[EARLIER_MISFIT + 1], z - m[EARLIER_MISFIT + 2]
        earlier = m[EARLIER_MISFIT] ** 2 + m[EARLIER_MISFIT + 1] ** 2 + m[EARLIER_MISFIT + 2] ** 2
        step = DISTURBANCE_STEP**2 * earlier / 3
        disturbed = density(dx * dx + dy * dy, dz * dz, step + level, step + vertical, uses_heading)
        for axis, change in enumerate((dx, dy, dz)):
            m[EARLIER_MISFIT + axis] += min(exponent, 1.0) * change

        has_offset = m[HAS_OFFSET] + exponent * SWITCH * (1 - 2 * m[HAS_OFFSET])
        chance = m[IS_DISTURBED]
        chance += min(exponent, 1.0) * (DISTURBANCE_BEGINS * (1 - chance) - DISTURBANCE_ENDS * chance)
        own = (1 - chance) * (1 - has_offset) * (own / unsurveyed) ** exponent
        other = (1 - chance) * has_offset * (other / unsurveyed) ** exponent
        disturbed = chance * (DISTURBED_FIT * disturbed / unsurveyed) ** exponent
        total = own + other + disturbed + 1e-300
        log_likelihood[i] = math.log(total) / exponent
        m[HAS_OFFSET], m[IS_DISTURBED] = (other + has_offset * disturbed) / total, disturbed / total

        squared = (rest_x**2 + rest_y**2) / wide_level + rest_z**2 / wide_vertical
        trust = exponent * (1 - m[IS_DISTURBED]) * min((FREEDOM + 3) / (FREEDOM + squared), 1)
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
    field_ut: np.ndarray, place: np.ndarray, facing: complex, memory: np.ndarray
) -> tuple[float, float, float]:
    """The reading less the map, which `facing` turns into the body frame. If 0, it faces as fits best."""
    if facing:
        turned = complex(place[0], place[1]) * facing
        x, y = turned.real, turned.imag
    else:
        x, y = field_ut[0] - memory[OFFSET], field_ut[1] - memory[OFFSET + 1]
        scale = math.sqrt((place[0] ** 2 + place[1] ** 2) / (x * x + y * y + 1e-9))
        x, y = scale * x, scale * y
    return field_ut[0] - x, field_ut[1] - y, field_ut[2] - place[2]


@numba.njit(cache=True, fastmath=True, error_model="numpy", inline="always")
def _skewed_density(
    x: float, y: float, z: float, level: float, skew: complex, vertical: float, uses_heading: bool
) -> float:
    """`skew` is σ² · (a + ib), in the frame of the misfit."""
    size = math.sqrt(max(level**2 - skew.real**2 - skew.imag**2, (1 - MOST_SKEW**2) * level**2))
    squared = level * (x * x + y * y) - skew.real * (x * x - y * y) - 2 * skew.imag * x * y
    return density(max(squared, 0.0) / size, z * z, size, vertical, uses_heading)


@numba.njit(cache=True, fastmath=True, error_model="numpy")
def density(
    level_squared: float, vertical_squared: float, level: float, vertical: float, uses_heading: bool
) -> float:
    """Student's t with four degrees of freedom and these variances, over three axes or two strengths."""
    base = 1 + (level_squared / level + vertical_squared / vertical) / FREEDOM
    if uses_heading:
        return 15 / (64 * math.pi * base**3 * level * math.sqrt(base * vertical))
    return 1 / (2 * math.pi * base**3 * math.sqrt(level * vertical))
