"""How a body on wheels and one on foot differ. Spreads are standard deviations."""

from typing import NamedTuple


class Biases(NamedTuple):
    """What each take's sensors get wrong throughout."""

    scale: float  # of distances
    crab_rad: float  # from the heading to the direction of travel
    veer_rad_per_m: float  # of the wheels
    turn_scale: float  # of the wheels
    drift_rad_per_s: float  # of the gyroscope
    gyroscope_scale: float
    offset_x_ut: float  # of the magnetometer
    offset_y_ut: float
    offset_z_ut: float


class Gait(NamedTuple):
    name: str
    spacing_m: float  # between the graph's nodes
    # Random walks, after a metre or a second. The survey's own misfits then correct them.
    travel_m: float
    gyroscope_rad: float
    of_visit: Biases  # the spread of what a visit's takes share
    of_take: Biases  # and of what each adds
    anchor_m: float
    wrong_m: float  # an anchor that is off by less is never called wrong
    stretch_m: float  # of path, that a loop closure compares
    # How far apart two passes are, when their stretches match.
    along_m: float
    across_m: float
    clearance_m: float  # that the body keeps from walls


WHEELS = Gait(
    "wheels",
    spacing_m=0.25,
    travel_m=0.02,
    gyroscope_rad=0.002,
    of_visit=Biases(0.02, 0.005, 0.01, 0.03, 0.003, 0.01, 5.0, 5.0, 5.0),
    of_take=Biases(0.015, 0.002, 0.005, 0.01, 0.003, 0.005, 2.0, 2.0, 2.0),
    anchor_m=0.05,
    wrong_m=1.0,
    stretch_m=6.0,
    along_m=0.15,
    across_m=0.25,
    clearance_m=0.2,
)
FOOT = Gait(
    "foot",
    spacing_m=0.7,
    travel_m=0.15,
    gyroscope_rad=0.015,
    of_visit=Biases(0.15, 0.2, 1e-3, 1e-3, 0.003, 0.01, 8.0, 8.0, 8.0),
    of_take=Biases(0.07, 0.07, 1e-3, 1e-3, 0.003, 0.005, 3.0, 3.0, 3.0),
    anchor_m=0.4,
    wrong_m=3.0,
    stretch_m=12.0,
    along_m=0.8,
    across_m=1.0,
    clearance_m=0.8,
)
