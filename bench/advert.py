"""What an hour beside a video advert adds to a replay, and whether screenshots stay exact."""

import base64
import hashlib
import json
import subprocess
import time

import screenshot_pages as pages
from report import Report, Table, Target, number
from rig import Response, Rig

HOUR_S = 3600
LOOK_EVERY_S = 10
ADVERT = """<video src=/advert.mp4 autoplay loop muted width=300 height=250
  style="position: fixed; top: 40px; right: 40px"></video>"""


def make_video(rig: Rig) -> bytes:
    """Moving patterns under film grain, so that no two frames share a tile."""
    path = rig.folder / "advert.mp4"
    subprocess.run(["ffmpeg", "-v", "error", "-f", "lavfi", "-i", "testsrc2=s=300x250:r=15:d=20",
                    "-vf", "noise=alls=25:allf=t", "-pix_fmt", "yuv420p", path], check=True)
    return path.read_bytes()


def measure(rig: Rig) -> Report:
    seconds, received = rig.steps(HOUR_S), {}
    rig.site.pages["/advert.mp4"] = Response(make_video(rig), type="video/mp4")
    with rig.box(ttl_s=seconds + 600) as box:
        path = f"/v1/replays/{box.session.id}"
        box.open(pages.text_page() + ADVERT)
        before, end = rig.server.admin.get(path)["size"], time.monotonic() + seconds
        previous = None
        while time.monotonic() < end:
            shot = box.session.call("screenshot")
            digest = hashlib.sha256(base64.b64decode(shot["image"])).digest()
            # The video loops, so pictures come again, but never twice in a row.
            if digest == previous:
                raise RuntimeError("the video does not play")
            received[shot["seq"]] = previous = digest
            time.sleep(LOOK_EVERY_S)
        replay = rig.server.admin.get(path)

    export = rig.server.admin.checked("GET", f"{path}/export?format=jsonl", stream=True)
    exact = sum(hashlib.sha256(base64.b64decode(event["image"])).digest() == received[event["seq"]]
                for event in map(json.loads, export.iter_lines(1 << 20)) if "image" in event)
    start = time.perf_counter()
    export = rig.server.admin.checked("GET", f"{path}/export?format=html", stream=True)
    first_s = time.perf_counter() - start
    size = sum(map(len, export.iter_content(1 << 20)))
    megabytes = (replay["size"] - before) / 1e6
    return Report("A video advert", [
        Target(f"{seconds / 60:.0f} minutes beside a video advert add", [megabytes], "at most", 200,
               " MB"),
        Target("Screenshots that the replay gives back byte for byte",
               [100 * exact / len(received)], "at least", 100, "%"),
    ], [Table(f"A 300x250 video on a page of text, and a screenshot every {LOOK_EVERY_S} s.",
              ["Frames", "Screenshots", "HTML export: first byte, s", "Last byte, s", "MB"],
              [[f"{replay['frames']:,}", str(len(received)), number(first_s),
                number(time.perf_counter() - start), number(size / 1e6)]])])
