"""Pages that show a result as their colour, for tests that attach no CDP client."""

import time

from .server import decode

RED, GREEN, WHITE = (255, 0, 0), (0, 255, 0), (255, 255, 255)
MIDDLE = {"x": 640, "y": 400}
FILL = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0; outline: 0"


def open_page(session, sites, page, **more):
    """Shows `page` at settle.test, whose other paths are `more`, with the pointer in the middle."""
    site = sites.add("settle.test", {"/": page, **more})
    session.call("move", **MIDDLE)
    session.call("navigate", url=site.url())
    return site


def delayed(page, seconds=0.6):
    """A page of a site that is slow to answer."""
    def answer(request):
        time.sleep(seconds)
        return page(request) if callable(page) else page
    return answer


def outcome(result):
    return result["settled"], result["changed"]


def colour(result):
    return decode(result["screenshot"]).getpixel((640, 500))
