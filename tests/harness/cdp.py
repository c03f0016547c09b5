"""CDP clients of a session: a bare one, and the real ones of tests/node/cdp_clients.mjs."""

import contextlib
import itertools
import json
import subprocess

from .server import PATIENCE, ROOT, ApiError, wait_until


class CdpError(Exception):
    pass


class Cdp(contextlib.AbstractContextManager):
    def __init__(self, session, route="cdp"):
        self.socket = session.client.socket(f"{session.path}/{route}")
        self.ids = itertools.count(1)
        self.events = []

    def __exit__(self, *error):
        self.socket.shutdown()

    def call(self, method, session=None, /, **params):
        number = next(self.ids)
        self.socket.send(
            json.dumps({"id": number, "method": method, "params": params, "sessionId": session}))
        while (message := json.loads(self.socket.recv())).get("id") != number:
            self.events.append(message)
        if "error" in message:
            raise CdpError(message["error"]["message"])
        return message["result"]

    def pages(self):
        targets = self.call("Target.getTargets")["targetInfos"]
        return [target for target in targets if target["type"] == "page"]

    def evaluate(self, expression):
        """For a client of one page."""
        return self.call("Runtime.evaluate", expression=expression)["result"].get("value")


def tabs_of(session):
    """None if the browser was too slow to tell, on a machine where that is to be expected."""
    try:
        return session.client.get(f"{session.path}/cdp/json/list")
    except ApiError as error:
        if PATIENCE == 1 or error.code != "timeout":
            raise


def showing(session):
    """A client of the tab that is showing."""
    first = wait_until(lambda: tabs_of(session))[0]
    return Cdp(session, f"cdp/page/{first['id']}")


def run_clients(scenario, session, site):
    script = ROOT / "tests/node/cdp_clients.mjs"
    done = subprocess.run(["node", script, scenario, session.info["cdp_url"], site.url()],
                          capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def click(session, name):
    """Clicks what the accessibility list calls `name`, and returns that item."""
    item = next(item for item in session.call("accessibility")["items"] if item["name"] == name)
    x, y, width, height = item["rect"]
    session.call("click", x=x + width // 2, y=y + height // 2, observe=True)
    return item
