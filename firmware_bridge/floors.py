"""Floors' names. They are users' text, and one floor may be spelt in several ways."""

import re
import unicodedata
from collections.abc import Iterable

from firmware_bridge.errors import UserError

MAX_FLOORS = 64
MAX_NAME_LENGTH = 100

_DASHES = str.maketrans(dict.fromkeys("−‐‒–—", "-"))
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,9})(?:[.,]0+)?")


def _plain(text: str) -> str:
    name = " ".join(unicodedata.normalize("NFKC", text).translate(_DASHES).split())
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(name)) else name  # a spreadsheet saves 2 as 2.0


def floor_key(text: str) -> str:
    """Equal for all spellings of one floor: `F2` and `f2`, `-1` and `−1`, or `2`, `02` and `2.0`."""
    name = _plain(text)
    return str(int(name)) if _WHOLE_NUMBER.fullmatch(name) else name.casefold()


def find_floor(text: str, names: Iterable[str]) -> str | None:
    """The one of `names` that `text` means."""
    key = floor_key(text)
    return next((name for name in names if floor_key(name) == key), None)


def floor_name(text: str) -> str:
    """A name as it is kept."""
    name = _plain(text)
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise UserError(f"Give the floor a name of 1 to {MAX_NAME_LENGTH} printable characters, such as F2.")
    return name


def in_floor_order(names: Iterable[str]) -> list[str]:
    """Sorted as people count: -2, -1, 0, 2, 10, and F2 before F10."""

    def parts(name: str) -> list[str | int]:
        pieces = re.split(r"(^-[0-9]+|[0-9]+)", floor_key(name))
        return [int(piece) if n % 2 else piece for n, piece in enumerate(pieces)]

    return sorted(names, key=parts)


class FloorNames:
    """A site's floors, each spelt as it was first written."""

    def __init__(self, known: Iterable[str] = ()) -> None:
        self._by_key = {floor_key(name): name for name in known}

    @property
    def names(self) -> list[str]:
        return list(self._by_key.values())

    def spell(self, text: str) -> str:
        """The name of the floor that `text` means, which is added if it is new."""
        key = floor_key(text)
        if key not in self._by_key:
            name = floor_name(text)
            if len(self._by_key) >= MAX_FLOORS:
                raise UserError(
                    f"{name!r} is one floor too many: a site has at most {MAX_FLOORS}. "
                    "Give each floor one name, not a height or a room, and each building its own survey."
                )
            self._by_key[key] = name
        return self._by_key[key]
