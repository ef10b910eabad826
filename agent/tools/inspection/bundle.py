"""What a bundle holds. Nothing here loads a network, or shows an array's values."""

from collections.abc import Iterator
from typing import Any

import msgspec

from agent.tools.inspection.plans import plan_facts, plan_lines
from models.bundle import Bundle


def describe(bundle: Bundle) -> dict[str, Any]:
    """Plain JSON."""
    return {
        "format": "bundle",
        "id": bundle.id,
        **msgspec.to_builtins(bundle.card),
        "floor_names": bundle.card.floor_names,
        **plan_facts(bundle.plans()),
        "senses": [
            {
                "kind": sense.kind,
                "weight": sense.weight,
                "layout": sense.layout,
                "network_bytes": {name: len(network) for name, network in sense.networks.items()},
                "map_bytes": sum(array.nbytes for array in sense.arrays.values()),
            }
            for sense in bundle.senses
        ],
        "baselines": [baseline.kind for baseline in bundle.baselines],
    }


def as_text(bundle: Bundle) -> str:
    return "\n".join(_lines(bundle))


def _lines(bundle: Bundle) -> Iterator[str]:
    card, box, facts = bundle.card, bundle.card.bounds, describe(bundle)
    source = "a simulated survey" if card.simulated else "a survey"
    yield f"Bundle {bundle.id}: method {card.method}, seed {card.seed}, from {source} in frame {card.frame}."
    if card.parent:
        yield f"Adapted from bundle {card.parent}, on {card.adapted_on} unlabelled takes."
    yield f"Site: x {box.x0:.2f} to {box.x1:.2f} m, y {box.y0:.2f} to {box.y1:.2f} m."
    if floors := facts.get("floor_names"):
        yield f"Floors: {', '.join(floors)}."
    yield from plan_lines(facts)
    yield card.describe_held_out()
    for sense in facts["senses"]:
        network_kb, map_kb = sum(sense["network_bytes"].values()) / 1e3, sense["map_bytes"] / 1e3
        sizes = f"networks {network_kb:.0f} kB, maps {map_kb:.0f} kB"
        yield f"{sense['kind']}: weight {sense['weight']:g}, {sizes}"
        for sensor, sources in sense["layout"].items():
            yield from (f"  {name or sensor}: {description}" for name, description in sources.items())
