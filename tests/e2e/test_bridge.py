"""Files over CDP: what a client hears of a download, and `deskbox connect`, which carries them."""

import concurrent.futures
import contextlib
import hashlib
import json
import os
import pathlib
import random
import re
import socket
import subprocess
import sys

import pytest
import requests
import websocket
from harness.bridge import Bridge, BridgedCdp
from harness.cdp import CdpError, showing
from harness.server import ROOT, WAIT_S, Server, close_reason, refused, wait_until
from harness.sites import Response

DATA = random.Random(1).randbytes(300_000)
PAGE = """<title>Files</title><a id=first href=/get?first.bin>1</a>
    <a id=second href=/get?second.bin>2</a><input id=file type=file multiple>
    <div id=zone style="position: fixed; inset: 100px 0 0" ondragover="return false"
         ondrop="dropped = event.dataTransfer.files[0]; return false"></div>"""
RELEASE_ALL = {"shell": False, "egress": {"rules": [
    {"action": "allow", "host": "files.test", "release": True}]}}


@pytest.fixture
def site(sites):
    return sites.add("files.test", {
        "/": PAGE, "/get": lambda request: Response(DATA, attachment=next(iter(request.query)))})


@pytest.fixture
def bridge(server, session, tmp_path):
    with Bridge(server, "--session", session.id, home=tmp_path) as running:
        yield running


def decide(server, session, decision, **body):
    held, = wait_until(lambda: [each for each in session.downloads() if each["state"] == "held"])
    return server.operator.post(f"{session.path}/downloads/{held['id']}/{decision}", **body)


@contextlib.contextmanager
def playwright(*arguments):
    """Gives a function that reads the next line of tests/node/cdp_files.mjs."""
    with subprocess.Popen(["timeout", "300", "node", ROOT / "tests/node/cdp_files.mjs", *arguments],
                          stdout=subprocess.PIPE) as process:
        try:
            yield lambda: json.loads(process.stdout.readline())
            assert process.wait(WAIT_S) == 0
        finally:
            process.terminate()


def next_event(client, method, wanted=lambda params: True):
    while True:
        event = client.events.pop(0) if client.events else json.loads(client.socket.recv())
        if event.get("method") == method and wanted(event["params"]):
            return event["params"]


def download_end(client, method="Browser.downloadProgress"):
    return next_event(client, method, lambda params: params["state"] != "inProgress")


def start_download(page, url):
    assert page.call("Page.navigate", url=url)["isDownload"]


def choose(page, *paths):
    field = page.call("Runtime.evaluate", expression="file")["result"]["objectId"]
    page.call("DOM.setFileInputFiles", objectId=field, files=[str(path) for path in paths])


def read_file(page, expression):
    return page.call("Runtime.evaluate", awaitPromise=True, returnByValue=True,
                     expression=f"(async f => [f.name, await f.text()])({expression})"
                     )["result"]["value"]


def test_playwrights_files_cross_the_bridge(server, session, site, bridge, tmp_path):
    local = tmp_path / "Q3 résumé & co.txt"
    local.write_text("from this machine")
    with playwright(bridge.address, site.url(), tmp_path, local) as step:
        assert step() == [local.name, "from this machine"]
        assert step() == {"finished": False}
        released = decide(server, session, "release")
        assert step()["failure"] is None
        assert (tmp_path / "first.bin").read_bytes() == DATA
        assert step() == {"finished": False}
        decide(server, session, "reject", note="Not ours")
        assert step() == {"failure": "canceled",
                          "message": 'Deskbox: the download "second.bin" was rejected: Not ours'}
    assert f"/console/#inbox, or with: deskbox session release {session.id} {released['id']}" in (
        bridge.log())
    digest = hashlib.sha256(local.read_bytes()).hexdigest()
    assert any(digest in json.dumps(event) for event in server.events(session, "result"))


def test_a_direct_client_is_never_told_of_a_file_that_it_lacks(server, session, site, tmp_path):
    with playwright(session.info["cdp_url"], site.url(), tmp_path) as step:
        for decision, why in ("release", "deskbox connect"), ("reject", "was rejected"):
            assert step() == {"finished": False}
            decide(server, session, decision)
            outcome = step()
            assert outcome["failure"] == "canceled" and why in outcome["message"]
    assert list(tmp_path.iterdir()) == []


def test_only_the_users_own_programs_get_in(bridge):
    def status(url, **headers):
        return requests.get(url, headers=headers, timeout=WAIT_S).status_code

    root, version = bridge.http.partition("/devtools")[0], f"{bridge.http}/json/version"
    assert requests.get(version, timeout=WAIT_S).json()["webSocketDebuggerUrl"] == bridge.address
    assert status(f"{root}/json/version") == 403
    assert status(f"{root}/devtools/browser/{'a' * 32}/json/version") == 403
    assert status(version, Host="rebound.test") == 403
    for origin in "https://page.test", "null", root:
        with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
            websocket.create_connection(bridge.address, origin=origin, timeout=WAIT_S)


@pytest.mark.slow
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can be another user")
def test_a_fixed_port_serves_its_own_user_alone(server, session, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with Bridge(server, "--session", session.id, "--port", port, home=tmp_path):
        url = f"http://127.0.0.1:{port}/json/list"
        with BridgedCdp(requests.get(url, timeout=WAIT_S).json()[0]["webSocketDebuggerUrl"]) as tab:
            assert tab.evaluate("6 * 7") == 42
        other = subprocess.run(["curl", "-qs", url], user="nobody", capture_output=True, text=True,
                               timeout=WAIT_S)
        assert "only the user who runs deskbox connect" in other.stdout
        taken = server.command("connect", "--session", session.id, "--port", port)
        assert taken.returncode == 1 and "choose another with --port" in taken.stderr


@pytest.mark.slow
def test_a_remote_folder_completes_and_a_held_file_can_be_given_up(server, session, site):
    with showing(session) as page:
        page.call("Page.enable")
        page.call("Browser.setDownloadBehavior", behavior="allow", downloadPath="downloads",
                  eventsEnabled=True)
        start_download(page, site.url("/get?remote.bin"))
        path = decide(server, session, "release")["path"]
        assert download_end(page).items() >= {"state": "completed", "filePath": path}.items()
        assert download_end(page, "Page.downloadProgress")["receivedBytes"] == len(DATA)

        start_download(page, site.url("/get?unwanted.bin"))
        guid = next_event(page, "Browser.downloadWillBegin")["guid"]
        next_event(page, "Log.entryAdded", lambda params: "is held" in params["entry"]["text"])
        page.call("Browser.cancelDownload", guid=guid)
        assert download_end(page)["state"] == "canceled"
        decide(server, session, "reject")


@pytest.mark.slow
def test_where_downloads_land(server, new_session, site, tmp_path):
    session = new_session(policy=RELEASE_ALL)
    (tmp_path / "named").mkdir()
    (tmp_path / "named/a.bin").write_text("mine")
    (tmp_path / "named/a (1).bin").symlink_to(tmp_path / "elsewhere")
    with Bridge(server, "--session", session.id, "--downloads", "~/Downloads",
                home=tmp_path) as bridge, bridge.page() as page:
        def fetch(name, **behavior):
            page.call("Browser.setDownloadBehavior", eventsEnabled=True, **behavior)
            start_download(page, site.url(f"/get?{name}"))
            return download_end(page)

        named = {"behavior": "allow", "downloadPath": str(tmp_path / "named")}
        assert fetch("a.bin", behavior="default")["filePath"] == f"{tmp_path}/Downloads/a.bin"
        assert fetch("a.bin", **named)["filePath"] == f"{tmp_path}/named/a (2).bin"
        assert [fetch("a.tar.gz", **named)["filePath"] for _ in range(2)] == [
            f"{tmp_path}/named/a.tar.gz", f"{tmp_path}/named/a (1).tar.gz"]
        hostile = pathlib.Path(fetch("../../.profile", **named)["filePath"])
        assert hostile.parent == tmp_path / "named" and not hostile.name.startswith(".")
        assert fetch("a.bin", behavior="deny")["state"] == "canceled"
        assert fetch("a.bin", behavior="allow",
                     downloadPath=f"{tmp_path}/named/a.bin/x")["state"] == "canceled"
        assert 'cannot save "a.bin"' in bridge.log()
    assert {str(path.relative_to(tmp_path)): path.read_bytes()
            for path in tmp_path.rglob("*") if path.is_file()} == {
        "Downloads/a.bin": DATA, "named/a.bin": b"mine", "named/a (2).bin": DATA,
        "named/a.tar.gz": DATA, "named/a (1).tar.gz": DATA, f"named/{hostile.name}": DATA}


@pytest.mark.slow
def test_each_context_has_its_own_folder(server, new_session, site, tmp_path):
    session = new_session(policy=RELEASE_ALL)
    with Bridge(server, "--session", session.id, home=tmp_path) as bridge, \
            BridgedCdp(bridge.address) as browser:
        tabs = {}
        for name in "one", "two":
            context = browser.call("Target.createBrowserContext")
            browser.call("Browser.setDownloadBehavior", behavior="allow", eventsEnabled=True,
                         downloadPath=str(tmp_path / name), **context)
            target = browser.call("Target.createTarget", url="about:blank", **context)
            tabs[name] = browser.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
        for name, tab in tabs.items():
            browser.call("Page.navigate", tab, url=site.url("/get?a.bin"))
            assert download_end(browser)["filePath"] == f"{tmp_path}/{name}/a.bin"


@pytest.mark.slow
def test_uploads_need_no_shell(server, new_session, site, tmp_path):
    session = new_session(policy=RELEASE_ALL)
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "same.txt").write_text(folder)
    (tmp_path / "empty").touch()
    os.mkfifo(tmp_path / "pipe")
    session.call("navigate", url=site.url("/get?kept.bin"))
    in_guest = session.call("wait", until="download")["download"]["path"]
    session.call("navigate", url=site.url())
    with Bridge(server, "--session", session.id, home=tmp_path) as bridge, bridge.page() as page:
        choose(page, tmp_path / "a/same.txt", tmp_path / "b/same.txt", tmp_path / "empty")
        assert [read_file(page, f"file.files[{index}]") for index in range(3)] == [
            ["same.txt", "a"], ["same.txt", "b"], ["empty", ""]]
        choose(page, in_guest)
        assert page.evaluate("file.files[0].size") == len(DATA)
        for name, why in ("missing", "No such file"), ("pipe", "not a plain file"):
            with pytest.raises(CdpError, match=f"cannot upload {tmp_path}/{name}: .*{why}"):
                choose(page, tmp_path / name)
            with pytest.raises(CdpError):
                choose(page, tmp_path / name)
            assert bridge.log().count(why) == 1

        for step in "dragEnter", "dragOver", "drop":
            page.call("Input.dispatchDragEvent", type=step, x=200, y=200, data={
                "items": [], "dragOperationsMask": 1, "files": [str(tmp_path / "b/same.txt")]})
        wait_until(lambda: page.evaluate("'dropped' in window"))
        assert read_file(page, "dropped") == ["same.txt", "b"]
    assert [event["data"]["params"]["name"] for event in server.events(session, "call")
            if event["data"]["method"] == "file_upload"] == [
        "same.txt", "same.txt", "empty", "same.txt"]


@pytest.mark.slow
def test_an_upload_that_needs_approval_says_so(server, new_session, site, tmp_path):
    session = new_session(policy={"confirm": ["exec"], "egress": RELEASE_ALL["egress"]})
    session.call("navigate", url=site.url())
    text = "large enough to wait in the socket\n" * 100_000
    (tmp_path / "a.txt").write_text(text)
    with Bridge(server, "--session", session.id, home=tmp_path) as bridge, \
            concurrent.futures.ThreadPoolExecutor() as pool:
        def announced():
            approval, = server.pending(session)
            wait_until(lambda: f"deskbox approval allow {approval['id']}" in bridge.log())
            return approval

        with bridge.page() as leaver:
            leaver.socket.send(json.dumps({"id": 99, "method": "DOM.setFileInputFiles",
                                           "params": {"files": [str(tmp_path / "a.txt")]}}))
            announced()
        wait_until(lambda: session.describe()["waiting"]["approvals"] == 0)

        with bridge.page() as page:
            denied = pool.submit(choose, page, tmp_path / "a.txt")
            server.decide(announced(), "deny", note="not that one")
            assert "not that one" in str(denied.exception(WAIT_S))
            allowed = pool.submit(choose, page, tmp_path / "a.txt")
            server.decide(announced(), "allow")
            allowed.result(WAIT_S)
            assert read_file(page, "file.files[0]") == ["a.txt", text]


@pytest.mark.slow
def test_a_large_upload_may_wait_longer_than_a_silent_client(start_server):
    server = start_server("--limit", "socket_ping_s=1", "--limit", "socket_dead_s=5")
    session = server.admin.create(policy={"confirm": ["exec"]})
    data = DATA * 100
    with concurrent.futures.ThreadPoolExecutor() as pool:
        upload = pool.submit(session.client.checked, "PUT", f"{session.path}/uploads?name=a",
                             data=data)
        approval, = server.pending(session)
        for _ in range(2):
            with socket.create_connection(server.url.split("//")[1].split(":"), WAIT_S) as silent:
                assert silent.recv(1) == b""
        server.decide(approval, "allow")
        assert session.read(upload.result(WAIT_S).json()["path"]) == data


def put_upload(session, name):
    return session.client.checked(
        "PUT", f"{session.path}/uploads", params={"name": name}, data=b"text").json()


def test_an_upload_cannot_choose_its_place(session):
    path = put_upload(session, ".bashrc")["path"]
    assert re.fullmatch(r"/home/user/Uploads/[a-z2-7]{16}/\.bashrc", path)
    assert session.run(f"stat -c %a {path}; cat {path}") == "644\ntext"
    for name in "../.bashrc", "/home/user/.bashrc", "..", "é" * 200:
        with refused("bad_request", "name"):
            put_upload(session, name)


@pytest.mark.slow
def test_the_gate_holds_for_the_bridge(server, new_session, tmp_path):
    session = new_session()
    person = session.using(server.operator)
    with Bridge(server, "--session", session.id, home=tmp_path) as bridge:
        with bridge.page() as page:
            assert page.evaluate("1") == 1
            person.call("takeover", private=True)
            assert close_reason(page.socket)[1].startswith("human_in_control: ")
        with BridgedCdp(bridge.address) as late:
            assert close_reason(late.socket)[1].startswith("human_in_control: ")
        with refused("human_in_control"):
            put_upload(session, "a")
        person.call("handback")
        with bridge.page() as page:
            assert page.evaluate("2") == 2

        session.call("pause")
        with refused("wrong_state"):
            put_upload(session, "a")
        session.call("resume")
        server.admin.put(f"{session.path}/policy", {"confirm": ["click"]})
        with BridgedCdp(bridge.address) as closed:
            assert close_reason(closed.socket)[1].startswith("policy_denied: ")
        with refused("policy_denied"):
            put_upload(session, "a")
    with Bridge(server, "--session", session.id, home=tmp_path,
                DESKBOX_TOKEN=server.viewer.token) as bridge, BridgedCdp(bridge.address) as viewer:
        assert "did not open" in close_reason(viewer.socket)[1]
    assert session.describe()["state"] == "running"


@pytest.mark.slow
def test_its_own_session_is_replaced_and_ends_with_it(server, tmp_path):
    with Bridge(server, "--width", 800, home=tmp_path) as bridge:
        first, = bridge.sessions()
        assert f"/console/#session={first}&token=dbx_" in bridge.log() and "*" not in bridge.log()
        server.admin.delete(f"/v1/sessions/{first}")
        with bridge.page() as page:
            assert page.evaluate("screen.width") == 800
            assert page.evaluate(f"'{'x' * 20_000_000}'.repeat(2)") == "x" * 40_000_000
        second = bridge.sessions()[1]
    assert server.admin.get(f"/v1/sessions/{second}")["state"] == "ended"


def test_a_command_gets_the_address_and_not_the_token(server):
    before = server.admin.items("/v1/sessions")
    done = server.command(
        "connect", "--", "sh", "-c",
        'echo "$0 $PLAYWRIGHT_MCP_CDP_ENDPOINT $AGENT_BROWSER_CDP [$DESKBOX_TOKEN]"; exit 3',
        "--to={cdp}")
    assert done.returncode == 3, done.stderr
    assert re.fullmatch(r"--to=(ws://127\.0\.0\.1:\d+/\S+) \1 \1 \[\]\n", done.stdout)
    assert len(server.admin.items("/v1/sessions")) == len(before)
    assert "never connected" in done.stderr
    for words, status, why in [
        (["--", "no-such-program"], 127, "cannot run no-such-program"),
        (["--session", "a", "--policy", "web"], 2, "--policy is for a new session"),
        (["--session", "missing"], 6, "session"),
        (["--", "echo", "chrome-devtools-mcp@latest"], 2, "add --wsEndpoint={cdp}"),
        (["--", "echo", "chrome-devtools-mcp", "--wsEndpoint={cdp}"], 0, "never connected"),
    ]:
        done = server.command("connect", *words)
        assert done.returncode == status and why in done.stderr, done.stderr


def test_a_command_that_connects_hears_why_there_is_no_session(server):
    done = server.command(
        "connect", "--policy", "missing", "--", sys.executable, "-c",
        "import sys, websocket; websocket.create_connection(sys.argv[1], suppress_origin=True)"
        ".recv()", "{cdp}")
    assert 'cannot start a session: there is no policy named "missing"' in done.stderr
    assert "never connected" not in done.stderr


def peak_memory(bridge: Bridge) -> int:
    status = pathlib.Path(f"/proc/{bridge.process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) << 10


@pytest.mark.slow
def test_large_files_cross_https_in_flat_memory(start_server, site, tmp_path):
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                    "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-addext",
                    "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key],
                   check=True, capture_output=True)
    server: Server = start_server()
    server.stop()
    server.flags += ["--tls-cert", cert, "--tls-key", key]
    server.start()
    assert "DESKBOX_CA_FILE" in server.command("connect").stderr

    pieces, expected = 1000, hashlib.sha256()
    for _ in range(pieces):
        expected.update(DATA)
    site.pages["/large"] = Response([DATA] * pieces, attachment="large.bin")
    # ASan keeps what was freed, which would count as growth.
    sanitizer = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"
    with Bridge(server, "--policy", json.dumps(RELEASE_ALL), home=tmp_path,
                DESKBOX_CA_FILE=str(cert), ASAN_OPTIONS=sanitizer) as bridge, bridge.page() as page:
        before = peak_memory(bridge)
        page.call("Page.enable")
        page.call("Page.navigate", url=site.url())
        next_event(page, "Page.loadEventFired")
        start_download(page, site.url("/large"))
        assert download_end(page, "Page.downloadProgress")["state"] == "completed"
        with (tmp_path / "Downloads/large.bin").open("rb") as saved:
            assert hashlib.file_digest(saved, "sha256").digest() == expected.digest()
        choose(page, saved.name)
        assert page.evaluate("file.files[0].size") == pieces * len(DATA)
        print(f"peak memory: {before} bytes before, {peak_memory(bridge)} after")
        assert peak_memory(bridge) - before < pieces * len(DATA) / 10
    os.unlink(saved.name)
