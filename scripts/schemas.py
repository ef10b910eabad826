"""Writes the JSON Schemas of our own messages, from their types: python scripts/schemas.py"""

import json
from pathlib import Path

import msgspec

from agent.estimator.fix import Fix
from agent.runtime.mqtt import messages
from agent.updates import protocol

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "schemas"
DIALECT = "https://json-schema.org/draft/2020-12/schema"
# a topic's leaf -> what it carries
MESSAGES: dict[str, type] = {
    "position": Fix,
    "status": messages.Status,
    "zone": messages.ZoneEvent,
    "summary": messages.Summary,
    "hypotheses": messages.Hypotheses,
    "odometry": messages.Odometry,
    "imu": messages.Imu,
    "magnetic": messages.Field,
    "pose": messages.Pose,
    "hint": messages.Hint,
    "anchor": messages.Anchor,
    "record": messages.RecordRequest,
    protocol.OFFER: protocol.Offer,
    protocol.RECALL: protocol.Recall,
    protocol.FETCH: protocol.Fetch,
    protocol.REPORT: protocol.Report,
}


def file_of(leaf: str) -> Path:
    return FOLDER / f"{leaf.replace('/', '-')}.schema.json"


def schema_of(leaf: str) -> str:
    return json.dumps({"$schema": DIALECT} | msgspec.json.schema(MESSAGES[leaf]), indent=2) + "\n"


if __name__ == "__main__":
    for leaf in MESSAGES:
        file_of(leaf).write_text(schema_of(leaf))
