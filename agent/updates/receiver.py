"""The device's side of an operator's orders. It stores and sends no byte before it has verified one."""

import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from paho.mqtt.client import MQTTMessage

from agent.config import Config
from agent.runtime.mqtt.payloads import decoded
from agent.runtime.part import Part, Tick
from agent.runtime.state import state_dir
from agent.updates import protocol
from agent.updates.bundles import Index, Push, Store
from agent.updates.protocol import (
    CHUNK_BYTES,
    CHUNK_HEADER,
    MAX_JSON_BYTES,
    Fetch,
    Offer,
    Order,
    Recall,
    Report,
)
from agent.updates.vetting import vet
from firmware_bridge.errors import UserError
from models.bundle_file import checksum_of, is_whole

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    from agent.runtime.agent import Agent

log = logging.getLogger(__name__)

MAX_WAITING = 8  # messages; the operator repeats what is dropped
MAX_REASON_LENGTH = 500
POLL_S = 0.5


def trusted_keys(config: Config) -> list["Ed25519PublicKey"]:
    if not config.updates.key_files:
        return []
    from agent.updates.signing import read_public_key  # `cryptography` is large

    return [read_public_key(Path(file)) for file in config.updates.key_files]


class Receiver(Part):
    def __init__(self, agent: "Agent") -> None:
        self._config, self._store = agent.config, Store(state_dir(agent.config))
        self._publish = partial(agent.connection.publish, agent.topic(protocol.REPORT))
        self._send_take = partial(agent.connection.publish, agent.topic(protocol.TAKE))
        self._offer: Offer | None = None  # verified, and being received or checked
        self._is_checking = False
        self._last_refusal = ""
        self._waiting: queue.Queue[Callable[[], None]] = queue.Queue(MAX_WAITING)
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._work, name="flashing", daemon=True)
        for leaf, handler, limit in [
            (protocol.OFFER, self._on_offer, MAX_JSON_BYTES),
            (protocol.CHUNK, self._on_chunk, CHUNK_HEADER.size + CHUNK_BYTES),
            (protocol.RECALL, self._on_recall, MAX_JSON_BYTES),
            (protocol.FETCH, self._on_fetch, MAX_JSON_BYTES),
        ]:
            agent.connection.subscribe(agent.topic(leaf), partial(self._queue, handler, limit))

    def tick(self, tick: Tick) -> None:
        if self._thread.ident is None:
            self._thread.start()

    def close(self) -> None:
        self._stopping.set()

    def _queue(self, handler: Callable[[bytes], None], limit: int, message: MQTTMessage) -> None:
        if len(message.payload) <= limit:
            with suppress(queue.Full):
                self._waiting.put_nowait(partial(handler, bytes(message.payload)))

    def _work(self) -> None:
        while not self._stopping.is_set():
            with suppress(queue.Empty):
                self._waiting.get(timeout=POLL_S)()

    def _on_offer(self, payload: bytes) -> None:
        if offer := decoded(payload, Offer):
            self._answer(offer, partial(self._consider, offer))

    def _on_chunk(self, payload: bytes) -> None:
        if (offer := self._offer) and not self._is_checking and len(payload) > CHUNK_HEADER.size:
            serial, offset = CHUNK_HEADER.unpack_from(payload)
            if serial == offer.serial:
                self._answer(offer, partial(self._append, offer, offset, payload[CHUNK_HEADER.size :]))

    def _on_recall(self, payload: bytes) -> None:
        if recall := decoded(payload, Recall):
            self._answer(recall, partial(self._go_back, recall))

    def _on_fetch(self, payload: bytes) -> None:
        if fetch := decoded(payload, Fetch):
            self._answer(fetch, partial(self._share, fetch))

    def _answer(self, order: Order, step: Callable[[], Report | None]) -> None:
        try:
            report = step()
        except Exception as error:  # without an answer, the operator would send the bundle again for ever
            cause = str(error) if isinstance(error, UserError | OSError) else repr(error)
            reason = cause[:1].upper() + cause[1:MAX_REASON_LENGTH]
            if reason != self._last_refusal:
                log.warning(
                    "Refused the %s with the serial %d. %s",
                    type(order).__name__.lower(),
                    order.serial,
                    reason,
                )
            self._last_refusal = reason
            report = Report(
                order.serial, order.checksum if isinstance(order, Offer) else "", "refused", reason=reason
            )
        if report:
            self._publish(msgspec.json.encode(report))

    def _verify(self, order: Order) -> None:
        if not (keys := trusted_keys(self._config)):
            raise UserError("This device trusts no key. Add key_files to the [updates] of its configuration.")
        from agent.updates.signing import verify

        verify(order, self._config.site, keys)

    def _share(self, fetch: Fetch) -> None:
        self._verify(fetch)
        from agent.updates.sharing import parcel_for
        from agent.updates.signing import seal

        if not self._config.keep_takes_mb:
            raise UserError("This device keeps no takes. Set keep_takes_mb in its configuration.")
        if not fetch.file:
            log.info("The holder of the key %s is collecting recent takes.", fetch.key)
        self._send_take(seal(parcel_for(fetch, self._store.folder / "recent"), fetch))

    def _go_back(self, recall: Recall) -> Report:
        self._verify(recall)
        if self._config.bundle:
            raise UserError("This device's configuration names its bundle. Change that line to go back.")
        index = self._store.read()
        if index.active and index.active.id == recall.bundle:
            self._store.recall(recall.bundle, recall.serial)
            log.info("Rolled back from bundle %s, as the key %s ordered.", recall.bundle, recall.key)
            index = self._store.read()
        has_left = any(entry.id == recall.bundle and entry.state == "rolled back" for entry in index.entries)
        reason = f"Its bundle is {index.active.id}." if index.active else None
        return Report(recall.serial, "", "rolled back" if has_left else "unchanged", reason=reason)

    def _consider(self, offer: Offer) -> Report:
        self._verify(offer)
        if self._config.bundle:
            raise UserError("This device's configuration names its bundle. Remove that line to take pushes.")
        if self._is_checking:  # another offer waits its turn
            return Report(offer.serial, offer.checksum, "checking")
        index = self._store.read()
        if index.last_push == Push(offer.serial, offer.checksum):
            return _outcome(offer, index)
        index.refuse_replay(offer.serial)
        if self._offer and offer != self._offer and offer.serial <= self._offer.serial:
            raise UserError(
                f"The push with the serial {self._offer.serial} is under way. Sign the bundle again."
            )
        self._store.create()
        for stale in set(self._store.folder.glob("incoming-*.part")) - {self._file(offer)}:
            stale.unlink()
        self._offer = offer
        return self._progress(offer)

    def _append(self, offer: Offer, offset: int, data: bytes) -> Report:
        try:
            with self._file(offer).open("ab") as file:
                if offset == file.tell() and offset + len(data) <= offer.size:
                    file.write(data)
        except OSError:
            self._discard(offer)  # a full disk is not left full
            raise
        return self._progress(offer)

    def _progress(self, offer: Offer) -> Report:
        received = self._file(offer).stat().st_size if self._file(offer).exists() else 0
        if received < offer.size:
            return Report(offer.serial, offer.checksum, "receiving", received)
        self._is_checking = True
        install = partial(self._install, offer)
        threading.Thread(target=self._answer, args=(offer, install), name="vetting", daemon=True).start()
        return Report(offer.serial, offer.checksum, "checking")

    def _install(self, offer: Offer) -> Report:
        try:
            data = self._file(offer).read_bytes()
            if not is_whole(data) or checksum_of(data) != offer.checksum:
                raise UserError("What arrived is not the bundle that was signed. Push it again.")
            entry = self._store.install(
                data,
                vet(data, self._config),
                offer.serial,
                on_probation=offer.terms != "no probation",
                frame_moved=offer.terms == "frame moved",
            )
        finally:
            self._discard(offer)
        log.info(
            "Installed bundle %s, signed by the key %s with the serial %d.", entry.id, offer.key, offer.serial
        )
        return _outcome(offer, self._store.read())

    def _discard(self, offer: Offer) -> None:
        with suppress(OSError):
            self._file(offer).unlink()
        self._offer, self._is_checking = None, False

    def _file(self, offer: Offer) -> Path:
        return self._store.folder / f"incoming-{offer.checksum}.part"


def _outcome(offer: Offer, index: Index) -> Report:
    entry = index.find(offer.checksum)
    if entry and (entry is index.active or entry.state == "rolled back"):
        return Report(offer.serial, offer.checksum, entry.state, reason=entry.reason)
    raise UserError("This device took that push before, and has had another bundle since. Sign it again.")
