"""Each floor has its own x and y, so to a subscriber it is a map of its own."""

from collections.abc import Mapping

from agent.estimator.fix import Fix
from firmware_bridge.floors import find_floor


def map_name(fix: Fix, site_name: str, by_floor: Mapping[str, str]) -> str:
    """What `by_floor` calls the fix's floor, or else the site's name with the floor's."""
    if not fix.floor:
        return site_name
    listed = find_floor(fix.floor, by_floor)
    return f"{site_name}_{fix.floor}" if listed is None else by_floor[listed]
