"""Variants of a trained bundle, and sensors for an agent that runs them."""

import hashlib
import io
import json
import re
import zipfile
from functools import cache

import numpy as np

from models.bundle_file import CHECKSUM_LENGTH, MANIFEST, bundle_id, pack, unpack


def sealed(data):
    """With a right checksum, whatever it holds."""
    body = data[:-CHECKSUM_LENGTH]
    return body + hashlib.sha256(body).hexdigest().encode()


def rezipped(data, edit):
    """`edit(manifest, members)` changes the decoded JSON and the other files in place."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop(MANIFEST))
    edit(manifest, members)
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in ({MANIFEST: json.dumps(manifest)} | members).items():
            archive.writestr(zipfile.ZipInfo(name), content)  # undated, so that the id repeats
        archive.comment = bytes(CHECKSUM_LENGTH)
    return sealed(file.getvalue())


@cache
def _lean(path):
    bundle = unpack(path.read_bytes())
    bundle.baselines = []
    return pack(bundle)


def variant(path, **card):
    """The same model under another id. Give it a `seed`, or another `frame`."""
    return rezipped(_lean(path), lambda manifest, members: manifest["card"].update(card))


def unlike_the_site(path, **card):
    """A working bundle whose fingerprints match nothing that the site gives."""
    bundle = unpack(variant(path, **card))
    (cells,) = bundle.senses = [sense for sense in bundle.senses if sense.kind == "csi"]
    cells.arrays["looks"] = np.random.default_rng(0).integers(-128, 128, cells.arrays["looks"].shape, np.int8)
    return pack(bundle)


def for_other_links(path):
    """The same model, but that its links are called `tx1b` and so on."""

    def rename(manifest, members):
        for sense in manifest["senses"]:
            for key in ("settings", "layout"):
                sense[key] = json.loads(re.sub(r'"(tx\d)"', r'"\1b"', json.dumps(sense[key])))

    return rezipped(_lean(path), rename)


def install(store, data, **options):
    """Without the vetting, which takes a process. Returns the id."""
    store.install(data, unpack(data).card, **options)
    return bundle_id(data)


def states(store):
    return {entry.id: entry.state for entry in store.read().entries}
