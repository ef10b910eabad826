"""Listens for a relay, answers its heartbeats, and says what is wrong when none gets through."""

import contextlib
import math
import time
from collections.abc import Callable

from firmware_bridge.device import Chunk
from firmware_bridge.devices.relay import wire
from firmware_bridge.devices.relay.session import LATE, LOST, SILENCE_S, Session
from firmware_bridge.devices.relay.settings import Relay
from firmware_bridge.devices.udp import MAX_DATAGRAM_BYTES, UdpTransport
from firmware_bridge.origin import RelayClock

NO_KEY = "not sealed with the relay's key"
OTHER_KIND = "relayed from another kind of device"


class RelayTransport(UdpTransport):
    """`keep` gives the bytes to keep of a record, given the relay's microseconds and whether any is missing
    before it."""

    def __init__(self, relay: Relay, kind: str, keep: Callable[[bytes, int, bool], bytes]) -> None:
        self._key, self._key_file = wire.read_key(relay), relay.key_file
        super().__init__(relay.host, relay.port)
        self._kind, self._keep = kind, keep
        self._session = Session(self.dropped)
        self._port_name = self.origin.name
        self._sender, self._missed = "", 0
        self._newest_t = self._used_t = -math.inf
        self._obstacle, self._obstacle_t = "", -math.inf
        self._describe(time.monotonic())

    def read(self, timeout_s: float) -> Chunk | None:
        self._session.expire(time.monotonic())
        chunk = super().read(timeout_s)
        self._describe(time.monotonic())
        return chunk and Chunk(self._newest_t, chunk.data)

    def _receive(self) -> bytes:
        datagram, sender = self.socket.recvfrom(MAX_DATAGRAM_BYTES)
        now, session = time.monotonic(), self._session
        if (report := wire.open_report(self._key, datagram)) is None:
            self.dropped[NO_KEY] += 1
            return self._blame(
                f"{sender[0]} sends without the key. Give the relay a copy of {self._key_file}."
            )
        if report.kind != self._kind.encode():
            self.dropped[OTHER_KIND] += 1
            return self._blame(f"The relay at {sender[0]} is not for {self._kind}. Give each its own port.")
        t = session.admit(report, now)
        if not report.record and session.may_join(report):
            with contextlib.suppress(OSError):  # it will ask again
                self.socket.sendto(wire.answer(self._key, report, session.token, now), sender)
        if t is None:
            return self._blame(
                f"The relay at {sender[0]} gets our answers late or never. Check the firewall."
            )
        self._used_t, self._sender = now, sender[0]
        if not report.record:
            return b""
        missed, self._missed = self._missed, self.dropped[LOST] + self.dropped[LATE]
        if kept := self._keep(report.record, report.sent_us, self._missed > missed):
            self._newest_t = max(self._newest_t, t)
        return kept

    def _blame(self, obstacle: str) -> bytes:
        self._obstacle, self._obstacle_t = obstacle, time.monotonic()
        return b""

    def _describe(self, now: float) -> None:
        origin, offset = self.origin, self._session.offset
        origin.is_cut_off = now - self._used_t > SILENCE_S
        if origin.is_cut_off:
            unheard = (
                "No relay is heard. Check `systemctl status wayfix-relay` on its machine, that it is given "
                f"this machine's address and port {self.port}, and the firewall."
            )
            origin.name, origin.clock = self._port_name, None
            origin.advice = self._obstacle if now - self._obstacle_t < SILENCE_S else unheard
        elif self._session.is_open:
            origin.name = f"the radio behind the relay at {self._sender}"
            origin.advice = "The relay itself is heard. Its log may say more."
            ahead_s = offset.seconds + now - time.time()
            origin.clock = RelayClock(round(ahead_s, 4), round(offset.round_trip_s, 4))
