"""A bare click and a screenshot with nothing outstanding, beside the same in another build, such as
the last release's. $DESKBOX_OTHER_BUILD names its folder."""

import os
import pathlib
import time
from collections.abc import Callable

import screenshot_pages as pages
from report import Report, Sample, Table, Target, median, number, times
from rig import Box, Rig

TURNS, STEPS = 20, 25
PAUSE_S = 0.01


def click(box: Box, step: int) -> bytes:
    return box.post("click", x=100 + 10 * step, y=400)


def screenshot(box: Box, step: int) -> bytes:
    return box.request("GET", "screenshot")


def take_turn(box: Box, action: Callable[[Box, int], bytes]) -> list[Sample]:
    box.reconnect()
    samples = []
    for step in range(STEPS):
        samples.append(box.time(lambda: action(box, step)))
        time.sleep(PAUSE_S)
    box.settle()
    return samples


def measure(rig: Rig) -> Report:
    if "DESKBOX_OTHER_BUILD" not in os.environ:
        raise SystemExit("bench: set DESKBOX_OTHER_BUILD to the folder of a build to compare with")
    program = pathlib.Path(os.environ["DESKBOX_OTHER_BUILD"], "deskbox")
    rows, ratios = [], []
    with rig.other(program) as other, rig.box(image="default") as ours, \
            other.box(image="default") as theirs:
        for box in ours, theirs:
            box.open(pages.text_page())
        for name, action in ("A bare click", click), ("A settled screenshot", screenshot):
            samples: dict[Box, list[Sample]] = {ours: [], theirs: []}
            for turn in range(rig.steps(TURNS)):
                for box in (ours, theirs)[::-1 if turn % 2 else 1]:
                    samples[box] += take_turn(box, action)
            ratios.append(median(samples[ours]) / median(samples[theirs]))
            rows.append([name, times(samples[ours]), times(samples[theirs]),
                         f"{number(ratios[-1])}x"])
    return Report("Beside another build", [
        Target("A bare click and a settled screenshot: the other build's time", ratios, "at most",
               1.1, "x"),
    ], [Table("Milliseconds, as median / p99.",
              ["Call", "This build", "The other", "Ratio"], rows)])
