"""What each role is shown of a session, and who the record says acted."""

import json

from harness.mcp import Http, text_of
from harness.server import Client, refused


def shared(server, session):
    link = server.operator.post(f"{session.path}/share")["view_url"]
    return session.using(Client(server.url, link.split("token=")[1]))


def test_a_view_only_link_gets_no_past_and_no_content(server, new_session, sites):
    site = sites.add("mail.test", {"/": "<title>Mail</title>"})
    session = new_session(url=site.url("/?token=canary-address"),
                          policy={"confirm": ["clipboard_set"], "egress": {"default": "allow"}})
    session.run("echo canary-past")
    guest = shared(server, session)
    with guest.control(after=0) as watcher, session.control() as agent:
        feed = server.viewer.socket("/v1/events")
        watcher.call("screenshot")
        agent.call("type", text="canary-typed")
        agent.call("exec", command="echo canary-output")
        session.write("canary-file", b"")
        terminal = session.client.socket(f"{session.path}/pty")
        terminal.send_binary(b"echo canary-keys; exit\n")
        while terminal.recv():
            pass
        asked = agent.send("clipboard_set", text="canary-approval")
        approval, = server.pending(session)
        agent.send("request_help", message="canary-help")
        watcher.event("approval.requested")
        shown = [guest.describe(), guest.call("page"), guest.client.items("/v1/approvals"),
                 guest.client.get(f"/v1/approvals/{approval['id']}")]
        server.decide(approval, "allow", note="canary-note")
        agent.result(asked)
        agent.call("click", x=321, y=456)
        click = watcher.event("call", method="click")
        fed = [json.loads(feed.recv())]
        while (fed[-1]["session"], fed[-1]["seq"]) != (session.id, click["seq"]):
            fed.append(json.loads(feed.recv()))
        feed.close()
    assert click["data"]["params"] == {"x": 321, "y": 456}
    assert [event["data"]["method"] for event in watcher.events if event["type"] == "call"].count(
        "exec") == 1
    assert "canary" not in json.dumps([watcher.events, fed, shown])


def test_the_agent_is_not_told_what_a_person_did(server, session):
    person = session.using(server.operator)
    person.call("takeover")
    person.run("echo canary")
    person.call("handback")
    with session.control(after=0) as agent:
        agent.event("control.handback")
    assert "canary" not in json.dumps(agent.events)
    assert "canary" in json.dumps(server.events(session))


def test_an_agent_is_not_shown_what_a_person_sends(server, new_session):
    session = new_session(policy={"egress": {"rules": [
        {"action": "ask", "host": "bank.test", "methods": ["POST"]}]}})
    person = session.using(server.operator)
    with session.control() as agent:
        person.call("takeover")
        person.call("navigate", url="data:text/html,<form method=post action=http://bank.test/>"
                                    "<input name=pin autofocus>")
        person.call("type", text="canary\n")
        approval, = server.pending(session)
        assert approval["body"] == "pin=canary"
        shown = [agent.event("approval.requested"), session.client.items("/v1/approvals"),
                 session.client.get(f"/v1/approvals/{approval['id']}")]
    assert "canary" not in json.dumps(shown) and shown[2]["host"] == "bank.test"


def test_a_forced_takeover_stays_private(server, session):
    guest = shared(server, session)
    second = session.using(server.admin.mint("operator", subject="second"))
    session.using(server.operator).call("takeover", private=True)
    assert second.call("takeover", force=True)["controller"]["private"]
    with refused("human_in_control"):
        guest.screenshot()
    second.call("handback")
    assert guest.screenshot()


def test_only_whoever_holds_control_is_recorded_as_a_person(server, session):
    admin = session.using(server.admin)
    admin.call("move", x=1, y=1)
    admin.call("takeover")
    admin.call("move", x=2, y=2)
    admin.call("handback")
    assert [event["actor"]["kind"] for event in server.events(session, "call")
            if event["data"]["method"] == "move"] == ["agent", "human"]


def test_a_model_is_told_no_token_by_a_server_that_others_reach(start_server):
    server = start_server("--public-url", "https://deskbox.test")
    with Http(server.admin.mint("agent")) as peer:
        told = text_of(peer.call("screenshot"))
    assert "https://deskbox.test/console/#session=" in told and "token" not in told
