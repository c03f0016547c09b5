"""A plain RFB client on a session's `vnc` WebSocket. It takes raw rectangles only."""

import contextlib
import struct
import time
import zlib

import PIL.Image

RAW, NEW_SIZE, CURSOR, EXTENDED_CLIPBOARD = 0, -223, -239, -1063131698
_TEXT, _PROVIDE = 1, 1 << 28


def key(keysym):
    return struct.pack(">BBxxI", 4, 1, keysym) + struct.pack(">BBxxI", 4, 0, keysym)


def pointer(x, y, buttons=0):
    return struct.pack(">BBHH", 5, buttons, x, y)


def click(x, y):
    return pointer(x, y) + pointer(x, y, 1) + pointer(x, y)


def latin1_clipboard(text):
    return struct.pack(">BxxxI", 6, len(text)) + text.encode("latin-1")


def utf8_clipboard(text):
    data = text.encode() + b"\0"
    body = struct.pack(">I", _PROVIDE | _TEXT) + zlib.compress(struct.pack(">I", len(data)) + data)
    return struct.pack(">Bxxxi", 6, -len(body)) + body


def resize(width, height):
    return struct.pack(">BxHHBxIHHHHI", 251, width, height, 1, 0, 0, 0, width, height, 0)


class Viewer(contextlib.AbstractContextManager):
    """`picture` and `clipboard` hold what the server has sent so far, and `began` is when its last
    update began to arrive."""

    def __init__(self, client, session, shared=True):
        self.socket = client.socket(f"{session.path}/vnc")
        self._input = bytearray()
        self.clipboard = None
        assert self._take(12) == b"RFB 003.008\n"
        self.send(b"RFB 003.008\n")
        assert self._take(2) == b"\1\1"
        self.send(bytes([1, shared]))
        result, width, height, name_length = self._unpack(">IHH16xI")
        assert result == 0
        self._take(name_length)
        self.picture = PIL.Image.new("RGB", (width, height))
        self.send(struct.pack(">BxH4i", 2, 4, RAW, NEW_SIZE, CURSOR, EXTENDED_CLIPBOARD))

    def __exit__(self, *error):
        self.socket.shutdown()

    def send(self, data, piece=None):
        """Sends `data` in WebSocket frames of `piece` bytes."""
        for at in range(0, len(data), piece or len(data)):
            self.socket.send_binary(data[at:at + (piece or len(data))])

    def ask(self, incremental=True, size=None):
        self.send(struct.pack(">BBHHHH", 3, incremental, 0, 0, *(size or self.picture.size)))

    def fence(self):
        """Returns once the server has dealt with all that was sent."""
        self.ask(incremental=False, size=(1, 1))
        while not self.read():
            pass

    def until(self, condition):
        """Takes updates until `condition(picture)` holds."""
        while not condition(self.picture):
            self.ask()
            self.read()

    def read(self):
        """Reads one message, and says whether it was an update."""
        if self._take(1) == b"\3":
            self._read_clipboard()
            return False
        self.began = time.monotonic()
        for _ in range(*self._unpack(">xH")):
            x, y, width, height, encoding = self._unpack(">HHHHi")
            if encoding == NEW_SIZE:
                self.picture = PIL.Image.new("RGB", (width, height))
            elif encoding == CURSOR:
                self._take((4 * width + (width + 7) // 8) * height)
            else:
                assert encoding == RAW
                pixels = self._take(4 * width * height)
                self.picture.paste(
                    PIL.Image.frombytes("RGB", (width, height), pixels, "raw", "RGBX"), (x, y))
        return True

    def _read_clipboard(self):
        body = self._take(-self._unpack(">xxxi")[0])
        if int.from_bytes(body[:4], "big") == _PROVIDE | _TEXT:
            self.clipboard = zlib.decompress(body[4:])[4:-1].decode()

    def _unpack(self, layout):
        return struct.unpack(layout, self._take(struct.calcsize(layout)))

    def _take(self, size):
        while len(self._input) < size:
            data = self.socket.recv()
            assert data, "the server closed the connection"
            self._input += data
        taken = bytes(self._input[:size])
        del self._input[:size]
        return taken
