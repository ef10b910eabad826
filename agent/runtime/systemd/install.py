"""Putting the unit in place, with its user, and starting it."""

import os
import pwd
import shutil
import stat
import subprocess
from pathlib import Path

from agent.config import Config, user_config
from agent.files import write_atomically
from agent.runtime.state import make_private_folder
from agent.runtime.systemd.polkit import polkit_files
from agent.runtime.systemd.unit import USER, access_for, bound_folders, needed_paths, system_unit, user_unit
from firmware_bridge.errors import UserError

NAME = "wayfix.service"
SYSTEM_UNIT = Path("/etc/systemd/system", NAME)
SYSTEM_USERS = Path("/etc/sysusers.d/wayfix.conf")
BOOTED_WITH_SYSTEMD = Path("/run/systemd/system")


def install(config_file: Path, config: Config, for_user: bool, root: Path | None, force: bool) -> Path:
    """Returns the unit's path. Under another `root`, such as a robot's disk image, nothing is started."""
    if not root and not BOOTED_WITH_SYSTEMD.is_dir():
        raise UserError("systemd is not running here. Start `wayfix run` from your own supervisor.")
    if not (root or for_user or os.geteuid() == 0):
        raise UserError("Installing the service needs root. Use sudo, or pass --user.")
    if for_user:
        path, unit = user_config().parents[1] / "systemd" / "user" / NAME, user_unit(config_file, config)
    else:
        path, unit = SYSTEM_UNIT, system_unit(config_file, config)
    path = _under(root, path)
    if path.exists() and path.read_text() != unit and not force:
        raise UserError(f"{path} exists and differs. Pass --force to replace it.")
    if not for_user:
        _create_user(config, root)
    if not (for_user or root):
        _give_state_dir(config)
        refuse_unreadable(needed_paths(config_file, config), pwd.getpwnam(USER))
    if not for_user:
        _write_polkit_rules(config, root)
    _write(path, unit)
    if root:
        if not for_user:
            _call("systemctl", f"--root={root}", "enable", NAME)
        return path
    systemctl = ["systemctl", "--user"] if for_user else ["systemctl"]
    _call(*systemctl, "daemon-reload")
    _call(*systemctl, "enable", NAME)
    _call(*systemctl, "restart", "--no-block", NAME)
    return path


def _create_user(config: Config, root: Path | None) -> None:
    groups = [f"g {group} -\n" for group in access_for(config).groups]  # a unit fails on one that is missing
    path = _under(root, SYSTEM_USERS)
    _write(path, "".join([f'u {USER} - "wayfix indoor positioning"\n', *groups]))
    _call("systemd-sysusers", *([f"--root={root}"] if root else []), path.name)


def _write_polkit_rules(config: Config, root: Path | None) -> None:
    for path, text in polkit_files(access_for(config).polkit_actions).items():
        if text:
            _write(_under(root, path), text)
        else:
            _under(root, path).unlink(missing_ok=True)


def _give_state_dir(config: Config) -> None:
    """systemd does this for the default one. A folder that exists is not ours to give away."""
    if not config.state_dir:
        return
    if not (state := Path(config.state_dir)).exists():
        make_private_folder(state)
        shutil.chown(state, USER, USER)
    elif not _may(pwd.getpwnam(USER), stat.S_IWOTH, state):
        raise UserError(f"The service could not write to {state}. Run `sudo chown -R {USER} {state}`.")


def refuse_unreadable(needed: list[Path], user: pwd.struct_passwd) -> None:
    """Home folders are often closed to others, and the service would then fail at every start."""
    bound = bound_folders(needed)
    remade = {folder for path in bound for folder in path.parents}  # by systemd, open to all
    for path in needed:
        rights = dict.fromkeys(set(path.parents) - remade, stat.S_IXOTH) | {path: stat.S_IROTH}
        if closed := [step for step, right in sorted(rights.items()) if not _may(user, right, step)]:
            raise UserError(
                f"The service could not read {path}, because {closed[0]} is closed to the user {USER}. "
                f"Move it, as to /etc/wayfix, or run `sudo chmod o+rX {closed[0]}`."
            )


def _may(user: pwd.struct_passwd, right_of_others: int, path: Path) -> bool:
    found = path.stat()
    is_member = found.st_gid in os.getgrouplist(user.pw_name, user.pw_gid)
    shift = 6 if found.st_uid == user.pw_uid else 3 if is_member else 0
    return bool(found.st_mode & right_of_others << shift)


def _under(root: Path | None, path: Path) -> Path:
    return root / path.relative_to("/") if root else path


def _write(path: Path, text: str) -> None:
    write_atomically(path, text.encode())
    path.chmod(0o644)


def _call(*command: str) -> None:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise UserError(f"`{' '.join(command)}` failed: {result.stderr.strip()}")
