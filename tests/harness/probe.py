"""Sees what input does: a page that notes its events, and the desktop's own programs.

    with Page(session, sites) as page:
        page.call("click", **page.at("pad"))
        page.expect_events("mousedown", ["0"])
"""

import contextlib
import itertools
import json
import time

from .server import WAIT_S, wait_until

HTML = """<!doctype html><meta charset=utf-8><title>Probe</title>
<style>
  body { margin: 0 }
  body > * { position: fixed; box-sizing: border-box; width: 280px; height: 120px }
</style>
<textarea id=area spellcheck=false style="left: 20px; top: 20px"></textarea>
<input id=password type=password style="left: 320px; top: 20px">
<div id=pad style="left: 620px; top: 20px; background: #0f0"></div>
<div id=source draggable=true style="left: 20px; top: 200px; background: #f00">Parcel</div>
<div id=target style="left: 320px; top: 200px; background: #00f"></div>
<div id=pane style="left: 620px; top: 200px; overflow: scroll">
  <div style="width: 9000px; height: 9000px"></div></div>
<button id=go style="left: 20px; top: 380px">Send it</button>
<script>
  var events = [], dropped = null, pasted = null, pointer = null;
  for (const type of ["keydown", "keyup", "mousedown", "mouseup", "dblclick", "wheel"])
    addEventListener(type, event => {
      const held = ["ctrl", "alt", "shift"].filter(name => event[name + "Key"]);
      events.push([type, [...held, event.key ?? event.button].join("+")]);
    });
  addEventListener("mousemove", event => pointer = [event.screenX, event.screenY]);
  pad.oncontextmenu = pad.onmouseup = pad.onmousedown = pad.onwheel = () => false;
  target.ondragover = () => false;
  source.ondragstart = event => event.dataTransfer.setData("text/plain", "parcel");
  target.ondrop = event => { dropped = event.dataTransfer.getData("text/plain"); return false; };
  password.onpaste = event => { pasted = event.clipboardData.getData("text"); return false; };
</script>
"""


def expect(read, expected, timeout=30):
    """Waits for `read()` to give `expected`, and shows the difference if it never does."""
    deadline = time.monotonic() + timeout
    while (value := read()) != expected and time.monotonic() < deadline:
        time.sleep(0.02)
    assert value == expected, f"expected {expected!a:.2000}, got {value!a:.2000}"


class Page(contextlib.AbstractContextManager):
    """HTML in a session's browser. Input goes through the API, and CDP only looks."""

    def __init__(self, session, sites):
        self.session, self.call = session, session.call
        self.site = sites.add("probe.test", {"/": HTML, "/other": "<title>Other</title>"})
        self.call("navigate", url=self.site.url("/"), observe=True)
        self.socket, self.ids = session.client.socket(f"{session.path}/cdp"), itertools.count(1)
        tab = next(target for target in self._send("Target.getTargets")["targetInfos"]
                   if target["url"] == self.site.url("/"))
        self.tab = self._send("Target.attachToTarget", targetId=tab["targetId"], flatten=True)

    def __exit__(self, *error):
        self.socket.close()

    def _send(self, method, route=None, **params):
        number = next(self.ids)
        self.socket.send(json.dumps({"id": number, "method": method, "params": params,
                                     **(route or {})}))
        while (answer := json.loads(self.socket.recv())).get("id") != number:
            pass
        return answer["result"]

    def evaluate(self, expression):
        answer = self._send("Runtime.evaluate", self.tab, expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def expect(self, expression, expected):
        expect(lambda: self.evaluate(expression), expected)

    def expect_events(self, type, expected):
        """Waits until these, such as "ctrl+a" or "shift+0", are all of that type so far."""
        self.expect(f"events.filter(each => each[0] == '{type}').map(each => each[1])", expected)

    def at(self, name):
        """{x, y} on the screen of an element's centre."""
        return self.evaluate(f"""(box => ({{
            x: screenX + (outerWidth - innerWidth) / 2 + box.x + box.width / 2 | 0,
            y: screenY + outerHeight - innerHeight + box.y + box.height / 2 | 0,
        }}))({name}.getBoundingClientRect())""")

    def pair(self, name):
        return list(self.at(name).values())


def focused(session):
    return next((item for item in session.call("windows")["items"] if item["focused"]), {})


@contextlib.contextmanager
def program(session, *argv):
    """Runs a desktop program, and gives its window once that has the focus."""
    def window():
        item = focused(session)
        return item.get("class", "").lower() == argv[0] and item

    process = session.call("exec", argv=argv, background=True)["process"]
    try:
        yield wait_until(window, 5 * WAIT_S)
    finally:
        session.call("process", process=process, action="kill")
        wait_until(lambda: focused(session) and not window())
