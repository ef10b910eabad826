"""The robot's sensors together: the simulator's face to the rest of wayfix."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from firmware_bridge.device import MAX_CHUNK_SPAN_S, Chunk, Settings
from firmware_bridge.errors import UserError
from firmware_bridge.simulator.cameras import four_cameras
from firmware_bridge.simulator.cell import CellReceiver
from firmware_bridge.simulator.magnetism import MagneticField
from firmware_bridge.simulator.motion import IronError, TruePose, Wheels, WitMotion
from firmware_bridge.simulator.paths import Trajectory
from firmware_bridge.simulator.sensor import Outing, Sensor
from firmware_bridge.simulator.site import Site
from firmware_bridge.simulator.views import Scenery
from firmware_bridge.simulator.wifi import RECEIVERS, CsiReceiver, OfficeScanner

DEFAULT_KINDS = ("intel5300", "nr", "witmotion", "camera", "rssi", "odometry", "truth")
KINDS = tuple(dict.fromkeys([*DEFAULT_KINDS, *RECEIVERS]))
CALIBRATED = IronError()
STEP_S = MAX_CHUNK_SPAN_S / 2


class Sensors:
    """Sensors that are read together, as time goes on."""

    def __init__(self, sensors: Iterable[Sensor]) -> None:
        self._sensors = list(sensors)
        self.streams: list[tuple[str, Settings]] = [
            (sensor.kind, sensor.settings) for sensor in self._sensors
        ]
        self.now_s = 0.0

    def advance(self, until_s: float) -> Iterator[tuple[tuple[str, Settings], Chunk]]:
        """What the streams sent from `now_s` to just before `until_s`, oldest first, on the path's clock."""
        while self.now_s < until_s:
            start_s, self.now_s = self.now_s, min(until_s, self.now_s + STEP_S)
            sent = []
            for stream, sensor in zip(self.streams, self._sensors, strict=True):
                first, end = (math.ceil((t - sensor.first_s) * sensor.rate_hz) for t in (start_s, self.now_s))
                if end > first:
                    sent += [(stream, chunk) for chunk in sensor.sample(np.arange(first, end))]
            yield from sorted(sent, key=lambda pair: pair[1].t)


class Rig(Sensors):
    """Sensors of the given kinds on a robot that follows `path`. Another `take` has other noise."""

    def __init__(
        self,
        site: Site,
        visit: int,
        path: Trajectory,
        kinds: Iterable[str] = DEFAULT_KINDS,
        *,
        take: int = 0,
        iron: IronError = CALIBRATED,
    ) -> None:
        outing = Outing(site, visit, path, take)
        super().__init__(sensor for kind in checked_kinds(kinds) for sensor in _sensors(outing, kind, iron))


def checked_kinds(kinds: Iterable[str], known: Sequence[str] = KINDS) -> tuple[str, ...]:
    """Each once, in the order given."""
    unique = tuple(dict.fromkeys(kinds))
    if unknown := [kind for kind in unique if kind not in known]:
        raise UserError(f"Cannot simulate {unknown[0]!r}. Choose among {', '.join(known)}.")
    return unique


def _sensors(outing: Outing[Site], kind: str, iron: IronError) -> Sequence[Sensor]:
    match kind:
        case "nr":
            return [CellReceiver(outing)]
        case "witmotion":
            field = MagneticField(outing.site, outing.visit)
            return [WitMotion(outing, iron, lambda t: field.in_body_frame(outing.path.pose(t)))]
        case "camera":
            scenery = Scenery(outing.site, outing.visit)
            return four_cameras(outing, lambda _t, x, y, heading, rng: scenery.photograph(x, y, heading, rng))
        case "rssi":
            return [OfficeScanner(outing)]
        case "odometry":
            return [Wheels(outing)]
        case "truth":
            return [TruePose(outing)]
        case _:
            return [CsiReceiver(outing, kind)]
