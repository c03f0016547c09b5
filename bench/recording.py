"""What recording adds to a step, and whether that grows with the replay.

Deskbox cannot run without recording, so the baseline is a second server, linked from the same
objects with recording_stub.c in the recorder's place. The two take their steps in turn.
"""

import collections
import contextlib
import functools
import json
import os
import pathlib
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

import screenshot_pages as pages
from report import Report, Sample, Table, Target, mean, median, ms, number, times
from rig import Box, Rig, cpu_seconds

from harness import server  # isort: skip

UNRECORDED = "bench/unrecorded/deskbox-worker"
WARM_UP_STEPS = 2
AFTERMATH_S = 0.03
CHANGE_DELAY_MS = 50
BATCH = [{"method": "cursor"}] * 100
AT_ONCE = "screenshot?settle=false"

Step = Callable[[Box], Sample]


@contextlib.contextmanager
def unrecorded(rig: Rig) -> Iterator[Rig]:
    subprocess.run(["make", "-s", "-C", server.BUILD, UNRECORDED], check=True, stdout=sys.stderr)
    # A server runs the worker that lies beside it.
    program = shutil.copy(server.BUILD / "deskbox", (server.BUILD / UNRECORDED).parent)
    with rig.other(pathlib.Path(program)) as other:
        yield other


def timed(box: Box, step: Callable[[], object]) -> Sample:
    """The CPU time includes a pause after the step, and so whatever was put off."""
    cpu, start = cpu_seconds(box.ours), time.perf_counter()
    step()
    seconds = time.perf_counter() - start
    time.sleep(AFTERMATH_S)
    return Sample(seconds, cpu_seconds(box.ours) - cpu)


def observed_key(key: str, box: Box) -> Sample:
    answers: list[bytes] = []
    sample = timed(box, lambda: answers.append(box.post("key", keys=key, observe=True)))
    answer = json.loads(answers[0])
    if not (answer["changed"] and answer["settled"]):
        raise RuntimeError("the page did not change, or did not settle")
    return sample


def click(box: Box) -> Sample:
    return timed(box, lambda: box.post("click", x=20, y=400))


def click_and_look(box: Box) -> Sample:
    return timed(box, lambda: (box.post("click", x=20, y=400), box.request("GET", AT_ONCE)))


def cold_screenshot(box: Box) -> Sample:
    """The guest agent is stopped while the screen changes, so nothing is recorded in advance."""
    def look() -> None:
        os.kill(box.agent[0], signal.SIGCONT)
        box.request("GET", AT_ONCE)

    with box.page() as page:
        page(f"setTimeout(() => {{ step++; actions.f(); }}, {CHANGE_DELAY_MS})")
    os.kill(box.agent[0], signal.SIGSTOP)
    try:
        time.sleep(4 * CHANGE_DELAY_MS / 1000)
    except BaseException:
        look()
        raise
    return timed(box, look)


def in_turn(first: Box, second: Box, step: Step, count: int) -> tuple[list[Sample], list[Sample]]:
    samples: dict[Box, list[Sample]] = collections.defaultdict(list)
    for box in (first, second):
        box.reconnect()
    for turn in range(WARM_UP_STEPS + count):
        for box in (first, second)[::1 if turn % 2 else -1]:
            samples[box].append(step(box))
    return samples[first][WARM_UP_STEPS:], samples[second][WARM_UP_STEPS:]


def replay_of(box: Box) -> dict[str, int]:
    return box.rig.server.admin.get(f"/v1/replays/{box.session.id}")


def measure_overhead(rig: Rig, ours: Box, bare: Box) -> tuple[Target, Table]:
    rows, added = [], []

    def compare(what: str, step: Step, count: int) -> float:
        recorded, plain = in_turn(ours, bare, step, rig.steps(count))
        more = median(recorded) - median(plain)
        rows.append([what, times(recorded), times(plain), ms(more),
                     number(100 * more / median(plain)),
                     f"{ms(mean(recorded))} / {ms(mean(plain))}"])
        return 100 * more / median(plain)

    for name, html, changes in [
            ("text", pages.text_page(), {"t": "one character", "f": "whole screen"}),
            ("photos", pages.photo_page(), {"s": "scroll", "f": "whole screen"})]:
        for box in (ours, bare):
            box.open(html)
            box.settle()
        for key, change in changes.items():
            step = functools.partial(observed_key, key)
            added.append(compare(f"Step: {name}, {change}", step, 16))
        if ours.agent:
            compare(f"Cold screenshot alone: {name}, whole screen", cold_screenshot, 8)
    compare("Click alone", click, 40)

    if replay_of(bare)["events"] or not replay_of(ours)["frames"]:
        raise RuntimeError("the baseline recorded, or Deskbox did not")
    return (Target("What recording adds to a step", added, "at most", 5, "%"),
            Table("A step is a key with `observe`. Times are median / p99 in ms, and CPU is the "
                  "mean with / without recording.",
                  ["", "Recorded", "Unrecorded", "Added, ms", "Added, %", "CPU, ms"], rows))


def lengthen(box: Box, rounds: int) -> None:
    box.reconnect()
    for _ in range(rounds):
        box.post("batch", calls=BATCH)
        box.post("key", keys="f")
        box.request("GET", AT_ONCE)


def measure_length(rig: Rig, short: Box, long: Box) -> tuple[Target, Table]:
    """The step that waits for nothing, in which any growth would show most."""
    short.open(pages.photo_page())
    lengthen(short, rig.steps(8))
    count = rig.steps(50)
    # Each step adds four events, and the ratio is to hold to the end.
    wanted = 10 * (replay_of(short)["events"] + 4 * (WARM_UP_STEPS + count))
    lengthen(long, max(0, wanted - replay_of(long)["events"]) // (2 * len(BATCH)) + 1)
    for box in (short, long):
        box.open(pages.text_page())
        replay_of(box)  # which waits until the server has indexed it

    first, second = in_turn(short, long, click_and_look, count)
    rows = [[f"{replay['events']:,} events, {replay['size'] / 1e6:.1f} MB", times(samples),
             ms(mean(samples))]
            for replay, samples in ((replay_of(short), first), (replay_of(long), second))]
    return (Target("10x the replay's length: time and CPU of a step",
                   [median(second) / median(first), mean(second) / mean(first)],
                   "at most", 1.2, "x"),
            Table("A click and a screenshot, in two sessions in turn.",
                  ["Replay", "Median / p99, ms", "CPU, ms"], rows))


def measure(rig: Rig) -> Report:
    pages.serve_photos(rig)
    with rig.box() as ours:
        with unrecorded(rig) as other, other.box() as bare:
            overhead = measure_overhead(rig, ours, bare)
        with rig.box() as fresh:
            length = measure_length(rig, fresh, ours)
    return Report("Recording", [overhead[0], length[0]], [overhead[1], length[1]])
