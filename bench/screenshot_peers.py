"""Runs in the guest for screenshot.py. For each line in the FIFO `ask`, it times each baseline once
and writes the result to the FIFO `answer` as JSON. Deskbox is timed with the same client."""

import json
import pathlib
import resource
import subprocess
import sys
import time
import zlib

from lean_client import Client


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
