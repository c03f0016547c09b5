"""Bare CDP clients of /v1/connect, and of any other address."""

import itertools

import websocket

from .cdp import Cdp
from .server import WAIT_S, wait_until


class Connection(Cdp):
    def __init__(self, address):
        self.socket = websocket.create_connection(address, timeout=WAIT_S, suppress_origin=True,
                                                  http_no_proxy=["*"])
        self.ids = itertools.count(1)
        self.events = []

    def leave(self):
        """Closes in good order, as CDP libraries do."""
        self.socket.close(timeout=WAIT_S)

    def session_id(self):
        return self.call("Deskbox.getSession")["id"]

    def page(self):
        """The CDP session of its first tab."""
        target = self.pages()[0]["targetId"]
        return self.call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]

    def run(self, expression):
        answer = self.call("Runtime.evaluate", self.page(), expression=expression,
                           awaitPromise=True, userGesture=True)
        return answer["result"].get("value")

    def open(self, url):
        self.call("Page.navigate", self.page(), url=url)
        wait_until(lambda: self.run("document.readyState == 'complete' && location.href") == url)


def address_of(client, query=""):
    return f"ws{client.url[4:]}/v1/connect?token={client.token}&{query}"


def connect(client, query=""):
    return Connection(address_of(client, query))


def ended(server, session_id):
    """Waits for a session's end, and returns its record."""
    def record():
        found = server.admin.get(f"/v1/sessions/{session_id}")
        return found["state"] in ("ended", "failed") and found
    return wait_until(record)
