"""The cost of a step with one session at work, and with ten."""

import contextlib
import time

from report import Report, Sample, Table, Target, mean, median, ms, times
from rig import Box, Rig, cpu_seconds

MANY = 10
PAGE = """<!doctype html><title>Benchmark</title><h1 id=count>0</h1>
<script>onmouseup = () => count.textContent++</script>"""


def work(boxes: list[Box], rounds: int, period_s: float) -> list[Sample]:
    """Each session takes a step in each period, at a time of its own: it looks at what its last
    click did, and clicks again. The CPU time is all that was used meanwhile, shared out."""
    pids = {pid for box in boxes for pid in box.ours}
    pictures = {}
    steps = []
    for box in boxes:
        box.reconnect()
        pictures[box] = box.request("GET", "screenshot")
    cpu, begin = cpu_seconds(pids), time.perf_counter()
    for turn, box in enumerate(boxes * rounds, 1):
        start = time.perf_counter()
        picture = box.request("GET", "screenshot")
        box.post("click", x=100 + turn // len(boxes) % 2 * 50, y=500)
        if picture != pictures[box]:
            steps.append((time.perf_counter() - start, len(picture)))
        pictures[box] = picture
        time.sleep(max(0, begin + turn * period_s / len(boxes) - time.perf_counter()))
    share = (cpu_seconds(pids) - cpu) / (rounds * len(boxes))
    return [Sample(seconds, share, size) for seconds, size in steps]


def measure(rig: Rig) -> Report:
    period_s = 3 if rig.slow else 0.4
    counts = (1, MANY if rig.effort >= 0.1 else 2)
    boxes: list[Box] = []
    results = []
    with contextlib.ExitStack() as stack:
        for count in counts:
            while len(boxes) < count:
                boxes.append(stack.enter_context(rig.box()))
                boxes[-1].open(PAGE)
                boxes[-1].settle()
            work(boxes, rig.steps(10), period_s)  # while the new desktops finish starting
            results.append(work(boxes, rig.steps(30), period_s))

    one, many = results
    judged = slice(None if counts[1] == MANY else 0)
    return Report("Ten sessions", [
        Target("10x the sessions: time of a step", [median(many) / median(one)][judged],
               "at most", 1.2, "x"),
        Target("10x the sessions: CPU of a step", [mean(many) / mean(one)][judged],
               "at most", 1.2, "x"),
    ], [Table(f"A step is a screenshot and a click, and each session takes one every {period_s} s.",
              ["Sessions", "Steps", "Median / p99, ms", "CPU, ms", "PNG, kB"],
              [[str(count), str(len(samples)), times(samples), ms(mean(samples)),
                f"{median(samples, 'size') / 1000:.0f}"]
               for count, samples in zip(counts, results)])])
