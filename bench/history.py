"""Whether a click, and the deletion of a replay, cost more on a server with a long past."""

import contextlib
import json
import subprocess
import time
from collections.abc import Iterator

from clicks import PAGE, time_ours
from report import Report, Sample, Table, Target, median, number, p99, times
from rig import BENCH, Box, Rig

from harness import past, processes  # isort: skip
from harness.server import DESKBOX  # isort: skip

PAST_SESSIONS = 200_000
FEW_REPLAYS, EVENTS_EACH = 200, 200
ROUNDS = 12


@contextlib.contextmanager
def console_open(rig: Rig) -> Iterator[None]:
    """An operator's wall in a real browser, which reloads its lists whenever a page changes."""
    with subprocess.Popen(
            ["node", BENCH / "open_console.js", rig.server.url, rig.server.operator.token],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as browser:
        if not browser.stdout or not browser.stdout.readline():
            raise RuntimeError("the console did not open")
        yield


def time_clicks(box: Box, count: int) -> list[Sample]:
    def click(method: str, **params: object) -> None:
        client.post(f"{box.session.path}/{method}", json.dumps(params).encode())

    client, samples = box.lean_client(), []
    with client.socket:
        for _ in range(0, count, 20):
            box.rig.server.admin.post(f"{box.session.path}/extend", ttl_s=3600)
            samples += time_ours(box, click, [(100 + n, 400) for n in range(20)], 0.01)
    return samples


def measure_clicks(fresh: Rig, old: Rig, sessions: int) -> tuple[Target, Table]:
    past.add_sessions(old.server, sessions)
    samples: dict[Rig, list[Sample]] = {fresh: [], old: []}
    with fresh.box() as first, old.box() as second, console_open(fresh), console_open(old):
        for box in (first, second):
            box.open(PAGE)
        for turn in range(ROUNDS):
            for rig, box in [(fresh, first), (old, second)][::1 if turn % 2 else -1]:
                samples[rig] += time_clicks(box, fresh.steps(200))
    return (Target(f"{sessions:,} past sessions: a click's p99",
                   [p99(samples[old]) / p99(samples[fresh])], "at most", 1.2, "x"),
            Table(f"{len(samples[old]):,} clicks on each of two servers in turn. Each has a "
                  "console open, which an `extend` every 20 clicks makes reload its lists.",
                  ["Past sessions, each with an approval", "Median / p99, ms"],
                  [["0", times(samples[fresh])], [f"{sessions:,}", times(samples[old])]]))


def time_deletion(rig: Rig, replay: int) -> Sample:
    """The size is what the server wrote meanwhile."""
    written, start = processes.io(rig.server.process.pid, "wchar"), time.perf_counter()
    rig.server.admin.delete(f"/v1/replays/events-{replay}")
    return Sample(time.perf_counter() - start,
                  size=processes.io(rig.server.process.pid, "wchar") - written)


def measure_deletions(small: Rig, large: Rig) -> tuple[Target, Table]:
    counts = {small: FEW_REPLAYS, large: 10 * FEW_REPLAYS}
    samples: dict[Rig, list[Sample]] = {small: [], large: []}
    for rig, count in counts.items():
        past.add_replays(rig.server, count, EVENTS_EACH)
    for turn in range(20):
        for rig, count in counts.items():
            samples[rig].append(time_deletion(rig, turn * count // 20))
    ratios = [median(samples[large], field) / median(samples[small], field)
              for field in ("seconds", "size")]
    return (Target("10x the replays: time and bytes written to delete one", ratios, "at most", 1.5,
                   "x"),
            Table(f"20 deletions, spread over replays of {EVENTS_EACH} events each.",
                  ["Replays", "Median / p99, ms", "Written, MB"],
                  [[f"{count:,}", times(samples[rig]), number(median(samples[rig], "size") / 1e6)]
                   for rig, count in counts.items()]))


def measure(rig: Rig) -> Report:
    with rig.other(DESKBOX) as other:
        clicks = measure_clicks(rig, other, rig.steps(PAST_SESSIONS))
        deletions = measure_deletions(rig, other)
    return Report("A long past", [clicks[0], deletions[0]], [clicks[1], deletions[1]])
