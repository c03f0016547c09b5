"""When `observe`, `wait` and `screenshot` return, and what they report. No CDP client is attached.
"""

import concurrent.futures
import threading

import pytest
from harness.pages import FILL, GREEN, MIDDLE, RED, WHITE, colour, delayed, open_page, outcome
from harness.server import decode, wait_until
from harness.sites import Response

MOVING = {
    "animation": """<div style="position: fixed; width: 20px; height: 20px; background: #00f;
        animation: spin 1s linear infinite"></div>
        <style>@keyframes spin { to { rotate: 1turn } }</style>""",
    "ticker": """<div style="position: fixed; width: 60px; height: 20px; background: #00f;
        animation: travel 20s linear infinite"></div>
        <style>@keyframes travel { to { translate: 1200px } }</style>""",
    "video": """<canvas width=320 height=240 style="position: absolute; top: 130px"></canvas>
        <script>
        const pen = document.querySelector("canvas").getContext("2d");
        (function frame(time) {
          pen.fillStyle = `hsl(${time} 80% 50%)`;
          pen.fillRect(0, 0, 320, 240);
          requestAnimationFrame(frame);
        })(0);</script>""",
    "clock": "<p id=clock><script>setInterval(() => clock.innerText = Date.now(), 20)</script>",
}
PAINT = """<script>
    const paint = (colour = "#0f0") => document.body.style.background = colour</script>"""


def come_to_rest(session):
    def still():
        session.screenshot(max_edge=16)
        return outcome(session.call("wait", until="settled")) == (True, False)
    wait_until(still)


def types_of(result):
    return {item["type"] for item in result["waiting_for"]}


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


def test_it_gives_up_on_a_video_that_the_action_started(session, sites):
    open_page(session, sites, MOVING["video"].replace("(function", "onclick = () => (function"))
    result = session.call("click", **MIDDLE, observe=True)
    assert outcome(result) == (False, True) and colour(result) == WHITE
    assert result["waiting_for"] == [{"type": "motion"}]


@pytest.mark.parametrize("name", MOVING)
def test_it_ignores_what_was_moving_already(session, sites, name):
    open_page(session, sites, f"""{MOVING[name]}{PAINT}<script>
        onclick = () => fetch("/slow").then((response) => response.text()).then(paint)</script>""",
              **{"/slow": delayed("#0f0")})
    result = session.call("click", **MIDDLE, observe=True)
    assert result["settled"] and colour(result) == GREEN


def test_it_ignores_a_video_that_scrolling_has_moved(session, sites):
    open_page(session, sites, f"<body style='height: 5000px'>{MOVING['video']}")
    assert outcome(session.call("scroll", dy=1, observe=True)) == (True, True)


def test_waiting_for_a_change_finds_a_late_one(session, sites):
    release = threading.Event()
    open_page(session, sites, """<script>new EventSource("/colour").onmessage = ({data}) =>
        document.body.style.background = data</script>""", **{"/colour": lambda request: (
        release.wait(30) and Response("data: #f00\n\n", type="text/event-stream"))})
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


def slow_body(request):
    yield b"#0"
    yield delayed(b"f0")(request)


GREEN_IMAGE = Response("""<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9">
    <rect width="9" height="9" fill="#0f0"/></svg>""", type="image/svg+xml")
SCRIPT = "text/javascript"
SLOW_PAGES = {
    "/slow": delayed("#0f0"),
    "/chunked": delayed(lambda request: Response(iter([b"#0f0"]))),
    "/body": lambda request: Response(slow_body(request)),
    "/image": delayed(GREEN_IMAGE),
    "/script": delayed(Response("paint()", type=SCRIPT)),
    "/style": delayed(Response("body { background: #0f0 !important }", type="text/css")),
    "/frame": delayed("<body bgcolor=#00ff00>"),
    "/worker": delayed(Response("fetch('/slow').then(() => postMessage(1))", type=SCRIPT)),
}
ADD = "document.body.insertAdjacentHTML('beforeend', `{}`)"
HANDLERS = {
    "fetch": "fetch('/slow').then((response) => response.text()).then(paint)",
    "unread body": "fetch('/slow').then(() => paint())",
    "unread chunks": "fetch('/chunked').then(() => paint())",
    "slow body": "fetch('/body').then((response) => response.text()).then(paint)",
    "xhr": """const x = new XMLHttpRequest(); x.onload = () => paint(); x.open('POST', '/slow');
        x.send('a')""",
    "progress first": "paint('#f00'); fetch('/slow').then(() => paint())",
    "chain": "fetch('/slow?a').then(() => fetch('/slow?b')).then(() => fetch('/slow?c'))"
             ".then(() => paint())",
    "chain with a pause": "fetch('/slow?a').then(() => setTimeout(() => fetch('/slow?b')"
                          ".then(() => paint()), 60))",
    "saved, then a pause": """fetch('/slow', {method: 'POST'}).then(() => {
        paint('#f00'); setTimeout(() => paint(), 500) })""",
    "debounce": "setTimeout(() => fetch('/slow').then(() => paint()), 200)",
    "label, then debounce": """event.target.innerText = 'Saving...';
        setTimeout(() => fetch('/slow').then(() => paint()), 200)""",
    "image": ADD.format(f"<img src=/image style='{FILL}'>"),
    "script": "document.head.append(Object.assign(document.createElement('script'), "
              "{src: '/script'}))",
    "style": ADD.format("<link rel=stylesheet href=/style>"),
    "frame": ADD.format(f"<iframe src=/frame style='{FILL}'></iframe>"),
    "foreign frame": ADD.format(f"<iframe src=//other.test/frame style='{FILL}'></iframe>"),
    "worker": "new Worker('/worker').onmessage = () => paint()",
    "delayed transition": "document.body.style.transition = 'background 0.1s 0.5s'; paint()",
    "new tab": "window.open('/frame')",
}


@pytest.mark.parametrize("name", HANDLERS)
def test_it_waits_for_what_a_click_started(session, sites, name):
    sites.add("other.test", SLOW_PAGES)
    open_page(session, sites, f"""<style>body {{ background: #fff }}</style><body>{PAINT}
        <button style="position: fixed; inset: 250px 500px 350px">Save</button>
        <script>onclick = (event) => {{ {HANDLERS[name]} }}</script>""", **SLOW_PAGES)
    result = session.call("click", **MIDDLE, observe=True)
    assert result["settled"] and colour(result) == GREEN


@pytest.mark.parametrize("host", ["settle.test", "other.test"])
def test_it_waits_for_what_a_click_in_a_frame_started(session, sites, host):
    pages = {**SLOW_PAGES, "/inner": f"""{PAINT}<script>
        onclick = () => {{ {HANDLERS["progress first"]} }}</script>"""}
    sites.add("other.test", pages)
    open_page(session, sites, f"<iframe src=//{host}/inner style='{FILL}'></iframe>", **pages)
    result = session.call("click", **MIDDLE, observe=True)
    assert result["settled"] and colour(result) == GREEN


def test_it_waits_for_the_tabs_icon_and_the_windows_title(session, sites):
    site = sites.add("icon.test", {"/icon": delayed(GREEN_IMAGE), "/": """
        <link rel=icon href=/icon><script>onclick = () => document.title = "Clicked"</script>"""})
    tabs = decode(session.call("navigate", url=site.url(), observe=True)["screenshot"]).crop(
        (0, 0, 300, 40))
    assert GREEN in set(tabs.getdata())
    session.call("click", **MIDDLE)
    assert session.call("windows")["items"][0]["title"] == "Clicked - Chromium"


def test_it_waits_for_the_search_that_follows_typing(session, sites):
    open_page(session, sites, f"""{PAINT}<input autofocus><script>let timer; oninput = () => {{
        clearTimeout(timer);
        timer = setTimeout(() => fetch("/slow").then(() => paint()), 500);
    }}</script>""", **SLOW_PAGES)
    assert colour(session.call("type", text="abc", observe=True)) == GREEN


def test_it_waits_until_the_page_has_all_of_a_long_text(session, sites):
    open_page(session, sites, f"""{PAINT}<textarea autofocus></textarea>
        <script>oninput = ({{target}}) => target.value.length == 3000 && paint()</script>""")
    result = session.call("type", text="Some words" * 300, observe=True)
    assert result["settled"] and colour(result) == GREEN


BACKGROUND = {
    "long poll": "(async () => { for (;;) await (await fetch('/never')).text() })()",
    "short polls": "(async () => { for (let n = 0; ; n++) await fetch('/slow?n=' + n) })()",
    "overlapping polls": "setInterval(() => fetch('/slow?t=' + Date.now()), 200)",
    "event stream": "onmousedown = () => new EventSource('/never')",
    "beacon": "onmousedown = () => navigator.sendBeacon('/never')",
    "endless image": "onload = () => new Image().src = '/never'",
}


@pytest.mark.parametrize("name", BACKGROUND)
def test_it_ignores_the_requests_that_a_page_makes_anyway(session, sites, name):
    release = threading.Event()
    site = open_page(session, sites, f"""{PAINT}<script>
        {BACKGROUND[name]}; onclick = () => fetch("/chunked").then((r) => r.text()).then(paint)
        </script>""", **SLOW_PAGES, **{"/never": lambda request: release.wait(60) and ""})
    try:
        if "polls" in name:
            site.wait_for("/slow", count=len(site.received("/slow")) + 3)
        result = session.call("click", **MIDDLE, observe=True)
    finally:
        release.set()
    assert result["settled"] and colour(result) == GREEN


def test_it_says_which_request_it_gave_up_on_and_can_wait_longer(session, sites):
    release = threading.Event()
    site = open_page(session, sites, f"""{PAINT}<script>
        onclick = () => fetch("/save?text=typed").then(() => paint())</script>""",
                     **{"/save": lambda request: release.wait(60) and "Saved"})
    awaited = [{"type": "request", "url": site.url("/save")}]
    try:
        result = session.call("anthropic", observe=True, calls=[{
            "type": "tool_use", "id": "a", "name": "computer",
            "input": {"action": "left_click", "coordinate": [640, 400]}}])
        assert (result["settled"], result["waiting_for"]) == (False, awaited)
        told = str(result["results"][0]["content"])
        assert f"has not been answered ({site.url('/save')})" in told
        assert session.call("wait", timeout_ms=300)["waiting_for"] == awaited
    finally:
        release.set()
    result = session.call("wait", timeout_ms=30000, observe=True)
    assert result["settled"] and "waiting_for" not in result and colour(result) == GREEN


def test_a_screenshot_shows_the_effect_of_the_input_before_it(session, sites):
    open_page(session, sites, f"""{PAINT}<script>let clicks = 0; onclick = () =>
        fetch("/slow").then(() => paint(++clicks % 2 ? "#0f0" : "#f00"))</script>""", **SLOW_PAGES)
    session.call("click", **MIDDLE)
    assert session.screenshot().getpixel((640, 500)) == GREEN
    _, shot = session.call("batch", calls=[
        {"method": "click", "params": MIDDLE}, {"method": "screenshot"}])["results"]
    assert decode(shot).getpixel((640, 500)) == RED and "settled" not in shot


def test_a_screenshot_can_be_had_at_once_and_says_when_it_gave_up(session, sites):
    release = threading.Event()
    site = open_page(session, sites, f"<a href=/next style='{FILL}'></a>", **{
        "/next": lambda request: release.wait(60) and "<body style='background: #0f0'>"})
    try:
        session.call("click", **MIDDLE)
        site.wait_for("/next")
        assert "settled" not in session.call("screenshot", settle=False)
        assert session.screenshot(settle="false").getpixel((640, 500)) == WHITE
        response = session.client.checked("GET", f"{session.path}/screenshot")
        assert response.headers["X-Deskbox-Settled"] == "false"
        assert "navigation" in types_of(session.call("wait", ms=0))
    finally:
        release.set()


def test_a_page_cannot_tell_that_it_is_watched(session, sites):
    site = open_page(session, sites, """<script>
        const look = () => [Object.getOwnPropertyNames(window).length, "" + fetch, "" + setTimeout];
        const before = look();
        const timer = setTimeout(() => {}), frame = requestAnimationFrame(() => {});
        let mutated = false;
        new MutationObserver(() => mutated = true)
          .observe(document, {subtree: true, attributes: true});
        onkeydown = () => {
          navigator.sendBeacon("/seen", JSON.stringify({
            same: "" + look() == "" + before, mutated,
            timers: setTimeout(() => {}) - timer,
            frames: requestAnimationFrame(() => {}) - frame}));
        };</script>""")
    session.call("click", **MIDDLE, observe=True)
    session.call("key", keys="a")
    assert site.wait_for("/seen").json == {
        "same": True, "mutated": False, "timers": 1, "frames": 1}
