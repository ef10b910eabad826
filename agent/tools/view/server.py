"""Serves the page, answers its polls from the board, and passes its requests to the survey desk.

A page asks for news only when it has the last, so nothing can queue up between us, however slow the link.
"""

import gzip
import ipaddress
import logging
import mimetypes
import secrets
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, urlsplit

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
HOLD_S = 0.2  # a poll waits this long for news
PROBE_PERIOD_S = 0.25
MIN_GZIP_BYTES = 1400  # one packet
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
        "run": secrets.token_hex(8),  # a page that is from another run loads itself again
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
        self._probed_t = 0.0
        self.seats = threading.Semaphore(MAX_CONNECTIONS)
        machine = socket.gethostname().lower()
        self._names = {"localhost", host.lower(), machine, f"{machine}.local"}
        shown = machine if host in ("", "0.0.0.0", "::") else f"[{host}]" if ":" in host else host
        # A browser keeps the fragment to itself, so the token reaches no log and no Referer.
        self.url = f"http://{shown}:{self.server_port}/" + (f"#{self.token}" if desk else "")

    def service_actions(self) -> None:
        """Without this, a broker that was cut off silently would pass for silent devices."""
        if time.monotonic() - self._probed_t >= PROBE_PERIOD_S:
            self._probed_t = time.monotonic()
            self.broker.probe(PROBE_PERIOD_S)

    def answers_to(self, host_header: str) -> bool:
        """Any other name may be a stranger's, pointed at this machine so that their page can read ours."""
        try:
            name = urlsplit(f"//{host_header}").hostname or ""
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


class Handler(BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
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
        if not super().parse_request() or self.server.closing.is_set():
            self.close_connection = True
            return False
        if is_ours := self.server.answers_to(self.headers.get("Host", "")):
            self.path, _, self.query = self.path.partition("?")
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
        elif self.path == "/desk" and server.desk:
            self._send(msgspec.json.encode(server.desk.state()))
        elif self.path == "/news":
            self._send(msgspec.json.encode(self._news()))
        else:
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not (length.isdecimal() and len(length) < 9 and int(length) <= MAX_REQUEST_BYTES):
            return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The request is too large.")
        body = self.rfile.read(int(length))
        if not self._has_token():
            return self._refuse(HTTPStatus.FORBIDDEN, "Open the whole address that `wayfix view` printed.")
        if self.path != "/survey" or self.server.desk is None:
            return self._refuse(HTTPStatus.NOT_FOUND, "There is no such page.")
        # A slip of the surveyor's is an answer to show, not a fault of the protocol.
        try:
            answer = {"said": self.server.desk.handle(body)}
        except (UserError, OSError) as error:
            answer = {"error": str(error)}
        return self._send(msgspec.json.encode(answer))

    def _has_token(self) -> bool:
        given = self.headers.get("Authorization", "")
        return secrets.compare_digest(given.encode(), f"Bearer {self.server.token}".encode())

    def _news(self) -> dict[str, object]:
        """What was posted `after` a number, and the state of the `desk` if that is asked for too."""
        server, query, asked_t = self.server, parse_qs(self.query), time.monotonic()
        after = query.get("after", [""])[0]
        number = int(after) if after.isdecimal() and len(after) < 20 else 0
        server.board.wait(number, HOLD_S)
        now = time.monotonic()
        number, notices = server.board.since(number, now)
        return {
            "run": server.scene["run"],
            "t": now,
            "held_s": now - asked_t,
            "number": number,
            "notices": notices,
            "connected": server.broker.is_connected,
            "may_edit": self._has_token(),
            "desk": server.desk.state() if server.desk and "desk" in query else None,
        }

    def _send(
        self, body: bytes, content_type: str = "application/json", status: HTTPStatus = HTTPStatus.OK
    ) -> None:
        headers = HEADERS | {"Content-Type": content_type}
        is_worth_it = len(body) >= MIN_GZIP_BYTES and content_type != "image/png"
        if is_worth_it and "gzip" in self.headers.get("Accept-Encoding", ""):
            body, headers["Content-Encoding"] = gzip.compress(body, compresslevel=1), "gzip"
        if self.path != "/news" or status != HTTPStatus.OK:  # an idle connection would hold a seat
            headers["Connection"] = "close"
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._send(msgspec.json.encode({"error": why}), status=status)

    def log_message(self, format: str, *args: object) -> None:
        log.debug(format, *args)
