import io
import time
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.errors import UserError
from models import bundle_file
from models.bundle import Bundle, Card
from models.bundle_file import MANIFEST, load_bundle, pack, unpack
from models.senses.sense import SenseModel
from models.site.floors import Bounds
from models.training import linear
from models.training.linear import export_linear
from tests.support.bundles import rezipped, sealed

CARD = Card(method="wayfix", seed=0, frame="f", bounds=Bounds(0, 0, 4, 3), centre=(2, 1))
TABLE = "senses/csi/table.npy"
TINY = pack(Bundle(CARD, [SenseModel("csi", {"window": 4}, {"table": np.arange(6.0).reshape(2, 3).T})]))


def npy(header, body=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + body


def test_a_bundle_comes_back_as_it_was_packed(small_site):
    assert unpack(TINY).senses[0].arrays["table"].tolist() == [[0, 3], [1, 4], [2, 5]]
    bundle = unpack(small_site.bundle.read_bytes(), self_test=True)
    assert pack(unpack(pack(bundle))) == pack(bundle)


def test_a_bundle_to_run_lacks_only_what_reports_read():
    arrays = {name: np.ones((2, 2), bool) for name in ("plan_walls", "plan_floor", "floor1_plan_floor")}
    senses = unpack(TINY).senses
    lean = unpack(pack(Bundle(CARD, senses, senses, arrays)), to_run=True)
    assert (list(lean.arrays), lean.baselines, list(lean.senses[0].arrays)) == (["plan_walls"], [], ["table"])


def test_every_changed_bit_is_refused_as_damage():
    for bit in range(8 * len(TINY)):
        data = bytearray(TINY)
        data[bit // 8] ^= 1 << bit % 8
        with pytest.raises(UserError, match="checksum is wrong"):
            unpack(bytes(data))


def test_every_truncation_and_an_extension_are_refused():
    for data in [*(TINY[:length] for length in range(len(TINY))), TINY + b"\0", b"\0" + TINY]:
        with pytest.raises(UserError, match="cut short"):
            unpack(data)


@given(st.lists(st.tuples(st.integers(0, len(TINY) - 65), st.integers(0, 255)), min_size=1, max_size=4))
def test_changed_bytes_under_a_right_checksum_never_escape_as_another_error(changes):
    data = bytearray(TINY)
    for offset, value in changes:
        data[offset] = value
    try:
        assert unpack(sealed(bytes(data))).card == CARD
    except UserError as error:
        assert "\n" not in str(error)


def test_a_zip_that_unpacks_past_the_limit_is_refused_unread():
    file = io.BytesIO(TINY)
    with zipfile.ZipFile(file, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("zeros", bytes(bundle_file.MAX_UNPACKED_BYTES))
    for data in (file.getvalue(), sealed(file.getvalue())):
        with pytest.raises(UserError, match="unpacks past the limit of 256 MiB"):
            unpack(data)


def test_a_member_that_is_named_many_times_counts_each_time():
    def repeat(manifest, members):
        members["big"] = bytes(1 << 20)
        manifest["arrays"] = {str(number): "big" for number in range(300)}

    with pytest.raises(UserError, match="unpacks past the limit"):
        unpack(rezipped(TINY, repeat))


def test_a_directory_of_millions_of_files_is_not_parsed():
    entry = bundle_file.DIRECTORY_ENTRY + bytes(42)
    size = 2_000_000 * len(entry)
    end = b"PK\x05\x06" + bytes(8) + size.to_bytes(4, "little") + bytes(4) + b"\x40\0" + bytes(64)
    data, start = sealed(entry * 2_000_000 + end), time.thread_time()
    with pytest.raises(UserError, match="limit of 4096 files"):
        unpack(data)
    assert time.thread_time() - start < 3


def test_an_oversized_file_is_refused(tmp_path):
    with (tmp_path / "huge.bundle").open("wb") as file:
        file.truncate(1 << 36)
    with pytest.raises(UserError, match=r"huge\.bundle: it is larger than the limit of 128 MiB"):
        load_bundle(tmp_path / "huge.bundle")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda m, _: m.update(format=3, card=None), "bundle format 3"),
        (lambda m, _: m.update(senses=[]), "malformed"),
        (lambda m, _: m["senses"][0].update(weight=-1), "weight"),
        (lambda m, _: m["card"]["bounds"].update(x1=-1), "bounds"),
        (lambda m, _: m["card"].update(radius_margin_m=-5), "negative or absurd"),
        (lambda m, _: m["card"]["motion"].update(usual_speed=1e300), "negative or absurd"),
        (lambda m, _: m["card"].update(frame="\x1b[2J"), "frame"),
        (lambda m, _: m["senses"][0]["networks"].update(net=TABLE), "self-tests"),
        (lambda _, files: files.clear(), "table.npy"),
        (lambda _, files: files.update({MANIFEST: '{"card":' + "[" * 100_000}), "malformed"),
        (lambda _, files: files.update({MANIFEST: " " * (5 << 20)}), "limit of 4 MiB"),
    ],
)
def test_a_wrong_manifest_is_refused_with_its_cause(edit, cause):
    with pytest.raises(UserError, match=cause):
        unpack(rezipped(TINY, edit))


@pytest.mark.parametrize(
    "array",
    [
        npy("{'descr': '<f8', 'fortran_order': False, 'shape': (1000000000000,)}", bytes(8)),
        npy("{'descr': '<f8', 'fortran_order': False, 'shape': (-1,)}", bytes(8)),
        npy("{'descr': '<f8', 'fortran_order': True, 'shape': (2, 2)}", bytes(32)),
        npy("{'descr': '>f8', 'fortran_order': False, 'shape': (1,)}", bytes(8)),
        npy("{'descr': '|O', 'fortran_order': False, 'shape': (1,)}", bytes(8)),
        npy("{'descr': ((("),
        b"",
    ],
)
def test_an_array_that_is_not_what_its_header_says_is_refused(array):
    with pytest.raises(UserError, match="malformed"):
        unpack(rezipped(TINY, lambda _, files: files.update({TABLE: array})))


def with_network(weights, replacement):
    """A bundle whose self-test was made with `weights`, and whose network is another."""
    bundle = unpack(TINY)
    bundle.senses[0].networks = {"net": export_linear(weights, 6, 30)}
    return rezipped(pack(bundle), lambda m, files: files.update(dict.fromkeys(m["self_tests"], replacement)))


def test_a_silent_network_fails_the_self_test_of_a_quiet_one():
    weights = np.eye(32)
    unpack(with_network(weights, export_linear(weights, 6, 30)), self_test=True)
    with pytest.raises(UserError, match="fails its self-test"):
        unpack(with_network(weights, export_linear(0 * weights, 6, 30)), self_test=True)


@pytest.mark.parametrize("version", ["SCHEMA_VERSION", "INT8_OPERATOR_VERSION"])
def test_a_network_too_new_for_the_runtime_asks_for_an_upgrade(monkeypatch, version):
    with monkeypatch.context() as patch:
        patch.setattr(linear, version, 99)
        too_new = export_linear(np.eye(2), 6, 30)
    with pytest.raises(UserError, match=r"version '?99.*Upgrade ai-edge-litert"):
        unpack(with_network(np.eye(2), too_new), self_test=True)
