"""A connection to the broker that retries for ever and never sends an old message late."""

import hashlib
import logging
import socket
import ssl
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from agent.config import Mqtt
from agent.runtime.mqtt.security import password, tls_context
from agent.runtime.mqtt.topics import ROOT

log = logging.getLogger(__name__)

KEEPALIVE_S = 10
CONNECT_TIMEOUT_S, RETRY_S = 3.0, 1
FAREWELL_S = 1.0
MAX_QUEUED = 256  # messages of QoS 1 that wait for the broker
# When the broker owes answers for this long, messages are dropped; when it gives none, so is the connection.
MAX_BACKLOG_S, MAX_SILENCE_S = 0.5, 1.5
PROBE_TOPIC = f"{ROOT}/probe"
RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Connection:
    """Handlers run on paho's thread. `will` is a topic and the payload retained there once we are gone."""

    def __init__(self, settings: Mqtt, will: tuple[str, bytes] | None = None, is_needed: bool = True) -> None:
        self._settings, self._will = settings, will
        self._topics: list[str] = []
        self.problem: str | None = None  # why it is not connected, and the cure
        self.connections = 0
        self._is_needed = is_needed
        self._probes = self._answers = 0
        self._silence_s, self._is_behind = 0.0, False
        # With a steady id, a new connection ends the broken one, whose will would otherwise come late.
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, client_id=client_id(will[0]) if will else ""
        )
        client.suppress_exceptions = True  # a handler's exception would end the network thread
        client.connect_timeout = CONNECT_TIMEOUT_S
        client.reconnect_delay_set(RETRY_S, RETRY_S)
        client.max_queued_messages_set(MAX_QUEUED)
        client.on_socket_open = _send_at_once
        client.on_connect = self._on_connect
        client.on_connect_fail = lambda *_: self._complain(_why_unreachable(sys.exception()))
        client.on_disconnect = self._on_disconnect
        client.on_unsubscribe = self._on_answer
        if settings.username:
            client.username_pw_set(settings.username, password(settings))  # type: ignore[arg-type]
        if settings.uses_tls:
            client.tls_set_context(tls_context(settings))
        if will:
            client.will_set(*will, qos=1, retain=True)

    @property
    def is_connected(self) -> bool:
        return self._client.is_connected()

    def subscribe(self, topic: str, handler: Callable[[MQTTMessage], None]) -> None:
        """Call before `start`."""

        def on_message(client: Client, userdata: Any, message: MQTTMessage) -> None:
            self._silence_s = 0.0
            handler(message)

        self._topics.append(topic)
        self._client.message_callback_add(topic, on_message)

    def start(self) -> None:
        self._client.connect_async(self._settings.host, self._settings.port, KEEPALIVE_S)
        self._client.loop_start()

    def need(self) -> None:
        """Until it is needed, a broker's coming and going is not logged."""
        if self.problem and not self._is_needed:
            log.warning("%s Trying again.", self.problem)
        self._is_needed = True

    def probe(self, period_s: float) -> None:
        """Call once a period, just before publishing what must not arrive late.

        QoS 0 has no receipts, so a stalled broker would let messages pile up in both sockets' buffers. Hence
        we ask for an answer that needs no access rule, by unsubscribing from a topic that we never had. If we
        reset the connection, the broker fails to answer when it wakes, and discards what follows the probe.
        """
        self._is_behind = (self._probes - self._answers) * period_s > MAX_BACKLOG_S
        if not self.is_connected:
            return
        if self._probes > self._answers:
            self._silence_s += period_s
        if self._silence_s > MAX_SILENCE_S:
            self._complain("it has stopped answering.")
            self._reset()
        elif not self._is_behind:
            self._probes += 1
            self._client.unsubscribe(PROBE_TOPIC)

    def publish(self, topic: str, payload: bytes, retain: bool = False, qos: int = 0) -> None:
        """While the broker is away or behind, QoS 0 is dropped, and QoS 1 waits up to `MAX_QUEUED`."""
        if qos or (self.is_connected and (retain or not self._is_behind)):
            self._client.publish(topic, payload, qos, retain)

    def hand_over(self, topic: str, payload: bytes) -> bool:
        """Send with QoS 1. If the broker is away or the queue is full, the message stays the caller's."""
        if not self.is_connected:
            return False
        return self._client.publish(topic, payload, qos=1).rc != MQTTErrorCode.MQTT_ERR_QUEUE_SIZE

    def close(self) -> None:
        if self._will and self.is_connected:  # a clean disconnect suppresses the will
            farewell = self._client.publish(*self._will, qos=1, retain=True)
            with suppress(RuntimeError, ValueError):  # the broker has just gone
                farewell.wait_for_publish(FAREWELL_S)
        self._client.disconnect()
        self._client.loop_stop()

    def _reset(self) -> None:
        """Wake paho's thread with an end of file. Its close then throws away whatever is unsent."""
        if isinstance(sock := self._client.socket(), socket.socket):
            with suppress(OSError):  # it has closed meanwhile
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET_ON_CLOSE)
                socket.socket.shutdown(sock, socket.SHUT_RD)  # TLS's own would go on in plain text

    def _on_answer(self, *_: Any) -> None:
        self._answers, self._silence_s = self._answers + 1, 0.0

    def _on_connect(self, client: Client, userdata: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            return self._complain(f"it refuses us ({reason}). Check username, password_file and cert_file.")
        if self._is_needed:
            log.info("Connected to the broker at %s:%d.", self._settings.host, self._settings.port)
        self.problem, self._answers, self._silence_s, self._is_behind = None, self._probes, 0.0, False
        for topic in self._topics:
            client.subscribe(topic)
        self.connections += 1
        return None

    def _on_disconnect(self, client: Client, userdata: Any, flags: Any, reason: Any, properties: Any) -> None:
        if not reason.is_failure or self.problem:
            return
        if self.connections:
            self._complain("the connection was lost. If this repeats, see that no other device has our name.")
        else:
            self._complain("it hangs up on us. See whether this port needs tls, or a cert_file.")

    def _complain(self, cause: str) -> None:
        problem = f"Broker {self._settings.host}:{self._settings.port}: {cause}"
        if problem != self.problem and self._is_needed:
            log.warning("%s Trying again.", problem)
        self.problem = problem


def client_id(topic: str) -> str:
    """At most 23 letters and digits, which every broker must take.

    Mosquitto with an authentication plugin lets an id with `/`, `+` or `#` connect, then denies it all else.
    """
    return f"{ROOT}{hashlib.sha256(topic.encode()).hexdigest()}"[:23]


def _send_at_once(client: Client, userdata: Any, sock: Any) -> None:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _why_unreachable(error: BaseException | None) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            cause = error.verify_message.rstrip(".")
            return f"its certificate is not to be trusted ({cause}). Check ca_file, host and the clock."
        case ssl.SSLError() | ConnectionResetError():
            return (
                "the TLS handshake failed. Check that this port speaks TLS, and whether it needs a cert_file."
            )
        case socket.gaierror():
            return "no such host. Check host in [mqtt]."
        case _:
            return "no answer. Start the broker, or check host and port in [mqtt]."
