"""Browserbase's API, over plain HTTP. tests/agents drives it with Browserbase's own SDK."""

import hashlib
import json
import random
import re

import pytest
from harness.browserbase import Browserbase, extension_zip
from harness.connect import Connection, ended
from harness.server import Client, close_reason, refused, wait_until
from harness.sites import Response

REPORT = b"item,amount\n" + b"tea,3\n" * 600_000
SCRIPT = b"#!/bin/sh\necho harmless\n"


@pytest.fixture(scope="module")
def agent(server):
    server.admin.put("/v1/policies/bb", {**server.admin.get("/v1/policies/web"), "shell": False,
                                         "downloads": {"release": ["text/csv"]}})
    return server.admin.mint("agent", subject="bb", policies=["bb"], profiles=["bb-*"])


@pytest.fixture(scope="module")
def bb(agent):
    return Browserbase(agent)


@pytest.fixture(scope="module")
def kept(bb):
    """A session that outlasts its clients."""
    session = bb.post("/sessions", projectId="one of Browserbase's", keepAlive=True, timeout=3000,
                      userMetadata={"team": "a", "run": {"id": "r1"}},
                      browserSettings={"viewport": {"width": 1000, "height": 700}})
    yield session
    bb.release(f"/sessions/{session['id']}")


def test_a_create_becomes_an_ordinary_session(server, bb, kept):
    record = server.admin.get(f"/v1/sessions/{kept['id']}")
    assert [record[name] for name in ("policy", "ttl_s", "labels", "subject")] == [
        "bb", 3000, {"team": "a"}, "bb"]
    for _ in range(2):
        with Connection(kept["connectUrl"]) as cdp:
            assert cdp.run("`${screen.width}x${screen.height}`") == "1000x700"
    assert bb.get(f"/sessions/{kept['id']}") == kept
    assert (kept["status"], kept["projectId"], kept["keepAlive"]) == ("RUNNING", "default", True)
    assert any("screen.width" in entry["request"]["params"].get("expression", "")
               for entry in bb.get(f"/sessions/{kept['id']}/logs"))


def test_the_list_filters(bb, kept):
    def ids(**query):
        return [session["id"] for session in bb.get("/sessions", **query)]
    assert ids(q="user_metadata['run']['id']:'r1'") == [kept["id"]]
    assert ids(q="user_metadata['team']:'a'", status="RUNNING") == [kept["id"]]
    assert ids(q="user_metadata['team']:'b'") == ids(status="ERROR") == []
    with refused("bad_request", "q must be"):
        ids(q="team=a")


def test_roles_subjects_and_projects_hold(server, kept):
    path = f"/sessions/{kept['id']}"
    others = [(server.admin.mint("agent", subject="another"), "not_found"),
              (server.admin.mint("admin", project="elsewhere"), "not_found"),
              (server.operator, "forbidden"), (server.viewer, "forbidden"),
              (server.auditor, "forbidden"), (Client(server.url, "dbx_wrong"), "unauthorized")]
    for client, code in others:
        other = Browserbase(client)
        for route in (path, f"{path}/debug", f"{path}/downloads", f"{path}/logs",
                      f"/downloads?sessionId={kept['id']}", f"/downloads/{kept['id']}.a"):
            with refused(code):
                other.get(route)
        with refused(code):
            other.upload(f"{path}/uploads", "a.txt", b"a")
        with refused(code):
            other.release(path)
        if code == "not_found":
            assert other.get("/sessions") == other.get("/sessions", status="RUNNING") == []


def test_what_deskbox_lacks_is_an_error_that_names_its_way(bb):
    with refused("unsupported", "upstream proxy"):
        bb.post("/sessions", proxies=True)
    with refused("forbidden", 'no grant for the policy "offline"'):
        bb.post("/sessions", browserSettings={"riskPolicyId": "offline"})
    with refused("unsupported", "/v1/replays/ID/export"):
        bb.get("/sessions/a/recording")
    with refused("unsupported", "/v1/secrets"):
        bb.post("/secrets", name="a")


def test_the_live_view_only_watches_and_a_takeover_holds(server, bb, kept):
    path, own = f"/sessions/{kept['id']}", f"/v1/sessions/{kept['id']}"
    live = bb.get(f"{path}/debug")
    assert [page["debuggerUrl"] for page in live["pages"]] == [live["debuggerUrl"]]
    page, token = live["debuggerFullscreenUrl"].split(f"#session={kept['id']}&token=")
    assert page == f"{server.url}/console/embed.html"
    viewer = Client(server.url, token)
    assert viewer.checked("GET", f"{own}/screenshot").content.startswith(b"\x89PNG")
    with refused("forbidden"):
        viewer.post(f"{own}/click", x=1, y=1)
    brief = Client(server.url, bb.get(f"{path}/debug", expiresIn=1)["wsUrl"].split("token=")[1])
    wait_until(lambda: brief.request("GET", own).status_code == 401)

    with Connection(live["wsUrl"]) as cdp:
        cdp.pages()
        server.operator.post(f"{own}/takeover", private=True)
        try:
            assert "human_in_control" in close_reason(cdp.socket)[1]
            assert bb.get(f"{path}/debug") == {**live, "pages": []}
            with refused("human_in_control"):
                bb.upload(f"{path}/uploads", "a.txt", b"a")
        finally:
            server.operator.post(f"{own}/handback")


def test_an_upload_reaches_a_page_whole_or_not_at_all(server, bb, kept, sites):
    route, data = f"/sessions/{kept['id']}/uploads", random.Random(1).randbytes(3_000_000)
    assert bb.upload(route, "../é.bin", data)["path"] == "/tmp/.uploads/é.bin"
    with refused("bad_request", "ends before"):
        bb.checked("POST", route, headers={"Content-Type": "multipart/form-data; boundary=b"},
                   data=('--b\r\nContent-Disposition: form-data; name="file"; filename="é.bin"'
                         "\r\n\r\n" + "cut short" * 1000).encode())

    site = sites.add("uploads.test", {"/": "<input type=file>", "/in": "Thanks"})
    with Connection(kept["connectUrl"]) as cdp:
        cdp.open(site.url())
        page = cdp.page()
        field = cdp.call("Runtime.evaluate", page, expression="document.querySelector('input')")
        cdp.call("DOM.setFileInputFiles", page, files=["/tmp/.uploads/é.bin"],
                 objectId=field["result"]["objectId"])
        cdp.run("fetch('/in', {method: 'POST', body: document.querySelector('input').files[0]})")
    assert site.wait_for("/in").body == data
    results = server.admin.items(f"/v1/replays/{kept['id']}/events", type="result")
    assert hashlib.sha256(data).hexdigest() in json.dumps(results)


def test_only_released_downloads_come_and_they_outlast_the_session(server, agent, bb, sites):
    named = {"Content-Disposition": "attachment; filename*=UTF-8''%C3%A9.csv"}
    site = sites.add("reports.test", {"/csv": Response(REPORT, type="text/csv", headers=named),
                                      "/sh": Response(SCRIPT, attachment="run.sh")})
    path, cdp = bb.open()
    session_id = path.rpartition("/")[2]

    def download(name, count):
        cdp.call("Page.navigate", cdp.page(), url=site.url(name))
        return wait_until(lambda: [each for each in agent.items(f"/v1{path}/downloads")
                                   if each["reason"] or each["path"]][count - 1:])[0]

    with cdp:
        assert bb.unzipped(path) == {}
        held = download("/sh", 1)
        with refused("wrong_state", f"deskbox session release {session_id} {held['id']}"):
            bb.unzipped(path)
        download("/csv", 2)
        download("/csv", 3)
        live = bb.unzipped(path)
    assert list(live.values()) == [REPORT, REPORT]
    assert [re.sub(r"\d{13}", "TIME", name) for name in live] == ["é-TIME.csv"] * 2
    assert ended(server, session_id)["end_reason"] == "its client left"
    assert bb.unzipped(path) == live
    assert bb.release(path)["status"] == "COMPLETED"

    listed = bb.get("/downloads", sessionId=session_id, mimeType="text/csv", offset=1)
    one, = listed["downloads"]
    assert (listed["total"], one["checksum"]) == (2, hashlib.sha256(REPORT).hexdigest())
    assert bb.get(f"/downloads/{one['id']}") == one
    as_bytes = {"headers": {"Accept": "application/octet-stream"}}
    assert bb.checked("GET", f"/downloads/{one['id']}", **as_bytes).content == REPORT
    with refused("wrong_state", "is held"):
        bb.checked("GET", f"/downloads/{session_id}.{held['id']}", **as_bytes)

    release = f"/v1{path}/downloads/{held['id']}/release"
    with refused("forbidden"):
        agent.post(release)
    with refused("conflict", "sha256"):
        server.operator.post(release, sha256="0" * 64)
    server.operator.post(release, sha256=held["sha256"])
    assert list(bb.unzipped(path).values()) == [SCRIPT, REPORT, REPORT]
    server.admin.delete(f"/v1/replays/{session_id}")
    wait_until(lambda: not (server.data / "quarantine" / session_id).exists())


def test_a_context_is_a_profile_within_the_tokens_grants(server, agent, bb):
    name = bb.post("/contexts")["id"]
    assert name.startswith("bb-") and agent.get(f"/v1/profiles/{name}")["bytes"] == 0
    assert bb.get(f"/contexts/{name}")["id"] == name
    with refused("conflict", "already"):
        bb.post("/contexts", name=f" {name.upper()} ")
    with refused("forbidden", "no grant"):
        bb.post("/contexts", name="payroll")
    stranger = Browserbase(server.admin.mint("agent"))
    for verb, route in ("POST", ""), ("GET", f"/{name}"), ("DELETE", f"/{name}"):
        with refused("forbidden", "no grant"):
            stranger.checked(verb, f"/contexts{route}", data="{}" if verb == "POST" else None)
    assert bb.checked("DELETE", f"/contexts/{name}").status_code == 204
    with refused("not_found"):
        bb.post("/sessions", browserSettings={"context": {"id": name, "persist": True}})


def test_an_extension_needs_an_approval_and_a_policy(server, bb):
    package = extension_zip("Helper")
    with refused("forbidden", "admin"):
        bb.upload("/extensions", "helper.zip", package)
    server.admin.checked("PUT", "/v1/extensions/bb-helper", data=package)
    with refused("forbidden", "no policy of this token's"):
        bb.upload("/extensions", "helper.zip", package)
    with refused("forbidden", "does not name the extension"):
        bb.post("/sessions", extensionId="bb-helper")

    server.admin.put("/v1/policies/bb-helped", {"extensions": ["bb-helper"]})
    helped = Browserbase(server.admin.mint("agent", policies=["bb-helped"]))
    extension = helped.upload("/extensions", "helper.zip", package)
    helped.checked("DELETE", f"/extensions/{extension['id']}")
    assert helped.get("/extensions/bb-helper") == extension
    assert 'does not name the extension "bb-helper"' in server.log.read_text()


@pytest.mark.slow
def test_an_extension_may_be_approved_under_two_names(server):
    package = extension_zip("Twin")
    for name in "bb-older", "bb-newer":
        server.admin.checked("PUT", f"/v1/extensions/{name}", data=package)
    server.admin.put("/v1/policies/bb-older", {"extensions": ["bb-older"]})
    agent = Browserbase(server.admin.mint("agent", policies=["bb-older"]))
    assert agent.upload("/extensions", "twin.zip", package)["id"] == "bb-older"
    session = agent.post("/sessions", extensionId="bb-newer")
    assert agent.release(f"/sessions/{session['id']}")["status"] == "COMPLETED"


@pytest.mark.slow
def test_a_context_is_saved_only_with_persist(bb, sites):
    site, name = sites.add("context.test", {"/": "<p>Hello"}), bb.post("/contexts")["id"]
    seen = []
    for persist, value in (False, "lost"), (True, "kept"), (False, "lost"), (False, "lost"):
        _, cdp = bb.open(browserSettings={"context": {"id": name, "persist": persist}})
        with cdp:
            cdp.open(site.url())
            seen.append(cdp.run("localStorage.note"))
            cdp.run(f"localStorage.note = '{value}'")
            cdp.leave()
    assert seen == [None, None, "kept", "kept"]
    assert bb.checked("DELETE", f"/contexts/{name}").status_code == 204


@pytest.mark.slow
def test_a_zip_goes_on_when_its_session_ends_and_is_kept_for_a_limited_time(start_server, sites):
    server = start_server()
    server.admin.put("/v1/policies/all", {**server.admin.get("/v1/policies/web"),
                                          "downloads": {"default": "release"}})
    bb, data = Browserbase(server.admin), random.Random(2).randbytes(60_000_000)
    site = sites.add("large.test", {"/": Response(data, attachment="large.bin")})
    path, cdp = bb.open(keepAlive=True, browserSettings={"riskPolicyId": "all"})
    with cdp:
        cdp.call("Page.navigate", cdp.page(), url=site.url())
    wait_until(lambda: bb.get("/downloads", sessionId=path.rpartition("/")[2])["total"])
    with bb.checked("GET", f"{path}/downloads", stream=True) as unread:
        Browserbase(server.admin).release(path)
        assert data in unread.content

    server.stop()
    server.flags += ["--limit", "kept_download_s=1"]
    server.start()
    wait_until(lambda: not list(server.data.glob("quarantine/*/*")))
    wait_until(lambda: "kept_download_s" in bb.request("GET", f"{path}/downloads").text)


@pytest.mark.slow
def test_a_session_times_out(agent, bb):
    session = bb.post("/sessions")
    agent.post(f"/v1/sessions/{session['id']}/extend", ttl_s=1)
    wait_until(lambda: session["id"] in [each["id"] for each in
                                         bb.get("/sessions", status="TIMED_OUT")])
