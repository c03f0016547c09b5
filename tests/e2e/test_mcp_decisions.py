"""A chat's user is told where to decide what waits, and the model has no way to decide it."""

import json

import pytest
from harness.mcp import Http, Official, Stateless, entry, links_in, messages_in, status_in, text_of
from harness.server import wait_until
from harness.sites import Response

CSV = "item,amount\nquarantined-row,7\n"
OPENS_LINKS = {"elicitation": {"url": {}}}


@pytest.fixture(scope="module")
def desk(server):
    rules = [{"action": "allow", "host": host} for host in ("files.test", "page.test")]
    session = server.admin.create(
        policy={"confirm": ["exec"], "egress": {"default": "ask", "rules": rules}})
    yield session
    server.admin.delete(session.path)


def link_of(server, approval):
    return f"{server.url}/console/#approval={approval['id']}&session={approval['session']}"


@pytest.mark.parametrize("transport, mode", [
    ("http", "auto"), ("stdio", "auto"),
    pytest.param("stdio", "legacy", marks=pytest.mark.slow),
    pytest.param("http", "legacy", marks=pytest.mark.slow)])
def test_the_official_client_is_asked_to_open_the_approval(server, desk, transport, mode):
    with Official(entry(transport, server.url, desk.client.token), mode, True) as client:
        client.begin("exec", command=f"echo ran >>{transport}{mode}; cat {transport}{mode}")
        asked = client.next("elicitation")
        # The client has accepted, which decides nothing and asks nothing anew.
        while "waits for a person" not in (progress := client.next("progress").get("message", "")):
            pass
        approval, = server.pending(desk)
        assert asked["url"] == link_of(server, approval) and asked["url"] in progress
        server.decide(approval, "allow")
        assert json.loads(text_of(client.next("result")).split("\n")[-1])["stdout"] == "ran\n"
        assert sum("elicitation" in event for event in client.seen) == 1


def test_a_stateless_client_gets_its_result_once_however_late_it_comes_back(server, desk):
    peer = Stateless(desk.client, OPENS_LINKS)
    call = {"name": "exec", "arguments": {"command": "echo ran >>late"}}
    asked = peer.ask("tools/call", **call)["result"]
    assert asked["resultType"] == "input_required"
    server.decide(server.pending(desk)[0], "allow")
    wait_until(lambda: "late" in desk.read(".").decode())

    back = {**call, "requestState": asked["requestState"],
            "inputResponses": {"console": {"action": "decline"}}}
    assert not peer.ask("tools/call", **back)["result"]["isError"]
    assert "may have been performed" in text_of(peer.ask("tools/call", **back)["result"])
    assert desk.read("late") == b"ran\n"


def test_a_page_that_waits_has_its_link_in_the_progress(server, desk, sites):
    peer = Http(desk.client)
    url = sites.add("first.test", {"/": "<title>Let in</title>"}).url()
    loading = messages_in(peer.begin(peer.message(
        "tools/call", name="navigate", arguments={"url": url, "observe": False},
        _meta={"progressToken": 1})))
    status = status_in(loading)
    approval, = server.pending(desk)
    assert '"first.test"' in status and links_in(status, "approval") == [link_of(server, approval)]
    server.decide(approval, "allow", remember="session")
    assert '"title":"Let in"' in text_of(list(loading)[-1]["result"])


def test_a_request_in_the_background_is_told_of_once(server, desk, sites):
    peer, site = Http(desk.client), sites.add("asked.test", {"/": ""})
    page = f"<script>onload = () => fetch('{site.url()}')</script>"
    desk.call("navigate", url=sites.add("page.test", {"/": page}).url())
    approval, = server.pending(desk)
    told = wait_until(lambda: links_in(peer.text("wait", ms=0, observe=False), "approval"))
    assert told == [link_of(server, approval)]
    assert not links_in(peer.text("wait", ms=0, observe=False), "approval")
    waited = peer.text("wait", until="decided", timeout_ms=1, observe=False)
    assert links_in(waited, "approval") and '"timed_out":true' in waited

    server.decide(approval, "allow", remember="session")
    assert not peer.json("wait", until="decided", observe=False)["timed_out"]
    site.wait_for("/")
    assert "not both" in text_of(peer.call("wait", until="decided", ms=5))


def test_a_held_file_reaches_no_model_until_a_person_releases_it(server, desk, sites):
    site = sites.add("files.test", {"/": "<title>Files</title>", "/a.csv": Response(
        CSV.encode(), type="text/csv", attachment="a.csv")})
    peer = Http(server.admin, session=desk.id)
    told = peer.text("navigate", url=site.url("/a.csv"), observe=False)
    told += peer.text("wait", until="download", observe=False)
    held, = server.admin.items(f"{desk.path}/downloads")
    link = f"{server.url}/console/#download={held['id']}&session={desk.id}"
    assert links_in(told, "download") == [link]

    # This token could release the file over the API, and has no tool for that.
    for name in ("download_release", "download_content", "approval_decide", "takeover", "batch"):
        assert "no tool" in peer.ask("tools/call", name=name, arguments={})["error"]["message"]
    listed = peer.text("downloads")
    assert "- held: a.csv" in listed and link in listed
    for tool in ("read_file", "share_file"):
        assert "not_found" in text_of(peer.call(tool, path="Downloads/a.csv"))
    assert "quarantined-row" not in told + listed and "token" not in told + listed
    assert "ERR_CONNECTION_REFUSED" in text_of(peer.call("navigate", url=link, observe=False))

    waiting = messages_in(peer.begin(peer.message(
        "tools/call", name="wait", arguments={"until": "decided"}, _meta={"progressToken": 1})))
    assert link in status_in(waiting)
    server.operator.post(f"{desk.path}/downloads/{held['id']}/release")
    assert "now at /home/user/Downloads/a.csv" in text_of(list(waiting)[-1]["result"])
    assert peer.text("read_file", path="Downloads/a.csv") == CSV
