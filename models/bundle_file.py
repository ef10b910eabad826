"""The bundle as one ZIP file. Nothing in it is executed, unpickled or written out under its own name."""

import hashlib
import io
import math
import zipfile
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from firmware_bridge.errors import UserError
from firmware_bridge.floors import MAX_FLOORS
from models.bundle import Bundle, Card
from models.migration import card_from_format1, senses_from_format1
from models.network import Network
from models.senses.sense import SenseModel
from models.site.plan import FREE_FLOOR

FORMAT_VERSION = 2
MANIFEST = "bundle.json"
MAX_FILE_BYTES = 128 << 20
MAX_UNPACKED_BYTES = 256 << 20
MAX_MANIFEST_BYTES = 4 << 20
MAX_MEMBERS = 4096
MAX_SENSES = 16
MAX_SITE_M = 1e5
MAX_NAME_LENGTH = 100
DIRECTORY_ENTRY = b"PK\x01\x02"
# The ZIP comment, which ends the file, is the SHA-256 of every byte before it.
CHECKSUM_LENGTH = 64
ID_LENGTH = 8
# Runtimes and processors round int8 arithmetic differently; a broken network is off by far more.
SELF_TEST_TOLERANCE_STEPS = 3.0
# Test inputs are the smallest of these whose output no silent network would pass for.
SELF_TEST_INPUT_STEPS = (16, 32, 64, 128)


class Version(msgspec.Struct):
    format: int


class SenseEntry(msgspec.Struct):
    kind: str
    weight: Annotated[float, msgspec.Meta(ge=0, le=100)]
    layout: dict[str, dict[str, str]]
    settings: dict[str, Any]
    arrays: dict[str, str]  # name -> member
    networks: dict[str, str]


class Manifest(Version):
    card: Card
    senses: Annotated[list[SenseEntry], msgspec.Meta(min_length=1, max_length=MAX_SENSES)]
    baselines: Annotated[list[SenseEntry], msgspec.Meta(max_length=MAX_SENSES)]
    arrays: dict[str, str]
    self_tests: dict[str, list[str]]  # a network's member -> the members of its inputs, then of its output


def checksum_of(data: bytes) -> str:
    """What a bundle says that its checksum is. `unpack` checks it."""
    return data[-CHECKSUM_LENGTH:].decode("ascii", "replace")


def bundle_id(data: bytes) -> str:
    return checksum_of(data)[:ID_LENGTH]


def pack(bundle: Bundle) -> bytes:
    members: dict[bytes, str] = {}  # by content, so that a network used twice is stored once
    self_tests = {}

    def add_arrays(folder: str, arrays: dict[str, np.ndarray]) -> dict[str, str]:
        return {
            name: members.setdefault(_npy(array), f"{folder}/{name}.npy") for name, array in arrays.items()
        }

    def add_network(stem: str, flatbuffer: bytes) -> str:
        if flatbuffer not in members:
            members[flatbuffer] = f"{stem}.tflite"
            self_tests[members[flatbuffer]] = list(add_arrays(f"{stem}-test", _example(flatbuffer)).values())
        return members[flatbuffer]

    def add_model(group: str, model: SenseModel) -> SenseEntry:
        folder = f"{group}/{model.kind}"
        networks = {name: add_network(f"{folder}/{name}", blob) for name, blob in model.networks.items()}
        arrays = add_arrays(folder, model.arrays)
        return SenseEntry(model.kind, model.weight, model.layout, model.settings, arrays, networks)

    senses = [add_model("senses", model) for model in bundle.senses]
    baselines = [add_model("baselines", model) for model in bundle.baselines]
    manifest = Manifest(
        FORMAT_VERSION, bundle.card, senses, baselines, add_arrays("site", bundle.arrays), self_tests
    )
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for content, name in [
            (msgspec.json.format(msgspec.json.encode(manifest)), MANIFEST),
            *members.items(),
        ]:
            archive.writestr(
                zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED
            )  # undated: same model, same file
        archive.comment = bytes(CHECKSUM_LENGTH)
        _check_size(archive)
    body = file.getvalue()[:-CHECKSUM_LENGTH]
    _check_file_size(len(body) + CHECKSUM_LENGTH)
    return body + _checksum(body)


def is_whole(data: bytes) -> bool:
    return _checksum(memoryview(data)[:-CHECKSUM_LENGTH]) == data[-CHECKSUM_LENGTH:]


def unpack(data: bytes, self_test: bool = False, to_run: bool = False) -> Bundle:
    """Check every byte, and with `self_test` that each network gives here what it gave in training.

    `to_run` leaves out what only reports read, which is half of a large building's bundle.
    """
    _check_file_size(len(data))
    damage = "" if is_whole(data) else "its checksum is wrong: it is damaged, cut short or not a bundle."
    try:
        # Counted first, because ZipFile would take a minute over the millions of entries that fit.
        _check_count(data.count(DIRECTORY_ENTRY))
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_size(archive)
            text = _read(archive, MANIFEST)
            version = msgspec.json.decode(text, type=Version).format
            if not 1 <= version <= FORMAT_VERSION:
                raise UserError(
                    f"it has bundle format {version}; this wayfix reads up to {FORMAT_VERSION}. Upgrade it."
                )
            if damage:
                raise ValueError(damage)
            fields = msgspec.json.decode(text)
            if version == 1:
                fields["card"] = card_from_format1(fields["card"])
            manifest = msgspec.convert(fields, Manifest)
            _check_manifest(manifest, archive)
            if self_test:
                for network, examples in manifest.self_tests.items():
                    _self_test(
                        network, _read(archive, network), [_array(_read(archive, e)) for e in examples]
                    )
            if to_run:
                manifest.baselines = []
                manifest.arrays = {k: v for k, v in manifest.arrays.items() if not k.endswith(FREE_FLOOR)}
            return _assemble(manifest, archive, bundle_id(data))
    except UserError as error:
        raise UserError(f"{damage} Besides, {error}" if damage else str(error)) from None
    except Exception as error:  # zipfile, zlib, NumPy and TFLite each object to nonsense in many ways
        malformed = f"it is malformed ({' '.join(str(error).split()):.200}). Train it again."
        raise UserError(f"{damage} Copy it again." if damage else malformed) from None


def read_bundle_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, MAX_FILE_BYTES) + 1)


def load_bundle(path: Path, self_test: bool = False, to_run: bool = False) -> Bundle:
    try:
        return unpack(read_bundle_bytes(path), self_test, to_run)
    except UserError as error:
        raise UserError(f"Cannot use the bundle {path}: {error}") from None


def _assemble(manifest: Manifest, archive: zipfile.ZipFile, identity: str) -> Bundle:
    network = cache(partial(_read, archive))  # a sense and its baseline may share one

    def arrays(members: dict[str, str]) -> dict[str, np.ndarray]:
        return {name: _array(_read(archive, member)) for name, member in members.items()}

    def model(entry: SenseEntry) -> SenseModel:
        networks = {name: network(member) for name, member in entry.networks.items()}
        return SenseModel(
            entry.kind, entry.settings, arrays(entry.arrays), networks, entry.layout, entry.weight
        )

    senses, baselines = list(map(model, manifest.senses)), list(map(model, manifest.baselines))
    if manifest.format == 1:
        senses = senses_from_format1(senses)
    return Bundle(manifest.card, senses, baselines, arrays(manifest.arrays), identity)


def _checksum(body: bytes | memoryview) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()


def _check_file_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UserError(f"it is larger than the limit of {MAX_FILE_BYTES >> 20} MiB for a bundle.")


def _check_count(members: int) -> None:
    if members > MAX_MEMBERS:
        raise UserError(f"it holds more than the limit of {MAX_MEMBERS} files.")


def _check_unpacked_size(members: Iterable[zipfile.ZipInfo]) -> None:
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise UserError(f"it unpacks past the limit of {MAX_UNPACKED_BYTES >> 20} MiB.")


def _check_size(archive: zipfile.ZipFile) -> None:
    _check_count(len(archive.infolist()))
    _check_unpacked_size(archive.infolist())
    if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
        raise UserError(f"its {MANIFEST} is past the limit of {MAX_MANIFEST_BYTES >> 20} MiB.")


def _check_manifest(manifest: Manifest, archive: zipfile.ZipFile) -> None:
    entries = manifest.senses + manifest.baselines
    networks = {member for entry in entries for member in entry.networks.values()}
    arrays = [*manifest.arrays.values(), *(member for entry in entries for member in entry.arrays.values())]
    examples = [member for members in manifest.self_tests.values() for member in members]
    _check_unpacked_size(map(archive.getinfo, [*networks, *arrays, *examples]))  # each mention is a copy
    if networks != manifest.self_tests.keys():
        raise ValueError("its self-tests do not match its networks")
    _check_card(manifest.card)


def _check_card(card: Card) -> None:
    box, motion = card.bounds, card.motion
    if not (0 <= box.x1 - box.x0 <= MAX_SITE_M and 0 <= box.y1 - box.y0 <= MAX_SITE_M):
        raise ValueError(f"its bounds are inside out, or wider than {MAX_SITE_M:g} m")
    if not (len(card.floors) <= MAX_FLOORS and 0.1 <= card.straying.usual_m <= card.straying.reach_m <= 100):
        raise ValueError("its floors or its reach are absurd")
    if not all(name.isprintable() and len(name) <= MAX_NAME_LENGTH for name in (card.frame, card.method)):
        raise ValueError("its frame or method is not a short name")
    # No trial run would show these: they give fixes, with a radius that is nonsense.
    noises = motion.position_noise_m, motion.heading_noise_per_m, motion.heading_noise_per_rad
    sizes = (
        card.radius_scale,
        card.radius_margin_m,
        motion.stride_gain,
        *noises,
        motion.usual_speed,
        motion.top_speed,
        *map(abs, motion.lever_m),
    )
    if not all(0 <= size <= MAX_SITE_M for size in sizes):
        raise ValueError("its radius or its motion model are negative or absurd")


def _read(archive: zipfile.ZipFile, name: str) -> bytes:
    """At most the declared size, however far the stream would inflate."""
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is not deflated")
    with archive.open(member) as file:
        return file.read(member.file_size)


def _npy(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.lib.format.write_array(file, np.ascontiguousarray(array), version=(1, 0), allow_pickle=False)
    return file.getvalue()


def _array(npy: bytes) -> np.ndarray:
    """`np.load` would allocate whatever shape the header claims."""
    file = io.BytesIO(npy)
    np.lib.format.read_magic(file)
    shape, is_transposed, dtype = np.lib.format.read_array_header_1_0(file)
    if is_transposed or not dtype.isnative or math.prod(shape) * dtype.itemsize != len(npy) - file.tell():
        raise ValueError("an array does not match its header")
    return np.frombuffer(npy, dtype, math.prod(shape), file.tell()).reshape(shape).copy()


def _example(flatbuffer: bytes) -> dict[str, np.ndarray]:
    network, rng = Network(flatbuffer), np.random.default_rng(0)
    _, zero = network.output["quantization"]
    for size in SELF_TEST_INPUT_STEPS:
        inputs = [rng.integers(-size, size, t["shape"][1:]).astype(t["dtype"]) for t in network.inputs]
        output = network.run(*inputs)
        if np.abs(output.astype(float) - zero).mean() > 3 * SELF_TEST_TOLERANCE_STEPS:
            break
    return {f"input{number}": values for number, values in enumerate(inputs)} | {"output": output}


def _self_test(name: str, flatbuffer: bytes, example: list[np.ndarray]) -> None:
    *inputs, expected = example
    try:
        network = Network(flatbuffer)
    except (ValueError, RuntimeError) as error:  # which is also how it meets an operator newer than itself
        raise UserError(
            f"this machine's TFLite runtime cannot load {name!r} ({' '.join(str(error).split()):.200}). "
            "Upgrade ai-edge-litert, or else train it again."
        ) from None
    output = network.run(*inputs).astype(float)
    if output.shape != expected.shape or not np.abs(output - expected).mean() <= SELF_TEST_TOLERANCE_STEPS:
        raise UserError(
            f"its network {name!r} fails its self-test on this machine. Check the TFLite runtime."
        )
