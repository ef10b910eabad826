"""The configuration file."""

import difflib
import ipaddress
import math
import os
import re
import tomllib
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypeVar

import msgspec

from firmware_bridge.device import Settings
from firmware_bridge.errors import UserError
from firmware_bridge.floors import floor_name
from firmware_bridge.kinds import device_of

T = TypeVar("T")

SYSTEM_CONFIG = Path("/etc/wayfix/wayfix.toml")
TABLE_LISTS = ("sensor", "zone", "dock")
NOT_FINITE = ("nan", "inf", "infinity")
TOML_RULES = (
    'Write each key once, as in site = "lab" or rate_hz = 2.5, with straight quotes and plain spaces.'
)

Name = Annotated[str, msgspec.Meta(min_length=1, max_length=100)]
Prefix = Annotated[str, msgspec.Meta(pattern=r"^[\w.-]+(/[\w.-]+)*\Z", max_length=100)]  # of topics
Metres = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
Radians = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
# People write floor 2 as a number. `spell_floor` makes text of it as it is read.
if TYPE_CHECKING:
    Floor = str
else:
    Floor = str | int

MAX_RADIUS_M = 15.0


def spell_floor(struct: Any) -> None:
    """For the `__post_init__` of a struct that has a `floor`."""
    try:
        floor = None if struct.floor in (None, "") else floor_name(str(struct.floor))
    except UserError as error:
        raise ValueError(str(error).rstrip(".")) from None
    msgspec.structs.force_setattr(struct, "floor", floor)


class Section(msgspec.Struct, kw_only=True, frozen=True, forbid_unknown_fields=True):
    pass


class Mqtt(Section, kw_only=True, frozen=True):
    host: Name = "127.0.0.1"
    port: Port = 1883
    username: Name | None = None
    password_file: str | None = None
    tls: bool = False  # trusting the system's authorities, unless `ca_file` names one
    ca_file: str | None = None
    cert_file: str | None = None
    key_file: str | None = None

    def __post_init__(self) -> None:
        if self.password_file and not self.username:
            raise ValueError("password_file needs a username")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs a cert_file")
        if not _is_host(self.host):  # not repeated, since a URL may hold a password
            raise ValueError(
                "host is not a host's name or address alone. The port and tls have their own keys"
            )

    @property
    def uses_tls(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file)


def _is_host(text: str) -> bool:
    try:
        if ":" in text:
            ipaddress.IPv6Address(text)
        return bool(re.fullmatch(rb"[\w.:%-]+", text.encode("idna")))
    except ValueError:
        return False


class Vda5050(Section, kw_only=True, frozen=True):
    version: Annotated[str, msgspec.Meta(pattern=r"^[23](\.[0-9]+){0,2}\Z")] = "2.1.0"
    prefix: Prefix | None = None  # None: the standard's for that version
    manufacturer: Name = "wayfix"
    serial_number: Name | None = None  # None: the device
    map_id: Name | None = None  # None: the site
    map_ids: dict[Name, Name] = {}  # by floor


class Ros2(Section, kw_only=True, frozen=True):
    frame_id: Name = "map"
    frame_ids: dict[Name, Name] = {}  # by floor


class HomeAssistant(Section, kw_only=True, frozen=True):
    prefix: Prefix = "homeassistant"


class Zone(Section, kw_only=True, frozen=True):
    name: Name
    polygon: Annotated[list[tuple[Metres, Metres]], msgspec.Meta(min_length=3, max_length=1000)]
    floor: Floor | None = None  # None: every floor

    def __post_init__(self) -> None:
        spell_floor(self)
        edges = zip(self.polygon, self.polygon[1:] + self.polygon[:1], strict=True)
        if abs(sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in edges)) < 1e-6:
            raise ValueError(f"the zone {self.name!r} has no area. List its corners in order, round its edge")


class Spot(Section, kw_only=True, frozen=True):
    """A known pose in the site's frame."""

    x: Metres
    y: Metres
    heading: Radians | None = None
    floor: Floor | None = None

    def __post_init__(self) -> None:
        spell_floor(self)


class Dock(Spot, kw_only=True, frozen=True):
    name: Name

    def __post_init__(self) -> None:
        super().__post_init__()
        if abs(self.heading or 0) > math.tau:
            raise ValueError(f"the heading of the dock {self.name!r} looks like degrees. Give radians")


class Updates(Section, kw_only=True, frozen=True):
    key_files: list[str] = []  # public keys whose signature a pushed bundle must bear; none: no pushes
    probation_s: Annotated[float, msgspec.Meta(ge=1, le=86400)] = 30.0  # of tracking, for a new bundle
    groups: dict[Name, Annotated[list[Name], msgspec.Meta(min_length=1)]] = {}  # an operator's, of devices


class Recorder(Section, kw_only=True, frozen=True):
    disk_mb: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 200.0  # of incidents; 0 turns it off
    memory_mb: Annotated[float, msgspec.Meta(ge=1, le=500)] = 8.0
    pictures: bool = False


class Stream(NamedTuple):
    """One device's bytes: a `[[sensor]]` table, or a channel of a take."""

    kind: str
    settings: Settings

    def __str__(self) -> str:
        return f"{self.kind}/{self.settings.name}" if self.settings.name else self.kind


class Config(Section, kw_only=True, frozen=True):
    site: Name
    device: Name
    bundle: str | None = None  # None: the installed one
    state_dir: str | None = None  # None: as `agent.runtime.state.state_dir` finds it
    rate_hz: Annotated[float, msgspec.Meta(ge=0.1, le=50)] = 10.0
    max_radius_m: Annotated[float, msgspec.Meta(gt=0, le=MAX_RADIUS_M)] = MAX_RADIUS_M  # of a `tracking` fix
    keep_takes_mb: Annotated[float, msgspec.Meta(ge=0, le=1e6)] = 0  # of recent takes, for `adapt`
    simulated: bool = False  # marks every take and fix
    mqtt: Mqtt = Mqtt()
    updates: Updates = msgspec.field(default_factory=Updates)
    recorder: Recorder = Recorder()
    sensor: list[dict[str, Any]] = []  # checked by `streams`, against each kind's own keys
    zone: Annotated[list[Zone], msgspec.Meta(max_length=1000)] = []
    dock: Annotated[list[Dock], msgspec.Meta(max_length=1000)] = []
    vda5050: Vda5050 | None = None
    ros2: Ros2 | None = None
    home_assistant: HomeAssistant | None = None

    def __post_init__(self) -> None:
        for what, tables in (("zones", self.zone), ("docks", self.dock)):
            if twice := [name for name, count in Counter(one.name for one in tables).items() if count > 1]:
                raise ValueError(f"two {what} are both {twice[0]!r}. Give each its own name")

    def dock_named(self, name: str) -> Dock:
        docks = {dock.name: dock for dock in self.dock}
        if name not in docks:
            nearest = difflib.get_close_matches(name, docks, n=1, cutoff=0)
            cure = f"Did you mean {nearest[0]!r}?" if nearest else "Add a [[dock]] to the configuration."
            raise UserError(f"There is no dock {name!r}. {cure}")
        return docks[name]

    @property
    def streams(self) -> list[Stream]:
        streams: list[Stream] = []
        for number, table in enumerate(self.sensor, 1):
            keys = dict(table)
            if "kind" not in keys:
                raise UserError(f'Sensor {number} has no kind. Add a line such as kind = "intel5300".')
            kind = str(keys.pop("kind")).lower()
            stream = Stream(kind, convert(keys, device_of(kind).settings, f"sensor {number} ({kind})"))
            if str(stream) in map(str, streams):
                raise UserError(f"Two sensors are both {stream}. Give each its own name.")
            streams.append(stream)
        return streams


def user_config() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "wayfix" / "wayfix.toml"


def default_config() -> Path | None:
    return next((path for path in (user_config(), SYSTEM_CONFIG) if path.exists()), None)


def find_config(given: Path | None) -> Path:
    if (path := given or default_config()) and path.exists():
        return path
    where = given or f"{user_config()} or {SYSTEM_CONFIG}"
    raise UserError(f"No configuration at {where}. Write one with `wayfix init`.")


def load_config(given: Path | None) -> Config:
    """Read and check a configuration. Its paths are relative to its own folder."""
    path = find_config(given)
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
        config = convert(_anchor_paths(tables, path.absolute().parent), Config, "the configuration")
        _ = config.streams
    except RecursionError:
        raise UserError(f"{path}: its arrays or tables are nested too deeply.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise UserError(f"{path} is not TOML: {error}.\n{TOML_RULES}") from None
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    return config


def _anchor_paths(value: Any, folder: Path, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _anchor_paths(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchor_paths(item, folder, key) for item in value]
    if isinstance(value, str) and re.fullmatch(r"bundle|(\w+_)?(files?|dir)", key):
        if not value or "\0" in value:
            raise UserError(f"{key} = {value!r} is not a path. Name one, or remove the line.")
        return str(folder / os.path.expanduser(value))  # noqa: PTH111 - pathlib's raises for an unknown user
    return value


def convert(keys: Any, schema: type[T], where: str) -> T:
    """Check keys against a schema, and name the nearest right key for a wrong one."""
    _check_keys(keys, msgspec.inspect.type_info(schema), where)
    try:
        return msgspec.convert(keys, schema, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"In {where}: {str(error).replace('`$.', '`')}.") from None


def _check_keys(value: Any, schema: msgspec.inspect.Type, where: str) -> None:
    match schema, value:
        case msgspec.inspect.StructType(fields=fields), dict():
            known = {field.encode_name: field.type for field in fields}
            for key, item in value.items():
                if key not in known:
                    raise UserError(f"Unknown key {key!r} in {where}. {_cure_for(key, known, where)}")
                if isinstance(item, dict) and key in TABLE_LISTS:
                    raise UserError(f"Write [[{key}]], with two brackets, above each {key}.")
                _check_keys(item, known[key], f"[{key}]")
        case msgspec.inspect.FloatType(), float() | str() if str(value).lstrip("+-").lower() in NOT_FINITE:
            raise UserError(f"{where} must be a number, not {value}.")
        case msgspec.inspect.UnionType(types=choices), _:
            for choice in choices:
                _check_keys(value, choice, where)
        case msgspec.inspect.CollectionType(item_type=item_type), list():
            for item in value:
                _check_keys(item, item_type, where)


def _cure_for(key: str, known: Collection[str], where: str) -> str:
    if key in Config.__struct_fields__ and where.startswith(("[", "sensor ")):
        return "Move it to the top of the file, above every [table]."
    if key in Mqtt.__struct_fields__ and "mqtt" in known:
        return "Move it under [mqtt]."
    return f"Did you mean {difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)[0]!r}?"
