#!/usr/bin/python3
"""From connecting to /v1/connect to the first page, with a session from the pool.

    scripts/in-test-network bench/connect.py [--rounds N] [LEVEL]

The clock stops when a script has run in the tab. The peer is the same client on a session that is
already running, which is what the client and Chromium cost by themselves. Build the image first,
and point DESKBOX_BUILD at a build without sanitizers.
"""

import argparse
import json
import pathlib
import subprocess
import time
from collections.abc import Callable

from report import Report, Sample, Table, Target, markdown, median, number, times
from start import serving

# isort: split
from harness.connect import Connection, address_of
from harness.server import WAIT_S, Server, wait_until

POOL = 2
SETTLE_S = 2


def wait_for_spares(server: Server) -> None:
    """And then for the newest desktop to finish starting, as it has in a pool that is not empty."""
    wait_until(lambda: server.admin.get("/v1/info")["pool"]["ready"] == POOL)
    time.sleep(SETTLE_S)


def wait_for_pool(server: Server) -> None:
    wait_until(lambda: not server.admin.items("/v1/sessions", state="running"))
    wait_for_spares(server)


def time_bare(address: str) -> Sample:
    start = time.perf_counter()
    with Connection(address) as cdp:
        if cdp.run("1 + 1") != 2:
            raise RuntimeError("the page did not answer")
        return Sample(time.perf_counter() - start)


def time_client(server: Server, rounds: int,
                time_one: Callable[[str], Sample]) -> tuple[list[Sample], list[Sample]]:
    """From the pool and to a running session, turn by turn, after one turn that is not counted."""
    pooled, running = [], []
    for _ in range(rounds + 1):
        wait_for_pool(server)
        pooled.append(time_one(address_of(server.admin, "linger_s=0")))
        session = server.admin.create()
        wait_for_spares(server)
        running.append(time_one(session.info["cdp_url"]))
        server.admin.delete(session.path)
    return pooled[1:], running[1:]


def time_library(server: Server, rounds: int, library: str) -> tuple[list[Sample], list[Sample]]:
    script = pathlib.Path(__file__).with_name("connect.mjs")
    with subprocess.Popen(["node", script, library], text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as node:
        def time_one(address: str) -> Sample:
            assert node.stdin and node.stdout
            print(address, file=node.stdin, flush=True)
            return Sample(json.loads(node.stdout.readline()) / 1000)
        samples = time_client(server, rounds, time_one)
        node.communicate(timeout=WAIT_S)
        return samples


def measure(level: str, rounds: int) -> Report:
    with serving("--isolation", level, "--pool", POOL) as server:
        runs = {"A bare client": time_client(server, rounds, time_bare),
                "Playwright": time_library(server, rounds, "playwright-core"),
                "Puppeteer": time_library(server, rounds, "puppeteer-core")}
    targets = [Target(f"`{level}`, connect to first page: {name}", [1000 * median(pooled)],
                      "at most", 150, " ms") for name, (pooled, _) in runs.items()]
    rows = [[name, times(pooled), times(running), number(median(pooled) / median(running))]
            for name, (pooled, running) in runs.items()]
    return Report(f"Connecting, `{level}`", targets, [
        Table("Milliseconds, median / slowest.",
              ["", "From the pool", "To a running session", "Ratio"], rows)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("level", nargs="?", default="container")
    options = parser.parse_args()
    print(markdown(f"{options.rounds} rounds.", [measure(options.level, options.rounds)]), end="")


if __name__ == "__main__":
    main()
