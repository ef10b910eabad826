"""The command line. Each command imports what it needs when it runs, so that `--help` is quick."""

import errno
import logging
import os
import sys
from importlib import import_module

import click

from firmware_bridge.errors import UserError

# command -> module of this package, in the order of a first session
COMMANDS = {
    "demo": "demo",
    "simulate": "simulate",
    "doctor": "doctor",
    "init": "init",
    "simulate-devices": "simulate_devices",
    "calibrate": "calibrate",
    "survey": "survey",
    "inspect": "inspect",
    "import": "import_",
    "export": "export",
    "plan": "plan",
    "map": "map_",
    "train": "train",
    "adapt": "adapt",
    "evaluate": "evaluate",
    "compare": "compare",
    "locate": "locate",
    "run": "run",
    "where": "where",
    "why": "why",
    "view": "view",
    "metrics": "metrics",
    "service": "service",
    "bundle": "bundle",
    "collect": "collect",
    "refresh": "refresh",
}

UNIX_MODULES = ("fcntl", "grp", "pwd", "resource", "termios")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = COMMANDS[cmd_name]
        return getattr(import_module(f"agent.cli.{module}"), module)

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
        except click.UsageError as error:
            if isinstance(error, click.exceptions.NoArgsIsHelpError) or error.ctx is None:
                raise
            raise click.UsageError(
                f"{error.format_message()}\nSee `{error.ctx.command_path} --help`."
            ) from None
        except UserError as error:
            raise click.ClickException(str(error)) from None
        except (ImportError, AttributeError) as error:  # how Python says that a system lacks a facility
            if sys.platform == "linux" and error.name not in UNIX_MODULES:
                raise
            raise click.ClickException(
                f"wayfix runs only on Linux, and this system lacks {error.name}. "
                "Use a Linux machine; for work on files, WSL or a container will do."
            ) from None
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click ends quietly
            where = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{where}{error.strerror or error}") from None


@click.group(
    cls=Commands, epilog="Example: wayfix demo", context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(package_name="wayfix")
def main() -> None:
    """Indoor positioning from radio, the magnetic field and cameras, on Linux."""
    # Our matrices are small: BLAS threads would only spin, and their number would change the last bits.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.basicConfig(stream=sys.stderr, format="%(message)s", level=logging.WARNING)
    for package in ("agent", "firmware_bridge", "models"):
        logging.getLogger(package).setLevel(logging.INFO)
