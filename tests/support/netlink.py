"""Plays the Intel 5300's driver, inside a network namespace of the test's own.

Run a test's body with `in_private_network`, and call `send_log` or `Driver.send` from there.
"""

import contextlib
import fcntl
import os
import socket
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from firmware_bridge.devices.intel5300.encode import frame_record, netlink_datagram, split_records
from firmware_bridge.devices.intel5300.netlink import DEFAULT_GROUP, NETLINK_CONNECTOR
from firmware_bridge.devices.intel5300.records import CODE, CSI_CODE, TIMESTAMP
from tests.support.command import cache_folder

INSIDE = "WAYFIX_TEST_IN_PRIVATE_NETWORK"
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def in_private_network(request, timeout_s=300):
    """True inside the namespace, where loopback is up. Outside, runs this very test in one and returns False.

    def test_something(request):
        if in_private_network(request):
            ...
    """
    if os.environ.get(INSIDE):
        with socket.socket() as sock:
            fcntl.ioctl(sock, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        return True
    unshare = ["unshare", "-n"]  # a user namespace may not join the connector's groups
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("this user cannot create a network namespace")
    cache = cache_folder(request.getfixturevalue("tmp_path_factory"))
    result = subprocess.run(
        [*unshare, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", request.node.nodeid],
        cwd=request.config.rootpath,
        env={**os.environ, INSIDE: "1", "WAYFIX_TEST_CACHE": str(cache)},
        capture_output=True,
        text=True,
        timeout=timeout_s,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    if "1 passed" not in result.stdout:
        pytest.skip(result.stdout)
    return False


class Driver(contextlib.AbstractContextManager):
    def __init__(self):
        assert os.environ.get(INSIDE), "only inside in_private_network"
        self._socket = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_CONNECTOR)

    def send(self, records):
        """Send one or more records, given as a log holds them."""
        for record in split_records(records):
            # The group gets its copy; the kernel, which is addressed too, has no socket in this namespace.
            with contextlib.suppress(ConnectionRefusedError):
                self._socket.sendto(netlink_datagram(record), (0, 1 << DEFAULT_GROUP - 1))

    def __exit__(self, *exception):
        self._socket.close()


def timed_records(log, start=0.0, address=None):
    """[(seconds, records)] for each packet of a log whose clock runs forward. `address` adds frames."""
    packets, before, first = [], b"", None
    for record in split_records(Path(log).read_bytes()):
        if record[CODE] != CSI_CODE:
            before = record
            continue
        clock = int.from_bytes(record[TIMESTAMP : TIMESTAMP + 4], "little")
        first = clock if first is None else first
        packets.append(
            (start + (clock - first) % 2**32 / 1e6, (frame_record(address) if address else before) + record)
        )
        before = b""
    return packets


def send_log(packets, zero=None):
    """Send `timed_records` of one or more logs in real time. `zero` is their time 0 on `time.monotonic()`."""
    zero = time.monotonic() if zero is None else zero
    with Driver() as driver:
        for t, records in sorted(packets, key=lambda packet: packet[0]):
            time.sleep(max(0.0, zero + t - time.monotonic()))
            driver.send(records)
