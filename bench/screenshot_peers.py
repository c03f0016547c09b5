"""Runs in the guest for screenshot.py. For each line in the FIFO `ask`, it times each baseline once
and writes the result to the FIFO `answer` as JSON. Deskbox is timed with the same client."""

import json
import pathlib
import resource
import socket
import subprocess
import sys
import time
import zlib

# More than a PNG of the largest screen that is measured.
_ROOM = bytearray(b"\0" * (8 << 20))


class Client:
    """HTTP on a connection that is kept alive. Python's own client spends a third of a millisecond
    on a reply's head, which would be much of what is measured."""

    def __init__(self, host: str, port: int, headers: str = "") -> None:
        self.socket = socket.create_connection((host, port))
        self.tail = f" HTTP/1.1\r\nHost: {host}:{port}\r\n{headers}\r\n".encode()
        self.head = b""

    def number(self, header: bytes) -> int:
        return int(self.head.partition(header + b": ")[2].partition(b"\r")[0])

    def get(self, path: str) -> memoryview:
        """The body, which lasts until the next request."""
        self.socket.sendall(b"GET " + path.encode() + self.tail)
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
            raise RuntimeError(f"GET {path} failed: {_ROOM[start:end].decode()}")
        return memoryview(_ROOM)[start:end]


def time_resident(client: Client) -> dict[str, object]:
    start = time.perf_counter()
    png = client.get("/screenshot")
    seconds = time.perf_counter() - start
    return {
        "B": [seconds, client.number(b"Cpu-Ns") / 1e9, len(png)],
        # Its PNG has one IDAT chunk, straight after the header, and no filters.
        "scanlines_crc": zlib.crc32(zlib.decompressobj().decompress(png[41:])),
        "floor": [int(bytes(client.get("/floor"))) / 1e9],
    }


def time_scrot() -> dict[str, object]:
    path = pathlib.Path("/tmp/scrot.png")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    start = time.perf_counter()
    subprocess.run(["scrot", "--overwrite", path], check=True)
    size = len(path.read_bytes())
    seconds = time.perf_counter() - start
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return {"A": [seconds, cpu, size]}


def main() -> None:
    client = Client("127.0.0.1", int(sys.argv[1]))
    while pathlib.Path("ask").read_text():
        pathlib.Path("answer").write_text(json.dumps(time_resident(client) | time_scrot()))


if __name__ == "__main__":
    main()
