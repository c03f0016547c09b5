"""Screenshots, checked against scrot in the guest and against Pillow."""

import hashlib
import re

import PIL.Image
import pytest
from harness import processes
from harness.server import decode, refused, wait_until
from PIL import ImageChops, ImageStat

PAGE = """<body style="margin: 0; font: 11px sans-serif; cursor: crosshair">
<div style="height: 150px; background: linear-gradient(30deg, teal, gold, crimson)"></div>
""" + "".join(f"<p>{n}. The quick brown fox jumps over the lazy dog, {n ** 5} times."
              for n in range(400))


def distance(a, b):
    """The mean difference of a channel, out of 255."""
    assert a.size == b.size
    return max(ImageStat.Stat(ImageChops.difference(a, b)).mean)


def scrot(session):
    session.run("scrot --overwrite /tmp/scrot.png")
    return decode(session.read("/tmp/scrot.png"))


@pytest.fixture
def screen(session, sites):
    """A page that has come to rest, as a plain screenshot."""
    session.call("navigate", url=sites.add("page.test", {"/": PAGE}).url())
    session.call("click", x=900, y=500, observe=True)

    def still():
        changed = session.call("wait", until="settled")["changed"]
        picture = session.screenshot()
        return not changed and picture
    return wait_until(still)


def test_a_containers_pixels_come_through_shared_memory(server, session, screen):
    """They would come over the link instead, only slower, if the worker could not make its file."""
    maps = processes.read(processes.named(server, session, "deskbox-worker"), "smaps")
    read_kib = re.search(r"memfd:screen.*?^Rss: +(\d+)", maps, re.DOTALL | re.MULTILINE)[1]
    assert int(read_kib) * 1024 >= 4 * screen.width * screen.height


def test_it_has_the_x_servers_pixels_after_each_scroll(session, screen):
    assert screen == scrot(session)
    for notches in (1, 7, -3):
        assert session.call("scroll", x=900, y=500, dy=notches, observe=True)["changed"]
        wait_until(lambda: session.screenshot() == scrot(session))


def test_it_is_never_stale(session, screen):
    """A pointer that moves sends no frame by itself, so only the sync can bring its position."""
    with session.control() as control:
        for x in range(500, 1100, 40):
            control.call("move", x=x, y=500)
            shot = decode(control.call("screenshot", region=[x - 4, 496, 9, 9], cursor=True))
            assert shot != screen.crop((x - 4, 496, x + 5, 505))


def test_region_scale_and_zoom_come_from_native_pixels(session, screen):
    crop = screen.crop((5, 230, 325, 430))
    assert session.screenshot(region="5,230,320,200") == crop
    assert session.screenshot(region="5,230,320,200", max_edge=1000) == crop

    zoomed = decode(session.call("screenshot", region=[5, 230, 320, 200], zoom=True))
    assert distance(zoomed, crop.resize((1280, 800), PIL.Image.BICUBIC)) < 1
    small = decode(session.call("screenshot", max_edge=1024))
    assert distance(small, screen.resize((1024, 640), PIL.Image.BICUBIC)) < 0.5


def test_jpeg_quality_trades_bytes_for_fidelity(session, screen):
    rough, fine = (session.client.checked("GET", f"{session.path}/screenshot",
                                          params={"format": "jpeg", "quality": quality})
                   for quality in (20, 95))
    assert fine.headers["Content-Type"] == "image/jpeg"
    assert len(rough.content) < len(fine.content)
    assert distance(decode(fine.content), screen) < 1 < distance(decode(rough.content), screen)


def test_the_cursor_is_drawn_only_when_asked_for(session, screen):
    left, top, right, bottom = ImageChops.difference(
        session.screenshot(cursor="true"), screen).getbbox()
    assert 868 <= left < 900 < right <= 932 and 468 <= top < 500 < bottom <= 532


def test_the_replay_has_the_same_image(server, session, screen):
    response = session.client.checked(
        "GET", f"{session.path}/screenshot",
        params={"region": "700,400,333,222", "zoom": "true", "max_edge": 500, "cursor": "true"})
    seq = int(response.headers["X-Deskbox-Seq"])
    session.call("scroll", x=100, y=300, dy=5, observe=True)

    frame = server.auditor.checked("GET", f"/v1/replays/{session.id}/frame", params={"seq": seq})
    assert decode(frame.content) == decode(response.content)
    event = wait_until(lambda: [e for e in server.events(session) if e["seq"] == seq])[0]
    assert event["data"]["sha256"] == hashlib.sha256(response.content).hexdigest()


def test_a_screen_that_is_no_multiple_of_a_tile(new_session):
    session = new_session(width=1000, height=703)
    assert session.screenshot().size == (1000, 703)
    wait_until(lambda: session.screenshot() == scrot(session))


@pytest.mark.parametrize("params, saying", [
    ({"region": [1200, 0, 100, 100]}, "1280x800"),
    ({"region": [0, 0, 0, 10]}, "region"),
    ({"format": "gif"}, "format"),
    ({"quality": 50}, "jpeg"),
    ({"max_edge": 0}, "max_edge"),
])
def test_bad_options_are_named(session, params, saying):
    with refused("bad_request", saying):
        session.call("screenshot", **params)
