"""A small blocking client of the link (docs/link.md), for talking to a guest without a server.

    link = Link(connected_socket)
    link.hello(width=1280, height=800)
    link.run("uname -r").stdout
    link.call("click", x=10, y=10)
    stream = link.open("cdp"); stream.send(b"{...}"); stream.receive()
    link.accept("download").read()

Nothing is read except while one of these waits.
"""
import collections
import json
import os
import struct
import time

from .server import WAIT_S

OPEN, DATA, LAST, CREDIT, END, CLOSE, FAIL, HOLD, PROCEED = range(1, 10)
HEADER = struct.Struct(">III")
WINDOW = 256 * 1024
DATA_MAX = 64 * 1024

Output = collections.namedtuple("Output", "exit_code stdout stderr result")


class LinkError(Exception):
    """The peer failed a stream."""

    def __init__(self, error):
        super().__init__(f"{error['code']}: {error['message']}")
        self.code, self.message = error["code"], error["message"]


class Stream:
    def __init__(self, link, number, head):
        self.link, self.number, self.head = link, number, head
        self.credit = WINDOW
        self.frames = collections.deque()
        self.ended = False
        self.outcome = None

    def write(self, data, last=False):
        for start in range(0, max(len(data), last), DATA_MAX):
            piece = data[start:start + DATA_MAX]
            self.link.wait(lambda: self.credit >= len(piece) or self.outcome)
            self.credit -= len(piece)
            kind = LAST if last and start + DATA_MAX >= len(data) else DATA
            if not self.outcome:
                self.link.post(kind, self.number, piece)

    def send(self, message):
        """Sends one message: bytes, or anything else as JSON."""
        self.write(message if isinstance(message, bytes) else json.dumps(message).encode(), True)

    def end(self):
        self.link.post(END, self.number)

    def close(self):
        self.link.post(CLOSE, self.number, b"{}")

    def _next_frame(self):
        self.link.wait(lambda: self.frames or self.ended or self.outcome)
        if not self.frames:
            return None
        kind, data = self.frames.popleft()
        if data and not self.outcome:
            self.link.post(CREDIT, self.number, struct.pack(">I", len(data)))
        return kind, data

    def receive(self):
        """The next message, or None at the end."""
        pieces = []
        for kind, data in iter(self._next_frame, None):
            pieces.append(data)
            if kind == LAST:
                return b"".join(pieces)
        return None

    def chunks(self):
        return (data for _, data in iter(self._next_frame, None))

    def read(self):
        return b"".join(self.chunks())

    def result(self):
        self.link.wait(lambda: self.outcome)
        kind, value = self.outcome
        if kind == FAIL:
            raise LinkError(value)
        return value

    def output(self):
        """Collects the channels of an `exec` or `process`."""
        channels = {1: b"", 2: b""}
        for message in iter(self.receive, None):
            channels[message[0]] += message[1:]
        result = self.result()
        return Output(result.get("exit_code"), channels[1], channels[2], result)


class Link:
    def __init__(self, sock, timeout=2 * WAIT_S):
        sock.settimeout(timeout)
        self.socket, self.file = sock, sock.makefile("rb")
        self.streams = {}
        self.incoming = []
        self.next_number = 1
        self.held = False

    def post(self, kind, number, payload=b""):
        self.socket.sendall(HEADER.pack(kind, number, len(payload)) + payload)

    def _read(self, size):
        data = self.file.read(size)
        if len(data) < size:
            raise EOFError("the link closed")
        return data

    def wait(self, condition):
        while not condition():
            kind, number, size = HEADER.unpack(self._read(HEADER.size))
            payload = self._read(size)
            if kind == OPEN:
                self.streams[number] = Stream(self, number, json.loads(payload))
                self.incoming.append(self.streams[number])
            elif kind == CREDIT:
                self.streams[number].credit += struct.unpack(">I", payload)[0]
            elif kind == HOLD:
                self.held = True
            elif kind == END:
                self.streams[number].ended = True
            elif kind in (CLOSE, FAIL):
                self.streams[number].outcome = kind, json.loads(payload)
            else:
                self.streams[number].frames.append((kind, payload))

    def open(self, op, **head):
        stream = self.streams[self.next_number] = Stream(self, self.next_number, head)
        self.next_number += 2
        self.post(OPEN, stream.number, json.dumps({"op": op, **head}).encode())
        return stream

    def accept(self, op):
        """The next stream of this op that the guest opened."""
        def first():
            return next((each for each in self.incoming if each.head["op"] == op), None)

        self.wait(first)
        stream = first()
        self.incoming.remove(stream)
        return stream

    def call(self, op, **head):
        return self.open(op, **head).result()

    def hold(self):
        """Nothing else may be done with the link until `proceed`."""
        self.post(HOLD, 0)
        self.wait(lambda: self.held)

    def proceed(self):
        self.held = False
        self.post(PROCEED, 0)

    def hello(self, **head):
        return self.call("hello", version=1, time_ms=int(time.time() * 1000),
                         entropy=os.urandom(32).hex(), **head)

    def run(self, command, **head):
        return self.open("exec", command=command, **head).output()

    def put(self, data, **head):
        stream = self.open("file_put", **head)
        stream.write(data)
        stream.end()
        return stream.result()

    def get(self, path):
        stream = self.open("file_get", path=path)
        data = stream.read()
        stream.result()
        return data
