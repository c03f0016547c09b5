"""What a session costs the host once its agent, which is still connected, has stopped working."""

import contextlib
import time

import screenshot_pages
from report import Report, Table, Target, number
from rig import Box, Rig, cpu_seconds, processes

IDLE_S = 32


def megabytes(pid: int, *fields: str) -> float:
    lines = (line.split() for line in processes.read(pid, "smaps_rollup").splitlines())
    return sum(int(words[1]) for words in lines if words[0][:-1] in fields) * 1024 / 1e6


def host_side(box: Box) -> list[int]:
    return [box.rig.server.process.pid, box.supervisor, box.worker]


def measure(rig: Rig) -> Report:
    seconds = IDLE_S if rig.effort >= 0.1 else 1
    with contextlib.ExitStack() as stack:
        boxes = [stack.enter_context(rig.box(*screen)) for screen in rig.screens]
        for box in boxes:
            box.open(screenshot_pages.text_page())
            control = stack.enter_context(box.session.control())
            control.call("scroll", x=9, y=400, dy=5, observe=True)
            box.settle()
        busy = [megabytes(box.worker, "Pss") for box in boxes]
        before = [cpu_seconds(host_side(box)) for box in boxes]
        time.sleep(seconds)
        percents = [100 * (cpu_seconds(host_side(box)) - cpu) / seconds
                    for box, cpu in zip(boxes, before)]
        sizes = [megabytes(box.worker, "Pss") for box in boxes]
        private = [megabytes(box.worker, "Private_Clean", "Private_Dirty") for box in boxes]

    judged = slice(None if seconds == IDLE_S else 0)
    return Report("Idle session", [
        Target("Idle session: host side, of a core", percents[judged], "at most", 0.2, "%"),
        Target("Idle session: worker's memory", sizes[judged], "at most", 25, " MB"),
    ], [Table(f"The {seconds} s after a step. Memory is the worker's, in MB.",
              ["Screen", "CPU, % of a core", "PSS after the step", "PSS at the end", "Private"],
              [[f"{width}x{height}", *map(number, figures)] for (width, height), *figures
               in zip(rig.screens, percents, busy, sizes, private)])])
