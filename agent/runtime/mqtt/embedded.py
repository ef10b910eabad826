"""A broker inside this process, for trying wayfix where none is installed. It listens on loopback alone."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress

from amqtt.broker import Broker
from amqtt.errors import BrokerError
from amqtt.session import Session

from firmware_bridge.errors import UserError

LOOPBACK = "127.0.0.1"
CLOSING_S = 2.0


class StrictBroker(Broker):
    """amqtt 0.12 greets each new client with the retained messages of every other client's subscriptions."""

    async def _publish_retained_messages_for_subscription(
        self, subscription: tuple[str, int], session: Session
    ) -> None:
        if any(subscriber is session for subscriber, _ in self._subscriptions.get(subscription[0], ())):
            await super()._publish_retained_messages_for_subscription(subscription, session)


@contextmanager
def embedded_broker(port: int) -> Iterator[None]:
    for name in ("amqtt", "transitions", "asyncio"):  # they log an error for each client that leaves abruptly
        logging.getLogger(name).setLevel(logging.CRITICAL)
    settings = {
        "listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }

    async def start() -> Broker:
        broker = StrictBroker(settings)
        await broker.start()
        return broker

    loop = asyncio.new_event_loop()
    try:
        broker = loop.run_until_complete(start())
    except BrokerError:
        loop.close()
        raise UserError(
            f"Cannot start a broker on port {port}. Stop what holds it, or choose another."
        ) from None
    threading.Thread(target=loop.run_forever, name="broker", daemon=True).start()
    try:
        yield
    finally:
        wait([asyncio.run_coroutine_threadsafe(broker.shutdown(), loop)], CLOSING_S)
        loop.call_soon_threadsafe(loop.stop)


def free_port(kind: socket.SocketKind = socket.SOCK_STREAM, preferred: int = 0) -> int:
    with socket.socket(type=kind) as probe:
        with suppress(OSError):
            probe.bind((LOOPBACK, preferred))
        if not probe.getsockname()[1]:
            probe.bind((LOOPBACK, 0))
        return probe.getsockname()[1]
