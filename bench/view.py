"""Times the live view, from a key press to the changed pixel at the client, beside x11vnc and
websockify on the same screen. docs/performance.md gives the method."""

import re

from report import Report, Sample, Table, Target, mean, median, ms, number, times
from rig import Box, Rig
from view_client import time_presses

STEPS = 40
VNC_PORT, WEB_PORT = 5900, 6080
PAGE = """<title>Page</title>
<div id=lamp style="position: fixed; inset: 0; margin: auto; width: 240px; height: 240px"></div>
<script>
  onkeydown = ({key}) => lamp.style.background = key == "r" ? "#f00" : "#0f0";
</script>"""


def show_page(box: Box) -> tuple[int, int]:
    """Like show_lamp(), it gives a point that the keys will colour."""
    box.open(PAGE)
    box.session.call("click", x=20, y=400, observe=True)
    return 640, 430


def show_lamp(box: Box) -> tuple[int, int]:
    box.install("view_lamp.c", "X11")
    box.start("./view_lamp")
    place = box.run("xwininfo -id $(xdotool search --sync --onlyvisible --name '^Lamp$')")
    left, top = map(int, re.findall(r"Absolute upper-left .: +(\d+)", place))
    box.session.call("click", x=left + 32, y=top + 32, observe=True)
    return left + 32, top + 32


def time_deskbox(box: Box, point: tuple[int, int], count: int, patience: float) -> list[Sample]:
    client = box.session.client
    url = f"ws{client.url[4:]}{box.session.path}/vnc?token={client.token}"
    return [Sample(*step) for step in time_presses(url, point, count, box.ours, patience)]


def time_x11vnc(box: Box, point: tuple[int, int], count: int, patience: float) -> list[Sample]:
    """Both have their default settings. websockify runs only for the one connection, and so does
    not fork."""
    box.start(f"echo $$ > x11vnc.pid; exec x11vnc -localhost -nopw -rfbport {VNC_PORT} -forever")
    box.start("echo $$ > websockify.pid; "
              f"exec websockify --run-once 127.0.0.1:{WEB_PORT} 127.0.0.1:{VNC_PORT}")
    box.run(f"for port in {VNC_PORT} {WEB_PORT}; do "
            "until ss -Hltn sport = $port | grep -q .; do sleep 0.1; done; done")
    pids = list(map(int, box.run("cat x11vnc.pid websockify.pid").split()))
    steps = box.ask("view_client.py", "time_presses", f"ws://127.0.0.1:{WEB_PORT}", point, count,
                    pids, patience)
    box.run(f"kill {pids[0]}; tail --pid={pids[0]} -s 0.1 -f /dev/null")
    return [Sample(*step) for step in steps]


def measure(rig: Rig) -> Report:
    count, patience = rig.steps(STEPS), 8 if rig.slow else 1
    rows, latency, cpu = [], [], []
    with rig.box() as box:
        # A viewer's keys count only in a takeover, which freezes what was started before it.
        box.session = box.session.using(rig.server.operator)
        box.session.call("takeover")
        box.install("view_client.py")
        for name, show in (("A page in Chromium", show_page), ("A bare X window", show_lamp)):
            point = show(box)
            ours = time_deskbox(box, point, count, patience)
            theirs = time_x11vnc(box, point, count, patience)
            latency.append(median(ours) / median(theirs))
            cpu.append(mean(ours) / mean(theirs))
            rows.append([name, times(ours), times(theirs), number(latency[-1]) + "x",
                         *(ms(mean(one)) for one in (ours, theirs)),
                         *(number(median(one, "size")) for one in (ours, theirs))])
    what = "Live view, key press to changed pixel"
    return Report("Live view", [
        Target(f"{what}: x11vnc + websockify's latency", latency, "at most", 0.5, "x"),
        Target(f"{what}: their CPU", cpu, "at most", 1, "x"),
    ], [Table(f"{count} key presses each. Times are in ms, as median / p99; CPU is the mean for a "
              "press and the pause after it.",
              ["Program", "Deskbox", "A", "Ratio", "Deskbox CPU", "A CPU", "Deskbox bytes",
               "A bytes"], rows)])
