"""The rules that let the service ask other services for what its sensors need."""

from collections.abc import Sequence
from pathlib import Path

from agent.runtime.systemd.unit import USER

NOTE = "Written by `wayfix service install`, which removes it when no sensor needs it."


def polkit_files(actions: Sequence[str]) -> dict[Path, str | None]:
    """None for a file that must not exist. Each polkit reads its own form, and ignores the other."""
    rules = "".join(
        f"""polkit.addRule(function (action, subject) {{
    if (action.id == "{action}" && subject.user == "{USER}")
        return polkit.Result.YES;
}});
"""
        for action in actions
    )
    # Up to version 0.105, as on Ubuntu 22.04 and Debian 11. A service has no session, hence `ResultAny`.
    authority = f"[wayfix]\nIdentity=unix-user:{USER}\nAction={';'.join(actions)}\nResultAny=yes\n"
    files = {
        "rules.d/60-wayfix.rules": f"// {NOTE}\n{rules}",
        "localauthority/50-local.d/60-wayfix.pkla": f"# {NOTE}\n{authority}",
    }
    return {Path("/etc/polkit-1", name): text if actions else None for name, text in files.items()}
