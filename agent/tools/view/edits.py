"""The page's edits of finished takes and of zones. Each can be undone, the newest first."""

import itertools
import tomllib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from agent.config import Spot
from agent.survey import anchor_editing, editing
from agent.survey.route import Point
from agent.survey.store import Survey
from agent.tools.view import zone_file
from firmware_bridge.errors import UserError

MAX_UNDOS = 100
RELOAD = "Reload or restart the agent to use that."


class Edit(NamedTuple):
    number: int
    noun: str  # follows "Undo" on the button
    subject: str
    undo: Callable[[], object]
    advice: str  # for after the undoing


class Edits:
    """Each method returns what to tell the surveyor."""

    def __init__(self, survey: Survey, config_file: Path) -> None:
        self._survey, self._config_file = survey, config_file
        self._history: deque[Edit] = deque(maxlen=MAX_UNDOS)
        self._numbers = itertools.count(1)

    @property
    def last(self) -> dict[str, object] | None:
        newest = [
            {"number": e.number, "noun": e.noun, "subject": e.subject} for e in list(self._history)[-1:]
        ]
        return newest[0] if newest else None

    def undo(self, number: int) -> str:
        """The page names the edit that it showed, so that it cannot undo another page's."""
        if not self._history or self._history[-1].number != number:
            raise UserError("That is no longer the last edit, so nothing was undone.")
        edit = self._history[-1]
        try:
            edit.undo()
        except UserError:  # it never will be possible, unlike after a full disk
            self._history.pop()
            raise
        self._history.pop()
        return f"Undid the {edit.noun} of {edit.subject}. {edit.advice}".strip()

    def move(self, number: int, point: Point | None, floor: str | None) -> str:
        with self._relabelling(number, "move") as before:
            if not (before.info.point or before.info.place):
                raise UserError(f"Take {number} is not a standing take, so it has no point to move.")
            return editing.relabel(self._survey, number, point, floor=floor)

    def add_anchor(self, number: int, t: float, spot: Spot) -> str:
        with self._relabelling(number, "anchoring"):
            return anchor_editing.add_anchor(self._survey, number, t, spot)

    def remove_anchor(self, number: int, anchor: int) -> str:
        with self._relabelling(number, "unanchoring"):
            return anchor_editing.remove_anchors(self._survey, number, [anchor])

    def remove(self, number: int) -> str:
        editing.remove(self._survey, [number])
        self._note("removal", f"take {number}", lambda: editing.restore(self._survey, [number]))
        return f"Removed take {number}."

    def restore(self, number: int) -> str:
        editing.restore(self._survey, [number])
        self._note("restoring", f"take {number}", lambda: editing.remove(self._survey, [number]))
        return f"Restored take {number}."

    def add_zone(self, name: str, corners: list[Point], floor: str | None) -> str:
        table = zone_file.zone_table(name, corners, floor)
        cure = f"Paste this into it:\n{table}"
        self._change_zone(name, "adding", lambda text: zone_file.with_zone(text, table), cure)
        return f"Added the zone {name} to {self._config_file}. {RELOAD}"

    def rename_zone(self, name: str, new_name: str) -> str:
        self._change_zone(name, "renaming", lambda text: zone_file.with_zone_renamed(text, name, new_name))
        return f"Renamed the zone {name} to {new_name}. {RELOAD}"

    def remove_zone(self, name: str) -> str:
        self._change_zone(name, "removal", lambda text: zone_file.with_zone_renamed(text, name, None))
        return f"Removed the zone {name}. {RELOAD}"

    def _note(self, noun: str, subject: str, undo: Callable[[], object], advice: str = "") -> None:
        self._history.append(Edit(next(self._numbers), noun, subject, undo, advice))

    @contextmanager
    def _relabelling(self, number: int, noun: str) -> Iterator[editing.Labels]:
        before = editing.labels_of(self._survey, number)
        yield before
        after = editing.labels_of(self._survey, number)
        self._note(
            noun, f"take {number}", lambda: editing.put_labels_back(self._survey, number, before, after)
        )

    def _change_zone(
        self, name: str, noun: str, change: Callable[[str], str], cure: str = "Change it in an editor."
    ) -> None:
        path = self._config_file
        try:
            before = zone_file.read_text(path)
            after = change(before)
            zone_file.replace_text(path, after)
        except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise UserError(f"Cannot change {path} ({cause}). {cure}") from None

        def undo() -> None:
            if path.read_bytes() != after.encode():
                raise UserError(f"{path} has been changed since, so it is left as it is.")
            zone_file.replace_text(path, before)

        self._note(noun, f"the zone {name}", undo, RELOAD)
