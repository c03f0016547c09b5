"""E2B's API on the wire: as its Python SDK speaks it, and as no SDK would."""

import base64
import signal
import struct

import pytest
from harness.e2b import Sandbox, api_key, frame, start_request
from harness.server import refused, wait_until

START, LIST = "process.Process/Start", "process.Process/List"
TOUCH = frame(start_request("touch refused"))


@pytest.fixture(scope="module")
def agent(server):
    return server.admin.mint("agent", subject="wire")


@pytest.fixture(scope="module")
def sandbox(server, agent):
    with Sandbox(server, api_key(agent.token), timeout=600, metadata={}, envVars={},
                 secure=True) as made:
        yield made


def as_user(name):
    return {"Authorization": "Basic " + base64.b64encode(f"{name}:".encode()).decode()}


def test_the_python_sdks_calls(sandbox):
    assert sandbox.guest("GET", "/health").status_code == 204
    query = {"path": "note.txt", "username": "user"}
    written = sandbox.guest("POST", "/files", params=query, files=[("file", ("note.txt", b"one"))])
    assert written.json()[0]["path"] == "/home/user/note.txt"
    assert sandbox.run("echo two >>note.txt; whoami", as_user("user") | {
        "connect-timeout-ms": "60000.0", "Keepalive-Ping-Interval": "50"}) == "user\n"
    assert sandbox.guest("GET", "/files", params=query).content == b"onetwo\n"
    entry = sandbox.unary("filesystem.Filesystem/Stat", {"path": "note.txt"})["entry"]
    assert (entry["type"], int(entry["size"])) == ("FILE_TYPE_FILE", 7)
    with refused("not_found"):
        sandbox.unary("filesystem.Filesystem/Stat", {"path": "missing"})


def test_a_command_knows_its_sandbox(sandbox):
    assert sandbox.run("echo $E2B_SANDBOX $E2B_SANDBOX_ID $E2B_TEMPLATE_ID $E2B_TEAM_ID"
                       ).split() == ["true", sandbox.id, "base", "default"]


def test_a_takeover_refuses_a_command_and_the_replay_names_its_caller(server, agent, sandbox):
    server.operator.post(f"{sandbox.path}/takeover")
    try:
        with refused("failed_precondition", "human_in_control: "):
            sandbox.run("touch taken-over")
        assert sandbox.guest("GET", "/health").status_code == 204
    finally:
        server.operator.post(f"{sandbox.path}/handback")
    assert "taken-over" not in sandbox.run("ls")
    events = server.events(sandbox)
    [call] = [event for event in events
              if event["type"] == "call" and "touch taken-over" in str(event["data"])]
    assert call["actor"] == {"kind": "agent", "role": "agent", "subject": "wire",
                             "token_id": agent.token_id}
    [result] = [event for event in events
                if event["type"] == "result" and event["data"]["call"] == call["seq"]]
    assert result["data"]["error"]["code"] == "human_in_control"


@pytest.mark.parametrize("body, headers, code, reason", [
    (b"", {}, "invalid_argument", "no Connect frame"),
    (TOUCH[:3], {}, "invalid_argument", "ends inside"),
    (TOUCH[:-1], {}, "invalid_argument", "ends inside"),
    (TOUCH + b"\0", {}, "invalid_argument", "ends inside"),
    (TOUCH + TOUCH, {}, "invalid_argument", "not several"),
    (TOUCH[5:], {}, "invalid_argument", "starts with the byte 0"),
    (b"\2" + TOUCH[1:], {}, "invalid_argument", "starts with the byte 0"),
    (b"\1" + TOUCH[1:], {}, "unimplemented", "compressed"),
    (struct.pack(">BI", 0, 2**32 - 1), {}, "invalid_argument", "limit call_bytes"),
    (frame(b"[]"), {}, "invalid_argument", "JSON object"),
    (frame(b'{"a": "\xff"}'), {}, "invalid_argument", "JSON object"),
    (frame({"process": {"cmd": 7}}), {}, "invalid_argument", "cmd must be a string"),
    (TOUCH, {"content-type": "application/connect+proto"}, "unimplemented", "connect+json"),
    (TOUCH, {"connect-content-encoding": "gzip"}, "unimplemented", "compressed"),
    (TOUCH, {"connect-timeout-ms": "-1"}, "invalid_argument", "Connect-Timeout-Ms"),
    (TOUCH, as_user("root"), "permission_denied", "sudo"),
    (TOUCH, as_user("browser"), "invalid_argument", "no user"),
    (TOUCH, {"X-Access-Token": None}, "unauthenticated", "access token"),
    (TOUCH, {"E2b-Sandbox-Id": "another"}, "unauthenticated", "another sandbox"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_stream_is_refused(agent, sandbox, body, headers, code, reason):
    with refused(code, reason):
        list(sandbox.stream(START, body, headers))
    assert sandbox.guest("GET", "/files", params={"path": "refused"}).status_code == 404


def test_a_bad_unary_call_is_refused(sandbox):
    with refused("invalid_argument", "JSON object"):
        sandbox.unary(LIST, [])
    with refused("unimplemented", "application/json"):
        sandbox.unary(LIST, {}, {"content-type": "application/proto"})
    with refused("unimplemented", "Deskbox lacks"):
        sandbox.unary("process.Process/Levitate", {})


def test_an_access_token_opens_nothing_else(agent, sandbox):
    access = sandbox.info["envdAccessToken"]
    session, token_id, signature = access.split(".")
    assert (session, token_id) == (sandbox.id, agent.token_id)
    for wrong in (f"{session}.admin.{signature}", access[:-1], "..", sandbox.sandbox_id,
                  sandbox.info["trafficAccessToken"]):
        assert sandbox.guest("GET", "/health", {"X-Access-Token": wrong}).status_code == 401
    assert sandbox.guest("GET", "/v2/sandboxes", {"X-API-KEY": access}).status_code == 401
    assert agent.request("GET", sandbox.path,
                         headers={"Authorization": f"Bearer {access}"}).status_code == 401


@pytest.mark.slow
def test_a_quiet_stream_gets_pings_and_ends_with_its_token(server, sandbox):
    guest = server.admin.mint("agent", subject="wire")
    connected = Sandbox(server, f"e2b_{guest.token}", sandbox.sandbox_id)
    events = connected.start("sleep 50", {"Keepalive-Ping-Interval": "1"})
    assert "start" in next(events) and next(events) == {"keepalive": {}}
    server.admin.delete(f"/v1/tokens/{guest.token_id}")
    with refused("unauthenticated", "revoked"):
        list(events)
    assert connected.guest("GET", "/health").status_code == 401
    assert sandbox.guest("GET", "/health").status_code == 204


@pytest.mark.slow
def test_an_access_token_outlives_a_restart_but_not_a_new_admin_token(start_server):
    server = start_server()
    with Sandbox(server, server.admin.mint("agent").token) as sandbox:
        admins = Sandbox(server, server.admin.token, sandbox.sandbox_id)
        assert admins.run("whoami", as_user("root")) == "root\n"
        server.stop(signal.SIGTERM)
        (server.data / "admin.token").unlink()
        server.start()
        wait_until(lambda: sandbox.guest("GET", "/health").ok)
        assert sandbox.run("echo still here") == "still here\n"
        assert admins.guest("GET", "/health").status_code == 401
