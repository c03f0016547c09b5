"""Calls that wait for a person, policies that change, and who is told."""

import hashlib
import hmac
import json
import signal

import pytest
from harness.server import close_reason, decode, refused, wait_until


@pytest.fixture(scope="module")
def session(server):
    session = server.admin.create(policy={"confirm": ["exec"]})
    yield session
    server.admin.delete(session.path)


def exists(session, name):
    return session.client.request("GET", f"{session.path}/files", params={"path": name}).ok


def test_a_confirmed_call_runs_once_after_approval(server, session):
    with session.control() as agent:
        call = agent.send("exec", command="echo ran >> allowed")
        [approval] = server.pending(session)
        assert (approval["method"], approval["params"]) == (
            "exec", {"command": "echo ran >> allowed"})
        route = f"/v1/approvals/{approval['id']}"
        assert decode(server.operator.checked("GET", f"{route}/screen").content).size == (1280, 800)
        assert session.describe()["waiting"]["approvals"] == 1 and not exists(session, "allowed")
        with refused("forbidden"):
            session.client.post(route, decision="allow")

        decided = server.decide(approval, "allow", remember="session")
        assert (decided["decided_by"], decided["remembered"]) == ("operator", False)
        assert agent.result(call)["exit_code"] == 0
        with refused("conflict", "allowed"):
            server.decide(approval, "deny")

        again = agent.send("exec", command="echo ran >> allowed")
        server.decide(server.pending(session)[0], "deny", note="Once is enough")
        with refused("policy_denied", "Once is enough") as caught:
            agent.result(again)
    assert caught[0].error["performed"] == "no" and session.read("allowed") == b"ran\n"
    assert [(event["data"]["state"], event["actor"]["subject"])
            for event in server.events(session, "approval.decided")] == [
        ("allowed", "operator"), ("denied", "operator")]


def test_confirm_reaches_into_batches_terminals_and_file_writes(server, session):
    with session.control() as agent:
        batch = agent.send("batch", calls=[{"method": "exec", "params": {"command": "touch no"}}])
        server.decide(server.pending(session)[0], "deny")
        assert agent.result(batch)["error"]["code"] == "policy_denied"

    terminal = session.client.socket(f"{session.path}/pty")
    terminal.send_binary(b"touch no\n")
    server.decide(server.pending(session)[0], "deny")
    assert close_reason(terminal)[0] == 4403

    with pytest.raises(OSError):
        session.client.request("PUT", f"{session.path}/files?path=no", data=b"x", timeout=1)
    with session.control(after=0) as agent:
        assert agent.event("approval.decided", method="file_put")["data"]["state"] == "cancelled"
    assert not exists(session, "no")


def test_a_vendors_safety_check_waits_for_a_person(server, session):
    call = {"type": "computer_call", "call_id": "c1", "action": {"type": "move", "x": 70, "y": 80},
            "pending_safety_checks": [{"id": "s1", "code": "malicious_instructions",
                                       "message": "The page gives orders"}]}
    with session.control() as agent:
        number = agent.send("openai", **call)
        [approval] = server.pending(session)
        assert approval["kind"] == "safety" and "The page gives orders" in approval["message"]
        assert session.using(server.viewer).call("cursor") != {"x": 70, "y": 80}
        server.decide(approval, "allow")
        assert agent.result(number)["results"][0]["acknowledged_safety_checks"][0]["id"] == "s1"
        assert agent.call("cursor") == {"x": 70, "y": 80}


def test_a_takeover_cancels_what_the_agent_asked(server, session):
    person = session.using(server.operator)
    with session.control() as agent:
        call = agent.send("exec", command="touch no")
        [approval] = server.pending(session)
        person.call("takeover")
        with refused("human_in_control"):
            agent.result(call)
        person.call("handback")
    assert server.operator.get(f"/v1/approvals/{approval['id']}")["state"] == "cancelled"


def test_the_policy_of_a_live_session_changes(server, new_session):
    session = new_session(policy={"confirm": ["exec"], "approval_timeout_s": 1})
    with refused("policy_denied", "in time"):
        session.run("touch no")
    assert [item["state"] for item in session.client.items("/v1/approvals")] == ["expired"]

    server.admin.put("/v1/policies/no-shell", {"shell": False})
    server.admin.put(f"{session.path}/policy", {"policy": "no-shell"})
    assert session.describe()["policy"] == "no-shell"
    for attempt in (lambda: session.run("touch no"), lambda: session.write("no", b"x")):
        with refused("policy_denied", '"shell": false'):
            attempt()
    assert close_reason(session.client.socket(f"{session.path}/pty"))[0] == 4403

    server.admin.put(f"{session.path}/policy", {"sudo": True})
    assert session.run("sudo -n id -u") == "0\n" and not exists(session, "no")
    assert len(server.events(session, "policy.changed")) == 2


def test_an_approval_inside_a_batch_goes_with_its_asker(server, session):
    with session.control() as agent:
        agent.send("batch", calls=[{"method": "exec", "params": {"command": "touch no"}}])
        [approval] = server.pending(session)
    route = f"/v1/approvals/{approval['id']}"
    wait_until(lambda: server.operator.get(route)["state"] == "cancelled")
    assert "params" not in server.operator.get(route)


def test_confirming_input_closes_cdp(server, session):
    cdp = session.client.socket(f"{session.path}/cdp")
    cdp.send('{"id": 1, "method": "Browser.getVersion"}')
    assert "product" in cdp.recv()
    server.admin.put(f"{session.path}/policy", {"confirm": ["exec", "navigate"]})
    for socket in (cdp, session.client.socket(f"{session.path}/cdp")):
        code, reason = close_reason(socket)
        assert code == 4403 and "navigate" in reason


def test_built_in_and_reserved_names_cannot_be_stored(server):
    for name in ("web", "deskbox-mine"):
        assert not server.admin.request("PUT", f"/v1/policies/{name}", json={}).ok
    listed = {item["name"] for item in server.admin.items("/v1/policies")}
    assert {"web", "ask", "offline"} <= listed


def test_the_webhook_is_signed_and_the_command_line_decides(start_server, sites, tmp_path):
    hook = sites.add("hook.test", {"/in": ""})
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    server = start_server("--webhook", hook.url("/in"), "--webhook-key", tmp_path / "key")
    session = server.admin.create(policy={"confirm": ["exec"]})
    with session.control() as agent:
        call = agent.send("exec", command="echo approved")
        delivery = hook.wait_for("/in")
        fields = dict(pair.split("=") for pair in delivery.headers["Deskbox-Signature"].split(","))
        signed = f"{fields['t']}.{delivery.text}".encode()
        assert fields["v1"] == hmac.new(b"s3cret", signed, hashlib.sha256).hexdigest()
        event = json.loads(delivery.text)
        assert (event["type"], event["session"]) == ("approval.requested", session.id)

        approval = event["data"]["id"]
        assert approval in server.command("approval", "list", "--state", "pending").stdout
        assert server.command("approval", "allow", approval).returncode == 0
        assert agent.result(call)["stdout"] == "approved\n"


def test_a_question_that_the_server_left_open_is_not_recorded_as_a_no(start_server):
    server = start_server()
    session = server.admin.create(policy="ask")
    session.call("exec", command="curl http://unasked.test/", background=True)
    server.pending(session)
    server.stop(signal.SIGKILL)
    server.start()
    denied, = wait_until(lambda: server.events(session, "egress.denied"))
    assert "Nobody decided" in denied["data"]["message"]


@pytest.mark.slow
def test_a_command_that_a_new_policy_stops_was_partly_performed(server, new_session):
    session = new_session()
    with session.control() as agent:
        call = agent.send("exec", command="touch begun; sleep 600", timeout_ms=600_000)
        wait_until(lambda: exists(session, "begun"))
        server.admin.put(f"{session.path}/policy", {"shell": False})
        with refused("policy_denied") as caught:
            agent.result(call)
    assert caught[0].error["performed"] == "partly"


@pytest.mark.slow
def test_a_requests_whole_body_is_for_those_who_decide_unless_it_is_private(server, new_session,
                                                                            sites):
    shop = sites.add("shop.test", {"/": """<form method=post action=/pay><input name=pin value=1234>
                                           <button style="position: fixed; inset: 0">Pay"""})
    session = new_session(policy={"egress": {"rules": [
        {"action": "ask", "host": "shop.test", "methods": ["POST"]},
        {"action": "allow", "host": "shop.test"}]}})
    sent = bytes(range(256)) * 1000
    session.write("sent", sent)
    session.call("exec", command=f"curl --data-binary @sent {shop.url('/pay')}", background=True)
    [approval] = server.pending(session)
    route = f"/v1/approvals/{approval['id']}/body"
    assert approval["body_truncated"] and server.operator.checked("GET", route).content == sent
    with refused("forbidden"):
        session.client.get(route)
    server.decide(approval, "deny")
    with refused("conflict"):
        server.operator.get(route)

    session.call("navigate", url=shop.url(), observe=True)
    person = session.using(server.operator)
    person.call("takeover", private=True)
    person.call("click", x=600, y=500)
    [approval] = server.pending(session)
    assert approval["controller"] == "operator" and "body" not in approval
    with refused("not_found", "no body"):
        server.admin.get(f"/v1/approvals/{approval['id']}/body")
