"""`resize`: the screen, the windows, the live view and the replay all take the new size."""

import subprocess

import pytest
from harness import rfb
from harness.server import VM, decode, refused

BLUE, GREEN = (0, 0, 255), (0, 255, 0)
PAGE = """<body style="background: blue"><button onclick="document.body.style.background = 'lime'"
    style="position: fixed; right: 0; bottom: 0; width: 40px; height: 40px"></button>"""


def size_of(described):
    return described["width"], described["height"]


def x_size(session):
    return session.run("xdotool getdisplaygeometry").split()


def browser_of(session):
    return next(item for item in session.call("windows")["items"] if item["class"] == "chromium")


def test_everything_follows(server, new_session, sites):
    session = new_session()
    session.call("navigate", url=sites.add("resize.test", {"/": PAGE}).url())
    with rfb.Viewer(server.operator, session) as viewer:
        session.call("resize", width=1501, height=903)
        # The button is in the page's corner only once the panel and the browser have followed.
        session.call("click", x=1490, y=850)
        shot = session.call("screenshot")
        assert decode(shot).size == (1501, 903) and decode(shot).getpixel((1400, 800)) == GREEN
        viewer.until(lambda seen: seen.size == (1501, 903) and seen.getpixel((1400, 800)) == GREEN)

    session.call("resize", width=800, height=600)
    assert x_size(session) == ["800", "600"] and size_of(session.describe()) == (800, 600)
    assert browser_of(session)["rect"][2] == 800
    with refused("bad_request", "800x600"):
        session.call("click", x=900, y=100)
    with refused("bad_request", "width"):
        session.call("resize", width=100, height=600)

    replay = f"/v1/replays/{session.id}"
    assert [size_of(event["data"]) for event in server.events(session, "session.resized")] == [
        (1501, 903), (800, 600)]
    frame = server.auditor.checked("GET", f"{replay}/frame", params={"seq": shot["seq"]})
    assert decode(frame.content) == decode(shot)


@pytest.mark.slow
def test_a_video_is_as_large_as_the_screen_ever_was(server, new_session, sites):
    session = new_session()
    session.call("navigate", url=sites.add("resize.test", {"/": PAGE}).url())
    for width, height in (1501, 903), (800, 600):
        session.call("resize", width=width, height=height)
        session.call("wait", ms=200, observe=True)
    video = server.auditor.checked("GET", f"/v1/replays/{session.id}/export?format=mp4").content
    last = decode(subprocess.check_output(
        "ffmpeg -v error -i - -vf reverse -frames:v 1 -c:v png -f image2 -".split(), input=video))
    assert last.size == (1502, 904)
    assert last.getpixel((700, 400))[2] > 200 > 20 > last.getpixel((900, 400))[2]


@pytest.mark.slow
def test_it_needs_no_maximised_browser_and_a_reset_undoes_it(new_session):
    session = new_session()
    session.run(f"xdotool windowminimize --sync {browser_of(session)['id']}")
    session.call("resize", width=1024, height=768)
    session.call("pause")
    session.call("resume")
    assert x_size(session) == ["1024", "768"]
    session.call("reset")
    assert session.screenshot().size == size_of(session.describe()) == (1280, 800)


@pytest.mark.slow
@pytest.mark.vm
def test_a_copy_and_a_session_from_the_disk_keep_the_size(start_server):
    server = start_server("--isolation", VM)
    session = server.admin.create()
    session.call("resize", width=1024, height=768)
    snapshot = session.call("snapshot")
    session.call("pause", disk=True)
    session.call("resume")
    assert x_size(session) == ["1024", "768"]
    server.admin.delete(session.path)
    copy = server.admin.create(snapshot=snapshot["id"])
    assert copy.screenshot().size == size_of(copy.describe()) == (1024, 768)
