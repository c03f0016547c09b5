"""The fixtures of the console's tests, which run it in real Chromium. The flows, and their checks
of the page, are in tests/node/console; each gets a server, a session and mock sites from here."""

import contextlib
import json
import subprocess
import types

import pytest
from harness.prefix_proxy import PrefixProxy
from harness.server import ROOT, serving

FLOWS = ROOT / "tests/node/console"
COLOUR = [255, 200, 0]
MARKUP = "<img src=x onerror=alert(1)>"
EMBEDDER_PORT = 8801
EMBEDDER = f"http://portal.test:{EMBEDDER_PORT}"

# One text field as large as the window, which reports what it holds.
FORM = f"""<!doctype html><meta charset=utf-8><title>Desk</title>
<textarea autofocus style="position: fixed; inset: 0; font-size: 40px;
                           background: rgb{tuple(COLOUR)}"></textarea>
<script>
  let sent = Promise.resolve();
  oninput = ({{target: {{value}}}}) =>
    (sent = sent.then(() => fetch("/input", {{method: "POST", body: value}})));
</script>"""


@pytest.fixture(scope="module")
def proxy():
    with contextlib.closing(PrefixProxy("/tools/deskbox")) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def server(tmp_path_factory, site_authority, proxy):
    """A server for each file of tests, so that the wall and the inbox hold only what a test made.
    Its pages are shorter than any that the console would like."""
    flags = ("--embed-origin", EMBEDDER, "--public-url", proxy.url,
             "--limit", "list_items=20", "--limit", "list_default_items=20")
    with serving(tmp_path_factory, site_authority, *flags) as server:
        proxy.upstream = ("127.0.0.1", int(server.url.rsplit(":", 1)[1]))
        yield server


@pytest.fixture
def site(sites):
    site = sites.add("desk.test", {
        "/": FORM,
        "/input": "",
        "/typed": lambda _: "".join(request.text for request in site.received("/input")[-1:]),
        "/blue": "<title>Blue</title><body style='background: #00f'>",
    })
    return site


@pytest.fixture
def desk(new_session, site):
    """Makes a session that shows the form."""
    def create(name="Invoices", **fields):
        session = new_session(labels={"name": name, "team": "finance"}, **fields)
        session.call("navigate", url=site.url(), observe=True)
        return session
    return create


@pytest.fixture
def flow(server, site):
    """Runs a flow, and gives what it returns."""
    people = types.SimpleNamespace(
        admin=server.admin, viewer=server.viewer, auditor=server.auditor,
        operator=server.admin.mint("operator", subject="ada"),
        colleague=server.admin.mint("operator", subject="grace"))

    def run(name, session=None, **more):
        args = {role: client.token for role, client in vars(people).items()}
        args |= {"url": server.url, "api": server.url, "site": site.url(""), "colour": COLOUR}
        if session:
            args |= {"session": session.id, "agent": session.client.token}
        done = subprocess.run(["node", FLOWS / "run.js", name], input=json.dumps(args | more),
                              text=True, stdout=subprocess.PIPE, timeout=400)
        assert done.returncode == 0, f"the flow {name} failed; its error is on stderr"
        return json.loads(done.stdout)
    return run


def recorded(server, session, **query):
    return server.admin.items(f"/v1/replays/{session.id}/events", **query)
