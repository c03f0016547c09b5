"""The Python and TypeScript clients, installed from their packages."""

import asyncio
import contextlib
import json
import random
import socket
import sys

import pytest
import websockets
from harness.packages import node_project, python_package, run  # noqa: F401
from harness.scripted import HANG_UP, scripted
from harness.server import ROOT, WAIT_S, Server, decode
from harness.sites import Response

GREEN = (0, 160, 80)
PAGE = f"""<!doctype html><title>Shop</title>
<body style="margin: 0; background: rgb{GREEN}">
<iframe name=sink hidden></iframe>
<form method=post action=/note target=sink><input name=text style="width: 600px; height: 150px">
</form>
<a href=/report.csv style="display: block; width: 600px; height: 150px">Report</a>"""
REPORT = b"name,total\nwidgets,3\n"


@pytest.mark.parametrize("language", ["python", "typescript"])
def test_the_main_job(request, language, server, sites, tmp_path):
    shop = sites.add("shop.test", {
        "/": PAGE, "/note": "Thanks",
        "/report.csv": Response(REPORT, type="text/csv", attachment="report.csv")})
    if language == "python":
        command = [sys.executable, "-W", "error", ROOT / "tests/clients/main_job.py"]
        settings = {"PYTHONPATH": request.getfixturevalue("python_package")}
    else:
        command = ["node", request.getfixturevalue("node_project") / "dist/main_job.js"]
        settings = {}
    big = random.Random(1).randbytes(3_000_000)
    (tmp_path / "big.bin").write_bytes(big)

    session_id = run(
        *command, shop.url(), server.operator.token, server.auditor.token, cwd=tmp_path,
        DESKBOX_URL=server.url, DESKBOX_TOKEN=server.admin.mint("agent").token, **settings).strip()

    assert shop.wait_for("/note").form == {"text": "Grüße"}
    assert (tmp_path / "report.csv").read_bytes() == REPORT
    assert (tmp_path / "back.bin").read_bytes() == big
    assert decode((tmp_path / "frame.png").read_bytes()).getpixel((900, 600)) == GREEN
    assert server.admin.get(f"/v1/sessions/{session_id}")["end_reason"] == "deleted"


def block(client):
    async def asynchronously():
        async with await client.create_session() as session:
            return session.id

    if hasattr(client, "__aenter__"):
        return asynchronously()
    with client.create_session() as session:
        return session.id


def start(client, what, session_id):
    session = client.session(session_id)
    return {"exec": lambda: session.exec("echo once >> count"), "share": session.share,
            "list": client.list_sessions, "events": session.events, "end": session.end,
            "drain": client.start_drain, "export": lambda: client.save("/v1/info", "kept"),
            "block": lambda: block(client),
            "save": lambda: session.download_file("file", "kept")}[what]()


@pytest.fixture(params=["blocking", "async", "typescript"])
def attempt(request, tmp_path, monkeypatch):
    """Does what tests/clients/attempt.ts does, in each client. It gives a result or an error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")
    if request.param == "typescript":
        script = request.getfixturevalue("node_project") / "dist/attempt.js"
        return lambda url, what, session="s", token="t", retries=2: json.loads(run(
            "node", script, what, session, str(retries), cwd=tmp_path, DESKBOX_URL=url,
            DESKBOX_TOKEN=token))
    request.getfixturevalue("python_package")
    import deskbox

    async def asynchronously(url, token, retries, what, session):
        async with deskbox.AsyncClient(url, token, retries=retries) as client:
            work = start(client, what, session)
            return [item async for item in work] if hasattr(work, "__anext__") else await work

    def in_python(url, what, session="s", token="t", retries=2):
        try:
            if request.param == "async":
                return {"result": asyncio.run(asynchronously(url, token, retries, what, session))}
            with deskbox.Client(url, token, retries=retries) as client:
                work = start(client, what, session)
                return {"result": list(work) if hasattr(work, "__next__") else work}
        except deskbox.DeskboxError as error:
            return {"code": error.code, "performed": error.performed}
    return in_python


def refusal(status, code, headers=None, **more):
    return status, {"error": {"code": code, "message": "No", **more}}, headers or {}


def test_a_call_whose_answer_is_lost_runs_once(attempt, session):
    def forward(heard):
        return session.client.request(heard.verb, heard.path, json=heard.body, headers={
            "Idempotency-Key": heard.headers["Idempotency-Key"]}).json()

    session.run("rm -f count")
    with scripted(lambda heard: forward(heard) and HANG_UP,
                  lambda heard: forward(heard) and (502, b"Bad Gateway"), forward) as network:
        assert attempt(network.url, "exec", session.id)["result"]["exit_code"] == 0
    assert session.run("cat count") == "once\n"


@pytest.mark.slow
@pytest.mark.parametrize("save, outcome", [
    (None, {"result": "s"}),
    ({"saved": True, "bytes": 1}, {"result": "s"}),
    ({"saved": False, "error": "the disk is full"}, {"code": "internal", "performed": "partly"}),
])
def test_the_end_of_a_block_tells_of_a_volume_that_was_not_saved(attempt, save, outcome):
    with scripted({"id": "s", "view_url": "", "cdp_url": ""},
                  {"volumes": [{"name": "work", "save": save}]}) as mock:
        assert attempt(mock.url, "block") == outcome


def test_retry_after_is_honoured(attempt):
    with scripted(refusal(503, "at_capacity", {"Retry-After": 1}), {"new": 1}) as mock:
        assert attempt(mock.url, "share") == {"result": {"new": 1}}
    assert mock.heard[1].time - mock.heard[0].time >= 1


@pytest.mark.parametrize("what, steps, code, performed", [
    ("share", [HANG_UP], "unreachable", "unknown"),
    ("share", [(504, b"<html>")], "unreachable", "unknown"),
    ("exec", [HANG_UP, HANG_UP], "unreachable", "unknown"),
    ("exec", [HANG_UP, refusal(409, "wrong_state")], "wrong_state", "unknown"),
    ("exec", [refusal(502, "guest_failed", performed="unknown")], "guest_failed", "unknown"),
    ("exec", [refusal(418, "newer_code", performed="partly", more=1)], "newer_code", "partly"),
    ("exec", [refusal(429, "rate_limited")] * 2, "rate_limited", "no"),
    ("exec", [refusal(503, "at_capacity", {"Retry-After": 3600})], "at_capacity", "no"),
    ("list", [HANG_UP, HANG_UP], "unreachable", "no"),
    ("end", [HANG_UP, HANG_UP], "unreachable", "unknown"),
    ("drain", [(502, b"<html>"), refusal(409, "conflict", performed="no")], "conflict", "unknown"),
    ("end", [refusal(404, "not_found")], "not_found", "no"),
    ("save", [{"items": []}], "bad_request", "no"),
    ("save", [(200, b"half", {"Content-Type": "text/plain", "Content-Length": 8})],
     "unreachable", "no")])
def test_errors(attempt, tmp_path, what, steps, code, performed):
    (tmp_path / "kept").write_text("As it was")
    with scripted(*steps) as mock:
        assert attempt(mock.url, what, retries=1) == {"code": code, "performed": performed}
    assert [file.read_text() for file in tmp_path.iterdir()] == ["As it was"]


def test_an_answer_in_json_is_saved(attempt, tmp_path):
    with scripted({"version": "1"}) as mock:
        attempt(mock.url, "export")
    assert json.loads((tmp_path / "kept").read_text()) == {"version": "1"}


def test_nothing_is_performed_without_a_connection(attempt):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert attempt(f"http://127.0.0.1:{closed.getsockname()[1]}", "exec", retries=1) == {
            "code": "unreachable", "performed": "no"}


@pytest.mark.filterwarnings("ignore:the list lacks the nodes b")
def test_lists_follow_pages_and_keep_what_is_new(attempt):
    items = [{"state": "newer", "field": 1}, {"state": "running"}]
    with scripted({"items": items[:1], "next": "a&b"}, {"items": [], "next": "c"},
                  {"items": items[1:], "next": None, "missing_nodes": ["b"]}) as mock:
        assert attempt(mock.url + "/prefix/", "list") == {"result": items}
    assert mock.heard[1].path == "/prefix/v1/sessions?cursor=a%26b"


def test_events_resume_and_pass_on_new_types(attempt, server, session):
    """The server is a stand-in, which breaks the connection after each event."""
    assert attempt(server.url, "events", session.id, "wrong")["code"] == "unauthorized"
    events = [{"seq": 4, "type": "call"}, {"seq": 5, "type": "newer.type", "data": {"a": 1}},
              {"seq": 9, "type": "session.ended"}]
    paths = []

    async def send_one(client):
        paths.append(getattr(client, "request", client).path)
        await client.send(json.dumps({"method": "event", "params": events[len(paths) - 1]}))
        client.transport.close()

    async def listen():
        async with websockets.serve(send_one, "127.0.0.1", 0) as mock:
            url = f"http://127.0.0.1:{list(mock.sockets)[0].getsockname()[1]}"
            return await asyncio.to_thread(attempt, url, "events", retries=1)

    assert asyncio.run(listen()) == {"result": events}
    assert paths == [f"/v1/sessions/s/control?after={seq}" for seq in (0, 4, 5)]


@contextlib.asynccontextmanager
async def three_events():
    """Gives the URL of a stand-in that sends them in one burst, and its connections so far."""
    clients = []

    async def send(client):
        clients.append(client)
        texts = [json.dumps({"params": {"seq": seq, "type": "call"}}).encode() for seq in (1, 2, 3)]
        client.transport.write(b"".join(bytes([0x81, len(text)]) + text for text in texts))
        await client.wait_closed()

    async with websockets.serve(send, "127.0.0.1", 0) as mock:
        yield f"http://127.0.0.1:{list(mock.sockets)[0].getsockname()[1]}", clients


@pytest.mark.parametrize("attempt", ["typescript"], indirect=True)
@pytest.mark.parametrize("how, result", [("close", [1]), ("abort", [1, "AbortError"])])
def test_stopped_events_drop_their_backlog(attempt, how, result):
    async def listen():
        async with three_events() as (url, _):
            return await asyncio.to_thread(attempt, url, how)

    assert asyncio.run(listen()) == {"result": result}


def test_events_closed_by_another_task_stay_closed(python_package, monkeypatch):  # noqa: F811
    monkeypatch.setenv("no_proxy", "*")
    import deskbox

    async def listen():
        async with three_events() as (url, clients), deskbox.AsyncClient(url, "t") as client:
            events = client.session("s").events(timeout=WAIT_S)
            assert [(await anext(events))["seq"] for _ in range(3)] == [1, 2, 3]
            # gather() starts them in order, so the first is waiting when the second closes.
            fourth, _ = await asyncio.gather(anext(events, None), events.close())
            return fourth, len(clients)

    assert asyncio.run(listen()) == (None, 1)


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-keyout", "key", "-out", "cert", "-subj", "/CN=box", "-addext",
        "subjectAltName=IP:127.0.0.1", cwd=folder)
    server = Server(folder, "--isolation", "container")
    server.stop()
    server.flags += ["--tls-cert", folder / "cert", "--tls-key", folder / "key"]
    server.start()
    yield server
    server.stop()


def test_a_certificate_is_checked(attempt, tls_server, monkeypatch):
    url, token = tls_server.url, tls_server.admin.token
    assert attempt(url, "exec", "s", token, 0) == {"code": "unreachable", "performed": "no"}
    assert attempt(url, "events", "s", token, 0)["code"] == "unreachable"
    monkeypatch.setenv("DESKBOX_CA_FILE", str(tls_server.folder / "cert"))
    assert attempt(url, "list", "s", token) == {"result": []}
    assert attempt(url, "events", "s", token)["code"] == "not_found"
