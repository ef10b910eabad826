"""What a survey or a bundle has in the way of floor plans."""

from typing import Any

from firmware_bridge.floors import in_floor_order
from models.site.plan import Plan


def plan_facts(plans: dict[str, Plan]) -> dict[str, Any]:
    """`plan` is the one that names no floor."""
    named = {floor: str(plans[floor]) for floor in in_floor_order(plans) if floor}
    return {"plan": str(plans[""]) if "" in plans else None, "plans": named}


def plan_lines(facts: dict[str, Any]) -> list[str]:
    named = [f"Plan of floor {floor}: {plan}." for floor, plan in facts["plans"].items()]
    return named if named and not facts["plan"] else [f"Plan: {facts['plan'] or 'none'}.", *named]
