"""Measures replays: size and CPU beside ffmpeg's lossless H.264, idling, seeking and searching.

    scripts/in-test-network /usr/bin/python3 bench/replay.py [--quick]

It films a scripted browsing session ten times a second and gives the same frames to both encoders.
Use a build without sanitizers; DESKBOX_BUILD names its folder. It needs about 5 GB in TMPDIR.
"""

import argparse
import concurrent.futures
import json
import pathlib
import random
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable

import screenshot_pages as pages
from rig import Rig, Site

from harness import past  # isort: skip
from harness.server import BUILD, Client, Server, Session, decode  # isort: skip

MAKER = BUILD / "bench/replay_maker"
FPS = 10
FORM = "<textarea autofocus style='width: 90%; height: 400px; font: 16px sans-serif'></textarea>"
SEARCHES = {
    "a word in every event": {"q": "type"},
    "a rare word": {"q": "w40000"},
    "no such word": {"q": "nothing"},
    "two common words": {"q": "w0 w1"},
    "a phrase of common words that never occurs": {"q": '"w0 type"'},
    "a common word by one actor": {"q": "w0", "actor": "bot-3"},
    "a common word with a rare label": {"q": "w0", "label": "job=events-0"},
    "a prefix of a hundred words": {"q": "w123*"},
    "a prefix of ten thousand words": {"q": "w1*"},
    "a prefix of a word in every event": {"q": "type*"},
}


def browse(session: Session, site: Site) -> None:
    """Reads two pages and fills in a third, pausing as a quick agent would."""
    for path in ("/text", "/photos"):
        session.call("navigate", url=site.url(path))
        session.call("wait", until="settled")
        for _ in range(8):
            time.sleep(1)
            session.call("scroll", x=640, y=500, dy=4)
    session.call("navigate", url=site.url("/form"))
    for _ in range(5):
        time.sleep(1)
        session.call("type", text="Please send the remittance advice by Friday. ")


def film(session: Session, site: Site, path: pathlib.Path) -> int:
    camera = session.using(Client(session.client.url, session.client.token))
    shots = []
    with concurrent.futures.ThreadPoolExecutor() as pool:
        browsing = pool.submit(browse, session, site)
        start = time.monotonic()
        while not browsing.done():
            shots.append(
                camera.client.checked("GET", f"{session.path}/screenshot?settle=false").content)
            time.sleep(max(0, start + len(shots) / FPS - time.monotonic()))
        browsing.result()
    with path.open("wb") as out:
        for shot in shots:
            out.write(decode(shot).tobytes("raw", "BGRX"))
    return len(shots)


def measure_idle(server: Server, session: Session, seconds: int) -> None:
    def size() -> int:
        return server.admin.get(f"/v1/replays/{session.id}")["size"]

    time.sleep(3)
    before = size()
    time.sleep(seconds)
    print(f"idle, with a blinking caret: {(size() - before) * 60 / seconds / 1000:.1f} KB a minute")


def ffmpeg_cpu(source: pathlib.Path, *output: str | pathlib.Path) -> float:
    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-f", "rawvideo", "-pix_fmt", "bgr0", "-s",
                    "1280x800", "-r", str(FPS), "-i", source, *output], check=True)
    return spent() - before


def compare_encoders(folder: pathlib.Path, source: pathlib.Path) -> None:
    ours = json.loads(subprocess.check_output([MAKER, "record", folder / "ours", "film", source]))
    assert ours["lossless"]
    size = (folder / "ours/film.replay").stat().st_size
    alone, both = ours["recording_s"], ours["recording_s"] + ours["mirroring_s"]
    print(f"replay: {size / 1e6:.2f} MB, lossless, {alone:.2f} s of CPU "
          f"({both:.2f} s with finding the changed tiles)")

    reading = ffmpeg_cpu(source, "-f", "null", "-")
    video = folder / "film.mkv"
    for preset in ("medium", "ultrafast"):
        cpu = ffmpeg_cpu(source, "-c:v", "libx264rgb", "-qp", "0", "-preset", preset, video)
        cpu, theirs = cpu - reading, video.stat().st_size
        print(f"x264 {preset}: {theirs / 1e6:.2f} MB, {cpu:.2f} s; the replay has "
              f"{size / theirs:.2f} of its size and "
              f"{alone / cpu:.2f} ({both / cpu:.2f}) of its CPU")


def cpu_ms(server: Server) -> float:
    threads = pathlib.Path(f"/proc/{server.process.pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e6


def time_requests(server: Server, label: str, path: str, queries: Iterable[dict]) -> None:
    times, cpu_before = [], cpu_ms(server)
    for query in queries:
        start = time.perf_counter()
        server.admin.checked("GET", path, params=query)
        times.append((time.perf_counter() - start) * 1000)
    print(f"{label}: median {statistics.median(times):.1f} ms, worst {max(times):.1f} ms; "
          f"{(cpu_ms(server) - cpu_before) / len(times):.1f} ms of the server's CPU each")


def peak_memory(server: Server) -> str:
    status = pathlib.Path(f"/proc/{server.process.pid}/status").read_text()
    return f"{int(status.split('VmHWM:')[1].split()[0]) / 1024:.0f} MiB"


def restart_with(server: Server, mode: str, *arguments: object) -> None:
    """Starts the server afresh with more replays, and waits until it has indexed them."""
    with past.stopped(server) as folder:
        subprocess.run([MAKER, mode, folder, *map(str, arguments)], check=True)
    server.admin.get("/v1/replays")


def measure_seeking(server: Server, source: pathlib.Path, seconds: int) -> None:
    name, chance = f"loop-{seconds}", random.Random(1)
    restart_with(server, "loop", name, source, seconds)
    megabytes = server.admin.get(f"/v1/replays/{name}")["size"] / 1e6
    time_requests(server, f"seek in {seconds} s ({megabytes:.0f} MB)", f"/v1/replays/{name}/frame",
                  ({"at_ms": chance.randrange(seconds * 1000)} for _ in range(100)))
    print(f"  the server's peak memory, indexing included: {peak_memory(server)}")


def measure_searching(server: Server, replays: int, each: int) -> None:
    restart_with(server, "events", replays, each)
    print(f"search of {replays * each:,} events in {replays} replays, a page of up to 100:")
    for label, query in SEARCHES.items():
        time_requests(server, f"  {label}", "/v1/replays", [query] * 7)
    print(f"  the server's peak memory, indexing included: {peak_memory(server)}")


def run(rig: Rig, quick: bool) -> None:
    folder, server, site = rig.folder, rig.server, rig.site
    pages.serve_photos(rig)
    site.pages.update({"/text": pages.text_page(), "/photos": pages.photo_page(), "/form": FORM})
    session, source = server.admin.create(), folder / "film.raw"
    print(f"filmed {film(session, site, source)} frames")
    assert site.received("/photo/0"), "the browser loaded no photograph"
    measure_idle(server, session, 15 if quick else 60)
    server.admin.delete(session.path)

    compare_encoders(folder, source)
    for seconds in (60, 240 if quick else 3600):
        measure_seeking(server, source, seconds)
    measure_searching(server, 200, 250 if quick else 5000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="shorter replays and fewer events")
    quick = parser.parse_args().quick
    if not shutil.which("ffmpeg"):
        sys.exit("this benchmark needs ffmpeg")
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        folder.chmod(0o755)
        with Rig(folder, "container", 1) as rig:
            run(rig, quick)


if __name__ == "__main__":
    main()
