"""Changing the configuration's zones, and leaving every other line as it was written."""

import os
import re
import shutil
import tomllib
from pathlib import Path
from typing import Any

from agent.config import Config, convert
from agent.files import staging_area, sync
from agent.survey.route import Point
from agent.toml_text import toml_line
from firmware_bridge.errors import UserError
from firmware_bridge.floors import floor_name

BEFORE_HEADER = re.compile(r"^(?=[ \t]*\[\[?[ \t]*[A-Za-z_\"'])", re.MULTILINE)
ZONE_HEADER = re.compile(r"[ \t]*\[\[[ \t]*zone[ \t]*\]\]")
NAME = re.compile(r"""^([ \t]*)name[ \t]*=[ \t]*("(\\.|[^"\\])*"|'[^']*')""", re.MULTILINE)
CLOSING_COMMENTS = re.compile(r"(^[ \t]*(#.*)?\r?\n)*([ \t]*#.*)?\Z", re.MULTILINE)


def zone_table(name: str, corners: list[Point], floor: str | None) -> str:
    keys = {"name": name, "polygon": corners} | ({"floor": floor_name(floor)} if floor else {})
    return "".join(f"{line}\n" for line in ["[[zone]]", *map(toml_line, keys, keys.values())])


def with_zone(text: str, table: str) -> str:
    changed = text + f"\n{table}".replace("\n", "\r\n" if "\r\n" in text else "\n")
    convert(_tables(changed), Config, "the configuration")
    return changed


def with_zone_renamed(text: str, name: str, new_name: str | None) -> str:
    """With no new name, the zone is removed. The comments after it stay, as they may be the next table's."""
    wanted = _tables(text)
    zones = wanted.pop("zone", [])
    if not any(zone.name == name for zone in convert(_tables(text), Config, "the configuration").zone):
        raise UserError(f"The configuration has no zone {name}.")
    if new_name:
        wanted["zone"] = [zone | {"name": new_name} if zone["name"] == name else zone for zone in zones]
    elif others := [zone for zone in zones if zone["name"] != name]:
        wanted["zone"] = others
    convert(wanted, Config, "the configuration")

    def change(table: str) -> str:
        if not (ZONE_HEADER.match(table) and _tables(table)["zone"][0]["name"] == name):
            return table
        if new_name:
            return NAME.sub(lambda line: line[1] + toml_line("name", new_name), table, count=1)
        return next(CLOSING_COMMENTS.finditer(table))[0].lstrip("\r\n")

    body = text.removeprefix("\ufeff")
    changed = text.removesuffix(body) + "".join(map(change, BEFORE_HEADER.split(body)))
    if _tables(changed) != wanted:
        raise UserError(f"The zone {name} is not a plain [[zone]] table. Change it in an editor.")
    return changed


def _tables(text: str) -> dict[str, Any]:
    return tomllib.loads(text.removeprefix("\ufeff"))


def read_text(path: Path) -> str:
    """With its own line endings."""
    return path.read_bytes().decode()


def replace_text(path: Path, text: str) -> None:
    """Wholly or not at all. The file may hold a password, so it keeps its owner and its permissions."""
    path = path.resolve()
    with path.open("r+b") as old, staging_area(path) as staging:  # a read-only file is not to be replaced
        draft, owned = staging / path.name, os.fstat(old.fileno())
        shutil.copy2(path, draft)
        draft.write_bytes(text.encode())
        os.chown(draft, owned.st_uid, owned.st_gid)
        sync(draft)
        draft.replace(path)
    sync(path.parent)
