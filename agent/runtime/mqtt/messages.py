"""Our own messages, apart from the fix."""

from typing import Annotated, Literal

import msgspec

from agent.config import Floor, Metres, Name, Radians, spell_floor
from agent.estimator.fix import State
from agent.runtime.drift import Drift
from agent.runtime.health import SensorHealth

MIN_HINT_RADIUS_M, MAX_HINT_RADIUS_M = 1e-3, 1e4
Component = Annotated[float, msgspec.Meta(ge=-1e4, le=1e4)]  # of a sensor's vector


class Input(msgspec.Struct, kw_only=True):
    """What every message from the robot holds."""

    t: float | None = None  # Unix seconds; None: the time of arrival
    x: Metres
    y: Metres
    heading: Radians | None = None


class Pose(Input, kw_only=True):
    """On `pose`, in the site's frame."""

    floor: Floor | None = None

    def __post_init__(self) -> None:
        spell_floor(self)


class Odometry(Input, kw_only=True):
    """On `odometry`, in its own frame."""

    heading: Radians


class Hint(Pose, kw_only=True):
    """On `hint`: a guess at where the body is."""

    radius: Annotated[float, msgspec.Meta(ge=MIN_HINT_RADIUS_M, le=MAX_HINT_RADIUS_M)] = 1.0


class Imu(msgspec.Struct, kw_only=True):
    """On `imu`: acceleration in m/s², with gravity, and rotation in rad/s."""

    t: float | None = None
    ax: Component
    ay: Component
    az: Component
    gx: Component
    gy: Component
    gz: Component


class Field(msgspec.Struct, kw_only=True):
    """On `magnetic`: the field in µT."""

    t: float | None = None
    mx: Component
    my: Component
    mz: Component


class Anchor(msgspec.Struct, kw_only=True):
    """On `anchor`: where the body is at this instant, as `x` and `y` or as a `dock` of the configuration."""

    t: float | None = None
    x: Metres | None = None
    y: Metres | None = None
    heading: Radians | None = None
    floor: Floor | None = None
    dock: Name | None = None

    def __post_init__(self) -> None:
        spell_floor(self)
        if not (self.x is None) == (self.y is None) == (self.dock is not None):
            raise ValueError("give x and y, or a dock")


class AnchorPose(Pose, kw_only=True):
    """An `Anchor`, with its dock looked up."""


class RecordRequest(msgspec.Struct):
    """On `record`: asks the flight recorder to write its last two minutes."""

    note: Annotated[str, msgspec.Meta(max_length=200)] = ""


class Recorded(msgspec.Struct):
    """The incident that the flight recorder wrote last."""

    t: float
    trigger: str


class Update(msgspec.Struct, omit_defaults=True):
    """What became of the bundle that was installed last."""

    bundle: str
    state: Literal["probation", "good", "rolled back"]
    reason: str | None = None


class Status(msgspec.Struct, kw_only=True, omit_defaults=True):
    """On `status`, retained. The last will holds `online` alone."""

    online: bool
    t: float | None = None
    state: State | None = None
    bundle: str | None = None
    frame: str | None = None
    simulated: bool = False
    sensors: dict[str, SensorHealth] = {}  # by kind, or kind/name
    senses: dict[str, str] = {}  # how the tracker treats each sense of the bundle
    update: Update | None = None
    zones: list[str] = []  # those that the body was last known to be in
    drift: Drift | None = None
    incident: Recorded | None = None
    problems: list[str] = []
    dropped_inputs: dict[str, int] = {}


class ZoneEvent(msgspec.Struct):
    """On `zone`."""

    t: float
    zone: str
    event: Literal["enter", "leave"]


class Summary(msgspec.Struct):
    """On `summary`, for Home Assistant: what is known for sure, at most once a second."""

    state: State
    x: float | None
    y: float | None
    radius95: float | None
    zone: str | None
    place: str | None
    place_probability: float | None
    floor: str | None = None


class Hypothesis(msgspec.Struct, omit_defaults=True):
    x: Metres
    y: Metres
    probability: float
    floor: str | None = None


class Hypotheses(msgspec.Struct):
    """On `hypotheses`: the distinct places that the tracker holds possible, strongest first."""

    t: float
    places: list[Hypothesis]
