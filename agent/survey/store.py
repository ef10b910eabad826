"""The survey folder: `survey.json`, the takes in `takes/`, and removed takes in `removed/`."""

import fcntl
import logging
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from agent.files import PARTIAL, sole_writer, staging_area, sync
from agent.survey.header import HEADER, enter_floor, read_header, write_header
from agent.survey.plans import PLAN_FILE, PLANS, is_same_plan, load_plans, plan_path
from agent.survey.take import Take, TakeInfo, TakeWriter, is_blank
from firmware_bridge.errors import UserError
from firmware_bridge.floors import find_floor

log = logging.getLogger(__name__)

KEPT, REMOVED = "takes", "removed"


@dataclass(frozen=True)
class Survey:
    folder: Path
    frame: str  # names the coordinate frame; whatever is made from the survey keeps it

    @classmethod
    def create(cls, folder: Path, frame: str | None = None, floors: Sequence[str] = ()) -> Self:
        (folder / KEPT).mkdir(parents=True, exist_ok=True)
        write_header(folder, frame or secrets.token_hex(4), list(floors))
        return cls.open(folder)

    @classmethod
    def open(cls, folder: Path) -> Self:
        return cls(folder, read_header(folder).frame)

    @classmethod
    def open_or_begin(cls, folder: Path) -> Self:
        if folder.is_dir() and not any(folder.iterdir()):  # in place: it may be a disk's mount point
            return cls.create(folder)
        if not (folder / HEADER).exists():
            with new_survey(folder):
                pass
        return cls.open(folder)

    def floor_names(self) -> list[str]:
        """Every floor that was ever named, whether or not a take or a plan is still on it."""
        return read_header(self.folder).floors

    def enter_floor(self, text: str) -> str:
        return enter_floor(self.folder, text)

    def takes(self) -> list[Take]:
        return [Take.open(path) for path in self.take_files() if not is_blank(path)]

    def take_files(self, shelf: str = KEPT) -> list[Path]:
        return sorted(self.folder.glob(f"{shelf}/*.mcap"))

    def next_number(self) -> int:
        """A removed take keeps its number."""
        return 1 + max(map(take_number, self.folder.glob("*/*.mcap")), default=0)

    def new_take_path(self, info: TakeInfo) -> Path:
        return self.folder / KEPT / take_file_name(self.next_number(), info)

    def write_take(self, info: TakeInfo) -> TakeWriter:
        return TakeWriter(self.new_take_path(info), info, self.enter_floor)


def take_number(path: Path) -> int:
    found = re.match(r"\d+", path.name)
    return int(found[0]) if found else 0


def slug(text: str) -> str:
    """Names are users' text, so only their plain characters reach a file's name."""
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:60]


def take_file_name(number: int, info: TakeInfo) -> str:
    return f"{number:05}-{slug(f'{info.visit} {info.name}')}.mcap"


@contextmanager
def exclusively(path: Path, if_busy: str) -> Iterator[None]:
    """Lock a file or a folder. The kernel lets go when the holder dies, so no lock is ever stale."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(if_busy) from None
        yield
    finally:
        os.close(descriptor)


def sole_recorder(folder: Path) -> AbstractContextManager[None]:
    """Held by whoever adds takes to a survey."""
    return exclusively(folder, f"Another wayfix is recording into {folder}. Stop it, or wait until it ends.")


@contextmanager
def new_survey(folder: Path, replace: bool = False, frame: str | None = None) -> Iterator[Survey]:
    """A survey that appears at `folder`, whole, when the block ends without an error."""
    is_occupied = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
    if is_occupied and not (folder / HEADER).exists():
        raise UserError(f"{folder} exists and is not a survey. Choose another name.")
    if is_occupied and not replace:
        raise UserError(f"The survey {folder} exists. Choose another name, or pass --force to replace it.")
    if is_occupied and (others := _files_of_others(folder)):
        raise UserError(f"Replacing {folder} would delete {others[0]}. Move that, or choose another name.")
    folder = folder.resolve()
    with (
        sole_writer(folder),
        sole_recorder(folder) if is_occupied else nullcontext(),
        staging_area(folder) as staging,
    ):
        yield Survey.create(staging / "new", frame)
        sync(staging / "new" / KEPT)
        if is_occupied:
            folder.rename(staging / "old")
        (staging / "new").rename(folder)
        sync(folder.parent)


def _files_of_others(folder: Path) -> list[Path]:
    """What a user keeps in a survey's folder, such as its logs or its bundle."""
    ours = (HEADER, PLAN_FILE, PLANS, KEPT, REMOVED, f"{PARTIAL}*")
    return sorted(path for path in folder.iterdir() if not any(map(path.match, ours)))


@contextmanager
def extend_survey(
    folder: Path, frame: str | None = None, if_repeated: str = "Give it another visit or name."
) -> Iterator[Survey]:
    """An empty survey whose takes and plans join those at `folder` when the block ends without an error.

    `frame` then replaces the survey's own.
    """
    survey = Survey.open(folder)
    with sole_recorder(folder), staging_area(folder / HEADER) as staging:
        extension = Survey.create(staging / "new", frame or survey.frame, survey.floor_names())
        yield extension
        existing = {str(take) for take in survey.takes()}
        if repeated := [str(take) for take in extension.takes() if str(take) in existing]:
            raise UserError(f"{folder} already has the take {repeated[0]}. {if_repeated}")
        _move_in(extension, survey)


def _move_in(extension: Survey, survey: Survey) -> None:
    """All of it, or after an error or an interrupt none."""
    moves, own_plans = {}, load_plans(survey.folder)
    for floor, plan in load_plans(extension.folder).items():
        if (own := find_floor(floor, own_plans)) is None:
            moves[plan_path(extension.folder, floor)] = plan_path(survey.folder, floor)
        elif not is_same_plan(plan, own_plans[own]):
            which = f" of floor {floor}" if floor else ""
            log.warning("%s keeps its own plan%s. `wayfix plan --force` replaces it.", survey.folder, which)
    for number, take in enumerate(extension.takes(), survey.next_number()):
        moves[take.path] = survey.folder / KEPT / take_file_name(number, take.info)
    with ExitStack() as undo:
        undo.callback(write_header, survey.folder, survey.frame, survey.floor_names())
        write_header(survey.folder, extension.frame, extension.floor_names())
        for source, target in moves.items():
            target.parent.mkdir(exist_ok=True)
            undo.callback(target.unlink, missing_ok=True)
            source.rename(target)
        for parent in {survey.folder, *(target.parent for target in moves.values())}:
            sync(parent)
        undo.pop_all()
