#!/usr/bin/python3
"""From create to a painted screenshot: from the pool, with a profile, from a snapshot; and a fork.

    scripts/in-test-network bench/start.py [--rounds N] [--no-boot] [LEVEL...]

One peer is a fresh headless Chromium on the host, the least that a new browser costs: no desktop,
no isolation and no recording. The other is a cold boot of the same VM. The clock stops when the PNG
has arrived, or when a fork has answered. Build the image first, and point DESKBOX_BUILD at a build
without sanitizers.
"""

import argparse
import contextlib
import os
import pathlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

from report import Report, Sample, Table, Target, markdown, median, number, times

sys.path.append(str(pathlib.Path(__file__).resolve().parents[1] / "tests"))
from harness.machine import Workshop  # noqa: E402
from harness.server import Server, decode, wait_until  # noqa: E402
from harness.sites import Authority, Site  # noqa: E402

# A screen with a browser on it has far more colours than a blank one.
PAINTED_COLOURS = 100
WITH_PAGE = "from the pool, with a page"
WITH_PROFILE = "the same, with a profile and a time zone"
CHILDREN = 8
FORKS = 3
SNAPSHOTS = 3
# It stores a login in each of three ways, and shows its title only if it had them all.
MAIL = """<h1>Mail</h1><script>
const opening = indexedDB.open("mail");
let known = document.cookie && localStorage.user;
opening.onupgradeneeded = () => known = false;
opening.onsuccess = () => document.title = known ? "known" : "new";
document.cookie = "user=ada; max-age=86400";
localStorage.user = "ada";
</script>"""
# It starts no programs, each of which costs an emulated guest a good part of a second.
COUNTER = "mkfifo idle; while :; do read -t 1 <> idle; ((++seconds)); done"


@contextlib.contextmanager
def serving(*flags: object) -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        # Or a server that root starts sees it as another mount, and copies the image there.
        folder.chmod(0o755)
        # With the tests' CA it needs no template but theirs.
        server = Server(folder, "--upstream-ca", Authority(folder).file, *flags)
        try:
            yield server
        finally:
            server.stop()


def check_painted(png: bytes) -> None:
    if decode(png).getcolors(PAINTED_COLOURS) is not None:
        raise RuntimeError("the screen was not painted")


def screenshot(server: Server, session: dict[str, str]) -> bytes:
    return server.admin.checked("GET", f"/v1/sessions/{session['id']}/screenshot").content


def time_create(server: Server, title: str | None = None, **fields: object) -> Sample:
    start = time.perf_counter()
    session = server.admin.post("/v1/sessions", **fields)
    png = screenshot(server, session)
    elapsed = time.perf_counter() - start
    path = f"/v1/sessions/{session['id']}"
    if title:
        wait_until(lambda: server.admin.post(f"{path}/page")["title"] == title)
    server.admin.delete(path)
    check_painted(png)
    return Sample(elapsed)


def time_pooled(server: Server, title: str | None = None, **fields: object) -> Sample:
    wait_until(lambda: server.admin.get("/v1/info")["pool"]["ready"] == 2)
    return time_create(server, title, **fields)


def time_logins(server: Server, rounds: int) -> dict[str, list[Sample]]:
    """The same page from the pool, without and with its saved login, turn by turn."""
    with contextlib.closing(Site(Authority(server.folder), "mail.test", {"/": MAIL})) as site:
        time_pooled(server, "new", url=site.url(), profile="mail")
        pairs = [(time_pooled(server, "new", url=site.url()),
                  time_pooled(server, "known", url=site.url(), profile="mail",
                              profile_read_only=True, timezone="Asia/Tokyo"))
                 for _ in range(rounds)]
    return {WITH_PAGE: [plain for plain, _ in pairs], WITH_PROFILE: [saved for _, saved in pairs]}


def time_fork(server: Server, parent: str) -> tuple[Sample, Sample]:
    start = time.perf_counter()
    children = server.admin.post(f"{parent}/fork", count=CHILDREN)["items"]
    forked = time.perf_counter() - start
    pngs = [screenshot(server, child) for child in children]
    elapsed = time.perf_counter() - start
    for child, png in zip(children, pngs):
        server.admin.delete(f"/v1/sessions/{child['id']}")
        check_painted(png)
    return Sample(forked), Sample(elapsed)


def time_copies(server: Server, rounds: int) -> dict[str, list[Sample]]:
    """Of a VM with a half-filled form and a running process."""
    parent = server.admin.create()
    pages = {"/": "<input autofocus>"}
    with contextlib.closing(Site(Authority(server.folder), "form.test", pages)) as site:
        parent.call("navigate", url=site.url(), timeout_ms=120000)
    parent.call("exec", command=COUNTER, background=True)
    parent.call("type", text="half", observe=True)
    forks = [time_fork(server, parent.path) for _ in range(FORKS)]
    savings = []
    for _ in range(SNAPSHOTS):
        start = time.perf_counter()
        snapshot = parent.call("snapshot")["id"]
        savings.append(Sample(time.perf_counter() - start))
    server.admin.delete(parent.path)
    return {"fork": [fork for fork, _ in forks],
            "fork, and a screenshot of each": [both for _, both in forks],
            "taking a snapshot": savings,
            "from a snapshot": [time_create(server, snapshot=snapshot) for _ in range(rounds)]}


def time_boot(level: str) -> Sample:
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryDirectory() as elsewhere:
        with Workshop(pathlib.Path(name)) as workshop:
            image = workshop.prepare(level, Authority(pathlib.Path(elsewhere)))
            return Sample(image.call("time_boot") / 1000)


def time_chromium() -> Sample:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        picture = pathlib.Path(folder, "screen.png")
        start = time.time()
        subprocess.run(
            ["chromium", "--headless", "--disable-background-networking", "--window-size=1280,800",
             *(["--no-sandbox"] if os.geteuid() == 0 else []), f"--user-data-dir={folder}",
             f"--screenshot={picture}", "about:blank"],
            check=True, capture_output=True, timeout=120)
        return Sample(picture.stat().st_mtime - start)


def measure(level: str, rounds: int, boot: bool) -> Report:
    runs = {"headless Chromium": [time_chromium() for _ in range(rounds)]}
    with serving("--isolation", level, "--pool", 2) as server:
        runs["from the pool"] = [time_pooled(server) for _ in range(rounds)]
        runs |= time_logins(server, rounds)
    targets = [Target(f"`{level}`, from the pool", [1000 * median(runs["from the pool"])],
                      "at most", 30, " ms"),
               Target(f"`{level}`, a profile and a time zone, against a plain start",
                      [median(runs[WITH_PROFILE]) / median(runs[WITH_PAGE])], "at most", 1.5, "x")]
    with serving("--isolation", level) as server:
        runs["with no pool"] = [time_create(server) for _ in range(rounds)]
        if level != "container":
            runs |= time_copies(server, rounds)
            runs["cold boot"] = [time_boot(level)] if boot else []
            single = median(runs["with no pool"])
            targets += [
                Target(f"`{level}`, from the template, against a cold boot",
                       [median(runs["cold boot"]) / single], "at least", 100, "x"),
                Target(f"`{level}`, a fork into {CHILDREN}, in single starts",
                       [median(runs["fork"]) / single], "at most", 6, ""),
                Target(f"`{level}`, a snapshot, in single starts",
                       [median(runs["taking a snapshot"]) / single], "at most", 2, "")]
    peer = median(runs["headless Chromium"])
    rows = [[name, times(samples), number(median(samples) / peer)]
            for name, samples in runs.items()]
    return Report(f"`{level}`", targets, [
        Table("Milliseconds, median / slowest.", ["", "Time", "To headless Chromium"], rows)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--no-boot", action="store_true", help="leave out the cold boot")
    parser.add_argument("levels", nargs="*", default=["emulated", "container"])
    options = parser.parse_args()
    reports = [measure(level, options.rounds, not options.no_boot) for level in options.levels]
    print(markdown(f"{options.rounds} rounds.", reports), end="")


if __name__ == "__main__":
    main()
