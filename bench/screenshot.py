#!/usr/bin/python3
"""Times a PNG screenshot over HTTP beside scrot and a resident XShm + zlib server, on the same
screens in one run, and prints Markdown tables. docs/performance.md gives the method."""

import argparse
import collections
import contextlib
import hashlib
import http.client
import importlib
import io
import json
import math
import os
import pathlib
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import PIL.Image
import screenshot_pages as pages

BENCH = pathlib.Path(__file__).resolve().parent
ROOT = BENCH.parent
SCENES = ["text/scroll", "text/full", "text/typed", "photos/scroll", "photos/full", "photos/typed",
          "desktop/full"]
WARM_UP_STEPS = 2
GUEST_FOLDER = "/tmp/bench"
WINDOW = "xdotool search --name Benchmark"


class Sample(NamedTuple):
    seconds: float
    cpu_seconds: float
    size: int


Samples = dict[str, list[Sample]]


def descendants(pid: int) -> Iterator[int]:
    yield pid
    for children in pathlib.Path(f"/proc/{pid}/task").glob("*/children"):
        for child in children.read_text().split():
            yield from descendants(int(child))


def named(pids: list[int], name: str) -> list[int]:
    return [pid for pid in pids if pathlib.Path(f"/proc/{pid}/comm").read_text().strip() == name]


def cpu_seconds(pids: list[int]) -> float:
    """Reads the clock that clock_getcpuclockid(3) gives for each process."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def scanlines_sha256(png: bytes) -> str:
    image = PIL.Image.open(io.BytesIO(png)).convert("RGB")
    pixels, row = image.tobytes(), 3 * image.width
    rows = (b"\0" + pixels[at:at + row] for at in range(0, len(pixels), row))
    return hashlib.sha256(b"".join(rows)).hexdigest()


class Bench:
    """One session, with the peers installed in its guest."""

    def __init__(self, server: Any, session: Any, resident: pathlib.Path, pause_s: float) -> None:
        self.session, self.pause_s = session, pause_s
        self.http = http.client.HTTPConnection(server.url.split("//")[1])
        processes = list(descendants(server.process.pid))
        # The host can see, and so stop, the agent of a container but not that of a VM.
        self.agent = named(processes, "deskbox-guest")[:1]
        [worker] = named(processes, "deskbox-worker")
        self.ours = [server.process.pid, worker, *self.agent]

        library = subprocess.check_output(["cc", "-print-file-name=libisal.so.2"], text=True)
        session.run(f"mkdir {GUEST_FOLDER}")
        for path in (resident, pathlib.Path(library.strip()), BENCH / "screenshot_peers.py"):
            session.write(f"{GUEST_FOLDER}/{path.name}", path.read_bytes())
        session.call("exec", background=True, cwd=GUEST_FOLDER,
                     command="chmod +x resident && LD_LIBRARY_PATH=. ./resident > port")
        self.port = int(session.run("until grep -s . port; do sleep 0.1; done", cwd=GUEST_FOLDER))

    def begin_change(self, scene: str) -> None:
        """The screen changes pages.DELAY_MS after this returns."""
        page, change = scene.split("/")
        if page != "desktop":
            self.session.call("key", keys=change[0])
            return
        self.session.run(f"{WINDOW} windowactivate --sync")
        self.session.call("wait", until="settled")
        self.fetch()
        self.session.call("exec", background=True,
                          command=f"sleep {pages.DELAY_MS / 1000}; {WINDOW} windowminimize")

    def fetch(self) -> bytes:
        self.http.request("GET", f"{self.session.path}/screenshot",
                          headers={"Authorization": f"Bearer {self.session.client.token}"})
        response = self.http.getresponse()
        body = response.read()
        if response.status != 200:
            sys.exit(f"the screenshot failed: {body.decode()}")
        return body

    def time_deskbox(self, scene: str, cold: bool) -> tuple[Sample, str]:
        """When `cold`, the guest agent stays stopped from before the change until the clock starts,
        so that no capturing, sending or recording is done in advance."""
        self.begin_change(scene)
        cpu = cpu_seconds(self.ours)
        try:
            if cold:
                os.kill(self.agent[0], signal.SIGSTOP)
            time.sleep(self.pause_s)
        finally:
            start = time.perf_counter()
            if cold:
                os.kill(self.agent[0], signal.SIGCONT)
        png = self.fetch()
        seconds = time.perf_counter() - start
        time.sleep(0.05)  # for the recorder's share of the CPU
        return Sample(seconds, cpu_seconds(self.ours) - cpu, len(png)), scanlines_sha256(png)

    def step(self, scene: str, cold: bool, previous: str) -> tuple[dict[str, Sample], str]:
        """No samples unless Deskbox's pixels are new, and the same as the resident server's."""
        ours, pixels = self.time_deskbox(scene, cold)
        peers = json.loads(self.session.run(f"python3 screenshot_peers.py {self.port}",
                                            cwd=GUEST_FOLDER))
        if peers.pop("scanlines_sha256") != pixels or pixels == previous:
            return {}, pixels
        samples = {name: Sample(*values) for name, values in peers.items()}
        return samples | {"cold" if cold else "deskbox": ours}, pixels

    def run(self, scene: str, steps: int) -> tuple[Samples, int]:
        samples: Samples = collections.defaultdict(list)
        dropped, pixels = 0, ""
        for number in range(-WARM_UP_STEPS, steps):
            for cold in (False, True) if self.agent else (False,):
                taken, pixels = self.step(scene, cold, "" if "desktop" in scene else pixels)
                if number < 0:
                    continue
                dropped += not taken
                for name, sample in taken.items():
                    samples[name].append(sample)
        return samples, dropped


def median(samples: list[Sample], field: str = "seconds") -> float:
    return statistics.median(getattr(sample, field) for sample in samples) if samples else math.nan


def times(samples: list[Sample]) -> str:
    if not samples:
        return "-"
    p99 = sorted(samples)[math.ceil(0.99 * len(samples)) - 1].seconds
    return f"{1000 * median(samples):.1f} / {1000 * p99:.1f}"


def print_table(heads: list[str], rows: list[list[str]]) -> None:
    for cells in [heads, ["---"] * len(heads), *rows]:
        print("| " + " | ".join(cells) + " |")
    print()


def report(results: dict[str, tuple[Samples, int]]) -> None:
    speed, cost = [], []
    for name, (samples, dropped) in results.items():
        def ratios(peer: str) -> str:
            return " / ".join(f"{median(samples[peer]) / median(samples[ours]):.1f}x"
                              for ours in ("deskbox", "cold") if samples[ours])

        everyone = [samples[who] for who in ("deskbox", "resident", "scrot")]
        speed.append([name, *(times(samples[who])
                              for who in ("deskbox", "cold", "resident", "scrot", "floor")),
                      ratios("resident"), ratios("scrot")])
        cost.append([name, *(f"{median(one, 'size') / 1000:.0f}" for one in everyone),
                     *(f"{1000 * median(one, 'cpu_seconds'):.1f}" for one in everyone),
                     str(dropped)])
    print("Milliseconds, median / p99. Ratios of medians, as running / cold.\n")
    print_table(["Screen", "Deskbox", "Deskbox, cold", "XShm + zlib", "scrot", "Floor",
                 "Faster than XShm + zlib", "Faster than scrot"], speed)
    print("Medians of the size in kB and of the CPU time per step in ms.\n")
    print_table(["Screen", "Deskbox kB", "XShm + zlib kB", "scrot kB", "Deskbox CPU",
                 "XShm + zlib CPU", "scrot CPU", "Steps dropped"], cost)


def measure(options: argparse.Namespace, folder: pathlib.Path) -> None:
    sys.path.append(str(ROOT / "tests"))
    servers, web = (importlib.import_module(f"harness.{name}") for name in ("server", "sites"))
    resident = folder / "resident"
    subprocess.run(["cc", "-O3", "-D_GNU_SOURCE", BENCH / "screenshot_resident.c", "-o", resident,
                    "-lX11", "-lXext", "-lz", "-lisal"], check=True)
    results = {}
    with contextlib.ExitStack() as stack:
        site = web.Site(web.Authority(folder), "bench.test", {
            "/text": pages.text_page(), "/photos": pages.photo_page(),
            "/desktop": pages.text_page(),
            **{f"/photo/{n}": web.Response(pages.photo(n), type="image/jpeg")
               for n in range(pages.PHOTOS)}})
        stack.callback(site.close)
        server = servers.Server(folder, "--isolation", options.isolation)
        stack.callback(server.stop)
        for size in options.size:
            width, height = map(int, size.split("x"))
            session = server.admin.create(width=width, height=height)
            bench = Bench(server, session, resident, 3 if options.isolation == "emulated" else 0.3)
            for scene in sorted(options.scene, key=SCENES.index):
                print(f"{size} {scene}", file=sys.stderr)
                session.call("navigate", url=site.url("/" + scene.split("/")[0]))
                session.call("click", x=5, y=height // 2, observe=True)
                results[f"{size} {scene}"] = bench.run(scene, options.steps)
            server.admin.delete(session.path)
    print(f"`{options.isolation}`, {options.steps} steps, {os.cpu_count()} cores.")
    report(results)


def build() -> pathlib.Path:
    """The tests' build has sanitizers, so this is another."""
    folder = ROOT / "build" / "release"
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(f"test -f Makefile || (autoreconf -i ../.. && ../../configure -q); "
                   f"make -j{os.cpu_count()}", shell=True, check=True, cwd=folder,
                   stdout=sys.stderr)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--isolation", choices=["container", "kvm", "emulated"],
                        default="container")
    parser.add_argument("--size", nargs="+", default=["1280x800", "1920x1080"], metavar="WxH")
    parser.add_argument("--scene", nargs="+", choices=SCENES, default=SCENES)
    parser.add_argument("--steps", type=int, default=20, help="for each scene (default: 20)")
    options = parser.parse_args()
    if "DESKBOX_TEST_NETWORK" not in os.environ:
        os.environ["DESKBOX_BUILD"] = folder = os.environ.get("DESKBOX_BUILD") or str(build())
        subprocess.run([f"{folder}/deskbox", "image", "build", "--isolation", options.isolation],
                       check=True, stdout=sys.stderr)
        os.execl(ROOT / "scripts" / "in-test-network", "in-test-network", sys.executable, "-B",
                 *sys.argv)
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        measure(options, pathlib.Path(folder))


if __name__ == "__main__":
    main()
