"""The HTTP client of Deskbox and of B, wherever the two are compared."""

import socket

# More than a PNG of the largest screen that is measured.
_ROOM = bytearray(b"\0" * (8 << 20))


class Client:
    """HTTP on a connection that is kept alive. Python's own client spends a third of a millisecond
    on a reply's head, which would be much of what is measured."""

    def __init__(self, host: str, port: int, headers: str = "") -> None:
        self.socket = socket.create_connection((host, port))
        self.tail = f" HTTP/1.1\r\nHost: {host}:{port}\r\n{headers}".encode()
        self.head = b""

    def number(self, header: bytes) -> int:
        return int(self.head.partition(header + b": ")[2].partition(b"\r")[0])

    def get(self, path: str) -> memoryview:
        """The body, which lasts until the next request."""
        return self._exchange(b"GET %b%b\r\n" % (path.encode(), self.tail))

    def post(self, path: str, body: bytes = b"") -> memoryview:
        return self._exchange(
            b"POST %b%bContent-Length: %d\r\n\r\n%b" % (path.encode(), self.tail, len(body), body))

    def _exchange(self, request: bytes) -> memoryview:
        self.socket.sendall(request)
        got, start, end = 0, 0, len(_ROOM)
        while got < end:
            count = self.socket.recv_into(memoryview(_ROOM)[got:])
            if not count:
                raise ConnectionError("the server closed the connection")
            got += count
            if not start and (found := _ROOM.find(b"\r\n\r\n", 0, got)) > 0:
                self.head, start = bytes(_ROOM[:found]), found + 4
                end = start + self.number(b"Content-Length")
        if not self.head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"{request.split()[1].decode()} failed: {_ROOM[start:end].decode()}")
        return memoryview(_ROOM)[start:end]
