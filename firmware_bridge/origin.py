"""Where a transport's bytes come from, so that advice can name the port or device that is in use."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import msgspec


class RelayClock(msgspec.Struct, frozen=True):
    clock_offset_s: float  # how far the relay's clock is ahead of this machine's
    round_trip_s: float  # of the exchange that measured it, which is right to within half of this


@dataclass
class Origin:
    """Its transport keeps it up to date."""

    name: str  # as in "nothing arrives from <name>"
    advice: str = ""  # causes of silence that lie on this path, and their cures
    is_cut_off: bool = False  # so `advice` is the whole cause, and the device is not to blame
    clock: RelayClock | None = None  # while a relay is heard

    def explain(self, symptom: str, causes_in_the_device: str) -> str:
        """`symptom` is how much arrives, such as "Nothing usable"."""
        causes = "" if self.is_cut_off else causes_in_the_device
        return " ".join(filter(None, [f"{symptom} arrives from {self.name}.", causes, self.advice]))


@runtime_checkable
class Named(Protocol):
    """A transport that knows its origin."""

    origin: Origin
