"""Serves the page, streams the board to it, and passes its requests to the survey desk."""

import ipaddress
import itertools
import logging
import mimetypes
import secrets
import socket
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec

from agent.config import Mqtt, Zone
from agent.runtime.mqtt.connection import Connection
from agent.tools.view.board import Board
from firmware_bridge.errors import UserError
from models.site.plan import Plan

if TYPE_CHECKING:
    from agent.tools.view.desk import Desk

log = logging.getLogger(__name__)

STATIC = {f"/{path.name}": path for path in (Path(__file__).parent / "static").iterdir()}
STATIC["/"] = STATIC["/index.html"]
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
BEAT_S = 0.05
STATE_BEATS = 4  # between two reports of the broker's and the survey's state
MAX_REQUEST_BYTES = 1 << 16
MAX_CONNECTIONS = 64
SOCKET_TIMEOUT_S = 10.0


@contextmanager
def serve_view(
    mqtt: Mqtt,
    plans: Mapping[str, Plan] | None = None,
    *,
    site: str | None = None,
    frame: str | None = None,
    zones: Sequence[Zone] = (),
    host: str = "127.0.0.1",
    port: int = 0,
    desk: "Desk | None" = None,
) -> Iterator[str]:
    """Serves from a background thread, and yields the page's address. Port 0 takes a free one.

    Without `site`, every site is shown. Devices that are not in the plans' `frame` are listed but not drawn.
    """
    connection = Connection(mqtt)
    # Numbered, so that no floor's name is in an address.
    pictures = {f"plan{number}.png": item for number, item in enumerate((plans or {}).items())}
    scene: dict[str, object] = {
        "site": site,
        "frame": frame,
        "broker": f"{mqtt.host}:{mqtt.port}",
        "plans": [
            {"floor": floor, "picture": picture, "origin": plan.origin, "size_m": plan.size_m}
            for picture, (floor, plan) in pictures.items()
        ],
        "zones": list(zones),
        "surveys": desk is not None,
    }
    pngs = {f"/{picture}": plan.png for picture, (_, plan) in pictures.items()}
    try:
        server = Server(host, port, connection, Board(connection, site), scene, pngs, desk)
    except OSError as error:
        raise UserError(
            f"Cannot serve on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from None
    connection.start()
    threading.Thread(target=server.serve_forever, args=(BEAT_S,), name="view", daemon=True).start()
    try:
        yield server.url
    finally:
        server.closing.set()
        server.shutdown()
        server.server_close()
        connection.close()


class Server(ThreadingHTTPServer):
    request_queue_size = MAX_CONNECTIONS

    def __init__(
        self,
        host: str,
        port: int,
        broker: Connection,
        board: Board,
        scene: dict[str, object],
        pngs: dict[str, bytes],
        desk: "Desk | None",
    ) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        super().__init__((host, port), Handler)
        self.broker, self.board, self.scene, self.pngs, self.desk = broker, board, scene, pngs, desk
        self.token = secrets.token_urlsafe(16)
        self.closing = threading.Event()
        self.seats = threading.Semaphore(MAX_CONNECTIONS)
        machine = socket.gethostname().lower()
        self._names = {"localhost", host.lower(), machine, f"{machine}.local"}
        shown = machine if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        # A browser keeps the fragment to itself, so the token reaches no log and no Referer.
        self.url = f"http://{shown}:{self.server_port}/" + (f"#{self.token}" if desk else "")

    def answers_to(self, host_header: str) -> bool:
        """Any other name may be a stranger's, pointed at this machine so that their page can read ours."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = SOCKET_TIMEOUT_S
    disable_nagle_algorithm = True

    def handle(self) -> None:
        if self.server.seats.acquire(blocking=False):
            try:
                with suppress(ConnectionError, TimeoutError):  # the page has gone
                    super().handle()
            finally:
                self.server.seats.release()

    def parse_request(self) -> bool:
        if not super().parse_request():
            return False
        if is_ours := self.server.answers_to(self.headers.get("Host", "")):
            self.path = self.path.partition("?")[0]
        else:
            self._refuse(HTTPStatus.MISDIRECTED_REQUEST, "Open the view by its IP address, or pass --host.")
        return is_ours

    def do_GET(self) -> None:
        server = self.server
        if file := STATIC.get(self.path):
            self._send(file.read_bytes(), mimetypes.guess_type(file)[0] or "")
        elif self.path == "/scene":
            self._send(msgspec.json.encode(server.scene))
        elif png := server.pngs.get(self.path):
            self._send(png, "image/png")
        elif self.path == "/survey" and server.desk:
            self._send(msgspec.json.encode(server.desk.contents()))
        elif self.path == "/events":
            self._stream()
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 9 and int(length) <= MAX_REQUEST_BYTES):
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too large.")
        body, given = self.rfile.read(int(length)), self.headers.get("Authorization", "")
        if not secrets.compare_digest(given.encode(), f"Bearer {self.server.token}".encode()):
            return self._refuse(HTTPStatus.FORBIDDEN, "Open the whole address that `wayfix view` printed.")
        if self.path != "/survey" or self.server.desk is None:
            return self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        # A slip of the surveyor's is an answer to show, not a fault of the protocol.
        try:
            answer = {"said": self.server.desk.handle(body)}
        except (UserError, OSError) as error:
            answer = {"error": str(error)}
        return self._send(msgspec.json.encode(answer))

    def _stream(self) -> None:
        server, number = self.server, 0
        self._begin(HTTPStatus.OK, "text/event-stream")
        self.wfile.write(b"retry: 1000\n\n")
        for beat in itertools.count():
            number, notices = server.board.since(number)
            event: dict[str, object] = {"notices": notices}
            if beat % STATE_BEATS == 0:
                event |= {
                    "connected": server.broker.is_connected,
                    "desk": server.desk and server.desk.state(),
                }
            if notices or "connected" in event:
                self.wfile.write(b"data: %b\n\n" % msgspec.json.encode(event))
            if server.closing.wait(BEAT_S):
                return

    def _begin(self, status: HTTPStatus, content_type: str) -> None:
        self.send_response(status)
        for name, value in (HEADERS | {"Content-Type": content_type}).items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, body: bytes, content_type: str = "application/json") -> None:
        self._begin(HTTPStatus.OK, content_type)
        self.wfile.write(body)

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._begin(status, "application/json")
        self.wfile.write(msgspec.json.encode({"error": why}))

    def log_message(self, format: str, *args: object) -> None:
        log.debug(format, *args)
