"""A CDP command's round trip, beside a direct connection to a second Chromium in the same guest."""

import math

from cdp_client import time_commands
from report import Report, Sample, Table, Target, mean, median, ms, number, times
from rig import GUEST_FOLDER, Rig, cpu_seconds

ROUNDS = 5
CHROMIUM = (f"/usr/libexec/deskbox/chromium --user-data-dir={GUEST_FOLDER}/profile "
            "--remote-debugging-port=0 about:blank")
# The replay holds every Runtime.evaluate, and no command that only reads.
COMMANDS: list[tuple[str, dict[str, object]]] = [
    ("Runtime.evaluate", {"expression": "1 + 1"}),
    ("Page.getFrameTree", {}),
]


def measure(rig: Rig) -> Report:
    count, pause_s = rig.steps(100), 0.02 if rig.slow else 0.002
    rows, added = [], []
    with rig.box() as box:
        box.install("cdp_client.py")
        box.start(CHROMIUM)
        port = int(box.run("until grep -sm1 . profile/DevToolsActivePort; do sleep 0.1; done"))
        direct_url = box.ask("cdp_client.py", "direct_url", port)
        box.settle()
        client = box.session.client
        [tab] = client.get(f"{box.session.path}/cdp/json/list", token=client.token)
        our_url = tab["webSocketDebuggerUrl"]
        for method, params in COMMANDS:
            ours: list[Sample] = []
            direct: list[Sample] = []
            for _ in range(min(ROUNDS, rig.steps(5 * ROUNDS))):
                cpu = cpu_seconds(box.ours)
                steps = time_commands(our_url, method, params, count, pause_s)
                cpu = (cpu_seconds(box.ours) - cpu) / (count + 1)
                ours += (Sample(seconds, cpu, size) for seconds, size in steps)
                steps = box.ask("cdp_client.py", "time_commands", direct_url, method, params, count,
                                pause_s)
                direct += (Sample(seconds, math.nan, size) for seconds, size in steps)
            added.append(1000 * (median(ours) - median(direct)))
            rows.append([f"`{method}`", times(ours), times(direct), number(added[-1]),
                         ms(mean(ours)), f"{median(ours, 'size'):.0f}"])
    return Report("CDP", [
        Target("CDP round trip: added to a direct one", added, "at most", 0.5, " ms"),
    ], [Table(f"{len(ours)} commands each. Times are in ms, as median / p99.",
              ["Command", "Deskbox", "Direct", "Added", "Deskbox's CPU", "Reply, bytes"], rows)])
