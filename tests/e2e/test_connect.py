"""/v1/connect: one address, at which connecting starts a session and leaving ends it."""

import json
import signal
import subprocess

import pytest
import websocket
from harness.cdp import CdpError
from harness.connect import address_of, connect, ended
from harness.server import ROOT, Client, close_reason, refused, wait_until


@pytest.fixture(scope="module")
def agent(server):
    server.admin.put("/v1/policies/connecting", {"sudo": False})
    return server.admin.mint("agent", subject="connector", policies=["connecting"],
                             profiles=["connect-*"])


def real_clients(address):
    done = subprocess.run(["node", ROOT / "tests/node/connect.mjs", address], capture_output=True,
                          text=True, timeout=180)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(client, query):
    with connect(client, query) as cdp:
        with pytest.raises(CdpError) as error:
            cdp.call("Browser.getVersion")
        return close_reason(cdp.socket)[0], str(error.value)


def test_a_client_gets_a_session_and_can_come_back_to_it(server, agent):
    with connect(agent, 'linger_s=3000&width=900&labels={"run":"7"}') as cdp:
        assert cdp.run("window.mark = screen.width") == 900
        own = cdp.call("Deskbox.getSession")
        long = "x" * 300_000
        assert cdp.run(f"'{long} Deskbox.getSession'") == f"{long} Deskbox.getSession"
    path = f"/v1/sessions/{own['id']}"
    record = agent.get(path)
    assert (record["policy"], record["labels"]) == ("connecting", {"run": "7"})
    viewer = Client(server.url, own["view_url"].split("token=")[1])
    assert viewer.get(path)["id"] == own["id"]
    with refused("forbidden"):
        viewer.post(f"{path}/click", x=1, y=1)

    with connect(agent, f"session={own['id']}") as cdp:
        assert cdp.run("window.mark") == 900
    stranger = server.admin.mint("agent", subject="stranger")
    assert refusal(stranger, f"session={own['id']}")[0] == 4404
    commands = server.admin.items(f"/v1/replays/{own['id']}/events", type="cdp.command")
    assert {event["actor"]["subject"] for event in commands} == {"connector"}
    agent.delete(path)


def test_leaving_ends_the_session_but_a_takeover_does_not(server, agent):
    with connect(agent, "linger_s=0") as cdp:
        taken = cdp.session_id()
        cdp.pages()
        server.operator.post(f"/v1/sessions/{taken}/takeover", private=True)
        assert "human_in_control" in close_reason(cdp.socket)[1]
    code, message = refusal(agent, f"session={taken}")
    assert code == 4409 and "Deskbox refused" in message

    with connect(agent, "linger_s=1") as cdp:
        left = cdp.session_id()
    assert ended(server, left)["end_reason"] == "its client left"
    server.operator.post(f"/v1/sessions/{taken}/handback")
    with connect(agent, f"session={taken}") as cdp:
        assert cdp.pages()
    assert ended(server, taken)["end_reason"] == "its client left"


def test_a_client_that_gives_up_leaves_no_session(server):
    client = server.admin.mint("agent", subject="impatient")
    with connect(client, "linger_s=0"):
        record, = wait_until(lambda: client.items("/v1/sessions"))
    wait_until(lambda: all(each["ended_at"] for each in client.items("/v1/sessions")))
    assert not (server.data / "sessions" / record["id"]).exists()


@pytest.mark.parametrize("query, code, cause", [
    ("policy=offline", 4403, 'no grant for the policy "offline"'),
    ("profile=theirs", 4403, 'no grant for the profile "theirs"'),
    ("widht=900", 4400, 'unknown field "widht"'),
    ("linger_s=soon", 4400, "linger_s must be of type integer"),
    ("session=abc&width=900", 4400, "width is for opening a session")])
def test_a_refusal_answers_the_first_command(agent, query, code, cause):
    closed, message = refusal(agent, query)
    assert closed == code and cause in message


@pytest.mark.slow
def test_a_policy_that_confirms_calls_refuses_cdp_and_leaves_no_session(server):
    server.admin.put("/v1/policies/confirming", {"confirm": ["click"]})
    client = server.admin.mint("agent", subject="confirmed", policies=["confirming"])
    code, message = refusal(client, "linger_s=3000")
    assert code == 4403 and "confirm" in message
    record, = client.items("/v1/sessions")
    assert ended(server, record["id"])["end_reason"] == "its policy refused its client"


def test_a_bad_token_gets_no_socket(server):
    for client, status in (Client(server.url, "dbx_wrong"), 401), (server.operator, 403):
        with pytest.raises(websocket.WebSocketBadStatusException) as error:
            connect(client)
        assert error.value.status_code == status


def test_playwright_and_puppeteer_show_why_they_were_refused(server, agent):
    for outcome in real_clients(address_of(agent, "policy=offline")):
        assert 'no grant for the policy "offline"' in outcome["error"]
    for outcome in real_clients(address_of(Client(server.url, "dbx_wrong"))):
        assert "revoked" in outcome["error"]


def test_discovery_starts_nothing(server):
    client = server.admin.mint("agent", subject="discoverer")
    found = client.get("/v1/connect/json/version/", token=client.token, url="http://a.test/?b=c&d")
    assert found["webSocketDebuggerUrl"] == address_of(
        client, "url=http%3A%2F%2Fa.test%2F%3Fb%3Dc%26d")
    assert client.items("/v1/sessions") == []


@pytest.mark.slow
def test_playwright_and_puppeteer_get_sessions_of_their_own(server, agent):
    outcomes = real_clients(f"{server.url}/v1/connect?token={agent.token}&width=1000&linger_s=0")
    assert [outcome.get("width") for outcome in outcomes] == [1000, 1000], outcomes
    for outcome in outcomes:
        assert ended(server, outcome["id"])["end_reason"] == "its client left"


@pytest.mark.slow
def test_a_script_that_runs_twice_gets_its_profile_back(server, agent, sites):
    site = sites.add("twice.test", {"/": "<p>Hello"})
    with connect(agent, "profile=connect-a&linger_s=3000") as cdp:
        cdp.open(site.url())
        cdp.run("localStorage.user = 'ada'")
        assert refusal(agent, "profile=connect-a")[0] == 4409
        cdp.leave()
    with connect(agent, "profile=connect-a&linger_s=0") as cdp:
        cdp.open(site.url())
        assert cdp.run("localStorage.user") == "ada"


@pytest.mark.slow
def test_a_restart_keeps_the_grace_time_and_no_log_has_the_token(start_server, monkeypatch):
    monkeypatch.setenv("DESKBOX_DEBUG", "1")
    server = start_server()
    agent = server.admin.mint("agent")
    with connect(agent, "linger_s=1") as brief, connect(agent, "linger_s=3000") as patient:
        brief_id, patient_id = brief.session_id(), patient.session_id()
        patient.run("window.mark = 1")
        refusal(agent, "width=1")
        server.stop(signal.SIGKILL)
    server.start()
    assert ended(server, brief_id)["end_reason"] == "no client connected"
    with connect(agent, f"session={patient_id}") as cdp:
        assert cdp.run("window.mark") == 1
    assert agent.token.removeprefix("dbx_") not in server.log.read_text()
