"""A program that knows of no proxy beside one that uses it, and memory over a long download."""

import concurrent.futures
import os
import random

from report import Report, Sample, Table, Target, median, number, times
from rig import Box, Response, Rig, processes

MIB = 1 << 20
WAYS = {"Explicit proxy": "", "Transparent": "--noproxy '*'"}
# The path, and the number of connections, one after another, that make a step.
LOADS = {"20 connections with a small reply": ("/small", 20), "64 MiB": ("/large", 1)}
# curl would read the system's bundle for each connection, and that would hide all else.
CURL = "curl -fsS --cacert /usr/local/share/ca-certificates/deskbox.crt"
BLOCK = b"\0" + os.urandom(MIB - 1)


def fetch(box: Box, way: str, path: str, count: int) -> Sample:
    """By curl's own clock, which covers the lookup, the connection and TLS."""
    urls = f" -o /dev/null {box.rig.site.https(path)}" * count
    output = box.run(f"{CURL} {WAYS[way]} -H 'Connection: close' -w '%{{time_total}}\\n'{urls}")
    return Sample(sum(map(float, output.split())))


def resident_mib(pid: int) -> float:
    return int(processes.read(pid, "statm").split()[1]) * os.sysconf("SC_PAGE_SIZE") / MIB


def growth(box: Box, mib: int) -> list[float]:
    """The most that the worker grows, and a container's agent, while the reader is slower than the
    site."""
    def size() -> list[float]:
        return [resident_mib(pid) for pid in (box.worker, *box.agent)]

    box.rig.site.pages["/long"] = lambda _: Response(BLOCK for _ in range(mib))
    sizes = [size()]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        running = pool.submit(box.run, f"{CURL} {WAYS['Transparent']} "
                              f"{box.rig.site.https('/long')} | dd bs=1k status=none | wc -c")
        while concurrent.futures.wait([running], timeout=0.02).not_done:
            sizes.append(size())
    if int(running.result()) != mib * MIB:
        raise RuntimeError("the download was cut short")
    return [max(each) - each[0] for each in zip(*sizes)]


def measure(rig: Rig) -> Report:
    rig.site.pages["/small"] = "hello"
    rig.site.pages["/large"] = lambda _: Response(BLOCK for _ in range(64))
    samples: dict[tuple[str, str], list[Sample]] = {}
    shuffler, mib = random.Random(1), rig.steps(1024)
    with rig.box(image="default") as box:
        rig.server.admin.put(f"{box.session.path}/policy",
                             {"egress": {"rules": [{"action": "allow", "host": rig.site.name}]}})
        for load, (path, count) in LOADS.items():
            for _ in range(rig.steps(25)):
                for way in shuffler.sample(list(WAYS), len(WAYS)):
                    samples.setdefault((load, way), []).append(fetch(box, way, path, count))
        grown = growth(box, mib)

    ratios = [median(samples[load, "Transparent"]) / median(samples[load, "Explicit proxy"])
              for load in LOADS]
    return Report("Transparent connections", [
        Target("Transparent connection: time over the explicit proxy's", ratios, "at most", 1.1,
               "x"),
        Target(f"Transparent connection: growth of memory over {mib:,} MiB", grown, "at most", 4,
               " MiB"),
    ], [Table("curl in the guest, over HTTPS that is tunnelled. Median / p99 in ms.",
              ["Load", *WAYS, "Ratio"],
              [[load, *(times(samples[load, way]) for way in WAYS), number(ratio)]
               for load, ratio in zip(LOADS, ratios)])])
