"""The messages between an operator and a device, on `wayfix/<site>/<device>/flash/`.

In a push, the operator sends an `offer`, and the device answers with a `report` of how many bytes it has. The
operator sends the `chunk` that starts there, and so on. Any message may be lost: after a silence the operator
repeats the offer. So does an operator who starts again, which is all that resuming takes.

A `recall` is answered by a `report`, and a `fetch` by a sealed `take`. Both are repeated until they are.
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
RECALL, FETCH, TAKE = "flash/recall", "flash/fetch", "flash/take"

CHUNK_BYTES = 32 << 10
CHUNK_HEADER = struct.Struct("<QQ")  # the offer's serial, and the offset of the bytes that follow
MAX_JSON_BYTES = 4096
MAX_SERIAL = 2**53 - 1  # exact in every reader of JSON
MOST_LISTED = 200
MAX_SEALED_BYTES = 4 * CHUNK_BYTES

TakeFile = Annotated[str, msgspec.Meta(pattern=r"^(\w[\w-]*\.mcap)?\Z", max_length=100)]
Terms = Literal["probation", "frame moved", "no probation"]


class Order(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an operator signs."""

    site: Name
    serial: Annotated[int, msgspec.Meta(ge=1, le=MAX_SERIAL)]
    key: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]*$", max_length=16)] = ""  # its fingerprint
    signature: bytes = b""

    def statement(self) -> bytes:
        """The first line names the purpose, so that no order can pass for one of another kind."""
        return "\n".join(map(str, (*self._lines(), self.serial, self.site))).encode()

    def _lines(self) -> tuple[object, ...]:
        raise NotImplementedError


class Offer(Order, frozen=True, kw_only=True):
    """On `flash/offer`, and in a bundle's .sig file."""

    checksum: Checksum
    size: Annotated[int, msgspec.Meta(ge=1, le=MAX_FILE_BYTES)]
    terms: Terms = "probation"

    def _lines(self) -> tuple[object, ...]:
        terms = "" if self.terms == "probation" else f", {self.terms}"
        return f"wayfix bundle offer 1{terms}", self.checksum, self.size


class Recall(Order, frozen=True, kw_only=True):
    """On `flash/recall`: a device whose active bundle is this one goes back to the one before."""

    bundle: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{8}\Z")]

    def _lines(self) -> tuple[object, ...]:
        return "wayfix bundle recall 1", self.bundle


class Fetch(Order, frozen=True, kw_only=True):
    """On `flash/fetch`: asks for a recent take's bytes from an offset or, with no file, for their list."""

    reader: Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]  # the X25519 key to seal them for
    file: TakeFile = ""
    offset: Annotated[int, msgspec.Meta(ge=0, le=MAX_SERIAL)] = 0

    def _lines(self) -> tuple[object, ...]:
        return "wayfix take fetch 1", self.reader.hex(), self.file, self.offset


class Listed(msgspec.Struct, frozen=True):
    file: Annotated[TakeFile, msgspec.Meta(min_length=1)]
    visit: Name
    name: Name
    size: Annotated[int, msgspec.Meta(ge=1)]
    age_s: float  # by the device's own clock, which need not be right


class Parcel(msgspec.Struct, frozen=True):
    """On `flash/take`, as sealed MessagePack."""

    takes: list[Listed] = []
    data: bytes = b""


class Report(msgspec.Struct, frozen=True, omit_defaults=True):
    """On `flash/report`: how far a device is with an order. Only an offer's has a checksum."""

    serial: int
    checksum: str
    state: Literal["receiving", "checking", "refused", "probation", "good", "rolled back", "unchanged"]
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
