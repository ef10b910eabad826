"""A private system bus, and services on it. Import both fixtures into a test module:

from tests.support.dbus import bus, bus_address  # noqa: F401
"""

import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress

import pytest
from jeepney import MessageType, message_bus
from jeepney.io.blocking import open_dbus_connection


@pytest.fixture(autouse=True)
def bus_address(tmp_path_factory, monkeypatch):
    """No test may reach the machine's own bus."""
    address = f"unix:path={tmp_path_factory.mktemp('bus')}/s"
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", address)
    yield address
    for thread in threading.enumerate():
        if thread.name == "wifi scan":
            thread.join()


@pytest.fixture
def bus(bus_address, tmp_path):
    if not shutil.which("dbus-daemon"):
        pytest.skip("needs dbus-daemon")
    rules = '<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/>'
    config = tmp_path / "bus.conf"
    config.write_text(
        f'<busconfig><listen>{bus_address}</listen><policy context="default">{rules}</policy></busconfig>'
    )
    command = ["dbus-daemon", f"--config-file={config}", "--print-address", "--nofork"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as daemon:
        assert daemon.stdout.readline()
        yield bus_address
        daemon.terminate()


@contextmanager
def serving(bus, name, service):
    """`service.answer(call)` gives each reply, and `service.signals()`, if it has that, what to announce."""
    stopping = threading.Event()

    def serve():
        while not stopping.is_set():
            with suppress(TimeoutError):
                call = connection.receive(timeout=0.05)
                if call.header.message_type is MessageType.method_call:
                    connection.send(service.answer(call))
            for signal in getattr(service, "signals", list)():
                connection.send(signal)

    with open_dbus_connection(bus) as connection:
        connection.send_and_get_reply(message_bus.RequestName(name))
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield service
        finally:
            stopping.set()
            thread.join()
