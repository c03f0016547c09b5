"""MCP's revision without sessions, in which a model holds its desktop by a handle."""

import signal

import pytest
from harness.mcp import (META, STATELESS, Official, Stateless, Stdio, entry, handle_in,
                         picture_of, session_in, text_of)
from harness.server import wait_until


@pytest.fixture(scope="module")
def agent(server):
    return server.admin.mint("agent", subject="model")


def end_reason(server, opened):
    return server.admin.get(f"/v1/sessions/{session_in(opened)}")["end_reason"]


@pytest.mark.parametrize("transport", [pytest.param("http", marks=pytest.mark.slow), "stdio"])
def test_two_chats_of_the_official_client_have_a_desktop_each(server, agent, transport):
    with Official(entry(transport, server.url, agent.token)) as client:
        assert client.version == STATELESS
        # It has not listed the tools, so it learns from a refusal that the handle goes in a header.
        opened = [client.call("open_desktop") for _ in range(2)]
        first, second = map(handle_in, opened)
        client.text("exec", desktop=first, command="echo mine > note")
        assert client.json("exec", desktop=first, command="cat note")["stdout"] == "mine\n"
        assert client.json("exec", desktop=second, command="cat note")["exit_code"] == 1
        assert picture_of(client.call("click", desktop=second, x=9, y=9)).size == (1280, 800)
        assert "Call open_desktop" in text_of(client.call("screenshot"))
        assert client.tools()["key"]["inputSchema"]["required"] == ["desktop", "keys"]

        assert client.text("close_desktop", desktop=first) == "Closed"
        assert [end_reason(server, each) for each in opened] == ["its MCP client left", None]
        assert "is closed" in text_of(client.call("screenshot", desktop=first))
        if transport == "http":
            client.text("close_desktop", desktop=second)
    assert wait_until(lambda: end_reason(server, opened[1])) == "its MCP client left"


def test_a_handle_is_its_tokens_alone_and_outlasts_a_restart(start_server):
    server = start_server("--node", "north")
    owner = server.admin.mint("agent", subject="model")
    with Stdio(server.url, owner.token, "--linger-s", "1", stateless=True) as peer:
        opened = peer.call("open_desktop")
        desktop = handle_in(opened)
        assert desktop.startswith("north-")
        peer.text("exec", desktop=desktop, command="echo kept > note")
        for other in (server.admin, server.admin.mint("agent", subject="model")):
            assert "never yours" in text_of(Stateless(other).call("screenshot", desktop=desktop))
        for wrong in (session_in(opened), "é\r\nHost: x"):
            assert "never yours" in text_of(peer.call("screenshot", desktop=wrong))

        server.stop(signal.SIGTERM)
        server.start()
        for client in (Stateless(owner), peer):
            assert client.json("exec", desktop=desktop, command="cat note")["stdout"] == "kept\n"
    assert end_reason(server, opened) == "its MCP client left"


@pytest.mark.slow
def test_no_desktop_outlasts_a_client_that_goes_without_a_word(server, agent):
    with Stdio(server.url, agent.token, "--linger-s", "1", stateless=True) as peer:
        killed = peer.call("open_desktop")
        peer.text("screenshot", desktop=handle_in(killed))
        peer.process.kill()
    assert wait_until(lambda: end_reason(server, killed)) == "its MCP client vanished"

    quiet = Stateless(agent, idle_timeout_s=2).call("open_desktop")
    assert "idle" in wait_until(lambda: end_reason(server, quiet))


@pytest.mark.slow
def test_a_desktop_whose_handle_never_arrived_is_ended(server, agent, sites):
    site = sites.add("slow.test", {"/": lambda _: wait_until(ended) and ""})

    def ended():
        return [each["end_reason"] for each in agent.items("/v1/sessions")
                if each["labels"].get("job") == "dropped" and each["end_reason"]]

    peer = Stateless(agent, url=site.url(), labels='{"job": "dropped"}')
    peer.begin(peer.message("tools/call", name="open_desktop")).close()
    assert wait_until(ended) == ["its MCP client left"]


def test_a_named_session_needs_no_handle_and_cancelling_kills_a_command(server, session):
    def sleeping():
        return session.call("exec", command="pgrep -fx 'sleep 778'")["exit_code"] == 0

    with Stdio(server.url, session.client.token, stateless=True) as peer:
        tools = peer.tools()
        assert "open_desktop" not in tools
        assert "desktop" not in tools["click"]["inputSchema"]["properties"]
        call = peer.message("tools/call", name="exec",
                            arguments={"command": "sleep 778", "timeout_ms": 778_000})
        peer.send(call)
        wait_until(sleeping)
        peer.cancel(call)
        wait_until(lambda: not sleeping())
        assert peer.json("session")["id"] == session.id
    assert session.describe()["state"] == "running"


def test_bad_requests(server, agent):
    peer = Stateless(agent)

    def refusal(message, **headers):
        response = peer.send(message, headers={k.replace("_", "-"): v for k, v in headers.items()})
        assert response.json()["id"] == message["id"]
        return response.status_code, response.json()["error"]["code"]

    call = peer.message("tools/call", name="screenshot", arguments={"desktop": "x"})
    for header in ("MCP_Protocol_Version", "Mcp_Method", "Mcp_Name", "Mcp_Param_Desktop"):
        for value in (None, "other"):
            assert refusal(call, **{header: value}) == (400, -32020), header
    encoded = peer.send(call, {"Mcp-Param-Desktop": "=?base64?eA==?="})
    assert "never yours" in text_of(encoded.json()["result"])
    assert refusal(peer.message("ping")) == (404, -32601)
    malformed = peer.message("tools/list", _meta={META + "clientCapabilities": 1})
    assert refusal(malformed) == (400, -32602)
    assert "width must be" in str(Stateless(agent, width="wide").ask("server/discover")["error"])
    assert "viewer cannot open" in Stateless(server.viewer).ask("tools/list")["error"]["message"]

    with Stdio(server.url, agent.token, stateless=True) as stdio:
        for client in (peer, stdio):
            error = client.ask("tools/list", _meta={META + "protocolVersion": "2099"})["error"]
            assert (error["code"], error["data"]["supported"]) == (-32022, [STATELESS])
