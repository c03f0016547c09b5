"""Times a PNG screenshot over HTTP beside scrot (A) and a resident XShm + zlib server (B), on the
same screens. docs/performance.md gives the method."""

import collections
import io
import json
import os
import signal
import subprocess
import time
import zlib

import PIL.Image
import screenshot_pages as pages
from report import Report, Sample, Table, Target, median, ms, number, times
from rig import Box, Rig, cpu_seconds, processes, progress

SCENES = ["text/full", "text/scroll", "text/typed", "photos/full", "photos/typed", "desktop/full"]
STEPS = 15
WARM_UP_STEPS = 2
WINDOW = "xdotool search --name Benchmark"
# Time for the call that orders a change to return, and for the capture to be stopped.
LEAD_S = 0.03
# Processes are at rest once they use less than this share of a core, for more than a frame.
REST_SHARE, REST_S, REST_LOOKS_MAX = 0.05, 0.025, 60

# More than a changed character takes on the link, and less than any larger change.
SMALL_FRAME_MAX = 32 * 1024

Samples = dict[str, list[Sample]]


def scanlines_crc(png: bytes) -> int:
    image = PIL.Image.open(io.BytesIO(png)).convert("RGB")
    pixels, row = memoryview(image.tobytes()), 3 * image.width
    crc = 0
    for at in range(0, len(pixels), row):
        crc = zlib.crc32(pixels[at:at + row], zlib.crc32(b"\0", crc))
    return crc


def bytes_waiting(pid: int) -> int:
    """What a process has yet to read from its Unix sockets."""
    table = subprocess.check_output(["ss", "--unix", "--processes", "--no-header"], text=True)
    return sum(int(row.split()[2]) for row in table.splitlines() if f"pid={pid}," in row)


class Camera:
    """One session, with the baselines running in its guest."""

    def __init__(self, box: Box) -> None:
        self.box = box
        self.patience = 1 if box.agent else 20 if box.rig.slow else 3
        box.install("screenshot_resident.c", "X11", "Xext", "z", "isal")
        box.install("screenshot_peers.py")
        box.run("mkfifo ask answer change")
        # One shell makes every change, so that the agent has no ended command to clear away.
        box.start('while read -r line < change; do eval "$line"; done')
        box.start(f"python3 screenshot_peers.py {box.serve('screenshot_resident')}")

    def wait_for_rest(self) -> None:
        pids = [self.box.rig.server.process.pid, *processes.descendants(self.box.supervisor)]

        def used() -> float:
            total = 0.0
            for pid in pids:
                try:
                    total += cpu_seconds([pid])
                except OSError:  # it has ended
                    pass
            return total

        period = REST_S * self.patience
        for _ in range(REST_LOOKS_MAX):
            before = used()
            time.sleep(period)
            if 0 <= used() - before < REST_SHARE * period:
                return

    def order_change(self, scene: str) -> float:
        """Gives the seconds after which the change will have begun."""
        page, change = scene.split("/")
        command = f"xdotool key {change[0]}"
        if page == "desktop":
            self.box.run(f"{WINDOW} windowactivate --sync")
            self.wait_for_rest()
            self.box.session.screenshot()
            command = f"{WINDOW} windowminimize"
        lead = LEAD_S * self.patience
        if self.box.agent:
            self.box.run(f"echo 'sleep {lead}; {command}' > change")
            return lead
        # A VM's agent cannot be stopped from here, but it captures only when asked. So the worker
        # is stopped, and a changed character uses up its last request.
        self.box.run(f"echo 'sleep {lead}; xdotool key t; sleep {3 * lead}; {command}' > change")
        return 5 * lead

    def time_deskbox(self, scene: str) -> tuple[Sample | None, int]:
        """Nothing of the change is captured, compressed or recorded before the clock starts.
        There is no sample if a VM sent its frame all the same."""
        box = self.box
        [held] = box.agent or [box.worker]
        client = box.lean_client()
        path, lead = f"{box.session.path}/screenshot", self.order_change(scene)
        try:
            os.kill(held, signal.SIGSTOP)
            time.sleep(lead)
            self.wait_for_rest()
            early = not box.agent and bytes_waiting(held) > SMALL_FRAME_MAX
        finally:
            cpu, start = cpu_seconds(box.ours), time.perf_counter()
            os.kill(held, signal.SIGCONT)
        png = client.get(path)
        seconds = time.perf_counter() - start
        self.wait_for_rest()
        sample = Sample(seconds, cpu_seconds(box.ours) - cpu, len(png))
        client.socket.close()
        return None if early else sample, scanlines_crc(bytes(png))

    def run(self, scene: str) -> tuple[Samples, int]:
        """A step is dropped unless Deskbox's pixels are new, and the same as B's."""
        samples: Samples = collections.defaultdict(list)
        dropped, pixels = 0, 0
        for step in range(-WARM_UP_STEPS, self.box.rig.steps(STEPS)):
            previous = 0 if scene.startswith("desktop") else pixels
            ours, pixels = self.time_deskbox(scene)
            peers = json.loads(self.box.run("echo > ask; cat answer"))
            if step < 0:
                continue
            if peers.pop("scanlines_crc") != pixels or pixels == previous or not ours:
                dropped += 1
                continue
            for name, values in (peers | {"ours": ours}).items():
                samples[name].append(Sample(*values))
        return samples, dropped


def summarise(results: dict[str, tuple[Samples, int]]) -> Report:
    def ratios(ending: str, over: str, under: str, field: str = "seconds") -> list[float]:
        return [median(samples[over], field) / median(samples[under], field)
                for name, (samples, _) in results.items() if name.endswith(ending)]

    speed, cost = [], []
    for name, (samples, dropped) in results.items():
        everyone = [samples[who] for who in ("ours", "B", "A")]
        speed.append([name, *map(times, everyone), times(samples["floor"]),
                      *(number(ratios(name, *pair)[0]) + "x"
                        for pair in (("B", "ours"), ("A", "ours"), ("ours", "floor")))])
        cost.append([name, *(number(median(one, "size") / 1000) for one in everyone),
                     *(ms(median(one, "cpu_seconds")) for one in everyone), str(dropped)])
    full = "PNG after a full-screen change"
    return Report("Screenshots", [
        Target(f"{full}: faster than B", ratios("/full", "B", "ours"), "at least", 4, "x"),
        Target(f"{full}: faster than A", ratios("/full", "A", "ours"), "at least", 10, "x"),
        Target(f"{full}: B's bytes", ratios("/full", "ours", "B", "size"), "at most", 1.2, "x"),
        Target("PNG after one typed character: faster than B", ratios("/typed", "B", "ours"),
               "at least", 15, "x"),
    ], [
        Table("Milliseconds, median / p99, and ratios of medians.",
              ["Screen", "Deskbox", "B", "A", "Floor", "Faster than B", "Faster than A",
               "Times the floor"], speed),
        Table("Medians of the size in kB and of the CPU time per step in ms.",
              ["Screen", "Deskbox kB", "B kB", "A kB", "Deskbox CPU", "B CPU", "A CPU",
               "Steps dropped"], cost),
    ])


def measure(rig: Rig) -> Report:
    """$BENCH_SCENES keeps to some of the scenes: "text/full photos/typed"."""
    scenes = [scene for scene in SCENES if scene in os.environ.get("BENCH_SCENES", scene)]
    pages.serve_photos(rig)
    results = {}
    for width, height in rig.screens:
        with rig.box(width, height) as box:
            camera = Camera(box)
            for scene in scenes:
                progress(f"{width}x{height} {scene}")
                box.open(pages.photo_page() if scene.startswith("photos") else pages.text_page())
                box.session.call("click", x=5, y=height // 2, observe=True)
                results[f"{width}x{height} {scene}"] = camera.run(scene)
    return summarise(results)
