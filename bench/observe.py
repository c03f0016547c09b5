"""Times a click with `observe` from the page's last paint to the last byte of the reply.
docs/performance.md gives the method."""

import base64
import io
import json
import subprocess
import time

import PIL.Image
import screenshot_pages as pages
from report import Report, Sample, Table, Target, median, ms, number, times
from rig import Box, Response, Rig, cpu_seconds, guest_clock_lead

STEPS = 15
FIRST_LOOK_S = 0.5  # as an agent takes over a new page, in which time its motion is recognised
# A click changes the whole page for some frames in a row. Each frame also paints two lamps, whose
# colours are the time in ms and the frames still to come, so a screenshot says what it shows.
SCRIPT = """<style>.lamp {{ position: fixed; left: 0; width: 30px; height: 50vh }}</style>
<div class=lamp id=clockLamp style="top: 0"></div>
<div class=lamp id=countLamp style="bottom: 0"></div>
<script>
  let clicks = 0;
  const paint = (lamp, value) =>
    lamp.style.background = "#" + (value % 2 ** 24).toString(16).padStart(6, "0");
  const frame = (toCome) => {{
    scrollTo(0, ++step % 5 * (innerHeight + 37));
    paint(clockLamp, Date.now());
    paint(countLamp, clicks * 256 + toCome);
    if (toCome) requestAnimationFrame(() => frame(toCome - 1));
  }};
  onclick = () => {{ clicks++; requestAnimationFrame(() => frame({frames} - 1)); }};
</script>"""
# What moves by itself meanwhile, beside the lamps.
ANIMATION = """<div style="position: fixed; top: 20px; right: 40px; width: 20px; height: 20px;
  background: #00f; animation: spin 1s linear infinite"></div>
<style>@keyframes spin { to { rotate: 1turn } }</style>"""
VIDEO = """<video src=/video.webm autoplay muted loop
  style="position: fixed; top: 20px; right: 40px"></video>"""
WHEN, LEFT = (10, 200), (10, 700)


def click(box: Box, clicks: int, lead: float) -> tuple[Sample, float] | None:
    """Also the seconds of the whole call. Nothing if the screenshot is not of the last paint."""
    cpu, start = cpu_seconds(box.ours), time.time()
    answer = box.post("click", x=600, y=400, observe=True)
    end = time.time()
    cpu = cpu_seconds(box.ours) - cpu
    image = PIL.Image.open(io.BytesIO(base64.b64decode(json.loads(answer)["screenshot"]["image"])))
    when, left = (int.from_bytes(bytes(image.getpixel(point)), "big") for point in (WHEN, LEFT))
    if left != clicks * 256:
        return None
    return Sample((1000 * (end + lead) - when) % 2 ** 24 / 1000, cpu, len(answer)), end - start


def serve_video(rig: Rig) -> None:
    video = subprocess.check_output(
        "ffmpeg -loglevel error -f lavfi -i testsrc2=size=640x360:rate=30:duration=10 -c:v libvpx "
        "-deadline realtime -b:v 1M -f webm -".split())
    rig.site.pages["/video.webm"] = Response(video, type="video/webm")


def measure(rig: Rig) -> Report:
    pages.serve_photos(rig)
    serve_video(rig)
    rows, early = [], 0
    lags: dict[bool, list[float]] = {False: [], True: []}
    for width, height in rig.screens:
        with rig.box(width, height) as box:
            for name, page, frames in (("text, 1 frame", pages.text_page(), 1),
                                       ("text, 5 frames", pages.text_page(), 5),
                                       ("photos, 1 frame", pages.photo_page(), 1),
                                       ("beside an animation", pages.text_page() + ANIMATION, 1),
                                       ("beside a video", pages.text_page() + VIDEO, 1)):
                box.open(page + SCRIPT.format(frames=frames))
                with box.page() as shown:
                    # A container has the host's clock.
                    lead = 0 if box.agent else guest_clock_lead(shown)
                box.settle()
                time.sleep(FIRST_LOOK_S)
                box.reconnect()
                steps = [click(box, 1 + n, lead) for n in range(rig.steps(STEPS))]
                samples = [step[0] for step in steps if step]
                early += steps.count(None)
                lags["beside" in name].append(1000 * median(samples))
                rows.append([f"{width}x{height} {name}", times(samples),
                             times([Sample(step[1]) for step in steps if step]),
                             ms(median(samples, "cpu_seconds")),
                             number(median(samples, "size") / 1000), str(steps.count(None))])
    return Report("Click with `observe`", [
        Target("Click with `observe`: after the last paint", lags[False], "at most", 50, " ms"),
        Target("The same beside an animation or a video", lags[True], "at most", 150, " ms"),
        Target("Click with `observe`: returns before the last paint", [early], "at most", 0, ""),
    ], [Table("Milliseconds, as median / p99.",
              ["Page", "After the last paint", "Whole call", "CPU", "Reply, kB", "Too early"],
              rows)])
