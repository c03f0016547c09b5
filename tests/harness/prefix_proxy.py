"""A small reverse proxy that serves Deskbox under a path prefix, as nginx or Traefik would."""

import contextlib
import re
import socket
import threading

HEAD_END = b"\r\n\r\n"


def _refuse(client, status):
    client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n".encode())


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with contextlib.suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class PrefixProxy:
    """Set `upstream` to a (host, port) before the first request. `log` is its access log."""

    def __init__(self, prefix):
        self.upstream = None
        self.log = []
        self._prefix = prefix
        self._down = False
        self._clients = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}{prefix}"
        threading.Thread(target=self._accept, daemon=True).start()

    def set_down(self, down):
        """Going down drops every connection, and answers 502 from then on."""
        self._down = down
        for client in list(self._clients) if down else []:
            with contextlib.suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.set_down(True)
        self._listener.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with self._listener, contextlib.suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        self._clients.add(client)
        with client, contextlib.suppress(OSError):
            received = b""
            while HEAD_END not in received and (data := client.recv(65536)):
                received += data
            if HEAD_END in received:
                self._forward(client, *received.split(HEAD_END, 1))
        self._clients.discard(client)

    def _forward(self, client, head, body):
        line, *headers = head.decode("latin-1").split("\r\n")
        method, target, version = line.split()
        self.log.append(target)
        if self._down:
            return _refuse(client, "502 Bad Gateway")
        if not target.startswith(f"{self._prefix}/"):
            return _refuse(client, "404 Not Found")
        # Only a connection's first request is rewritten, so there must be no second.
        headers = [re.sub("(?i)^connection: keep-alive$", "Connection: close", each)
                   for each in headers]
        line = f"{method} {target.removeprefix(self._prefix)} {version}"
        with socket.create_connection(self.upstream) as server:
            server.sendall("\r\n".join([line, *headers]).encode("latin-1") + HEAD_END + body)
            threading.Thread(target=_copy, args=(client, server), daemon=True).start()
            _copy(server, client)
