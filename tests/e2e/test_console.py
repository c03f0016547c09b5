"""The console in real Chromium. The flows, and their checks of the page, are in tests/node/console;
here each gets a server, a session and mock sites, and its effects on them are checked."""

import contextlib
import hashlib
import json
import subprocess
import types

import pytest
from conftest import serving
from harness.prefix_proxy import PrefixProxy
from harness.server import ROOT
from harness.sites import Response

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
    """A server of this file's own, so that the wall and the inbox hold only what a test made.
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


def test_what_needs_no_browser():
    subprocess.run(["node", "--test", *FLOWS.glob("*.test.js")], check=True, timeout=60)


def test_sign_in_by_token_or_link(flow):
    flow("signIn")


def test_wall_starts_shows_and_ends_a_session(flow, server):
    session = server.admin.get(f"/v1/sessions/{flow('wall')}")
    assert (session["state"], session["labels"]) == ("ended", {"name": "Quarterly report"})


def test_pause_extend_and_reset(flow, desk):
    session = desk()
    session.run("touch before")
    flow("pauseExtendReset", session)
    assert "before" not in session.run("ls")


def test_profiles(flow, server):
    session = server.admin.get(f"/v1/sessions/{flow('profiles')}")
    assert (session["size"], session["locale"], session["profile_save"]["saved"]) == (
        "small", "sv-SE", True)
    assert server.admin.items("/v1/profiles") == []


@pytest.mark.slow
def test_snapshot_and_fork_emulated(flow, desk, vm_server):
    session = desk(isolation="emulated")
    flow("snapshotAndFork", session, url=vm_server.url, api=vm_server.url,
         admin=vm_server.admin.token)
    assert vm_server.admin.items("/v1/snapshots", session=session.id) == []


def test_a_missing_node_is_announced(flow):
    flow("missingNodes")


def test_viewer_sees_the_pointer_and_the_feed(flow, desk, sites):
    blocked = sites.add("blocked.test", {"/": "Hello"})
    session = desk(policy={"egress": {"rules": [{"action": "allow", "host": "desk.test"}]}})
    flow("feed", session, blocked=blocked.url())


def test_markup_from_a_guest_stays_text(flow, desk, site):
    site.pages["/hostile"] = f"<title>{MARKUP}</title>"
    site.pages["/hostile.bin"] = Response(b"\0\1", type="application/zip", attachment=MARKUP)
    rules = [{"action": "allow", "host": "desk.test", "inspect": True}]
    flow("hostileText", desk(name=MARKUP, policy={"egress": {"rules": rules}}), markup=MARKUP)


def test_takeover_answers_a_call_for_help(flow, desk, server):
    session = desk()
    assert flow("answerHelp", session) == {"subject": "grace", "note": "The code is in"}
    assert recorded(server, session, type="control.input")[0]["actor"]["subject"] == "ada"
    assert "Hunter2" not in json.dumps(recorded(server, session))


def test_clipboard_upload_and_terminal(flow, desk, server):
    session = desk()
    flow("tools", session)
    assert session.read("/home/user/Uploads/Q3 résumé+&.txt") == b"uploaded"
    rows, columns = map(int, session.read("/home/user/size").split())
    assert rows < 24 and columns > 80, "the shell has the drawer's size"
    assert "Grüße" not in json.dumps(recorded(server, session), ensure_ascii=False)


def test_private_takeover_hides_the_screen(flow, desk):
    flow("privateTakeover", desk())


def test_approvals(flow, desk, site, sites):
    site.pages["/pay"] = "paid"
    other = sites.add("other.test", {"/": "other"})
    session = desk(policy={"egress": {"rules": [
        {"action": "ask", "host": "desk.test", "methods": ["POST"], "path": "/pay"},
        {"action": "allow", "host": "desk.test"},
        {"action": "ask", "host": "other.test"},
    ]}})
    flow("approvals", session, other=other.url())
    assert [request.form for request in site.received("/pay")] == [{"amount": "10"}]
    assert len(other.received()) == 2


def test_downloads(flow, desk, site):
    site.pages["/report.csv"] = Response("a,b\n1,2\n", type="text/csv", attachment="report.csv")
    site.pages["/setup.sh"] = Response("#!/bin/sh\n", type="text/x-sh", attachment="setup.sh")
    session = desk()
    flow("downloads", session)
    assert session.run("cd ~/Downloads; ls; cat *") == "report.csv\na,b\n1,2\n"


def test_a_warning_and_a_download_that_outlasts_its_session(flow, desk, site, server):
    site.pages["/kept.sh"] = Response("#!/bin/sh\n", attachment="kept.sh")
    session = desk()
    session.call("navigate", url=site.url("/kept.sh"))
    session.call("wait", until="download")
    flow("keptDownloads", session)
    assert [each["state"] for each in session.using(server.admin).downloads()] == ["rejected"]


def test_share_links_and_the_embedded_view(flow, desk, sites):
    # They are on loopback, since Chromium does not let a public page frame a local server.
    def embedder(name, port):
        return sites.add(name, {"/": "<iframe width=900 height=600></iframe>"},
                         address="127.0.0.1", http_port=port, https_port=0).url()
    flow("share", desk(), listed=embedder("portal.test", EMBEDDER_PORT),
         unlisted=embedder("stranger.test", 0))


def test_under_a_path_prefix_and_through_an_outage(flow, desk, site, proxy):
    site.pages["/cut"] = lambda request: proxy.set_down("on" in request.query)
    flow("behindProxy", desk(), url=proxy.url, cut=site.url("/cut"))
    assert all(target.startswith("/tools/deskbox/") for target in proxy.log)
    assert any("/vnc?ticket=" in target for target in proxy.log)
    assert not any("token=" in target for target in proxy.log)


def test_search_play_and_keep_a_replay(flow, desk, server):
    session = desk()
    session.call("clipboard_set", text="quokka")
    session.call("clipboard_get")
    session.write("/home/user/note", b"hello")
    session.read("/home/user/note")
    session.client.delete(f"{session.path}/files", path="/home/user/note")
    flow("player", session)
    read, = [event for event in recorded(server, session, type="result")
             if event["data"]["method"] == "clipboard_get"]
    flow("keeping", session, sha256=hashlib.sha256(b"hello").hexdigest())
    assert server.admin.get(f"/v1/replays/{session.id}")["hold"]
    hit, typed = [event for event in recorded(server, session) if event.get("erased")]
    assert (hit["seq"], typed["type"]) == (read["seq"], "call")

    path, = [each for each in server.data.rglob(f"{session.id}*") if each.is_file()]
    with path.open("r+b") as file:
        file.seek(path.stat().st_size - 1000)
        flipped = bytes([file.read(1)[0] ^ 1])
        file.seek(-1, 1)
        file.write(flipped)
    flow("altered", session)
