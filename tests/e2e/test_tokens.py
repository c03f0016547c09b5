"""Grants, projects, links and tickets. test_access.py has the roles."""

import json

import pytest
import websocket
from harness.server import Client, close_reason, refused, wait_until


def test_an_agent_has_its_own_sessions_and_its_grants(server):
    agent = server.admin.mint("agent", subject="crawler", policies=["offline"])
    with refused("forbidden", '"web"'):
        agent.create(policy="web")
    with refused("forbidden", '"web"'):
        server.admin.mint("agent", policies=["offline", "ask"]).create()
    with refused("forbidden", "admin"):
        agent.create(policy={})
    own = agent.create(labels={"job": "7"})
    assert own.describe()["policy"] == "offline", "the only one that is granted"
    listed = agent.items("/v1/sessions")
    assert [(item["id"], item["labels"]) for item in listed] == [(own.id, {"job": "7"})]
    assert "dbx_" not in json.dumps(listed)
    with refused("forbidden", "admin"):
        own.call("exec", command="id", user="root")

    with own.control() as control:
        control.call("cursor")
        server.admin.delete(f"/v1/tokens/{agent.token_id}")
        assert close_reason(control.socket)[0] == 4401
    with refused("unauthorized"):
        own.describe()
    server.admin.delete(own.path)


def test_names_and_tokens_stay_in_their_project(server):
    stranger = server.admin.mint("admin", project="other")
    with refused("forbidden", "first admin"):
        stranger.mint("viewer", project="default")

    stranger.put("/v1/policies/ours", {"shell": False})
    with refused("not_found"):
        server.admin.get("/v1/policies/ours")
    assert server.admin.get("/v1/policies/ours", project="other")["shell"] is False


def test_an_operator_needs_a_name(server):
    with refused("bad_request", "subject"):
        server.admin.mint("operator")
    with refused("bad_request", "subject"):
        server.admin.mint("auditor", roles=["operator"])


def test_a_person_acts_in_each_of_their_roles(server, session):
    person = server.admin.mint("auditor", roles=["viewer", "operator"], subject="ada")
    me = person.get("/v1/whoami")
    assert (me["role"], me["roles"]) == ("operator", ["operator", "auditor", "viewer"])
    session.using(person).call("takeover")
    session.using(person).call("handback")
    taken = wait_until(
        lambda: person.items(f"/v1/replays/{session.id}/events", type="control.takeover"))
    assert (taken[-1]["actor"]["subject"], taken[-1]["actor"]["role"]) == ("ada", "operator")
    assert person.request("GET", "/metrics").ok
    with refused("forbidden", "viewer, operator or auditor"):
        person.get("/v1/tokens")


def test_roles_that_do_not_go_together(server, session):
    with refused("bad_request", "no other role"):
        server.admin.mint("agent", roles=["operator"], subject="ada")
    with refused("bad_request", "roles[1]"):
        server.admin.mint("viewer", roles=["auditor", "root"])
    with refused("bad_request", "session is for"):
        server.admin.mint("viewer", roles=["auditor"], session=session.id)


def test_a_shared_link_only_watches_and_expires(server, session):
    link = server.operator.post(f"{session.path}/share", ttl_s=3)["view_url"]
    guest = session.using(Client(server.url, link.split("token=")[1]))
    me = guest.client.get("/v1/whoami")
    assert (me["subject"], me["shared_by"]) == ("guest of operator", "operator")
    with guest.control() as control:
        with refused("forbidden"):
            control.call("takeover")
        assert close_reason(control.socket) == (4401, "unauthorized: the token has expired")
    with refused("unauthorized", "expired"):
        guest.describe()


def test_a_ticket_opens_one_socket(server, session):
    address = f"ws{server.url[4:]}/v1/events?ticket={server.viewer.post('/v1/tickets')['ticket']}"
    events = websocket.create_connection(address, timeout=60)
    session.call("move", x=5, y=6)
    wait_until(lambda: json.loads(events.recv())["data"].get("params") == {"x": 5, "y": 6})
    events.close()
    with pytest.raises(websocket.WebSocketBadStatusException, match="401"):
        websocket.create_connection(address)
