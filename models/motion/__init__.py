"""How the body moved during the survey, and how its wheels and its steps relate to that."""

import msgspec


class MotionModel(msgspec.Struct, frozen=True, kw_only=True):
    # The body's origin as seen from the point that odometry follows, which is usually the turning centre.
    lever_m: tuple[float, float] = (0.0, 0.0)
    # Odometry's errors are random walks: these are standard deviations after one metre or one radian.
    position_noise_m: float = 0.05
    heading_noise_per_m: float = 0.04
    heading_noise_per_rad: float = 0.04
    # A step's length is this many metres times the fourth root of its swing in m/s².
    stride_gain: float = 0.45
    is_walked: bool = False  # the survey was made on foot, so a body that takes no steps stands
    # Without odometry or steps, m/s:
    usual_speed: float = 0.5
    top_speed: float = 1.5
    course_s: float = 2.5  # how long the body keeps its speed and direction
    drives_forward: bool = False  # it moves along its heading, as a wheeled robot does
    levels_field: bool = True  # False if the map of the field was made along a sensor's own, tilted axes
