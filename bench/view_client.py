"""The RFB client of view.py, which runs both on the host and in the guest. It asks for what noVNC
asks for, and decodes just enough of Tight to follow one pixel."""

import json
import random
import select
import struct
import sys
import time
import zlib

import websocket

COPY_RECT, TIGHT, LAST_RECT, CURSOR, QUALITY_6, COMPRESSION_2 = 1, 7, -224, -239, -26, -254
FILL, JPEG, HAS_FILTER, PALETTE = 8, 9, 4, 1
UNCOMPRESSED_BELOW = 12
TIMEOUT_S = 15
# Between key presses, as of someone typing. It varies, so as to fall in step with nobody's timer.
PAUSE_S = (0.08, 0.16)


class Client:
    """`colour` is that of the pixel at `point`, as far as the server has told."""

    def __init__(self, url: str, point: tuple[int, int]) -> None:
        self.socket = websocket.create_connection(
            url, timeout=TIMEOUT_S, subprotocols=["binary"] if "token=" not in url else None,
            suppress_origin=True, http_no_proxy=["*"])
        self.point, self.colour, self.received = point, b"", 0
        self.input = bytearray()
        self.streams = [zlib.decompressobj() for _ in range(4)]
        self.socket.send_binary(self.take(12))
        self.take(self.take(1)[0])
        self.socket.send_binary(b"\1")
        self.take(4)
        self.socket.send_binary(b"\1")
        *self.size, name_length = self.unpack(">HH16xI")
        self.take(name_length)
        encodings = [COPY_RECT, TIGHT, QUALITY_6, COMPRESSION_2, LAST_RECT, CURSOR]
        self.socket.send_binary(
            struct.pack(">B3xBBBBHHHBBB3x", 0, 32, 24, 0, 1, 255, 255, 255, 0, 8, 16)
            + struct.pack(f">BxH{len(encodings)}i", 2, len(encodings), *encodings))
        self.ask(incremental=False)

    def receive(self) -> None:
        opcode, data = self.socket.recv_data(control_frame=True)
        if opcode == websocket.ABNF.OPCODE_CLOSE:
            raise RuntimeError(f"the server closed the view: {data!r}")
        if opcode == websocket.ABNF.OPCODE_BINARY:
            self.input += data

    def take(self, size: int) -> bytes:
        while len(self.input) < size:
            self.receive()
        taken = bytes(self.input[:size])
        del self.input[:size]
        self.received += size
        return taken

    def unpack(self, layout: str) -> tuple[int, ...]:
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def take_counted(self) -> bytes:
        size = 0
        for shift in (0, 7, 14):
            [byte] = self.take(1)
            size |= (byte if shift == 14 else byte & 127) << shift
            if byte < 128:
                break
        return self.take(size)

    def ask(self, incremental: bool = True) -> None:
        self.socket.send_binary(struct.pack(">BB4xHH", 3, incremental, *self.size))

    def read_tight(self, width: int, height: int, x: int, y: int) -> bytes:
        """The colour at `x` and `y` of the rectangle, if they are in it. Of a JPEG, its bytes."""
        [control] = self.take(1)
        kind = control >> 4
        if kind in (FILL, JPEG):
            return self.take(3) if kind == FILL else self.take_counted()
        palette = b""
        if kind & HAS_FILTER and self.take(1)[0] == PALETTE:
            palette = self.take(3 * (self.take(1)[0] + 1))
        bits = {0: 24, 6: 1}.get(len(palette), 8)
        stride = (width * bits + 7) // 8
        data = (self.take(stride * height) if stride * height < UNCOMPRESSED_BELOW
                else self.streams[kind & 3].decompress(self.take_counted()))
        value = data[y * stride + x * bits // 8:][:3]
        if not palette or not value:
            return value
        return palette[3 * (value[0] >> 7 - x % 8 & 1 if bits == 1 else value[0]):][:3]

    def read(self) -> None:
        """One message. Like noVNC, it asks for the next update once it has this one."""
        [kind] = self.take(1)
        if kind != 0:  # the clipboard, or the bell
            self.take(self.unpack(">3xI")[0] if kind == 3 else 0)
            return
        for _ in range(*self.unpack(">xH")):
            left, top, width, height, encoding = self.unpack(">HHHHi")
            x, y = self.point[0] - left, self.point[1] - top
            if encoding == LAST_RECT:
                break
            if encoding == TIGHT:
                colour = self.read_tight(width, height, max(x, 0), max(y, 0))
                self.colour = colour if 0 <= x < width and 0 <= y < height else self.colour
            else:
                self.take(4 if encoding == COPY_RECT else (4 * width + (width + 7) // 8) * height)
        self.ask()

    def read_within(self, seconds: float) -> bool:
        sockets = [self.socket.sock]
        if seconds <= 0 or not (self.input or select.select(sockets, [], [], seconds)[0]):
            return False
        if not self.input:
            self.receive()  # which may be only a ping
        if self.input:
            self.read()
        return True

    def idle(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while self.read_within(end - time.monotonic()):
            pass

    def press(self, keysym: int, colour: bytes) -> tuple[float, int]:
        """The seconds until the pixel has that colour, and the bytes that came meanwhile."""
        received, start = self.received, time.perf_counter()
        self.socket.send_binary(struct.pack(">BBxxIBBxxI", 4, 1, keysym, 4, 0, keysym))
        while self.colour != colour:
            if not self.read_within(start + TIMEOUT_S - time.perf_counter()):
                raise TimeoutError(f"the pixel is {self.colour[:3].hex()}, not {colour.hex()}")
        return time.perf_counter() - start, self.received - received


def time_presses(url: str, point: tuple[int, int], count: int, pids: list[int],
                 patience: float) -> list[tuple[float, float, int]]:
    """Presses r and g in turn, which must turn the pixel red and green. Each sample has seconds,
    the CPU time of `pids` until the next press, and bytes."""
    def cpu_seconds() -> float:
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)

    client, chance = Client(url, point), random.Random(1)
    client.idle(patience)
    client.press(ord("g"), b"\0\xff\0")
    client.idle(patience / 2)
    samples = []
    for step in range(count):
        cpu = cpu_seconds()
        seconds, size = client.press(ord("rg"[step % 2]), [b"\xff\0\0", b"\0\xff\0"][step % 2])
        client.idle(patience * chance.uniform(*PAUSE_S))
        samples.append((seconds, cpu_seconds() - cpu, size))
    client.socket.close()
    return samples


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
