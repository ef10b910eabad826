import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

from agent.cli.fleet import (
    PUSHED,
    Selection,
    first_option,
    frame_moved_option,
    key_option,
    selection_options,
    show,
    timeout_option,
)
from agent.cli.options import FILE, NEW_PATH, config_option, json_option
from firmware_bridge.errors import UserError

if TYPE_CHECKING:
    from agent.config import Config
    from agent.updates.bundles import Store


def store_options(command: Callable[..., None]) -> Callable[..., None]:
    folder_option = click.option(
        "--state-dir",
        "folder",
        type=click.Path(file_okay=False, path_type=Path),
        help="Where bundles are kept. Default: where the configured agent looks for them.",
    )
    return folder_option(config_option(command))


no_probation_option = click.option(
    "--no-probation", is_flag=True, help="Use it at once, and keep it even if the old bundle does better."
)
serial_option = click.option(
    "--serial", type=int, help="Must rise from one order to the next. Default: Unix time in milliseconds."
)


@click.group(epilog="Example: wayfix bundle install lab.bundle")
def bundle() -> None:
    """Install, list and roll back bundles; sign them and push them to devices."""


@bundle.command(epilog="Example: wayfix bundle install lab.bundle")
@click.argument("file", metavar="BUNDLE", type=FILE)
@store_options
@frame_moved_option
@no_probation_option
def install(
    file: Path, folder: Path | None, config_file: Path | None, frame_moved: bool, no_probation: bool
) -> None:
    """Check a bundle and make it the active one. A running agent changes to it with no gap."""
    from agent.updates.bundles import Push
    from agent.updates.protocol import read_offer
    from agent.updates.vetting import vet
    from models.bundle_file import read_bundle_bytes

    store, config = _store_and_config(folder, config_file)
    data = read_bundle_bytes(file)
    try:
        card = vet(data, config)
    except UserError as error:
        raise UserError(f"Cannot install {file}: {error}") from None
    entry = store.install(data, card, on_probation=not no_probation, frame_moved=frame_moved)
    with suppress(UserError):  # it need not be signed
        offer = read_offer(file)
        if config and (offer.site, offer.checksum) == (config.site, entry.checksum):
            store.count_as_taken(Push(offer.serial, offer.checksum))
    click.echo(f"Installed bundle {entry.id} in {store.folder}.")
    if config and config.bundle:
        click.echo(f"The configuration names {config.bundle}. Remove that line to use this one.", err=True)


@bundle.command("list", epilog="Example: wayfix bundle list --json")
@store_options
@json_option
def list_(folder: Path | None, config_file: Path | None, as_json: bool) -> None:
    """Show the installed bundles, newest first. A star marks the active one."""
    import json
    import time

    store, _ = _store_and_config(folder, config_file)
    index = store.read()
    if as_json:
        fields = ("id", "state", "reason", "installed", "method", "frame", "checksum")
        rows = [{f: getattr(e, f) for f in fields} | {"active": e is index.active} for e in index.entries]
        return click.echo(json.dumps(rows, indent=2))
    for entry in index.entries:
        mark, reason = "*" if entry is index.active else " ", f": {entry.reason}" if entry.reason else ""
        date = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.installed))
        click.echo(f"{mark} {entry.id}  {date}  {entry.method}  frame {entry.frame}  {entry.state}{reason}")
    if not index.entries:
        click.echo(f"No bundle is installed in {store.folder}.", err=True)
    return None


@bundle.command(epilog="Example: wayfix bundle inspect lab.bundle")
@click.argument("name", metavar="[BUNDLE]", required=False)
@store_options
@json_option
def inspect(name: str | None, folder: Path | None, config_file: Path | None, as_json: bool) -> None:
    """Show what a bundle holds. BUNDLE is a file or an installed bundle's id; by default, the active one."""
    import json

    from agent.tools.inspection.bundle import as_text, describe
    from models.bundle_file import load_bundle

    if name and Path(name).exists():
        found = load_bundle(Path(name))
    else:
        store, _ = _store_and_config(folder, config_file)
        index = store.read()
        entry = next((entry for entry in index.entries if entry.id == name), None) if name else index.active
        if entry is None:
            what = f"{name} is neither a file nor a bundle" if name else "No bundle is"
            raise UserError(f"{what} installed in {store.folder}. Name a bundle's file.")
        found = store.load(entry)
    click.echo(json.dumps(describe(found), indent=2) if as_json else as_text(found))


@bundle.command(epilog="Example: wayfix bundle rollback --all --key operator.key")
@click.argument("name", metavar="[BUNDLE]", required=False)
@selection_options
@click.option("--key", type=FILE, help="The private key, for a fleet.")
@serial_option
@timeout_option(15)
@store_options
@json_option
def rollback(
    name: str | None,
    selection: Selection,
    key: Path | None,
    serial: int | None,
    timeout: float,
    folder: Path | None,
    config_file: Path | None,
    as_json: bool,
) -> None:
    """Go back to the bundle before the active one, here or on a fleet.

    On a fleet, only the devices that run BUNDLE go back. It is a file or an id; by default, the one that they
    were all given last.
    """
    if not (selection or name or key or as_json):
        store, _ = _store_and_config(folder, config_file)
        return click.echo(f"Rolled back to bundle {store.roll_back().id}.")

    from agent.config import convert, load_config
    from agent.updates import signing
    from agent.updates.fleet import Fleet
    from agent.updates.protocol import Recall
    from agent.updates.recall import last_installed, recall
    from models.bundle_file import bundle_id

    selection.check(config := load_config(config_file))
    if key is None:
        raise UserError("Devices go back only on a signed order. Add --key KEY.")
    if name and Path(name).exists():
        name = bundle_id(_whole_bundle(Path(name)))
    elif name and not re.fullmatch("[0-9a-f]{8}", name):
        raise UserError(f"{name} is neither a file nor a bundle's id of 8 digits. Name the bundle to leave.")
    private_key, serial = signing.read_private_key(key), signing.new_serial() if serial is None else serial
    with Fleet(config.mqtt, config.site, timeout) as fleet:
        devices = selection.all(config, fleet)
        fields = {"site": config.site, "serial": serial, "bundle": name or last_installed(fleet, devices)}
        results = recall(fleet, devices, convert(fields, Recall, "the options"), private_key)
        return show(results, "The rollback", ("rolled back", "unchanged"), as_json)


@bundle.command(epilog="Example: wayfix bundle keygen -o operator.key")
@click.option(
    "-o", "--output", required=True, type=NEW_PATH, help="The private key. The public one adds .pub."
)
def keygen(output: Path) -> None:
    """Make an Ed25519 key to sign bundles with."""
    from agent.updates.signing import fingerprint, generate_key, read_public_key

    public = generate_key(output)
    click.echo(f"Wrote the key {fingerprint(read_public_key(public))} to {output}. Keep it secret.")
    click.echo(f"Copy {public} to each device, and name it there in key_files under [updates].")


@bundle.command(epilog="Example: wayfix bundle sign lab.bundle --key operator.key --site lab")
@click.argument("file", metavar="BUNDLE", type=FILE)
@key_option
@click.option("--site", required=True, help="Only devices of this site will take it.")
@serial_option
@frame_moved_option
@no_probation_option
def sign(file: Path, key: Path, site: str, serial: int | None, frame_moved: bool, no_probation: bool) -> None:
    """Sign a bundle for a site. The signature goes into BUNDLE.sig."""
    import msgspec

    from agent.config import convert
    from agent.files import write_atomically
    from agent.updates import signing
    from agent.updates.protocol import Offer, Terms, signature_file
    from models.bundle_file import bundle_id

    data, serial = _whole_bundle(file), signing.new_serial() if serial is None else serial
    terms: Terms = "no probation" if no_probation else "frame moved" if frame_moved else "probation"
    offer = msgspec.to_builtins(signing.sign(data, site, serial, signing.read_private_key(key), terms))
    write_atomically(signature_file(file), msgspec.json.encode(convert(offer, Offer, "the options")) + b"\n")
    click.echo(
        f"Wrote {signature_file(file)}: bundle {bundle_id(data)} for the site {site!r}, serial {serial}."
    )


@bundle.command(epilog="Example: wayfix bundle push lab.bundle --all")
@click.argument("file", metavar="BUNDLE", type=FILE)
@selection_options
@first_option
@timeout_option(120)
@config_option
@json_option
def push(
    file: Path, selection: Selection, first: int, timeout: float, config_file: Path | None, as_json: bool
) -> None:
    """Send a signed bundle through the configuration's broker, and show each device's result.

    It goes in stages: to the devices named, to each group in turn, and with --all to the rest.
    """
    from agent.config import load_config
    from agent.updates.fleet import Fleet
    from agent.updates.protocol import read_offer
    from agent.updates.push import roll_out
    from models.bundle_file import checksum_of

    data, offer = _whole_bundle(file), read_offer(file)
    if (offer.checksum, offer.size) != (checksum_of(data), len(data)):
        raise UserError(f"{file} has changed since it was signed. Sign it again.")
    selection.check(config := load_config(config_file))
    with Fleet(config.mqtt, offer.site, timeout) as fleet:
        show(
            roll_out(fleet, offer, data, selection.stages(config, fleet), first), "The push", PUSHED, as_json
        )


def _whole_bundle(file: Path) -> bytes:
    from models.bundle_file import read_bundle_bytes, unpack

    try:
        unpack(data := read_bundle_bytes(file))
    except UserError as error:
        raise UserError(f"Cannot use the bundle {file}: {error}") from None
    return data


def _store_and_config(folder: Path | None, config_file: Path | None) -> tuple["Store", "Config | None"]:
    """A configuration that was not named counts only for its own store."""
    from agent.config import default_config, load_config
    from agent.runtime.state import state_dir
    from agent.updates.bundles import Store

    config = None
    try:
        if config_file or default_config():
            config = load_config(config_file)
    except (UserError, OSError):
        if config_file or not folder:
            raise
    if folder and not config_file and folder.resolve() != state_dir(config).resolve():
        config = None
    return Store(folder or state_dir(config)), config
