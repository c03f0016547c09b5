"""Times `accessibility` on a small and a large page that show the same, and reads the worker's peak
memory. docs/performance.md gives the method."""

import json
import re

from report import Report, Sample, Table, Target, median, ms, number
from rig import Box, Rig, processes

STEPS = 10
LOADS = 3
SMALL, LARGE = 500, 50_000
# What a page begins with, one of its rows, and how many elements that has.
SHAPES = {
    "table": ("<table>", "<tr><td>Row {0}<td>Open<td><a href=#{0}>Edit</a>", 5),
    "flat list": ("", "<div>Row {0}</div>\n", 1),
    "form": ("<style>nav { position: fixed; inset: 0 0 auto; background: red }</style><nav>A</nav>",
             "<div><input type=checkbox id={0}><label for={0}>Row {0}</label><button>Go</button>"
             "</div>", 4),
}


def page(shape: str, elements: int, scrolled: bool) -> str:
    start, row, size = SHAPES[shape]
    script = "<script>onload = () => scrollTo(0, document.body.scrollHeight / 2)</script>"
    rows = "".join(map(row.format, range(elements // size)))
    return f"<!doctype html>{script * scrolled}{start}{rows}"


def calls(box: Box, html: str) -> tuple[list[Sample], list[Sample], int]:
    """The first call after each load, the later ones, and the number of items."""
    first, later = [], []
    for _ in range(box.rig.steps(LOADS)):
        box.open(html)
        # The replay reads a page's text half a second after it loads, which is not this cost.
        box.session.call("wait", ms=1500)
        box.settle()
        box.reconnect()
        samples = [box.time(lambda: box.post("accessibility"))
                   for _ in range(1 + box.rig.steps(STEPS))]
        first.append(samples[0])
        later += samples[1:]
    return first, later, len(json.loads(box.post("accessibility"))["items"])


def measure(rig: Rig) -> Report:
    rows, ratios = [], []
    with rig.box() as box:
        for shape in SHAPES:
            for scrolled in (False, True):
                small, large = (calls(box, page(shape, size, scrolled)) for size in (SMALL, LARGE))
                row = [f"{shape}, {'middle' if scrolled else 'top'}", f"{small[2]} / {large[2]}"]
                for few, many in ((small[0], large[0]), (small[1], large[1])):
                    ratios.append(median(many) / median(few))
                    row += [f"{ms(median(few))} / {ms(median(many))}", number(ratios[-1])]
                rows.append(row)
        peaks = [int(kib) / 1024
                 for kib in re.findall(r"VmHWM:\s*(\d+)", processes.read(box.worker, "status"))]
    return Report("`accessibility`", [
        Target("`accessibility`: 50,000 elements against 500", ratios, "at most", 3, "x"),
        Target("`accessibility`: the worker's peak memory", peaks, "at most", 60, " MiB"),
    ], [Table("Median milliseconds, for 500 / 50,000 elements.",
              ["Page", "Items", "First call", "Ratio", "Later calls", "Ratio"], rows)])
