"""Writing files so that a crash leaves the old one or the new one, never half of either."""

import fcntl
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from firmware_bridge.errors import UserError

PARTIAL = ".wayfix-partial-"


@contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Fail before any work is done, if nothing can be written at `path` or another run is about to."""
    lock = path.parent / f"{PARTIAL}{zlib.crc32(os.fsencode(path.name)):08x}"
    with _blaming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(lock, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o666)
    with os.fdopen(descriptor, "wb", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another wayfix is writing {path}. Wait, or choose another name.") from None
        try:
            with _blaming(path):
                file.write(b"\n")  # a full disk still takes an empty file
            yield
        finally:
            lock.unlink(missing_ok=True)


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """An error names the user's path, and not our draft of it."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def refuse_existing(path: Path, replace: bool) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not replace:
        raise UserError(f"{path} exists. Choose another name, or pass --force to replace it.")


def sync(path: Path) -> None:
    """Put a file's bytes, or a folder's entries, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def staging_area(beside: Path) -> Iterator[Path]:
    """A hidden folder on the same file system as `beside`, from which a rename is atomic."""
    with _blaming(beside):
        beside.parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(dir=beside.parent, prefix=PARTIAL))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def write_atomically(path: Path, data: bytes) -> None:
    with staging_area(path) as staging, _blaming(path):
        draft = staging / path.name
        draft.write_bytes(data)
        sync(draft)
        draft.replace(path)
    sync(path.parent)
