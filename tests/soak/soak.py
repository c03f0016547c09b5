"""Keeps eight sessions at work for some minutes, and compares what the server holds before and
after. scripts/soak runs it."""

import concurrent.futures
import json
import math
import os
import pathlib
import shutil
import sys
import tempfile
import threading
import time
import traceback

from harness import processes
from harness.server import Client, Server, wait_until
from harness.sites import Authority, Sites
from visit import PAGES, Visit

SEATS = 8
SESSIONS_PER_MINUTE = 200 / 30
CALLS_PER_MINUTE = 100_000 / 30
LIFE_S = 60 * SEATS / SESSIONS_PER_MINUTE
WARM_UP_S = 30
OVERRUN = 1.1
# How much more than after the warm-up the server may hold at the end.
TOLERANCES = {"Memory, KiB": 8192, "Descriptors": 0, "Threads": 0, "Processes": 0, "Mounts": 0,
              "Session folders": 0, "Disk, KiB": 2048}


def holdings(server):
    pid = server.process.pid
    status = dict(line.split(":", 1) for line in processes.read(pid, "status").splitlines())
    return {
        "Memory, KiB": int(status["RssAnon"].split()[0]),
        "Descriptors": len(os.listdir(f"/proc/{pid}/fd")),
        "Threads": int(status["Threads"]),
        "Processes": len(processes.started_here()),
        "Mounts": len(processes.read(pid, "mountinfo").splitlines()),
        "Session folders": len(os.listdir(server.data / "sessions")),
        "Disk, KiB": sum(path.lstat().st_blocks for path in server.data.rglob("*")) // 2,
    }


def holdings_at_rest(server):
    """Deletes every replay, and waits for two readings a second apart to agree."""
    server.admin.put("/v1/replay-retention", {"max_bytes": 1})
    server.admin.put("/v1/replay-retention", {})
    assert server.admin.items("/v1/replays") == []
    for client in server.admin, server.operator, server.viewer, server.auditor:
        client.http.close()

    def steady():
        first = holdings(server)
        time.sleep(1)
        return first == holdings(server) and first
    return wait_until(steady)


class Load:
    """Each seat holds one session after another, and their changes are spread evenly."""

    def __init__(self, server, sites, seconds):
        self.server, self.sites, self.seconds = server, sites, seconds
        self.visits, self.failures, self.heard_ending = [], [], set()
        self.stopping = threading.Event()
        feed = server.admin.socket("/v1/events")
        threading.Thread(target=self.follow, args=(feed,), daemon=True).start()
        self.began = time.monotonic()
        with concurrent.futures.ThreadPoolExecutor(SEATS) as seats:
            try:
                list(seats.map(self.occupy, range(SEATS)))
            finally:
                self.stopping.set()
        self.took_s = time.monotonic() - self.began
        feed.abort()
        feed.shutdown()

    def follow(self, feed):
        try:
            while True:
                event = json.loads(feed.recv())
                if event["type"] == "session.ended":
                    self.heard_ending.add(event["session"])
        except Exception:
            if not self.stopping.is_set():
                self.fail("the event feed")

    def fail(self, where):
        self.failures.append(where)
        print(f"{where} failed:\n{traceback.format_exc()}", file=sys.stderr)

    def occupy(self, seat):
        admin = Client(self.server.url, self.server.admin.token)
        changes = [LIFE_S * (turn + (seat + 1) / SEATS)
                   for turn in range(math.ceil(self.seconds / LIFE_S))]
        times = [0, *(at for at in changes if at < self.seconds), self.seconds]
        with admin.http:
            for start, end in zip(times, times[1:]):
                try:
                    with Visit(self.server, admin, self.sites, f"{seat} {start}") as visit:
                        self.stay(visit, end - start, self.began + end)
                except Exception:
                    self.fail(f"seat {seat}, from {start:.0f} s,")

    def stay(self, visit, seconds, until):
        if self.stopping.is_set():
            return
        calls = CALLS_PER_MINUTE / 60 / SEATS * seconds
        visit.begin()
        start = time.monotonic()
        while visit.calls < calls and not self.stopping.wait(
                start + (until - start) * visit.calls / calls - time.monotonic()):
            visit.step()
        visit.end()
        wait_until(lambda: visit.session.id in self.heard_ending)
        self.visits.append((visit.calls, visit.watcher.updates))


def rows_of(minutes, load, before, after):
    """Each is (name, start, end, what it must be, whether it is)."""
    def at_least(name, value, least):
        return name, "", value, f"at least {math.ceil(least):,}", value >= least

    def at_most(name, value, most, start=""):
        return name, start, value, f"at most {math.floor(most):,}", value <= most

    return [
        at_most("Seconds", round(load.took_s), 60 * minutes * OVERRUN + WARM_UP_S),
        at_least("Sessions created and deleted", len(load.visits), SESSIONS_PER_MINUTE * minutes),
        at_least("Calls", sum(calls for calls, _ in load.visits), CALLS_PER_MINUTE * minutes),
        at_least("Updates to viewers", sum(seen for _, seen in load.visits), len(load.visits)),
        at_most("Failures", len(load.failures), 0),
        *(at_most(name, after[name], before[name] + more, f"{before[name]:,}")
          for name, more in TOLERANCES.items()),
    ]


def soak(folder, minutes):
    authority = Authority(folder)
    server = Server(folder, "--isolation", "container", "--upstream-ca", authority.file)
    try:
        with Sites(authority) as web:
            sites = web.add("tunnelled.test", PAGES), web.add("inspected.test", PAGES)
            print(f"warming up for {WARM_UP_S} s; the log is {server.log}", file=sys.stderr)
            warm_up = Load(server, sites, WARM_UP_S)
            before = holdings_at_rest(server)
            print(f"soaking for {minutes} min", file=sys.stderr)
            load = Load(server, sites, 60 * minutes)
            load.failures += warm_up.failures
            rows = rows_of(minutes, load, before, holdings_at_rest(server))
        print("| | Start | End | Must be | Result |\n|---|---|---|---|---|")
        for name, start, end, bound, met in rows:
            print(f"| {name} | {start} | {end:,} | {bound} | {'met' if met else '**missed**'} |")
        return all(met for *_, met in rows)
    finally:
        server.stop()


if __name__ == "__main__":
    scratch = pathlib.Path(tempfile.mkdtemp(prefix="deskbox-soak-", dir="/var/tmp"))
    if not soak(scratch, int(sys.argv[1])):
        sys.exit(f"missed; the server's folder and log stay in {scratch}")
    shutil.rmtree(scratch)
