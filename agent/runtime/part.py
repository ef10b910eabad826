"""How the agent is extended: a part sees every tick, may publish, and adds to the status."""

from typing import Any, NamedTuple

from agent.estimator.fix import Fix
from agent.runtime.feed import Arrival
from agent.runtime.mqtt.messages import Hint
from firmware_bridge.readings import Reading


class Tick(NamedTuple):
    now: float  # on the monotonic clock, as the readings are
    arrivals: list[Arrival]  # from the sensors, with their bytes
    readings: list[Reading]  # all that the engine heard: those of the arrivals, and odometry from the broker
    hints: list[Hint]
    fix: Fix  # as published
    ahead_t: float | None = None  # when the engine heard the pictures, if it was before the tick
    slept_s: float = 0.0  # in a suspend just before it


class Part:
    """Add one to `Agent.parts` before `run`. Its methods run on the agent's thread, so they must be quick.

    A part that is given the agent may subscribe while it is being built, publish through `agent.connection`,
    and replace `agent.engine` during `tick`. If a method raises, the status says so and the fixes go on.
    """

    def take_over(self, old: "Part") -> None:
        """After a reload, from the part of the same class that has just been closed."""

    def connected(self) -> None:
        """The broker is there, for the first time or again: publish what it should retain."""

    def tick(self, tick: Tick) -> None:
        """The tick's fix has just been published."""

    def status(self) -> dict[str, Any]:
        """Fields of the status message. `problems` add to those of the others, and each is logged once."""
        return {}

    def close(self) -> None:
        """The agent is stopping, for good or for a new configuration. It is still connected."""
