"""Agents that take signed orders, and their operator."""

import threading
from contextlib import contextmanager

import msgspec
from click.testing import CliRunner

from agent.cli import main
from agent.config import Mqtt, load_config
from agent.parts import parts_for
from agent.runtime.agent import Agent
from agent.runtime.feed import feeds_for
from agent.updates import fleet as operators
from agent.updates import push, signing
from agent.updates.bundles import Store
from agent.updates.swap import starting_bundle
from models.bundle_file import bundle_id
from tests.support.broker import wait_for, write_config
from tests.support.bundles import install, variant

TRUSTING = '[updates]\nkey_files = ["operator.key.pub"]\nprobation_s = 1\n'


class Fleet:
    """Agents in this process, each with its own store, and an operator."""

    def __init__(self, folder, port, bundle, sensor):
        self.folder, self.port, self.bundle, self.sensor = folder, port, bundle, sensor
        signing.generate_key(folder / "operator.key")
        self.key = signing.read_private_key(folder / "operator.key")
        self.first = bundle_id(variant(bundle))

    def store(self, device="robot1"):
        return Store(self.folder / device)

    def config(self, device="robot1", updates=TRUSTING, keys="", **options):
        if not self.store(device).read().entries:
            install(self.store(device), variant(self.bundle), on_probation=False)
        keys, tables = f'state_dir = "{device}"\n{keys}', updates + self.sensor
        return write_config(self.folder, self.port, keys=keys, tables=tables, device=device, **options)

    @contextmanager
    def running(self, device="robot1", name=None, **options):
        config, stop = load_config(self.config(device, **options)), threading.Event()
        config = msgspec.structs.replace(config, device=name or device)
        agent = Agent(config, starting_bundle(config), feeds_for(config.streams))
        agent.parts += parts_for(agent)
        (thread := threading.Thread(target=agent.run, args=[stop])).start()
        try:
            wait_for(lambda: agent.connection.connections)
            yield agent
        finally:
            stop.set()
            thread.join()

    def push(self, data, serial=1, offer=None, devices=("robot1",), first=1, timeout_s=90):
        offer = offer or signing.sign(data, "lab", serial, self.key)
        with operators.Fleet(Mqtt(port=self.port), offer.site, timeout_s) as fleet:
            return list(push.roll_out(fleet, offer, data, [list(devices) or fleet.discover()], first))

    def command(self, *arguments, groups=""):
        """In this process, which has its imports behind it."""
        config = write_config(self.folder, self.port, tables=f"[updates.groups]\n{groups}", device="desk")
        return CliRunner().invoke(
            main, [*map(str, arguments), "--config", str(config)], catch_exceptions=False
        )
