"""The operator's side of a fleet's rollback. No bundle is sent: each device goes back to one that it kept."""

from collections.abc import Iterator

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from agent.updates import protocol, signing
from agent.updates.fleet import UNHEEDED, Fleet, Result
from agent.updates.protocol import Recall, Report
from firmware_bridge.errors import UserError


def last_installed(fleet: Fleet, devices: list[str]) -> str:
    """The id stays the same after its rollback, so a repeated command goes back no further."""
    counts = fleet.count(devices, lambda status: status.update.bundle if status.update else None)
    if not counts:
        raise UserError("None of these devices is running an installed bundle. Are they online?")
    if len(counts) > 1:
        found = ", ".join(f"{bundle!r} on {devices}" for bundle, devices in counts.most_common(5))
        raise UserError(f"The devices were last given different bundles: {found}. Name the one to leave.")
    return next(iter(counts))


def recall(fleet: Fleet, devices: list[str], order: Recall, key: Ed25519PrivateKey) -> Iterator[Result]:
    def read(answer: Report | bytes) -> Report | None:
        return answer if isinstance(answer, Report) and answer.serial == order.serial else None

    for device, report in fleet.ask(devices, protocol.RECALL, signing.signed(order, key), read):
        if report is None:
            yield Result(device, "no answer", UNHEEDED)
        elif report.state == "rolled back" or report.state == "unchanged":
            yield Result(device, report.state, report.reason)
        else:
            yield Result(device, "refused", report.reason)
