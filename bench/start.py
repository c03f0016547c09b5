#!/usr/bin/python3
"""Create to a painted screenshot at each level, beside a fresh headless Chromium on the host.

    scripts/in-test-network bench/start.py [--rounds N] [LEVEL...]

The peer is the least that a new browser costs: no desktop, no isolation and no recording. The clock
stops when the PNG has arrived. Build the image first, and point DESKBOX_BUILD at a build without
sanitizers.
"""

import argparse
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "tests"))
from harness.server import Server, decode  # noqa: E402
from harness.sites import Authority  # noqa: E402

PEER = "headless Chromium"
# A screen with a browser on it has far more colours than a blank one.
PAINTED_COLOURS = 100


def time_session(server: Server, level: str) -> float:
    start = time.perf_counter()
    session = server.admin.create(isolation=level)
    png = session.client.checked("GET", f"{session.path}/screenshot").content
    elapsed = time.perf_counter() - start
    server.admin.delete(session.path)
    assert decode(png).getcolors(PAINTED_COLOURS) is None, "the screen was not painted"
    return elapsed


def time_peer() -> float:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        picture = pathlib.Path(folder, "screen.png")
        start = time.time()
        subprocess.run(
            ["chromium", "--headless", "--disable-background-networking", "--window-size=1280,800",
             *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={folder}",
             f"--screenshot={picture}", "about:blank"],
            check=True, capture_output=True, timeout=120)
        return picture.stat().st_mtime - start


def measure(levels: list[str], rounds: int) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in [PEER, *levels]}
    with tempfile.TemporaryDirectory() as folder:
        # With the tests' CA it needs no template but theirs.
        server = Server(pathlib.Path(folder), "--isolation", ",".join(levels), "--upstream-ca",
                        Authority(pathlib.Path(folder)).file)
        try:
            for _ in range(rounds):
                times[PEER].append(time_peer())
                for level in levels:
                    times[level].append(time_session(server, level))
        finally:
            server.stop()
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("levels", nargs="*", default=["emulated", "container"])
    arguments = parser.parse_args()

    times = measure(arguments.levels, arguments.rounds)
    peer = statistics.median(times[PEER])
    print(f"{'':18} {'median':>8} {'least':>8} {'most':>8}  to the peer")
    for name, runs in times.items():
        median = statistics.median(runs)
        print(f"{name:18} {median:7.2f}s {min(runs):7.2f}s {max(runs):7.2f}s  {median / peer:.2f}x")


if __name__ == "__main__":
    main()
