"""Reads and verifies a replay file, going by docs/replay-format.md alone."""

import ctypes
import dataclasses
import hashlib
import json
import struct

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

PREAMBLE = b"DBXRPLY\x01"
HEAD_SIZE = 53
HEADER, EVENT, KEYFRAME, DELTA, CHECKPOINT, SEAL, NOTE = range(1, 8)
TILE = 32


@dataclasses.dataclass
class Record:
    kind: int
    seq: int
    time_ms: int
    offset: int
    end: int
    content: bytes | None  # None if it is erased

    @property
    def event(self):
        text = ZstdStream().feed(self.content[1:]) if self.content[0] else self.content[1:]
        return json.loads(text)


class ZstdStream:
    class _Buffer(ctypes.Structure):
        _fields_ = [("data", ctypes.c_void_p), ("size", ctypes.c_size_t), ("at", ctypes.c_size_t)]

    def __init__(self):
        self._zstd = ctypes.CDLL("libzstd.so.1")
        self._zstd.ZSTD_createDCtx.restype = ctypes.c_void_p
        self._stream = ctypes.c_void_p(self._zstd.ZSTD_createDCtx())

    def __del__(self):
        self._zstd.ZSTD_freeDCtx(self._stream)

    def feed(self, piece):
        room = ctypes.create_string_buffer(32 << 20)
        source = self._Buffer(ctypes.cast(piece, ctypes.c_void_p), len(piece), 0)
        target = self._Buffer(ctypes.addressof(room), len(room), 0)
        self._zstd.ZSTD_decompressStream(self._stream, ctypes.byref(target), ctypes.byref(source))
        assert source.at == len(piece)
        return room[:target.at]


def read(data, key_pems):
    """The records of a closed file. Raises if anything fails a check."""
    trusted = [
        serialization.load_pem_public_key(pem.encode()).public_bytes(
            serialization.Encoding.Raw, serialization.PublicFormat.Raw)
        for pem in key_pems
    ]
    assert data.startswith(PREAMBLE)
    chain, offset, records, worker = hashlib.sha256(PREAMBLE).digest(), len(PREAMBLE), [], None
    while offset < len(data):
        head = data[offset:offset + HEAD_SIZE]
        kind, size, seq, time_ms, digest, check = struct.unpack(">BIIQ32s4s", head)
        end = offset + HEAD_SIZE + size
        body = data[offset + HEAD_SIZE:end]
        content = body[16:]
        if hashlib.sha256(body).digest() != digest:
            assert kind in (EVENT, KEYFRAME, DELTA, NOTE) and body == bytes(size)
            content = None
        elif kind not in (EVENT, KEYFRAME, DELTA):
            key, signature, content = body[16:48], body[48:112], body[112:]
            assert key in (trusted if kind in (HEADER, NOTE) else [worker])
            Ed25519PublicKey.from_public_bytes(key).verify(
                signature, PREAMBLE + chain + head[:17] + body[:16] + content)
        if kind == HEADER:
            worker = bytes.fromhex(json.loads(content)["worker_key"])
        chain = hashlib.sha256(chain + head[:49]).digest()
        assert chain.startswith(check)
        assert seq == (records[-1].seq if records else 0) + (kind in (EVENT, NOTE))
        records.append(Record(kind, seq, time_ms, offset, end, content))
        offset = end

    notes = [record.event for record in records if record.kind == NOTE and record.content]
    erased = {note["data"]["seq"]: note["data"]["type"]
              for note in notes if note["type"] == "replay.erased"}
    stretches = [range(note["data"]["start"], note["data"]["end"])
                 for note in notes if note["type"] == "replay.frames_erased"]
    assert all(record.seq in erased if record.kind == EVENT
               else erased.get(record.seq) == "replay.annotated" if record.kind == NOTE
               else any(record.offset in stretch for stretch in stretches)
               for record in records if record.content is None)
    assert records[-1].kind in (SEAL, NOTE)
    return records


class Screen:
    """Give it each record in turn. `pixels` is RGB."""

    width = height = 0

    def apply(self, record):
        piece = record.content
        if record.kind == KEYFRAME:
            self.width, self.height = struct.unpack(">HH", piece[:4])
            self.pixels = bytearray(3 * self.width * self.height)
            self._stream, piece = ZstdStream(), piece[4:]
        if record.kind in (KEYFRAME, DELTA):
            self._apply_tiles(self._stream.feed(piece))

    def _apply_tiles(self, data):
        at = 2 + 9 * int.from_bytes(data[:2], "big")
        previous, stride = bytes(self.pixels), 3 * self.width
        index, blocks = -1, ([], [])
        for gap, shift, rows, coding in struct.iter_unpack(">HhIB", data[2:at]):
            index += gap + 1
            y, x = (TILE * n for n in divmod(index, -(-self.width // TILE)))
            size, spelt = 3 * min(TILE, self.width - x), []
            for row in range(min(TILE, self.height - y)):
                start = (y + row) * stride + 3 * x
                if rows >> row & 1:
                    spelt.append(start)
                else:
                    source = start + shift * stride
                    self.pixels[start:start + size] = previous[source:source + size]
            blocks[coding].append((size, spelt))

        for fill, tiles in zip((self._fill_flat, self._fill_smooth), blocks):
            for size, spelt in tiles:
                fill(data[at:at + size * len(spelt)], size, spelt)
                at += size * len(spelt)
        assert at == len(data)

    def _fill_flat(self, block, size, spelt):
        for row, start in enumerate(spelt):
            for colour in range(3):
                values = block[3 * row + colour::3 * len(spelt)]
                self.pixels[start + colour:start + size:3] = values

    def _fill_smooth(self, block, size, spelt):
        above = bytes(3 + size)
        for row, start in enumerate(spelt):
            line, given = bytearray(3), block[row * size:(row + 1) * size]
            for i, byte in enumerate(given):
                difference = byte if i % 3 == 1 else byte + given[i - i % 3 + 1]
                line.append((difference + line[i] + above[i + 3] - above[i]) % 256)
            self.pixels[start:start + size] = line[3:]
            above = line
