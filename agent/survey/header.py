"""`survey.json`: a survey's format, its frame, and how its floors are spelt."""

from pathlib import Path

import msgspec

from agent.files import write_atomically
from firmware_bridge.errors import UserError
from firmware_bridge.floors import FloorNames

HEADER = "survey.json"
FORMAT_VERSION = 2
# A wayfix that reads only this format would lay all floors on one, so it is kept for surveys with none.
FORMAT_WITHOUT_FLOORS = 1


class Header(msgspec.Struct, omit_defaults=True):
    format: int
    frame: str = ""
    floors: list[str] = []


def read_header(folder: Path) -> Header:
    try:
        header = msgspec.json.decode((folder / HEADER).read_bytes(), type=Header)
    except (FileNotFoundError, NotADirectoryError):
        raise UserError(
            f"{folder} is not a survey. Make one with `wayfix survey` or `wayfix import`."
        ) from None
    except msgspec.DecodeError as error:
        raise UserError(f"{folder / HEADER} is damaged: {error}.") from None
    if header.format > FORMAT_VERSION:
        raise UserError(
            f"{folder} has survey format {header.format}, which is newer than this wayfix. Upgrade it."
        )
    return header


def write_header(folder: Path, frame: str, floors: list[str]) -> None:
    header = Header(FORMAT_VERSION if floors else FORMAT_WITHOUT_FLOORS, frame, floors)
    write_atomically(folder / HEADER, msgspec.json.encode(header) + b"\n")


def enter_floor(folder: Path, text: str) -> str:
    """A floor's name as the survey spells it. Called before anything on that floor is stored."""
    header = read_header(folder)
    floors = FloorNames(header.floors)
    name = floors.spell(text)
    if name not in header.floors:
        write_header(folder, header.frame, floors.names)
    return name
