"""What every trainer is told besides the takes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from firmware_bridge.errors import UserError
from models.recording import Recording


@dataclass(frozen=True)
class Job:
    seed: int = 0
    options: dict[str, str] = field(default_factory=dict)  # a method's own, from `train --option`
    unlabelled: list[Recording] = field(default_factory=list)  # when adapting
    floor_names: list[str] = field(default_factory=list)  # of the whole survey, as the atlas orders them
    int8: bool = True  # False only to measure what quantising costs
    progress: Callable[[Iterable, str, str], Iterable] = lambda items, doing, unit: items
    # One training fits several times. Work that depends on a take alone is kept here.
    cache: dict[Any, Any] = field(default_factory=dict)

    def whole_number(self, option: str, default: int) -> int:
        text = self.options.get(option, str(default))
        if not (text.isdecimal() and int(text) > 0):
            raise UserError(f"The option {option} takes a whole number above 0, not {text!r}.")
        return int(text)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)
