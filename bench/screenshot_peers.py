"""Runs in the guest for bench/screenshot.py: times each peer once and prints the result as JSON."""

import hashlib
import http.client
import json
import pathlib
import resource
import subprocess
import sys
import time
import zlib


def time_resident(port: int) -> dict:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.connect()
    start = time.perf_counter()
    connection.request("GET", "/screenshot")
    response = connection.getresponse()
    png = response.read()
    seconds = time.perf_counter() - start
    connection.request("GET", "/floor")
    # Its PNG has one IDAT chunk, straight after the header, and no filters.
    scanlines = zlib.decompressobj().decompress(png[41:])
    return {
        "resident": [seconds, int(response.headers["Cpu-Ns"]) / 1e9, len(png)],
        "floor": [int(connection.getresponse().read()) / 1e9, 0, 0],
        "scanlines_sha256": hashlib.sha256(scanlines).hexdigest(),
    }


def time_scrot() -> dict:
    path = pathlib.Path("/tmp/scrot.png")
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    start = time.perf_counter()
    subprocess.run(["scrot", "--overwrite", path], check=True)
    size = len(path.read_bytes())
    seconds = time.perf_counter() - start
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return {"scrot": [seconds, cpu, size]}


print(json.dumps(time_resident(int(sys.argv[1])) | time_scrot()))
