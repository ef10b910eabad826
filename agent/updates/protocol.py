"""The messages of a push, on `wayfix/<site>/<device>/flash/`.

The operator sends an `offer`, and the device answers with a `report` of how many bytes it has. The operator
sends the `chunk` that starts there, and so on. Any message may be lost: after a silence the operator repeats
the offer. So does an operator who starts again, which is all that resuming takes.
"""

import struct
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from agent.config import Name
from agent.runtime.mqtt.payloads import BAD_JSON
from agent.updates.bundles import Checksum
from firmware_bridge.errors import UserError
from models.bundle_file import MAX_FILE_BYTES

OFFER, CHUNK, REPORT = "flash/offer", "flash/chunk", "flash/report"

CHUNK_BYTES = 32 << 10
CHUNK_HEADER = struct.Struct("<QQ")  # the offer's serial, and the offset of the bytes that follow
MAX_JSON_BYTES = 4096
MAX_SERIAL = 2**53 - 1  # exact in every reader of JSON


class Offer(msgspec.Struct, frozen=True, kw_only=True):
    """On `flash/offer`, and in a bundle's .sig file."""

    site: Name
    serial: Annotated[int, msgspec.Meta(ge=1, le=MAX_SERIAL)]
    checksum: Checksum
    size: Annotated[int, msgspec.Meta(ge=1, le=MAX_FILE_BYTES)]
    key: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]*$", max_length=16)] = ""  # its fingerprint
    signature: bytes = b""


class Report(msgspec.Struct, frozen=True, omit_defaults=True):
    """On `flash/report`: how far a device is with an offer."""

    serial: int
    checksum: str
    state: Literal["receiving", "checking", "refused", "probation", "good", "rolled back"]
    received: Annotated[int, msgspec.Meta(ge=0, le=MAX_FILE_BYTES)] = 0
    reason: str | None = None


def signature_file(bundle: Path) -> Path:
    return bundle.with_name(f"{bundle.name}.sig")


def read_offer(bundle: Path) -> Offer:
    path, cure = signature_file(bundle), f"Run `wayfix bundle sign {bundle} --key KEY --site SITE`."
    if not path.exists():
        raise UserError(f"{bundle} is not signed: there is no {path.name}. {cure}")
    try:
        with path.open("rb") as file:
            return msgspec.json.decode(file.read(MAX_JSON_BYTES), type=Offer)
    except BAD_JSON as error:
        raise UserError(f"{path} is not a signature ({error}). {cure}") from None
