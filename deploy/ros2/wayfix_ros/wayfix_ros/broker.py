"""The connection to the agent's broker. It retries for ever, and drops what it cannot send."""

import json
import re
import socket
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import paho.mqtt.client as mqtt

KEEPALIVE_S, RETRY_S = 5, 1
LEAVES = ("position", "status")


class Settings(NamedTuple):
    """The keys of the agent's `[mqtt]` table. Empty text means none."""

    host: str = "127.0.0.1"
    port: int = 1883
    username: str = ""
    password_file: str = ""
    tls: bool = False
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""


class Broker:
    """`on_message` gets a topic's leaf and the payload, on paho's thread."""

    def __init__(
        self, settings: Settings, site: str, device: str, on_message: Callable[[str, bytes], None]
    ) -> None:
        self._prefix = f"wayfix/{_level(site)}/{_level(device)}/"
        self._where = f"{settings.host}:{settings.port}"
        self._refusal: str | None = None
        # Humble and Jazzy come with paho 1, which takes no version of its callbacks.
        version = [mqtt.CallbackAPIVersion.VERSION2] if hasattr(mqtt, "CallbackAPIVersion") else []
        self._client = client = mqtt.Client(*version)
        client.on_socket_open = lambda _, __, sock: sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_message = lambda _, __, message: on_message(message.topic.split("/")[-1], message.payload)
        client.reconnect_delay_set(RETRY_S, RETRY_S)
        if settings.username:
            password = settings.password_file and Path(settings.password_file).read_text().rstrip("\r\n")
            client.username_pw_set(settings.username, password or None)
        if settings.tls or settings.ca_file or settings.cert_file:
            client.tls_set_context(_tls_context(settings))
        self._is_connected = False
        client.connect_async(settings.host, settings.port, KEEPALIVE_S)
        client.loop_start()

    @property
    def problem(self) -> str | None:
        if self._is_connected:
            return None
        if self._refusal:
            return f"The broker at {self._where} refuses us ({self._refusal}). Check the account."
        return f"The broker at {self._where} cannot be reached. Check mqtt.host, mqtt.port and TLS."

    def send(self, leaf: str, **fields: float) -> None:
        if self._is_connected:
            self._client.publish(self._prefix + leaf, json.dumps(fields))

    def close(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()

    def _on_connect(self, client: mqtt.Client, userdata: Any, flags: Any, reason: Any, *_: Any) -> None:
        self._is_connected = reason == 0
        self._refusal = None if self._is_connected else str(reason)
        if self._is_connected:
            client.subscribe([(self._prefix + leaf, 0) for leaf in LEAVES])

    def _on_disconnect(self, *_: Any) -> None:
        self._is_connected = False


def _level(name: str) -> str:
    """A name as the agent spells it in a topic."""
    return re.sub(r"[%/+#\x00-\x1f\x7f-\x9f]", lambda found: quote(found[0], safe=""), name)


def _tls_context(settings: Settings) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=settings.ca_file or None)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # which refuses an authority made by mosquitto's manual
    if settings.cert_file:
        context.load_cert_chain(settings.cert_file, settings.key_file or None, password="")
    return context
