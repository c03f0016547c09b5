"""The Model Context Protocol, over HTTP and stdio."""

import json
import os
import re
import signal
import subprocess

import pytest
from harness.mcp import HELLO, Http, Stdio, messages_in, picture_of, session_in, text_of
from harness.server import DESKBOX, ROOT, WAIT_S, Client, Session, wait_until

GREEN, BLUE = (0, 160, 80), (0, 0, 255)
PAGE = f"""<!doctype html><title>Button</title>
<body style="margin: 0; height: 100vh; background: rgb{GREEN}"
  onclick="style.background = 'blue'; fetch(`/clicked?${{event.screenX}},${{event.screenY}}`)">"""


@pytest.fixture(scope="module")
def agent(server):
    return server.admin.mint("agent", subject="model", policies=["web", "offline"])


def record(server, session_id):
    return server.admin.get(f"/v1/sessions/{session_id}")


def sleeping(session):
    return session.call("exec", command="pgrep -fx 'sleep 777'")["exit_code"] == 0


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_the_official_client_looks_clicks_and_leaves(server, agent, sites, transport):
    site = sites.add("button.test", {"/": PAGE, "/clicked": "Thanks"})
    seen = json.loads(subprocess.run(
        ["node", ROOT / "tests/node/mcp_client.js", transport, DESKBOX, site.url()],
        env={**os.environ, "DESKBOX_URL": server.url, "DESKBOX_TOKEN": agent.token},
        stdout=subprocess.PIPE, check=True, timeout=3 * WAIT_S).stdout)

    assert seen["errors"] == []
    assert picture_of(seen["screenshot"]).size == (1280, 800)
    assert picture_of(seen["screenshot"]).getpixel((700, 500)) == GREEN
    assert picture_of(seen["click"]).getpixel((700, 500)) == BLUE
    assert site.wait_for("/clicked").target == "/clicked?700,500"
    assert "watch" not in text_of(seen["click"])

    ended = wait_until(lambda: (info := record(server, session_in(seen["screenshot"])))["ended_at"]
                       and info)
    assert ended["end_reason"] == "its MCP client left"
    call, = server.events(Session(ended, agent), "call")
    assert (call["data"]["method"], call["actor"]["subject"]) == ("click", "model")


def test_a_token_is_shown_what_it_may_do(server, agent, session):
    tools = Http(agent).tools()
    assert {"screenshot", "click", "type", "exec", "request_help"} <= tools.keys()
    assert "user" not in tools["exec"]["inputSchema"]["properties"]
    assert tools["drag"]["inputSchema"]["properties"]["path"]["items"]["items"]["type"] == "integer"
    assert not re.search(r'anyOf|\$ref|"items": \{\}', json.dumps(tools))
    assert tools["screenshot"]["annotations"]["readOnlyHint"]
    assert not tools["click"]["annotations"]["readOnlyHint"]
    assert tools.keys() - Http(server.operator).tools().keys() == {"request_help"}
    server.admin.put("/v1/policies/no-shell", {"shell": False})
    without_shell = Http(server.admin, policy="no-shell").tools()
    assert tools.keys() - without_shell.keys() == {"exec", "process", "shell", "write_file"}
    assert Http(server.auditor).hello["error"]["code"] == "forbidden"
    assert "viewer cannot open" in Http(server.viewer).hello["error"]["message"]

    for peer, names in [(Http(server.viewer, session=session.id),
                         {"screenshot", "session", "downloads"}),
                        (Http(session.client, tools="type, screenshot"), {"screenshot", "type"})]:
        assert peer.tools().keys() == names
        assert picture_of(peer.call("screenshot")).size == (1280, 800)
        refusal = peer.ask("tools/call", name="exec", arguments={"command": "touch unlisted"})
        assert refusal["error"]["code"] == -32602
    assert "unlisted" not in session.run("ls")


def test_options_choose_the_session_and_the_link_works(server, agent):
    before = len(agent.items("/v1/sessions"))
    with Stdio(server.url, agent.token, "--policy", "offline", "--width", "800", "--height", "600",
               "--labels", "job=a&b", "--format", "jpeg") as peer:
        peer.tools()
        assert len(agent.items("/v1/sessions")) == before

        # Sent at once, before there is a session: they open one, and keep their order.
        calls = [peer.message("tools/call", name="move",
                              arguments={"x": x, "y": 9, "observe": False}) for x in range(10)]
        peer.write(b"".join(json.dumps(call).encode() + b"\r\n" for call in calls))
        first, *_ = [peer.read()["result"] for _ in calls]
        info, = agent.items("/v1/sessions")[:-before or None]
        assert (info["policy"], info["labels"]["job"]) == ("offline", "a&b")
        moves = server.events(Session(info, agent), "call")
        assert [move["data"]["params"]["x"] for move in moves] == list(range(10))

        link = peer.json("session")["view_url"]
        assert link in text_of(first) and link.startswith(f"{server.url}/console/#")
        watcher = Client(server.url, link.split("token=")[1])
        assert watcher.get("/v1/whoami")["role"] == "viewer"
        assert Session(info, watcher).screenshot().size == (800, 600)

        blocked = peer.call("navigate", url="https://blocked.test/")
        assert re.search("^Notice: .*blocked.test", text_of(blocked), re.M), blocked
        assert peer.call("screenshot")["content"][-1]["mimeType"] == "image/jpeg"

        # A click meant for the old screen must not land on a new one.
        agent.delete(f"/v1/sessions/{info['id']}")
        stale = peer.call("click", x=1, y=1)
        assert stale["isError"] and "deleted. The next call opens a new" in text_of(stale)
        again = session_in(peer.call("screenshot"))
        assert again != info["id"]
        peer.process.send_signal(signal.SIGTERM)
        assert peer.process.wait(WAIT_S) == 0
        assert record(server, again)["state"] == "ended"


def test_a_killed_client_loses_its_session(server, agent):
    with Stdio(server.url, agent.token, "--linger-s", "1", "--sign-in") as peer:
        result = peer.call("screenshot")
        assert "token=" not in text_of(result)
        peer.process.kill()
    assert wait_until(lambda: record(server, session_in(result))["end_reason"]) == (
        "its MCP client vanished")


def test_a_client_keeps_its_session_when_the_server_restarts(start_server):
    server = start_server()
    with Stdio(server.url, server.admin.token) as peer:
        opened = session_in(peer.call("exec", command="echo kept > note"))
        server.stop(signal.SIGTERM)
        assert "is the server running" in peer.ask("ping")["error"]["message"]
        server.start()
        assert peer.json("exec", command="cat note")["stdout"] == "kept\n"
        peer.process.stdin.close()
        assert peer.process.wait(WAIT_S) == 0
    assert record(server, opened)["end_reason"] == "its MCP client left"


def test_control_and_confirm_apply(server, new_session):
    session = new_session(policy={"confirm": ["exec"]})
    with Http(session.client) as peer:
        session.using(server.operator).call("takeover")
        assert "human_in_control" in text_of(peer.call("click", x=5, y=5))
        session.using(server.operator).call("handback", note="All yours")
        assert "All yours" in text_of(peer.call("move", x=5, y=5, observe=False))

        def touch(name):
            message = peer.message("tools/call", name="exec", arguments={"argv": ["touch", name]})
            return message, peer.begin(message), server.pending(session)[0]

        def expect_cancelled(approval):
            path = f"/v1/approvals/{approval['id']}"
            wait_until(lambda: server.admin.get(path)["state"] == "cancelled")

        message, stream, approval = touch("cancelled")
        peer.cancel(message)
        assert list(messages_in(stream)) == []
        expect_cancelled(approval)
        _, stream, approval = touch("cancelled")
        stream.close()
        expect_cancelled(approval)
        for decision in ["deny", "allow"]:
            _, stream, approval = touch(decision)
            server.decide(approval, decision)
            answer, = messages_in(stream)
            assert answer["result"]["isError"] == (decision == "deny")
    names = {item["name"] for item in json.loads(session.read("."))["items"]}
    assert names & {"cancelled", "deny", "allow"} == {"allow"}


def test_cancelling_kills_a_command(server, session):
    with Stdio(server.url, session.client.token) as peer:
        call = peer.message("tools/call", name="exec", arguments={"command": "sleep 777"})
        peer.send(call)
        wait_until(lambda: sleeping(session))
        peer.cancel(call)
        wait_until(lambda: not sleeping(session), 20)
        assert peer.ask("ping")["result"] == {}
    assert session.describe()["state"] == "running"


def test_a_long_call_reports_progress(server, session):
    peer = Http(session.client)
    messages = messages_in(peer.begin(peer.message(
        "tools/call", name="request_help", arguments={"message": "Sign in"},
        _meta={"progressToken": "p"})))
    progress = next(each["params"] for each in messages if "message" in each["params"])
    assert progress["progressToken"] == "p"
    assert progress["message"] == ('The call for help "Sign in" waits for a person at '
                                   f"{server.url}/console/#session={session.id}")
    session.using(server.operator).call("takeover")
    session.using(server.operator).call("handback", note="Signed in")
    assert "Signed in" in text_of(list(messages)[-1]["result"])


def test_long_output_is_cut_in_the_middle(session):
    output = Http(session.client).json("exec", command="cat", stdin=f"a{'é' * 50000}\n")
    assert re.fullmatch(r"aé+\n\[7000\d bytes left out\]\né+\n", output["stdout"])


@pytest.mark.parametrize("asked, given", [
    ("2025-06-18", "2025-06-18"), ("2024-11-05", "2024-11-05"), ("2099-01-01", "2025-11-25")])
def test_versions(agent, asked, given):
    peer = Http(agent)
    assert peer.ask("initialize", **{**HELLO, "protocolVersion": asked})["result"][
        "protocolVersion"] == given
    ping = peer.send(peer.message("ping"), headers={"MCP-Protocol-Version": asked})
    assert ping.status_code == (200 if asked == given else 400)


@pytest.mark.parametrize("options, saying", [
    ({"colour": "red"}, 'unknown field "colour"'), ({"width": "wide"}, "width must be"),
    ({"tools": "click,fly"}, 'no tool "fly"'), ({"session": "nothing"}, "no session"),
    ({"session": "x", "policy": "web"}, "policy is for opening")])
def test_bad_options_are_named(agent, options, saying):
    assert saying in Http(agent, **options).hello["error"]["message"]


def test_bad_requests(server, agent, session):
    peer = Http(agent, policy="ask")
    ping = peer.message("ping")
    assert "no grant" in text_of(peer.call("screenshot"))
    assert "no session" in Http(agent, session=session.id).hello["error"]["message"]
    assert "x must be" in text_of(Http(session.client).call("click", x="left", y=1))
    assert peer.ask("resources/list")["error"]["code"] == -32601
    for body, status, code in [(b"", 400, -32700), (b"{", 400, -32700), (b"[]", 400, -32600),
                               (b'{"id": 1, "method": "ping"}', 400, -32600),
                               (b" " * 2**20 + b"{}", 413, -32600)]:
        response = peer.request("POST", data=body)
        assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    for headers, status in [({"Mcp-Session-Id": None}, 400), ({"Mcp-Session-Id": "x" * 500}, 404),
                            ({"Mcp-Session-Id": Http(server.admin).id}, 404),
                            ({"MCP-Protocol-Version": "\xff"}, 400),
                            ({"Authorization": "Bearer wrong"}, 401),
                            ({"Origin": "http://page.test"}, 403), ({"Origin": server.url}, 200)]:
        assert peer.send(ping, headers=headers).status_code == status, headers
    assert peer.send({"jsonrpc": "2.0", "method": "notifications/initialized"}).status_code == 202
    assert peer.request("DELETE").ok
    assert peer.send(ping).status_code == 404


def test_stdio_survives_bad_lines_and_explains_a_refusal(server, agent):
    with Stdio(server.url, agent.token) as peer:
        peer.write(b"\n  \r\nnonsense\n[]\n" + b"x" * 17 * 2**20 + b"\n\xef\xbb\xbf")
        assert [peer.read()["error"]["code"] for _ in range(3)] == [-32700, -32600, -32600]
        assert "limit call_bytes" in peer.ask("ping", padding="x" * 2**20)["error"]["message"]
        assert peer.ask("ping")["result"] == {}
    with Stdio(server.url, "wrong") as peer:
        assert "token is unknown" in peer.hello["error"]["message"]


def test_an_id_starts_with_the_node_and_streams_end_with_the_token(start_server):
    server = start_server("--node", "north")
    agent = server.admin.mint("agent")
    peer = Http(agent)
    assert peer.id.startswith("north-")
    stream = peer.request("GET", stream=True)
    assert stream.headers["Content-Type"] == "text/event-stream"
    server.admin.delete(f"/v1/tokens/{agent.token_id}")
    assert list(messages_in(stream)) == []
