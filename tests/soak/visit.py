"""One session of the soak, from its creation to its deletion. Each step checks its effect."""

import contextlib
import hashlib
import random
import threading
import time

from harness import cdp, rfb
from harness.server import decode, wait_until
from harness.sites import Response

# A click moves the swatch on to the next colour.
COLOURS = [(255, 0, 0), (0, 160, 0), (0, 0, 255), (255, 200, 0), (0, 200, 200)]
SWATCH = (60, 400)
PAGE = f"""<!doctype html><body style="margin: 0 0 0 140px; height: 9000px">
<div id=swatch style="position: fixed; left: 0; top: 0; width: 120px; height: 100%"></div>
<input id=field autofocus style="position: fixed; right: 0" spellcheck=false>
<p>{"The quick brown fox jumps over the lazy dog. " * 20}</p>
<script>
document.title = location.search.slice(1);
let clicks = 0, notches = 0;
const paint = () => swatch.style.background = `rgb(${{{list(map(list, COLOURS))}[clicks % 5]}})`;
paint();
swatch.onmousedown = (event) => {{ event.preventDefault(); field.focus(); clicks++; paint(); }};
onwheel = () => notches++;
</script>"""
PAGES = {
    "/": PAGE,
    "/echo": lambda request: request.body,
    "/file": lambda request: Response(request.query["text"], attachment="report.txt"),
}


def policy(tunnelled, inspected):
    return {"egress": {"rules": [{"action": "allow", "host": tunnelled.name},
                                 {"action": "allow", "host": inspected.name, "inspect": True}]}}


class Watcher(threading.Thread):
    """A live viewer, which takes up to five updates a second until the session ends."""

    def __init__(self, client, session):
        super().__init__(daemon=True)
        self.viewer = rfb.Viewer(client, session)
        self.updates, self.stopped_by = 0, None
        self.start()

    def run(self):
        with self.viewer:
            try:
                while True:
                    self.viewer.ask()
                    self.updates += self.viewer.read()
                    time.sleep(0.2)
            except Exception as error:
                self.stopped_by = error

    def shows(self, colour):
        assert not self.stopped_by, f"the viewer was cut off: {self.stopped_by!r}"
        return self.viewer.picture.getpixel(SWATCH) == colour


class Visit(contextlib.ExitStack):
    """`calls` counts what it has asked of the session, over HTTP, the control socket and CDP."""

    def __init__(self, server, admin, sites, seed):
        super().__init__()
        self.server, self.admin, self.sites = server, admin, sites
        self.random = random.Random(seed)
        self.calls = self.clicks = self.commands = 0

    def begin(self):
        self.session = self.admin.create(policy=policy(*self.sites))
        self.callback(self.admin.delete, self.session.path)
        self.callback(self.session.client.http.close)
        self.watcher = Watcher(self.server.viewer, self.session)
        self.control = self.enter_context(self.session.control())
        self.page = self.enter_context(cdp.showing(self.session))
        self.navigate()

    def end(self):
        self.watch()
        assert self.admin.delete(self.session.path)["end_reason"] == "deleted"
        self.watcher.join(30)
        assert not self.watcher.is_alive(), "the viewer outlived its session"
        replay = f"/v1/replays/{self.session.id}"
        assert self.admin.get(f"{replay}/verify")["verdict"] == "intact"
        results = self.admin.items(f"{replay}/events", type="result", limit=1000)
        assert sum(event["data"]["method"] == "exec" for event in results) == self.commands

    def step(self):
        self.random.choices(list(MIX), list(MIX.values()))[0](self)
        self.control.events.clear()

    def call(self, method, **params):
        self.calls += 1
        self.commands += method == "exec"
        return self.random.choice([self.session, self.control]).call(method, **params)

    def evaluate(self, expression):
        self.calls += 1
        return self.page.evaluate(expression)

    def expect(self, expression, value):
        wait_until(lambda: self.evaluate(expression) == value)

    def word(self):
        return f"{self.random.getrandbits(40):x}"

    def url(self, path):
        return self.random.choice(self.sites).url(path, self.random.choice(["http", "https"]))

    def colour(self):
        return COLOURS[self.clicks % len(COLOURS)]

    def navigate(self):
        title = self.word()
        assert self.call("navigate", url=self.url(f"/?{title}"), observe=True)["title"] == title
        self.title, self.clicks = title, 0
        self.look()
        self.click()

    def point(self):
        place = {"x": self.random.randrange(200, 1200), "y": self.random.randrange(300, 700)}
        self.call("move", **place)
        assert place.items() <= self.call("cursor").items()

    def click(self):
        self.call("click", x=SWATCH[0], y=SWATCH[1] + 100)
        self.clicks += 1
        self.expect("clicks", self.clicks)

    def type(self):
        text = self.word()
        self.call("key", keys="ctrl+a")
        self.call("type", text=text)
        self.expect("field.value", text)

    def scroll(self):
        before = self.evaluate("notches")
        self.call("scroll", x=600, y=500, dy=1)
        self.expect("notches", before + 1)

    def look(self):
        format = self.random.choice(["png", "jpeg"])

        def shows_the_swatch():
            pixel = decode(self.call("screenshot", format=format)).getpixel(SWATCH)
            return all(abs(seen - due) < 12 for seen, due in zip(pixel, self.colour()))
        wait_until(shows_the_swatch)

    def watch(self):
        wait_until(lambda: self.watcher.shows(self.colour()))

    def inspect(self):
        assert self.call("page")["title"] == self.evaluate("document.title") == self.title
        assert any(self.title in window["title"] for window in self.call("windows")["items"])

    def clipboard(self):
        text = self.word()
        self.call("clipboard_set", text=text)
        assert self.call("clipboard_get")["text"] == text

    def command(self):
        text = self.word()
        assert self.call("exec", argv=["cat"], stdin=text)["stdout"] == text

    def fetch(self):
        text = self.word()
        result = self.call("exec", argv=["curl", "-sS", "-d", text, self.url("/echo")])
        assert result["stdout"] == text, result
        self.control.event("call", method="exec")

    def files(self):
        data = self.random.randbytes(self.random.randrange(1, 100_000))
        self.calls += 2
        self.session.write("/home/user/soak", data)
        assert self.session.read("/home/user/soak") == data

    def download(self):
        text = self.word()
        self.call("navigate", url=self.url(f"/file?text={text}"))
        download = self.call("wait", until="download")["download"]
        assert download["sha256"] == hashlib.sha256(text.encode()).hexdigest()


# How often each step comes, in a thousand.
MIX = {Visit.point: 330, Visit.look: 140, Visit.inspect: 120, Visit.command: 100, Visit.files: 90,
       Visit.click: 80, Visit.clipboard: 60, Visit.type: 30, Visit.watch: 20, Visit.scroll: 10,
       Visit.fetch: 10, Visit.navigate: 7, Visit.download: 3}
