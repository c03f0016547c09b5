"""The live view, through a raw RFB client."""

import contextlib

import pytest
from harness import rfb
from harness.server import close_reason, wait_until

# It logs the keys and clicks that reach it, and a key turns it that key's colour.
PAGE = """<body style="margin: 0; background: #00f"><script>
let log = "";
const note = (what) => fetch("/log", {method: "POST", body: log += what});
onmousedown = () => note("*");
onkeydown = ({key}) => {
  document.body.style.background = {r: "#f00", g: "#0f0"}[key] ?? "";
  note(key);
};
</script>"""
RED, GREEN, BLUE = (255, 0, 0), (0, 255, 0), (0, 0, 255)
MIDDLE = (640, 400)


def showing(colour):
    return lambda picture: picture.getpixel(MIDDLE) == colour


def pointer_at(session):
    result = session.call("cursor")
    return result["x"], result["y"]


def await_log(site, last):
    def logs():
        return [r.text for r in site.requests if r.path == "/log" and r.text.endswith(last)]
    return wait_until(logs)[0]


def open_page(session, sites):
    site = sites.add("view.test", {"/": PAGE, "/log": ""})
    session.call("navigate", url=site.url())
    session.call("wait", until="settled")
    session.call("click", x=100, y=500)
    await_log(site, "*")
    return site


@pytest.fixture
def site(session, sites):
    return open_page(session, sites)


@contextlib.contextmanager
def takeover(server, session, **params):
    session.using(server.operator).call("takeover", **params)
    try:
        yield
    finally:
        session.using(server.operator).call("handback")


def test_a_viewer_sees_what_the_agent_sees(server, session, site):
    with rfb.Viewer(server.viewer, session) as viewer:
        viewer.until(showing(BLUE))
        session.call("key", keys="r", observe=True)
        viewer.until(showing(RED))

        def same():
            viewer.ask(incremental=False)
            viewer.read()
            return viewer.picture == session.screenshot()
        wait_until(same)


@pytest.mark.parametrize("role", ["viewer", "operator"])
def test_without_control_a_viewer_changes_nothing(server, session, site, role):
    session.call("clipboard_set", text="the agent's")
    meddling = (rfb.key(ord("r")) + rfb.click(900, 600) + rfb.latin1_clipboard("old") +
                rfb.utf8_clipboard("new") + rfb.resize(800, 600) + rfb.pointer(5, 5, 1))
    with rfb.Viewer(server.viewer, session) as bystander, \
            rfb.Viewer(getattr(server, role), session, shared=False) as meddler:
        for piece in (None, 1, 5):
            meddler.send(meddling, piece)
        meddler.fence()

        session.call("key", keys="g")
        assert await_log(site, "g") == "*g"
        assert pointer_at(session) == (100, 500)
        assert session.call("clipboard_get")["text"] == "the agent's"
        bystander.until(showing(GREEN))
        assert bystander.picture.size == session.screenshot().size == (1280, 800)


def test_the_controller_acts_while_a_viewer_holds_a_button(server, session, site):
    with rfb.Viewer(server.viewer, session) as viewer, \
            rfb.Viewer(server.operator, session) as person, takeover(server, session):
        viewer.send(rfb.pointer(5, 500, 1) + rfb.key(ord("r")))
        viewer.fence()
        person.send(rfb.click(900, 600) + rfb.utf8_clipboard("Grüße, 世界") + rfb.key(ord("g")), 3)
        assert await_log(site, "g") == "**g"
    assert pointer_at(session) == (900, 600)
    assert session.call("clipboard_get")["text"] == "Grüße, 世界"


def test_what_is_copied_goes_to_the_controller_alone(server, session, sites):
    session.call("navigate", url=sites.add("copy.test", {"/": "<span>Tschüß, 世界</span>"}).url())
    session.call("click", x=100, y=500, observe=True)
    control = rfb.key(0xffe3)
    with rfb.Viewer(server.viewer, session) as viewer, \
            rfb.Viewer(server.operator, session) as person, takeover(server, session):
        person.send(control[:8] + rfb.key(ord("a")) + rfb.key(ord("c")) + control[8:])
        while person.clipboard != "Tschüß, 世界":
            person.read()
        viewer.fence()
        assert viewer.clipboard is None


def test_a_private_takeover_is_black_to_the_others(server, session, site):
    with rfb.Viewer(server.viewer, session) as viewer, \
            rfb.Viewer(server.operator, session) as person:
        viewer.until(showing(BLUE))
        with takeover(server, session, private=True):
            person.send(rfb.key(ord("r")))
            person.until(showing(RED))
            with rfb.Viewer(server.viewer, session) as latecomer:
                for other in (viewer, latecomer):
                    other.picture.paste(GREEN, (0, 0, 1280, 800))
                    other.ask(incremental=False)
                    while not other.read():
                        pass
                    assert other.picture.getbbox() is None
        viewer.until(showing(RED))


def test_sixteen_watch_and_a_stalled_one_holds_up_nobody(server, new_session, sites):
    session = new_session(width=800, height=600)
    open_page(session, sites)
    with contextlib.ExitStack() as stack:
        stalled, *others = (stack.enter_context(rfb.Viewer(server.viewer, session))
                            for _ in range(16))

        # Between another viewer's turns it is sent a whole screen, until every buffer is full.
        for _ in range(30):
            stalled.ask(incremental=False)
            others[0].fence()
        for name, colour in (("r", RED), ("g", GREEN)):
            session.call("key", keys=name)
            for viewer in others:
                viewer.until(showing(colour))
        stalled.until(showing(GREEN))


def test_a_malformed_message_ends_only_that_viewer(server, session, site):
    with rfb.Viewer(server.viewer, session) as good, rfb.Viewer(server.viewer, session) as bad:
        bad.send(b"\x07")
        assert "message type 7" in close_reason(bad.socket)[1]
        good.until(showing(BLUE))
