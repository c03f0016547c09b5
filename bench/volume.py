#!/usr/bin/python3
"""What restoring a volume costs, beside a plain tar extraction of the same files in the same guest.

    scripts/in-test-network bench/volume.py [--rounds N] [--mb N,N] [LEVEL]

A restore's time is that of a create from the pool, less that of one with no volume. Half of each
volume is in files of 50 kB and half in files of 10 MB, all random. Point DESKBOX_BUILD at a build
without sanitizers.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable
from typing import Any

from report import Report, Table, Target, markdown, number
from start import serving

from harness import processes  # start.py has put it on the path
from harness.server import Server, wait_until

PATIENT = {"timeout_ms": 3_000_000}
FILL = """cd /data; mkdir small large
head -c {half} /dev/urandom | split -b 50kB -a 5 - small/
head -c {half} /dev/urandom | split -b 10MB - large/"""


def timed(step: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = step()
    return time.perf_counter() - start, result


def create(server: Server, **fields: object) -> tuple[float, Any]:
    wait_until(lambda: server.admin.get("/v1/info")["pool"]["ready"], 900)
    return timed(lambda: server.admin.create(idle_timeout_s=3600, **fields))


def peak_mib(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s+(\d+)", processes.read(pid, "status"))[0]) / 1024


def peaks(server: Server, session: Any) -> list[float]:
    """Of the server, the worker and the guest's agent."""
    agent = session.run("grep VmHWM /proc/1/status").split()[1]
    return [peak_mib(server.process.pid),
            peak_mib(processes.named(server, session, "deskbox-worker")), int(agent) / 1024]


def measure_size(server: Server, mb: int, rounds: int) -> tuple[float, float, float, list[float]]:
    """The seconds of a restore, of tar and of a save, and the peaks of memory."""
    name = f"bench-{mb}"
    server.admin.post("/v1/volumes", name=name)
    _, session = create(server, volumes=f"{name}:/data")
    session.run(FILL.format(half=mb * 500_000), **PATIENT)
    server.admin.delete(session.path)

    restores, extractions, saves, memory = [], [], [], []
    for _ in range(rounds):
        bare, session = create(server)
        server.admin.delete(session.path)
        seconds, session = create(server, volumes=f"{name}:/data")
        restores.append(seconds - bare)
        wait_until(lambda: server.admin.get("/v1/info")["pool"]["ready"], 900)
        session.run("tar -cf plain.tar -C /data .; mkdir plain", **PATIENT)
        extractions.append(timed(lambda: session.run("tar -xf plain.tar -C plain", **PATIENT))[0]
                           - timed(lambda: session.run("true"))[0])
        saves.append(timed(lambda: session.call("save_volumes"))[0])
        memory.append(peaks(server, session))
        server.admin.delete(session.path)
    server.admin.delete(f"/v1/volumes/{name}")
    return (statistics.median(restores), statistics.median(extractions), statistics.median(saves),
            [max(each) for each in zip(*memory)])


def measure(level: str, sizes: list[int], rounds: int) -> Report:
    with serving("--isolation", level, "--pool", 1) as server:
        results = {mb: measure_size(server, mb, rounds) for mb in sizes}
    least, most = results[sizes[0]], results[sizes[-1]]
    return Report(f"`{level}`", [
        Target("A restore, to tar", [restore / tar for restore, tar, *_ in results.values()],
               "at most", 2, "x"),
        Target(f"A restore's time for each byte at {sizes[-1]:,} MB, to that at {sizes[0]:,} MB",
               [most[0] / sizes[-1] / (least[0] / sizes[0])], "at most", 1.25, "x"),
        Target("Growth in peak memory between the two",
               [after - before for before, after in zip(least[3], most[3])], "at most", 8, " MiB"),
    ], [Table(f"Medians of {rounds} in ms, and peak resident memory in MiB.",
              ["MB", "Restore", "tar", "Save", "Server", "Worker", "Guest's agent"],
              [[f"{mb:,}", *(number(1000 * seconds) for seconds in result[:3]),
                *map(number, result[3])] for mb, result in results.items()])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("level", nargs="?", choices=["container", "emulated", "kvm"],
                        default="container")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--mb", default="100,1000", help="the volumes' sizes, smallest first")
    options = parser.parse_args()
    sizes = [int(size) for size in options.mb.split(",")]
    print(markdown("Volumes.", [measure(options.level, sizes, options.rounds)]), end="")


if __name__ == "__main__":
    main()
