"""Ed25519 keys, and the offer: a signed statement of which bundle a site is to run."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from agent.files import sole_writer, staging_area, sync
from agent.updates.protocol import Offer
from firmware_bridge.errors import UserError
from models.bundle_file import checksum_of

PURPOSE = b"wayfix bundle offer 1\n"  # so that nothing else signed by the key can pass for an offer
MAX_KEY_BYTES = 4096
PEM = serialization.Encoding.PEM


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


def sign(data: bytes, site: str, serial: int, key: Ed25519PrivateKey) -> Offer:
    offer = Offer(
        site=site,
        serial=serial,
        checksum=checksum_of(data),
        size=len(data),
        key=fingerprint(key.public_key()),
    )
    return msgspec.structs.replace(offer, signature=key.sign(_statement(offer)))


def verify(offer: Offer, site: str, trusted: list[Ed25519PublicKey]) -> None:
    key = next((key for key in trusted if fingerprint(key) == offer.key), None)
    if not offer.signature:
        raise UserError("It is not signed. Run `wayfix bundle sign`.")
    if key is None:
        raise UserError(f"It is signed by the key {offer.key}, which this device does not trust.")
    try:
        key.verify(offer.signature, _statement(offer))
    except InvalidSignature:
        raise UserError("Its signature is wrong. Sign it again.") from None
    if offer.site != site:
        raise UserError(f"It is signed for the site {offer.site!r}, not {site!r}.")


def _statement(offer: Offer) -> bytes:
    return PURPOSE + f"{offer.checksum}\n{offer.size}\n{offer.serial}\n{offer.site}".encode()


def _pem(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_KEY_BYTES)
    except OSError as error:
        raise UserError(f"Cannot read the key {path}: {error.strerror}. Check its name and owner.") from None
