"""A bad network between a client and a server on loopback."""

import socket
import threading
import time
from contextlib import AbstractContextManager, contextmanager, suppress

PACKET_BYTES = 1400


class Proxy(AbstractContextManager):
    """Passes its `port` on to the server's. Answers share `bits_per_s`, and are counted in `carried`."""

    def __init__(self, server_port, bits_per_s=None):
        self._server_port, self._bits_per_s = server_port, bits_per_s
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.carried = 0
        self._is_up, self._wire, self._sockets = threading.Event(), threading.Lock(), [self._listener]
        self._is_up.set()
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def cut(self):
        """Nothing passes and nothing is closed. What was sent meanwhile arrives afterwards, as over TCP."""
        self._is_up.clear()
        try:
            yield
        finally:
            self._is_up.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=self._listener.accept()[:1], daemon=True).start()

    def _join(self, client):
        with suppress(OSError), client, socket.create_connection(("127.0.0.1", self._server_port)) as server:
            self._sockets += [client, server]
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            asking = threading.Thread(target=self._pass, args=(client, server, False), daemon=True)
            asking.start()
            self._pass(server, client, True)
            asking.join()

    def _pass(self, source, target, is_answer):
        with suppress(OSError):
            while packet := source.recv(PACKET_BYTES):
                self._is_up.wait()
                if is_answer:
                    with self._wire:
                        time.sleep(8 * len(packet) / self._bits_per_s if self._bits_per_s else 0)
                        self.carried += len(packet)
                target.sendall(packet)
        self._is_up.wait()
        with suppress(OSError):
            target.shutdown(socket.SHUT_WR)

    def __exit__(self, *exception):
        for end in self._sockets:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._listener.close()
