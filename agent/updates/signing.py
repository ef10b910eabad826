"""Ed25519 keys, the orders that they sign, and the sealed answers to a fetch."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidSignature, InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hpke, serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from agent.files import sole_writer, staging_area, sync
from agent.updates.protocol import Fetch, Offer, Order, Parcel, Terms
from firmware_bridge.errors import UserError
from models.bundle_file import checksum_of

AnyOrder = TypeVar("AnyOrder", bound=Order)

MAX_KEY_BYTES = 4096
PEM = serialization.Encoding.PEM
SEAL = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)  # RFC 9180


def generate_key(private_file: Path) -> Path:
    """Write a new pair of keys, and return the public one's file."""
    key, public_file = Ed25519PrivateKey.generate(), private_file.with_name(f"{private_file.name}.pub")
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = key.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    with sole_writer(private_file), staging_area(private_file) as staging:
        for path, pem, mode in [(private_file, private, 0o600), (public_file, public, 0o644)]:
            if os.path.lexists(path):
                raise UserError(f"{path} exists, and a key is never overwritten. Choose another name.")
            (draft := staging / path.name).touch(mode)
            draft.write_bytes(pem)
            sync(draft)
        for path in (private_file, public_file):
            (staging / path.name).rename(path)
    sync(private_file.parent)
    return public_file


def read_private_key(path: Path) -> Ed25519PrivateKey:
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_private_key(_pem(path), None), Ed25519PrivateKey):
            return key
    raise UserError(f"{path} is not an unencrypted Ed25519 private key. `wayfix bundle keygen` makes one.")


def read_public_key(path: Path) -> Ed25519PublicKey:
    with suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(key := serialization.load_pem_public_key(_pem(path)), Ed25519PublicKey):
            return key
    raise UserError(f"{path} is not an Ed25519 public key. Name the .pub file of `wayfix bundle keygen`.")


def fingerprint(key: Ed25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()[:16]


def new_serial() -> int:
    return time.time_ns() // 10**6


def sign(data: bytes, site: str, serial: int, key: Ed25519PrivateKey, terms: Terms = "probation") -> Offer:
    return signed(
        Offer(site=site, serial=serial, checksum=checksum_of(data), size=len(data), terms=terms), key
    )


def signed(order: AnyOrder, key: Ed25519PrivateKey) -> AnyOrder:
    return msgspec.structs.replace(
        order, key=fingerprint(key.public_key()), signature=key.sign(order.statement())
    )


def verify(order: Order, site: str, trusted: list[Ed25519PublicKey]) -> None:
    key = next((key for key in trusted if fingerprint(key) == order.key), None)
    if not order.signature:
        raise UserError("It is not signed. Run `wayfix bundle sign`.")
    if key is None:
        raise UserError(f"It is signed by the key {order.key}, which this device does not trust.")
    try:
        key.verify(order.signature, order.statement())
    except InvalidSignature:
        raise UserError("Its signature is wrong. Sign it again.") from None
    if order.site != site:
        raise UserError(f"It is signed for the site {order.site!r}, not {site!r}.")


def seal(parcel: Parcel, fetch: Fetch) -> bytes:
    """Takes may hold pictures. Whoever listens on the broker, or repeats a fetch, learns nothing."""
    reader = X25519PublicKey.from_public_bytes(fetch.reader)
    return SEAL.encrypt(msgspec.msgpack.encode(parcel), reader, fetch.statement())


def unseal(sealed: bytes, fetch: Fetch, reader: X25519PrivateKey) -> Parcel | None:
    """None unless it answers this very fetch."""
    try:
        return msgspec.msgpack.decode(SEAL.decrypt(sealed, reader, fetch.statement()), type=Parcel)
    except (InvalidTag, ValueError, msgspec.DecodeError, RecursionError):
        return None


def _pem(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_KEY_BYTES)
    except OSError as error:
        raise UserError(f"Cannot read the key {path}: {error.strerror}. Check its name and owner.") from None
