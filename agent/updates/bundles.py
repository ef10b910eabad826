"""The installed bundles: one file each, named by its checksum, and an index that says which is active.

Replacing the index is the only step that changes anything, so a crash leaves the old state or the new one.
The folder is flat and its files are readable by all. Whoever owns it, usually the service, can therefore
replace or remove whatever root installed there, and root never follows a link that the owner could plant.
"""

import fcntl
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from agent.files import sync
from agent.runtime.mqtt.payloads import BAD_JSON
from agent.updates.runs import Run
from firmware_bridge.errors import UserError
from models.bundle import Bundle, Card
from models.bundle_file import ID_LENGTH, checksum_of, load_bundle

INDEX = "bundles.json"
DRAFT_PREFIX = ".wayfix-draft-"
OUR_FILES = re.compile(rf"[0-9a-f]{{64}}\.bundle|{re.escape(DRAFT_PREFIX)}\w+")
KEPT = 5  # the newest; the active bundle and its fallback are kept besides

Checksum = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]
Standing = Literal["probation", "good", "rolled back"]


class Entry(msgspec.Struct, kw_only=True):
    checksum: Checksum
    installed: float  # Unix seconds
    method: str
    frame: str
    state: Standing = "probation"
    reason: str | None = None  # why it was rolled back
    frame_moved: bool = False  # its coordinates may differ from those of the bundle before it
    unfinished_runs: list[Run] = []  # agents that ran it on probation, and have not ended in order

    @property
    def id(self) -> str:
        return self.checksum[:ID_LENGTH]


class Push(msgspec.Struct, frozen=True):
    serial: int
    checksum: Checksum


class Index(msgspec.Struct, kw_only=True):
    entries: list[Entry] = []  # newest first
    last_push: Push | None = None  # outlives its bundle, so that a replay is always known

    @property
    def usable(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.state != "rolled back"]

    @property
    def active(self) -> Entry | None:
        return next(iter(self.usable), None)

    @property
    def fallback(self) -> Entry | None:
        """What replaces the active bundle if it fails: the last good one, or else the one before it."""
        earlier = self.usable[1:]
        return next((entry for entry in earlier if entry.state == "good"), next(iter(earlier), None))

    def find(self, checksum: str) -> Entry | None:
        return next((entry for entry in self.entries if entry.checksum == checksum), None)

    def refuse_replay(self, serial: int) -> None:
        if self.last_push and serial <= self.last_push.serial:
            raise UserError(
                f"Its serial {serial} is not above {self.last_push.serial}, which this device has taken. "
                "Sign the bundle again to push it on purpose."
            )

    def fall_back(self, to: Entry, reason: str) -> None:
        """Roll back the active bundle, and pass over any between it and `to`."""
        failed, *passed_over = self.usable[: self.usable.index(to)]
        failed.state, failed.reason = "rolled back", reason
        for entry in passed_over:
            entry.state, entry.reason = "rolled back", f"passed over when {failed.id} was rolled back"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self) -> Index:
        try:
            return msgspec.json.decode((self.folder / INDEX).read_bytes(), type=Index)
        except FileNotFoundError:
            return Index()
        except BAD_JSON as error:
            raise UserError(
                f"{self.folder / INDEX} is damaged ({error}). Delete it, and install a bundle again."
            ) from None

    def path(self, entry: Entry) -> Path:
        return self.folder / f"{entry.checksum}.bundle"

    def load(self, entry: Entry) -> Bundle:
        bundle = load_bundle(self.path(entry), to_run=True)
        if bundle.id != entry.id:
            raise UserError(f"{self.path(entry)} holds another bundle, {bundle.id}. Install it again.")
        return bundle

    def install(
        self,
        data: bytes,
        card: Card,
        serial: int | None = None,
        on_probation: bool = True,
        frame_moved: bool = False,
    ) -> Entry:
        """Make a vetted bundle the active one. `serial` is that of the push which brought it."""
        entry = Entry(
            checksum=checksum_of(data),
            frame_moved=frame_moved,
            installed=time.time(),
            method=card.method,
            frame=card.frame,
        )
        self.create()
        with self.changing() as index:
            if serial is not None:
                index.refuse_replay(serial)
                index.last_push = Push(serial, entry.checksum)
            self._write(self.path(entry), data)
            known = index.find(entry.checksum)
            if not on_probation or (known and known.state == "good"):  # it has earned its place here before
                entry.state = "good"
            index.entries = [entry, *(known for known in index.entries if known.checksum != entry.checksum)]
            index.entries = [e for n, e in enumerate(index.entries) if n < KEPT or e is index.fallback]
        return entry

    def count_as_taken(self, push: Push) -> None:
        """For a signed bundle that came by hand: the pushes from before it are replays from now on."""
        with self.changing() as index:
            if not index.last_push or push.serial > index.last_push.serial:
                index.last_push = push

    def roll_back(self) -> Entry:
        """Go back to the bundle before the active one, and return it."""
        if not self.read().entries:
            raise UserError(f"No bundle is installed in {self.folder}, so there is none to go back to.")
        with self.changing() as index:
            return self._step_back(index)

    def recall(self, bundle_id: str, serial: int) -> Entry:
        """Roll back by a signed order, which counts as a push: none from before it is taken again."""
        with self.changing() as index:
            index.refuse_replay(serial)
            if not index.active or index.active.id != bundle_id:
                raise UserError(f"Bundle {bundle_id} is no longer the active one.")
            index.last_push = Push(serial, index.active.checksum)
            return self._step_back(index)

    def _step_back(self, index: Index) -> Entry:
        if len(index.usable) < 2:
            raise UserError("There is no earlier bundle to go back to. Install the one that you want.")
        previous = index.usable[1]
        self.load(previous)
        index.fall_back(previous, "the operator asked for it")
        return previous

    def create(self) -> None:
        if not self.folder.is_dir():
            try:
                self.folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise self._unwritable(error) from None
            sync(self.folder.parent)

    @contextmanager
    def changing(self) -> Iterator[Index]:
        """The index, locked against other writers. It is saved unless the block raises."""
        folder = os.open(self.folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            index = self.read()
            self._sweep(index)  # first, since what a crash left behind may be what fills the disk
            yield index
            self._write(self.folder / INDEX, msgspec.json.format(msgspec.json.encode(index)))
            self._sweep(index)
        finally:
            os.close(folder)

    def _sweep(self, index: Index) -> None:
        listed = set(map(self.path, index.entries))
        with suppress(OSError):  # the next change tries again
            for path in set(self.folder.iterdir()) - listed:
                if OUR_FILES.fullmatch(path.name):
                    path.unlink()

    def _write(self, path: Path, data: bytes) -> None:
        """Unlike `write_atomically`, it makes no folder that only its author could clear away."""
        draft = None
        try:
            descriptor, draft = tempfile.mkstemp(dir=self.folder, prefix=DRAFT_PREFIX)
            with os.fdopen(descriptor, "wb") as file:
                os.fchmod(descriptor, 0o644)
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(path)
            sync(self.folder)
        except OSError as error:
            if draft:
                Path(draft).unlink(missing_ok=True)
            raise self._unwritable(error) from None

    def _unwritable(self, error: OSError) -> UserError:
        cure = "Use sudo, or --state-dir." if isinstance(error, PermissionError) else "Check the disk."
        return UserError(f"Cannot write to {self.folder}: {error.strerror}. {cure}")
