"""A page for a mock site that passes requests to a real server on loopback, as a slow network does.

    sites.add("wiki.test", {"*": Front(port, seed=1)})

Each request takes 50 to 800 ms longer: half on its way to the server, and half on the way back. On
a WebSocket, each piece in either direction takes half of a delay of its own, and keeps its order.
"""

import contextlib
import http.client
import queue
import random
import socket
import threading
import time

from .sites import Raw, Relayed, Response

DELAY_S = (0.05, 0.8)
PIECE_BYTES = 1 << 16
HOP_HEADERS = {"connection", "keep-alive", "transfer-encoding"}


class Delays:
    """The seed fixes the order of the delays. Requests that race may take them in either order."""

    def __init__(self, seed):
        self._random = random.Random(seed)

    def one_way(self):
        return self._random.uniform(*DELAY_S) / 2


def _late(read, delay):
    """Yields what `read` gives until it ends, each piece `delay()` seconds after it came."""
    pieces = queue.SimpleQueue()

    def collect():
        with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
            while piece := read(PIECE_BYTES):
                pieces.put((time.monotonic() + delay(), piece))
        pieces.put(None)

    def deliver():
        for due, piece in iter(pieces.get, None):
            time.sleep(max(0, due - time.monotonic()))
            yield piece

    threading.Thread(target=collect, daemon=True).start()
    return deliver()


def _hang_up(connection):
    with connection, contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)  # wakes the thread that reads it


def _head(request, *more):
    headers = [(name, value) for name, value in request.headers.items()
               if name.lower() not in HOP_HEADERS | {"content-length"}]
    headers += [("X-Forwarded-Proto", "https" if request.secure else "http"), *more]
    lines = [f"{request.method} {request.target} HTTP/1.1", *map(": ".join, headers), "", ""]
    return "\r\n".join(lines).encode("latin-1")


class Front:
    def __init__(self, port, seed):
        self._address = ("127.0.0.1", port)
        self._delays = Delays(seed)

    def __call__(self, request):
        delay = self._delays.one_way()
        time.sleep(delay)
        try:
            if request.headers["Upgrade"]:
                return self._tunnel(request)
            return self._relay(request, delay)
        except (OSError, http.client.HTTPException) as error:
            return Response(f"The application did not answer: {error!r}", 502, "text/plain")

    def _relay(self, request, delay):
        with contextlib.ExitStack() as on_failure:
            server = on_failure.enter_context(socket.create_connection(self._address))
            length = ("Content-Length", str(len(request.body)))
            server.sendall(_head(request, ("Connection", "close"), length) + request.body)
            response = http.client.HTTPResponse(server, method=request.method)
            response.begin()
            on_failure.pop_all()
        pieces = _late(response.read1, lambda: delay)

        def body():
            try:
                yield from pieces
            finally:
                _hang_up(server)

        time.sleep(delay)
        headers = [each for each in response.getheaders() if each[0].lower() not in HOP_HEADERS]
        return Relayed(response.status, headers, body())

    def _tunnel(self, request):
        server = socket.create_connection(self._address)
        server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        server.sendall(_head(request, ("Connection", "Upgrade")))

        def pump(read, write):
            with contextlib.suppress(OSError):
                for piece in _late(read, self._delays.one_way):
                    write(piece)
            _hang_up(server)

        def talk(reader, writer):
            threading.Thread(target=pump, args=(reader.read1, server.sendall), daemon=True).start()
            pump(server.recv, writer.write)

        return Raw(talk)
