"""Telling what a path is, and reading it through."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from agent.config import convert
from agent.progress import progress
from agent.runtime.logs import open_log, settings_type
from agent.survey.header import HEADER
from agent.survey.labels import counted, describe_floors
from agent.survey.manifest import REQUIRED
from agent.survey.plans import load_plans
from agent.survey.store import Survey
from agent.survey.take import MCAP_MAGIC, Take, is_finished
from agent.tools.inspection import bundle as bundles
from agent.tools.inspection.plans import plan_facts, plan_lines
from agent.tools.inspection.sources import Source, count_contents
from firmware_bridge.devices import rosbag
from firmware_bridge.errors import UserError
from firmware_bridge.floors import in_floor_order
from firmware_bridge.kinds import device_of, guess_kind, head_of
from firmware_bridge.logs.csv_table import has_columns
from models.bundle_file import MANIFEST, load_bundle

ZIP_FIRST_NAME_AT = 30
MCAP_HEADER_BYTES = 64  # hold the name of the library that wrote the file


@dataclass(frozen=True)
class Inspection:
    facts: dict[str, Any]
    text: str
    sources: list[Source] = field(default_factory=list)  # what can be plotted


def inspect_path(path: Path, kind: str | None, options: dict[str, str]) -> Inspection:
    head = b"" if path.is_dir() else head_of(path)
    if kind:
        return _log(path, kind, options)
    if (path / HEADER).is_file():
        return _survey(Survey.open(path))
    if head.startswith(MCAP_MAGIC) and b"\x06\0\0\0wayfix" in head[:MCAP_HEADER_BYTES]:
        return _take(Take.open(path))
    if head.startswith(MANIFEST.encode(), ZIP_FIRST_NAME_AT) or path.suffix == ".bundle":
        bundle = load_bundle(path)
        return Inspection(bundles.describe(bundle), bundles.as_text(bundle))
    if rosbag.is_bag(path):
        return _log(path, rosbag.KIND, options)
    if path.is_dir():
        raise UserError(f"{path} is neither a survey nor a ROS bag. Name a file in it.")
    if not head:
        raise UserError(f"{path} is empty.")
    if has_columns(head, REQUIRED):
        raise UserError(f"{path} is a manifest. Inspect a file that it lists, or `wayfix import` it.")
    if not (kind := guess_kind(path)):
        raise UserError(
            f"{path} is no log, take or bundle that wayfix knows. If it is a log, name its --kind."
        )
    return _log(path, kind, options)


def _log(path: Path, kind: str, options: dict[str, str]) -> Inspection:
    dropped: Counter[str] = Counter()
    files = open_log(kind, convert(options, settings_type(kind), "--option"), path, None, str(path))
    chunks = ((file.stream, chunk) for file in files for chunk in file.read(dropped))
    contents = count_contents(progress(chunks, "reading", "chunk"), dropped)
    title = rosbag.TITLE if kind == rosbag.KIND else device_of(kind).title
    lines = [f"{path}: {title} (kind {kind}), {contents.duration_s:.2f} s", *contents.lines()]
    return Inspection({"format": kind} | contents.as_json(), "\n".join(lines), contents.sources)


def _take(take: Take) -> Inspection:
    contents, info, is_whole = count_contents(take.chunks(), Counter()), take.info, is_finished(take.path)
    label = "with a route" if any(source.kind == "truth" for source in contents.sources) else "unlabelled"
    if info.point or info.place:
        label = f"standing at {info.point or info.place}"
    floors = in_floor_order(
        {floor for s in contents.sources for floor in s.floors} or {info.floor or ""} - {""}
    )
    notes = [
        label + describe_floors(floors),
        *["simulated"] * info.simulated,
        *["cut short"] * (not is_whole),
    ]
    facts = {"format": "take"} | msgspec.structs.asdict(info) | {"floors": floors, "cut_short": not is_whole}
    lines = [f"Take {take}: {contents.duration_s:.2f} s, {', '.join(notes)}", *contents.lines()]
    return Inspection(facts | contents.as_json(), "\n".join(lines), contents.sources)


def _survey(survey: Survey) -> Inspection:
    facts: list[dict[str, Any]] = []
    texts, plans = [], plan_facts(load_plans(survey.folder))
    for take in progress(survey.takes(), "reading"):
        inspection = _take(take)
        facts.append(inspection.facts | {"file": take.path.name})
        texts.append(inspection.text)
    visits, duration_s = len({take["visit"] for take in facts}), sum(take["duration_s"] for take in facts)
    floors = in_floor_order({floor for take in facts for floor in take["floors"]})
    totals = {"format": "survey", "frame": survey.frame, "visits": visits, "duration_s": duration_s}
    summary = (
        f"Survey {survey.folder}: {counted(len(facts), 'take')} from {counted(visits, 'visit')}"
        f"{describe_floors(floors)}, {duration_s / 60:.1f} minutes, frame {survey.frame}. "
    )
    text = "\n".join([*texts, summary + "\n".join(plan_lines(plans))])
    return Inspection(totals | plans | {"floors": floors, "takes": facts}, text)
