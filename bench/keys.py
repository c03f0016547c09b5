"""Typing a text, until the page holds all of it."""

import json
import pathlib
import time

from report import Report, Sample, Table, Target, mean, median, ms, times
from rig import Rig, cpu_seconds, guest_clock_lead

LENGTH = 1000
PAGE = """<!doctype html><title>Benchmark</title>
<textarea id=field spellcheck=false style="width: 95vw; height: 90vh"></textarea><script>
  let held;
  const expect = (text) => {
    field.value = "";
    held = new Promise((done) => field.oninput = () => field.value === text && done(Date.now()));
  };
</script>"""


def measure(rig: Rig) -> Report:
    prose = " ".join(pathlib.Path("/usr/share/common-licenses/GPL-3").read_text().split())
    text = prose[1000:][:LENGTH if rig.effort >= 0.1 else 50]
    ours: list[Sample] = []
    raw: list[Sample] = []
    with rig.box() as box:
        box.install("input_resident.c", "X11", "Xtst")
        box.install("input_peers.py")
        port = box.serve("input_resident")
        box.open(PAGE)
        box.session.call("click", x=400, y=400, observe=True)

        def time_ours() -> Sample:
            lead = guest_clock_lead(page)
            client, body = box.lean_client(), json.dumps({"text": text}).encode()
            with client.socket:
                cpu, start = cpu_seconds(box.ours), time.time()
                client.post(f"{box.session.path}/type", body)
                cpu = cpu_seconds(box.ours) - cpu
            return Sample(page("held") / 1000 - lead - start, cpu)

        def time_raw() -> Sample:
            start, cpu = box.ask("input_peers.py", "type_resident", text.encode().hex(), port)
            return Sample(page("held") / 1000 - start, cpu)

        with box.page() as page:
            for step in range(rig.steps(10)):
                for samples, take in [(ours, time_ours), (raw, time_raw)][::-1 if step % 2 else 1]:
                    page(f"expect({json.dumps(text)})")
                    box.settle()
                    samples.append(take())

    ratios = [median(ours) / median(raw)] if len(text) == LENGTH else []
    return Report("Typing", [
        Target(f"{LENGTH:,} characters: time to raw XTest's", ratios, "at most", 1.2, "x"),
    ], [Table(f"{len(text):,} characters of prose into a text area, {len(ours)} times each.",
              ["Contender", "Median / p99, ms", "CPU, ms"],
              [[name, times(one), ms(mean(one))]
               for name, one in (("Deskbox", ours), ("B: raw XTest", raw))])])
