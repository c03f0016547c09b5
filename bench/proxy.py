#!/usr/bin/python3
"""What the egress proxy costs: a page of 100 resources beside a direct load, and memory over 1 GiB.

    scripts/in-test-network bench/proxy.py [--rounds N]

A guest has no direct route to compare with, so one Chromium on the host makes all the loads, in
turn. The proxied ones cross the same pump, link and proxy as a guest's. Every load has a host name
of its own, so it pays for its lookups, connections and handshakes. The mock site has no latency,
which is the hardest case for a proxy. Point DESKBOX_BUILD at a build without sanitizers.
"""

import argparse
import os
import pathlib
import random
import re
import statistics
import subprocess
import sys
import tempfile

sys.path.insert(0, str(pathlib.Path(__file__).parents[1] / "tests"))
from harness.proxy import Proxy, rules  # noqa: E402
from harness.sites import Authority, Response, Sites  # noqa: E402

WAYS = ["direct", "tunnelled", "inspected"]
POLICY = rules(("allow", "*.inspected.test", {"inspect": True}), ("allow", "*.tunnelled.test"))
RESOURCES, RESOURCE_BYTES = 100, 20000
MIB = 1 << 20

PAGE = """<!doctype html><link rel=icon href=data:,><script>let loaded = 0</script>%s<script>
onload = async () => {
    const ms = performance.now() - performance.getEntriesByType("navigation")[0].fetchStart;
    await fetch(`/done?ms=${ms}&loaded=${loaded}`);
    location = "%s";
};
</script>"""


def time_pages(sites: Sites, proxy: Proxy, folder: pathlib.Path, rounds: int) -> None:
    shuffler = random.Random(1)
    order = [way for _ in range(rounds + 1) for way in shuffler.sample(WAYS, len(WAYS))]
    names = [f"n{number}.{way}.test" for number, way in enumerate(order)]
    tags = "".join(f"<script async src=/{number}.js></script>" for number in range(RESOURCES))
    script = Response("loaded++ //".ljust(RESOURCE_BYTES, "x"), type="text/javascript")
    following = [f"https://{name}/" for name in names[1:]] + ["about:blank"]
    made = [sites.add(name, {"/": PAGE % (tags, then), "/done": "", "*": script})
            for name, then in zip(names, following)]

    browser = subprocess.Popen(
        ["chromium", "--headless", "--no-sandbox", "--ignore-certificate-errors",
         "--disable-background-networking", f"--user-data-dir={folder}/profile",
         f"--proxy-server=127.0.0.1:{proxy.ports['browser']}", "--proxy-bypass-list=*.direct.test",
         "--remote-debugging-port=0", made[0].https()], stderr=subprocess.DEVNULL)
    try:
        reports = [site.wait_for("/done", timeout=120).query for site in made]
    finally:
        browser.terminate()
        browser.wait()
    assert all(int(report["loaded"]) == RESOURCES for report in reports)
    assert {event["host"] for event in proxy.events("egress.allowed")} == {
        name for name in names if ".direct." not in name}

    times = {way: [float(report["ms"]) for report, used in zip(reports, order) if used == way][1:]
             for way in WAYS}  # the first round warms the browser up
    print(f"A page of {RESOURCES} scripts of {RESOURCE_BYTES} bytes over HTTPS, {rounds} rounds")
    for way, each in times.items():
        ratio = statistics.median(each) / statistics.median(times["direct"])
        print(f"  {way:10} median {statistics.median(each):5.0f} ms  ({min(each):.0f} to "
              f"{max(each):.0f})  {ratio:.2f}x")


def resident_mib(pid: int, field: str) -> float:
    status = pathlib.Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(field + r":\s*(\d+)", status)[0]) / 1024


def watch_memory(sites: Sites, proxy: Proxy) -> None:
    print("The proxy's resident memory over a download of 1 GiB")
    block = b"\0" + os.urandom(MIB - 1)
    for way in WAYS[1:]:
        site = sites.add(f"big.{way}.test", {"/": Response(block for _ in range(1024))})
        response = proxy.send(site.https()).getresponse()
        sizes = []
        for _ in range(1024):
            assert response.read(MIB) == block
            sizes.append(resident_mib(proxy.process.pid, "VmRSS"))
        print(f"  {way:10} {sizes[0]:.1f} MiB after the first MiB, {sizes[-1]:.1f} after the last, "
              f"{max(sizes):.1f} at most")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=25, choices=range(1, 76), metavar="1..75")
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = pathlib.Path(name)
        authority = Authority(folder)
        with Sites(authority) as sites, Proxy(folder, authority, POLICY) as proxy:
            time_pages(sites, proxy, folder, rounds)
            watch_memory(sites, proxy)


if __name__ == "__main__":
    main()
