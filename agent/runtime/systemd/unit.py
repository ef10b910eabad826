"""The systemd unit, confined to what a configuration needs."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import fields
from pathlib import Path

import agent
from agent.config import Config, Stream
from agent.runtime.mqtt.security import CREDENTIALS
from firmware_bridge.device import Access
from firmware_bridge.errors import UserError
from firmware_bridge.kinds import KINDS, device_of

USER = "wayfix"
WATCHDOG_S = 15
# systemd allows a class of devices only if its driver is loaded when the service starts.
MODULES = {"char-ttyUSB": "usbserial", "char-ttyACM": "cdc_acm", "char-video4linux": "videodev"}
TEMPORARY_FOLDERS = ("/tmp", "/var/tmp")
HIDDEN_FOLDERS = ("/home", "/root", "/run/user", *TEMPORARY_FOLDERS)  # by ProtectHome and PrivateTmp

# Left out on purpose: MemoryDenyWriteExecute breaks Numba, PrivateUsers voids the capabilities, and
# ProcSubset hides /proc/net/connector and the boot id.
CONFINEMENT = """\
DevicePolicy=closed
NoNewPrivileges=yes
ProtectSystem=strict
ProtectHome=tmpfs
PrivateIPC=yes
RemoveIPC=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
LockPersonality=yes
SystemCallArchitectures=native
SystemCallFilter=@system-service
SystemCallFilter=~@privileged
SystemCallErrorNumber=EPERM
UMask=0077""".splitlines()


def access_for(config: Config | None) -> Access:
    """Without a configuration, whatever any sensor may need."""
    streams = config.streams if config else list(_every_sensor())
    needs = [device_of(kind).access(settings) for kind, settings in streams if not settings.file]
    names = [field.name for field in fields(Access)]
    return Access(
        *(tuple(sorted({item for need in needs for item in getattr(need, name)})) for name in names)
    )


def system_unit(config_file: Path | None, config: Config | None) -> str:
    access = access_for(config)
    modules = [f"modprobe@{MODULES[name]}.service" for name in access.device_classes if name in MODULES]
    ordering = [f"Wants={' '.join(modules)}"] if modules else []
    ordering.append(f"After={' '.join(['network.target', *modules])}")
    service = [
        f"User={USER}",
        *([f"SupplementaryGroups={' '.join(access.groups)}"] if access.groups else []),
        "StateDirectory=wayfix",
        "StateDirectoryMode=0700",
        "CacheDirectory=wayfix",
        "Environment=NUMBA_CACHE_DIR=%C/wayfix",
        *_credentials(config, access),
        *_visible_paths(config_file, config),
        "",
        f"AmbientCapabilities={' '.join(access.capabilities)}",
        f"CapabilityBoundingSet={' '.join(access.capabilities)}",
        f"RestrictAddressFamilies={' '.join(['AF_UNIX', 'AF_INET', 'AF_INET6', *access.address_families])}",
        *(f"DeviceAllow={name} rw" for name in access.device_classes),
        *_device_paths(access),
        *CONFINEMENT,
    ]
    return _unit(config_file, ordering, service, "multi-user.target")


def user_unit(config_file: Path | None, config: Config | None) -> str:
    """It has its user's rights and state, so `wayfix bundle install` needs no sudo."""
    if config and (needed := access_for(config).capabilities):
        raise UserError(
            f"These sensors need {needed[0]}, which a user's service cannot have. Leave out --user."
        )
    service = ["Environment=NUMBA_CACHE_DIR=%C/wayfix", "NoNewPrivileges=yes", "UMask=0077"]
    return _unit(config_file, [], service, "default.target")


def _unit(config_file: Path | None, ordering: list[str], service: list[str], target: str) -> str:
    option = f" --config {_quoted(config_file.absolute()).replace('$', '$$')}" if config_file else ""
    lines = [
        "[Unit]",
        "Description=wayfix indoor positioning",
        *ordering,
        "StartLimitIntervalSec=0",
        "",
        "[Service]",
        "Type=notify",
        f"ExecStart={_quoted(Path(sys.executable))} -I -m agent run{option}",
        "ExecReload=/bin/kill -HUP $MAINPID",
        "Restart=on-failure",
        "RestartSec=2",
        "# A bundle's trial run is a second process. It may run out of memory, and is not sent SIGTERM.",
        "OOMPolicy=continue",
        "KillMode=mixed",
        "# The first start compiles the kernels.",
        "TimeoutStartSec=600",
        f"WatchdogSec={WATCHDOG_S}",
        "SyslogIdentifier=wayfix",
        *service,
        "",
        "[Install]",
        f"WantedBy={target}",
    ]
    return "\n".join(lines) + "\n"


def _every_sensor() -> Iterator[Stream]:
    for kind in KINDS:
        settings = device_of(kind).settings
        pinging = {"ping": "any"} if "ping" in settings.__struct_fields__ else {}
        yield Stream(kind, settings(**pinging))  # type: ignore[arg-type]


def _credentials(config: Config | None, access: Access) -> Iterator[str]:
    of_the_broker = [(name, getattr(config.mqtt, key)) for key, name in CREDENTIALS.items()] if config else []
    for name, path in [*of_the_broker, *access.credentials]:
        if path:
            yield f"LoadCredential={name}:{_escaped(Path(path))}"


def _device_paths(access: Access) -> Iterator[str]:
    """Another program makes a socket, perhaps later than we start, so its whole folder must show."""
    paths = [Path(os.path.normpath(path)) for path in access.paths]
    if relative := [path for path in paths if not path.is_absolute()]:
        raise UserError(f"The service would look for {relative[0]} in /. Give its whole path.")
    for path in paths:
        if path.is_relative_to("/dev"):
            yield f"DeviceAllow={_quoted(path)} rw"
    temporary = [path for path in paths if any(map(path.is_relative_to, TEMPORARY_FOLDERS))]
    for folder in _outermost(path.parent for path in paths if _is_hidden(path) and path not in temporary):
        yield f"BindReadOnlyPaths={_quoted(folder)}"
    yield f"PrivateTmp={'no' if temporary else 'yes'}"


def needed_paths(config_file: Path | None, config: Config | None) -> list[Path]:
    """What the service reads as its own user: the program's folders, and the configuration's files."""
    paths = [Path(sys.prefix), Path(sys.base_prefix), Path(agent.__file__).parents[1]]
    if config_file and config:
        files = [config.bundle, config.mqtt.ca_file, config.mqtt.cert_file, *config.updates.key_files]
        files += [stream.settings.file for stream in config.streams]
        paths += [Path(file).absolute() for file in [config_file, *files] if file]
    return paths + [path.resolve() for path in paths]


def bound_folders(needed: list[Path]) -> list[Path]:
    """What must show through the confinement. A bound file would not follow an editor that replaces it."""
    return _outermost(path if path.is_dir() else path.parent for path in needed if _is_hidden(path))


def _visible_paths(config_file: Path | None, config: Config | None) -> Iterator[str]:
    for path in bound_folders(needed_paths(config_file, config)):
        yield f"BindReadOnlyPaths={_quoted(path)}"
    if config and config.state_dir:
        state = Path(config.state_dir)
        yield f"{'BindPaths' if _is_hidden(state) else 'ReadWritePaths'}={_quoted(state)}"


def _is_hidden(path: Path) -> bool:
    return any(path.is_relative_to(folder) for folder in HIDDEN_FOLDERS)


def _outermost(paths: Iterable[Path]) -> list[Path]:
    unique = {Path(os.path.normpath(path)) for path in paths}
    return sorted(path for path in unique if not unique.intersection(path.parents))


def _escaped(path: Path) -> str:
    """A unit's settings differ in how they escape some characters, so those are refused."""
    text = os.path.normpath(path)
    if found := re.search(r"""[\x00-\x1f\x7f"'\\:\ud800-\udfff]| $""", text):
        raise UserError(f"A unit cannot hold the path {text!r}, because of its {found[0]!r}. Rename it.")
    return text.replace("%", "%%")


def _quoted(path: Path) -> str:
    text = _escaped(path)
    return f'"{text}"' if re.search(r"[\s;]", text) else text
