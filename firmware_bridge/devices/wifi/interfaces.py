"""Which Wi-Fi interfaces the machine has."""

from pathlib import Path

from firmware_bridge.errors import UserError

SYS_NET = Path("/sys/class/net")


def wireless_interfaces() -> list[str]:
    return sorted(radio.parent.name for radio in SYS_NET.glob("*/phy80211"))


def find_interface(configured: str | None) -> tuple[str, int]:
    """The name and index of the configured interface, or of the first."""
    names = wireless_interfaces()
    if not names:
        raise UserError("This machine has no Wi-Fi interface. Plug in an adapter, or load its driver.")
    name = configured or names[0]
    if name not in names:
        raise UserError(f"{name!r} is no Wi-Fi interface. Set interface to one of {', '.join(names)}.")
    return name, int((SYS_NET / name / "ifindex").read_text())
