import stat

import msgspec
import pytest
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from agent.updates import signing
from agent.updates.protocol import Fetch, Parcel
from firmware_bridge.errors import UserError
from tests.support.command import wayfix

DATA = b"a bundle" + b"5" * 64


@pytest.fixture
def key(tmp_path):
    signing.generate_key(tmp_path / "key")
    return signing.read_private_key(tmp_path / "key")


def test_a_private_key_is_its_owners_alone_and_never_overwritten(tmp_path):
    wayfix("bundle", "keygen", "-o", path := tmp_path / "operator.key", umask=0)
    first = path.read_bytes()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert "never overwritten" in wayfix("bundle", "keygen", "-o", path, check=False).stderr
    assert path.read_bytes() == first


def test_one_half_of_a_key_is_not_taken_for_the_other(key, tmp_path):
    with pytest.raises(UserError, match="not an Ed25519 public key"):
        signing.read_public_key(tmp_path / "key")
    with pytest.raises(UserError, match="private key"):
        signing.read_private_key(tmp_path / "key.pub")


@pytest.mark.parametrize(
    "change",
    [
        {"site": "hall"},
        {"serial": 8},
        {"checksum": "6" * 64},
        {"size": 73},
        {"terms": "frame moved"},
        {"signature": b"x" * 64},
    ],
)
def test_the_signature_binds_every_field(key, change):
    offer = signing.sign(DATA, "lab", 7, key)
    signing.verify(offer, "lab", [key.public_key()])
    changed = msgspec.structs.replace(offer, **change)
    with pytest.raises(UserError, match="signature is wrong"):
        signing.verify(changed, changed.site, [key.public_key()])


def test_an_offer_is_signed_as_the_manual_says(key):
    offer = signing.sign(DATA, "lab", 7, key)
    key.public_key().verify(offer.signature, f"wayfix bundle offer 1\n{'5' * 64}\n72\n7\nlab".encode())


def test_only_its_reader_opens_a_parcel_and_only_as_the_answer_to_its_fetch():
    reader, parcel = X25519PrivateKey.generate(), Parcel(data=b"a picture")
    fetch = Fetch(site="lab", serial=1, reader=reader.public_key().public_bytes_raw(), file="1.mcap")
    sealed = signing.seal(parcel, fetch)
    assert signing.unseal(sealed, fetch, reader) == parcel and parcel.data not in sealed
    assert signing.unseal(sealed, fetch, X25519PrivateKey.generate()) is None
    assert signing.unseal(sealed, msgspec.structs.replace(fetch, offset=1), reader) is None
    assert signing.unseal(b"", fetch, reader) is None
