"""The hospital robot's sensors together, each device on its own clock."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from firmware_bridge.simulator.cameras import four_cameras
from firmware_bridge.simulator.hospital.building import Hospital
from firmware_bridge.simulator.hospital.journey import Errand, Journey
from firmware_bridge.simulator.hospital.motion import Barometer, TiltedWitMotion, TrueFloorAndPose
from firmware_bridge.simulator.hospital.people import Crowd
from firmware_bridge.simulator.hospital.views import Sights
from firmware_bridge.simulator.hospital.wifi import HospitalCard, HospitalScanner
from firmware_bridge.simulator.motion import IronError, Wheels
from firmware_bridge.simulator.rig import CALIBRATED, Sensors, checked_kinds
from firmware_bridge.simulator.sensor import Sensor
from firmware_bridge.simulator.wifi import RECEIVERS

DEFAULT_KINDS = ("intel5300", "witmotion", "pressure", "odometry", "truth")
KINDS = tuple(dict.fromkeys([*DEFAULT_KINDS, "rssi", "camera", *RECEIVERS]))

ODOMETRY_LATE_S = 0.1
CLOCK_OFFSET_S, CLOCK_RESTART_S = 0.025, 0.01  # spreads: of a device, and from take to take
CLOCK_DRIFT = 50e-6


class HospitalRig(Sensors):
    """Another `take` has other noise and people, and another `robot` other wheels, mounts and clocks."""

    def __init__(
        self,
        hospital: Hospital,
        visit: int,
        path: Journey,
        kinds: Iterable[str] = DEFAULT_KINDS,
        *,
        take: int = 0,
        robot: int = 0,
        iron: IronError = CALIBRATED,
    ) -> None:
        errand = Errand(hospital, visit, path, take, robot)
        crowd = Crowd(errand)
        super().__init__(
            sensor
            for kind in checked_kinds(kinds, KINDS)
            for sensor in _sensors(
                replace(errand, path=path.on_clock(*clock(errand, kind))), kind, crowd, iron
            )
        )


def clock(errand: Errand, kind: str) -> tuple[float, float]:
    """How late a device dates its readings at the start of a take, and its clock's rate."""
    if kind == "truth":
        return 0.0, 1.0
    if kind == "odometry":
        return ODOMETRY_LATE_S, 1.0
    late_s, rate = errand.hardware("clock", kind).normal([0, 1], [CLOCK_OFFSET_S, CLOCK_DRIFT])
    return late_s + errand.hardware("clock", kind, errand.visit, errand.take).normal(0, CLOCK_RESTART_S), rate


def _sensors(errand: Errand, kind: str, crowd: Crowd, iron: IronError) -> Sequence[Sensor]:
    match kind:
        case "witmotion":
            return [TiltedWitMotion(errand, iron)]
        case "pressure":
            return [Barometer(errand)]
        case "camera":
            return four_cameras(errand, Sights(errand, crowd).photograph)
        case "rssi":
            return [HospitalScanner(errand, crowd)]
        case "odometry":
            return [Wheels(errand)]
        case "truth":
            return [TrueFloorAndPose(errand)]
        case _:
            return [HospitalCard(errand, crowd, kind)]
