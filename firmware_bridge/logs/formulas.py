"""Keeping users' text from being run by a spreadsheet, in a way that can be undone."""

import re

# Apostrophes of the text's own count too, so that `unguarded` always knows which one to take off.
_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[+-][0-9]+")


def guarded(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def guarded_floor(name: str) -> str:
    """Floor -1 is a number to a spreadsheet, and must keep its name."""
    return name if _SIGNED_NUMBER.fullmatch(name) else guarded(name)


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
