"""When `observe` and `wait` return, and what they report."""

import concurrent.futures
import threading

from harness.server import decode, wait_until

RED, GREEN, WHITE = (255, 0, 0), (0, 255, 0), (255, 255, 255)
MIDDLE = {"x": 640, "y": 400}
FILL = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0; outline: 0"


def open_page(session, sites, page, **more):
    site = sites.add("settle.test", {"/": page, **more})
    session.call("navigate", url=site.url())
    session.call("move", **MIDDLE)
    return site


def come_to_rest(session):
    def still():
        session.screenshot(max_edge=16)
        return outcome(session.call("wait", until="settled")) == (True, False)
    wait_until(still)


def outcome(result):
    return result["settled"], result["changed"]


def colour(result):
    return decode(result["screenshot"]).getpixel((640, 500))


def test_a_click_that_does_nothing_reports_no_change(session, sites):
    open_page(session, sites, "<p>Nothing here")
    session.call("click", **MIDDLE)
    come_to_rest(session)
    assert outcome(session.call("click", x=700, y=500, observe=True)) == (True, False)


def test_a_caret_is_no_change_and_the_thinnest_letter_is(session, sites):
    open_page(session, sites, f"<textarea style='{FILL}' spellcheck=false></textarea>")
    come_to_rest(session)
    session.call("click", **MIDDLE)
    come_to_rest(session)
    seen = set()

    def has_blinked():
        seen.add(session.screenshot(region="0,80,100,100").tobytes())
        assert not session.call("wait", until="changed", timeout_ms=200)["changed"]
        return len(seen) > 1
    wait_until(has_blinked)

    for letter in "l.":
        assert outcome(session.call("type", text=letter, observe=True)) == (True, True)


def test_it_waits_for_the_end_of_an_animation(session, sites):
    open_page(session, sites, """<script>onclick = () => document.body.animate(
        {background: ["#f00", "#0f0"]}, {duration: 600, fill: "forwards"})</script>""")
    come_to_rest(session)
    result = session.call("click", **MIDDLE, observe=True)
    assert outcome(result) == (True, True) and colour(result) == GREEN


def test_it_waits_for_a_page_that_computes_before_it_paints(session, sites):
    open_page(session, sites, """<script>onclick = () => {
        for (const end = Date.now() + 600; Date.now() < end;);
        document.body.style.background = "#0f0";
    }</script>""")
    come_to_rest(session)
    assert colour(session.call("click", **MIDDLE, observe=True)) == GREEN


def test_it_waits_for_a_slow_page_load(session, sites):
    release = threading.Event()
    site = open_page(session, sites, f"<a href=/next style='{FILL}'></a>", **{
        "/next": lambda request: release.wait(30) and "<body style='background: #0f0'>"})
    come_to_rest(session)
    with session.control() as control, concurrent.futures.ThreadPoolExecutor() as pool:
        click = pool.submit(control.call, "click", **MIDDLE, observe=True)
        try:
            site.wait_for("/next")
            assert not session.call("wait", until="settled", timeout_ms=500)["settled"]
            assert not click.done()
        finally:
            release.set()
        assert colour(click.result()) == GREEN


def test_it_gives_up_on_a_video(session, sites):
    open_page(session, sites, """<canvas width=320 height=240></canvas><script>
        const pen = document.querySelector("canvas").getContext("2d");
        (function frame(time) {
          pen.fillStyle = `hsl(${time} 80% 50%)`;
          pen.fillRect(0, 0, 320, 240);
          requestAnimationFrame(frame);
        })(0);</script>""")
    result = session.call("click", **MIDDLE, observe=True)
    assert outcome(result) == (False, True) and colour(result) == WHITE


def test_waiting_for_a_change_finds_a_late_one(session, sites):
    release = threading.Event()
    open_page(session, sites, """<script>onload = () => fetch("/colour").then(async (response) => {
        document.body.style.background = await response.text();
    })</script>""", **{"/colour": lambda request: release.wait(30) and "#f00"})
    come_to_rest(session)
    with session.control() as control:
        waiting = control.send("wait", until="changed", timeout_ms=30000)
        control.call("cursor")
        assert waiting not in control.answers
        release.set()
        assert control.result(waiting)["changed"]
    assert session.screenshot().getpixel((640, 500)) == RED


def test_a_background_job_does_not_prevent_settling(session, sites):
    open_page(session, sites, "<script>onclick = () => document.bgColor = '#00ff00'</script>")
    come_to_rest(session)
    job = session.call("exec", command="timeout 20 nice sha1sum /dev/zero", background=True)
    try:
        result = session.call("click", **MIDDLE, observe=True)
    finally:
        session.call("process", action="kill", process=job["process"])
    assert outcome(result) == (True, True) and colour(result) == GREEN
