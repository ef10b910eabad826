from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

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


@click.group(epilog="Example: wayfix bundle install lab.bundle")
def bundle() -> None:
    """Install, list and roll back bundles; sign them and push them to devices."""


@bundle.command(epilog="Example: wayfix bundle install lab.bundle")
@click.argument("file", metavar="BUNDLE", type=FILE)
@store_options
@click.option("--no-probation", is_flag=True, help="Keep it even if the old bundle does better.")
def install(file: Path, folder: Path | None, config_file: Path | None, no_probation: bool) -> None:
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
    entry = store.install(data, card, on_probation=not no_probation)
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


@bundle.command(epilog="Example: wayfix bundle rollback")
@store_options
def rollback(folder: Path | None, config_file: Path | None) -> None:
    """Go back to the bundle before the active one."""
    store, _ = _store_and_config(folder, config_file)
    click.echo(f"Rolled back to bundle {store.roll_back().id}.")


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
@click.option("--key", required=True, type=FILE, help="The private key.")
@click.option("--site", required=True, help="Only devices of this site will take it.")
@click.option("--serial", type=int, help="Must rise from push to push. Default: Unix time in milliseconds.")
def sign(file: Path, key: Path, site: str, serial: int | None) -> None:
    """Sign a bundle for a site. The signature goes into BUNDLE.sig."""
    import time

    import msgspec

    from agent.config import convert
    from agent.files import write_atomically
    from agent.updates import signing
    from agent.updates.protocol import Offer, signature_file
    from models.bundle_file import bundle_id

    data, serial = _whole_bundle(file), time.time_ns() // 10**6 if serial is None else serial
    offer = msgspec.to_builtins(signing.sign(data, site, serial, signing.read_private_key(key)))
    write_atomically(signature_file(file), msgspec.json.encode(convert(offer, Offer, "the options")) + b"\n")
    click.echo(
        f"Wrote {signature_file(file)}: bundle {bundle_id(data)} for the site {site!r}, serial {serial}."
    )


@bundle.command(epilog="Example: wayfix bundle push lab.bundle --all")
@click.argument("file", metavar="BUNDLE", type=FILE)
@click.option("--device", "devices", multiple=True, help="A device of the signed site. May be repeated.")
@click.option("--all", "to_all", is_flag=True, help="Every device of that site which the broker knows.")
@click.option(
    "--first",
    type=click.IntRange(0),
    default=2,
    show_default=True,
    help="This many devices must pass their probation before the others get it.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(1, 86400),
    default=120,
    show_default=True,
    help="Seconds to wait for a device that gets no further, or for its verdict.",
)
@config_option
@json_option
def push(
    file: Path,
    devices: tuple[str, ...],
    to_all: bool,
    first: int,
    timeout: float,
    config_file: Path | None,
    as_json: bool,
) -> None:
    """Send a signed bundle through the configuration's broker, and show each device's result."""
    import msgspec

    from agent.config import load_config
    from agent.updates.protocol import read_offer
    from agent.updates.push import Pusher
    from models.bundle_file import checksum_of

    if to_all == bool(devices):
        raise UserError("Say where to push: either --device NAME, once or more, or --all.")
    data, offer = _whole_bundle(file), read_offer(file)
    if (offer.checksum, offer.size) != (checksum_of(data), len(data)):
        raise UserError(f"{file} has changed since it was signed. Sign it again.")
    results = []
    with Pusher(load_config(config_file).mqtt, offer, data, timeout) as pusher:
        for result in pusher.roll_out(list(dict.fromkeys(devices)) or pusher.discover(), first):
            results.append(result)
            click.echo(result, err=as_json)
    if as_json:
        click.echo(msgspec.json.format(msgspec.json.encode(results)))
    if failures := sum(result.is_failure for result in results):
        raise UserError(f"The push failed for {failures} of {len(results)} devices.")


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
