"""Everything that `wayfix simulate` writes, for each building."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from firmware_bridge.device import Chunk, Settings
from firmware_bridge.simulator import rig
from firmware_bridge.simulator.hospital import rig as hospital_rig
from firmware_bridge.simulator.hospital.building import Hospital
from firmware_bridge.simulator.hospital.routes import later_routes, survey_routes
from firmware_bridge.simulator.plan import ros_map
from firmware_bridge.simulator.routes import routes_of
from firmware_bridge.simulator.site import SURVEY_VISITS, TEST_VISIT, Site


@dataclass(frozen=True)
class SimulatedTake:
    visit: int
    name: str
    duration_s: float
    sensors: Callable[[], rig.Sensors]
    floor: str | None = None  # if it has one, and stays on it

    def chunks(self) -> Iterator[tuple[tuple[str, Settings], Chunk]]:
        return self.sensors().advance(self.duration_s)


@dataclass(frozen=True)
class Scenario:
    title: str
    frame: str
    takes: list[SimulatedTake] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)  # by name
    plans: dict[str, str] = field(default_factory=dict)  # the file of each floor's ROS map


def office_scenario(site: Site, kinds: Iterable[str] | None) -> Scenario:
    kinds = rig.checked_kinds(rig.DEFAULT_KINDS if kinds is None else kinds)
    takes = [
        SimulatedTake(
            visit, f"route{take + 1}", path.duration_s, partial(rig.Rig, site, visit, path, kinds, take=take)
        )
        for visit in (*SURVEY_VISITS, TEST_VISIT)
        for take, path in enumerate(routes_of(site, visit))
    ]
    title = f"a site of {site.bounds[2]:.1f} × {site.bounds[3]:.1f} m"
    return Scenario(title, site.frame, takes, ros_map(site), {"": "map.yaml"})


def hospital_scenario(hospital: Hospital, kinds: Iterable[str] | None) -> Scenario:
    kinds = rig.checked_kinds(hospital_rig.DEFAULT_KINDS if kinds is None else kinds, hospital_rig.KINDS)
    title = f"a hospital with floors of {hospital.xs[-1]:.1f} × {hospital.ys[-1]:.1f} m"
    scenario = Scenario(title, hospital.frame, files={"docks.csv": _dock_table(hospital).encode()})
    for floor in hospital.floors:
        scenario.files.update(ros_map(floor, f"map-{floor.name}", floor.corner))
        scenario.plans[floor.name] = f"map-{floor.name}.yaml"
    visits = {SURVEY_VISITS[0]: survey_routes(hospital), TEST_VISIT: later_routes(hospital, TEST_VISIT)}
    for visit, routes in visits.items():
        for take, (name, path) in enumerate(routes.items()):
            sensors = partial(hospital_rig.HospitalRig, hospital, visit, path, kinds, take=take)
            only_floor = None if path.lift else hospital.floors[int(path.storeys[0])].name
            scenario.takes.append(SimulatedTake(visit, name, path.duration_s, sensors, only_floor))
    return scenario


def _dock_table(hospital: Hospital) -> str:
    lines = ["name,floor,x,y,heading\n"]
    for floor in hospital.floors:
        for dock in floor.docks.values():
            x, y, heading = floor.in_own_frame(dock.pose)
            lines.append(f"{dock.name},{floor.name},{x:.3f},{y:.3f},{heading:.4f}\n")
    return "".join(lines)
