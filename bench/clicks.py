"""A click, until the X server has acknowledged it."""

import collections
import json
import time
from collections.abc import Callable
from typing import Any

from report import Report, Sample, Table, Target, mean, median, ms, number, times
from rig import Box, Rig, cpu_seconds

ROUNDS = 5
PAGE = """<!doctype html><title>Benchmark</title><script>
  let clicks = 0;
  onmouseup = () => clicks++;
  const counted = (wanted) => new Promise((done) =>
    setInterval(() => clicks >= wanted && done(clicks), 50));
</script>"""
HTTP, SOCKET, RESIDENT, XDOTOOL = "Deskbox, HTTP", "Deskbox, control socket", "B", "A: `xdotool`"


def time_ours(box: Box, click: Callable[..., object], points: list[tuple[int, int]],
              pause_s: float) -> list[Sample]:
    """A step's CPU time includes the pause after it, and so whatever was put off."""
    samples = []
    for x, y in points:
        cpu, start = cpu_seconds(box.ours), time.perf_counter()
        click("click", x=x, y=y)
        seconds = time.perf_counter() - start
        time.sleep(pause_s)
        samples.append(Sample(seconds, cpu_seconds(box.ours) - cpu))
    return samples


def time_peer(box: Box, *call: Any) -> list[Sample]:
    return [Sample(*step) for step in box.ask("input_peers.py", *call)]


def measure(rig: Rig) -> Report:
    samples: dict[str, list[Sample]] = collections.defaultdict(list)
    pause_s = 0.2 if rig.slow else 0.01
    points = [(100 + 10 * (n % 100), 400) for n in range(rig.steps(40))]
    with rig.box() as box:
        box.install("input_resident.c", "X11", "Xtst")
        box.install("input_peers.py")
        port = box.serve("input_resident")
        box.open(PAGE)

        def post(method: str, **params: object) -> None:
            client.post(f"{box.session.path}/{method}", json.dumps(params).encode())

        for _ in range(min(ROUNDS, rig.steps(5 * ROUNDS))):
            client = box.lean_client()
            with client.socket:
                post("cursor")
                samples[HTTP] += time_ours(box, post, points, pause_s)
            with box.session.control() as control:
                control.call("cursor")
                samples[SOCKET] += time_ours(box, control.call, points, pause_s)
            samples[RESIDENT] += time_peer(box, "click_resident", points, pause_s, port)
            samples[XDOTOOL] += time_peer(box, "click_xdotool", points, pause_s)
        sent = sum(map(len, samples.values()))
        with box.page() as page:
            if (got := page(f"counted({sent})")) != sent:
                raise RuntimeError(f"the page got {got} of {sent} clicks")

    ours = median(samples[HTTP])
    return Report("Click", [
        Target("Click: faster than A", [median(samples[XDOTOOL]) / ours], "at least", 7, "x"),
        Target("Click: time to B's", [ours / median(samples[RESIDENT])], "at most", 1, "x"),
    ], [Table(f"{len(samples[HTTP])} clicks each, all of which the page counted.",
              ["Contender", "Median / p99, ms", "CPU, ms", "Time to Deskbox's"],
              [[name, times(one), ms(mean(one)), f"{number(median(one) / ours)}x"]
               for name, one in samples.items()])])
