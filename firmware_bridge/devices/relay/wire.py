"""The relay's datagrams. docs/devices/relay.md has their layout, and deploy/relay the other end."""

import hmac
import struct
from typing import NamedTuple

from firmware_bridge.credentials import secret_file
from firmware_bridge.devices.relay.settings import Relay
from firmware_bridge.errors import UserError

REPORT_MAGIC, ANSWER_MAGIC = b"WFR1", b"WFA1"
REPORT = struct.Struct("!4s12s8s8sQQqqq")
ANSWER = struct.Struct("!4s8s8sQq")
TOKEN_BYTES, TAG_BYTES = 8, 16
MIN_KEY_BYTES, MAX_KEY_BYTES = 32, 1024


class Report(NamedTuple):
    kind: bytes  # of device
    run: bytes  # drawn by the relay at each start
    session: bytes  # drawn by the agent, and repeated from its last answer
    serial: int  # of this datagram
    records: int  # that the radio has given in this run, with this one
    sent_us: int  # on the relay's clock; also the record's time
    answered_us: int  # when the last answer left, on the agent's clock
    heard_us: int  # when it arrived, on the relay's
    record: bytes  # empty in a heartbeat


def read_key(relay: Relay) -> bytes:
    try:
        with secret_file(relay.credential, relay.key_file).open("rb") as file:
            key = file.read(MAX_KEY_BYTES + 1).strip()
    except OSError as error:
        raise UserError(
            f"Cannot read the relay's key from {relay.key_file}: {error.strerror}. "
            "It must be a copy of the relay's, which this user may read."
        ) from None
    if not MIN_KEY_BYTES <= len(key) < MAX_KEY_BYTES:
        raise UserError(
            f"{relay.key_file} is not a key of {MIN_KEY_BYTES} to {MAX_KEY_BYTES - 1} characters. "
            "Make one with `openssl rand -hex 32`."
        )
    return key


def sealed(key: bytes, body: bytes) -> bytes:
    return body + hmac.digest(key, body, "sha256")[:TAG_BYTES]


def open_report(key: bytes, datagram: bytes) -> Report | None:
    """None unless a holder of the key wrote it. Nothing is parsed before that is known."""
    body = datagram[:-TAG_BYTES]
    is_report = len(body) >= REPORT.size and body.startswith(REPORT_MAGIC)
    if not (is_report and hmac.compare_digest(sealed(key, body), datagram)):
        return None
    _, kind, *fields = REPORT.unpack_from(body)
    return Report._make([kind.rstrip(b"\0"), *fields, body[REPORT.size :]])


def answer(key: bytes, report: Report, session: bytes, now: float) -> bytes:
    return sealed(key, ANSWER.pack(ANSWER_MAGIC, report.run, session, report.serial, round(now * 1e6)))
