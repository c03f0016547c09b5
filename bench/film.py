"""Keeps what a session's screen showed when, by watching its live view, and when it last had input.
It knows nothing of settling, and so can judge it."""

import contextlib
import threading
import time
from typing import Any

import numpy
import PIL.ImageChops
import websocket
from harness import rfb

CARET_WIDTH = 2
FAINT = 12  # of 255: Chromium smooths an edge a little differently when it draws it again
INPUTS = {"click", "move", "drag", "scroll", "type", "key"}


def differs(one: Any, other: Any) -> bool:
    """Visibly, and by more than carets, which are thin bars: one may have gone, and one come."""
    difference = PIL.ImageChops.difference(one, other)
    box = difference.getbbox()
    if not box:
        return False
    visible = numpy.asarray(difference.crop(box)) > FAINT
    return int(visible.any(axis=(0, 2)).sum()) > 2 * CARET_WIDTH


class Film(contextlib.ExitStack):
    """Times are by time.monotonic()."""

    def __init__(self, session: Any) -> None:
        super().__init__()
        self.acted = 0.0
        self.viewer = rfb.Viewer(session.client, session)
        self.viewer.ask(incremental=False)
        self.viewer.read()
        self.frames = [(time.monotonic(), self.viewer.picture.copy())]
        self.control = session.control()
        for socket, follow in (self.viewer.socket, self.watch), (self.control.socket, self.listen):
            thread = threading.Thread(target=self.until_closed, args=(follow,))
            thread.start()
            self.callback(socket.shutdown)
            self.callback(thread.join)
            self.callback(socket.abort)

    @staticmethod
    def until_closed(follow: Any) -> None:
        with contextlib.suppress(OSError, websocket.WebSocketException):
            while True:
                follow()

    def watch(self) -> None:
        self.viewer.ask()
        while not self.viewer.read():
            pass
        if differs(self.viewer.picture, self.frames[-1][1]):
            self.frames.append((self.viewer.began, self.viewer.picture.copy()))

    def listen(self) -> None:
        if self.control.event("result")["data"]["method"] in INPUTS:
            self.acted = time.monotonic()

    def rewind(self) -> None:
        """Forgets all but the present frame."""
        del self.frames[:-1]

    def at(self, moment: float) -> Any:
        return next((picture for when, picture in self.frames[::-1] if when <= moment),
                    self.frames[0][1])

    def last_paint(self, before: float) -> float:
        return max((when for when, _ in self.frames if when <= before), default=0.0)
