"""Who may do what."""

import json

import pytest
import websocket
from harness.server import Client, close_reason, refused, wait_until

ROLES = ["agent", "viewer", "operator", "auditor", "admin"]


def test_every_route_refuses_the_roles_that_it_does_not_list(server, session):
    paths = server.admin.get("/openapi.json")["paths"]
    assert paths["/v1/approvals/{id}"]["post"]["x-roles"] == "operator or admin"
    clients = {role: server.admin.mint(role, subject="admin") for role in ROLES}
    tried = 0
    for path, operations in paths.items():
        for verb, operation in operations.items():
            route = path.replace("{id}", session.id).replace("{", "").replace("}", "")
            for role in ROLES:
                if not operation["x-roles"] or role in operation["x-roles"]:
                    continue
                tried += 1
                if "101" in operation["responses"]:
                    with pytest.raises(websocket.WebSocketBadStatusException, match="403"):
                        clients[role].socket(route)
                else:
                    response = clients[role].request(verb, route, json={})
                    assert response.status_code == 403, (role, verb, path, response.text)
    assert tried > 150


def test_a_watcher_cannot_act_over_the_control_socket(server, session):
    with session.using(server.viewer).control() as viewer:
        assert viewer.call("screenshot")["width"] == 1280
        for method, params in [("click", {}), ("batch", {"calls": []}), ("takeover", {})]:
            with refused("forbidden", "role"):
                viewer.call(method, **params)
        with refused("not_found"):
            viewer.call("policy_set")
    with refused("forbidden", "takeover"):
        session.using(server.operator).call("click")
    with refused("forbidden", "admin"):
        session.call("exec", command="id", user="root")


def test_an_agent_has_its_own_sessions_and_its_grants(server, session):
    agent = server.admin.mint("agent", subject="crawler", policies=["offline"])
    with refused("forbidden", '"web"'):
        agent.create()
    with refused("forbidden", "admin"):
        agent.create(policy={})
    own = agent.create(policy="offline", labels={"job": "7"})
    listed = agent.items("/v1/sessions")
    assert [(item["id"], item["labels"]) for item in listed] == [(own.id, {"job": "7"})]
    assert "dbx_" not in json.dumps(listed)
    for stranger in (agent, own.client):
        with refused("not_found"):
            session.using(stranger).call("screenshot")
    with refused("forbidden", "cannot create"):
        own.client.create(policy="offline")

    with own.control() as control:
        control.call("cursor")
        server.admin.delete(f"/v1/tokens/{agent.token_id}")
        assert close_reason(control.socket)[0] == 4401
    with refused("unauthorized"):
        own.describe()
    server.admin.delete(own.path)


def test_projects_are_apart(server, session):
    stranger = server.admin.mint("admin", project="other")
    assert stranger.items("/v1/sessions") == []
    for route in (session.path, f"/v1/replays/{session.id}",
                  f"/v1/tokens/{server.viewer.token_id}"):
        with refused("not_found"):
            stranger.delete(route)
    with refused("forbidden", "first admin"):
        stranger.mint("viewer", project="default")

    assert server.admin.items("/v1/sessions", project="other") == []
    stranger.put("/v1/policies/ours", {"shell": False})
    with refused("not_found"):
        server.admin.get("/v1/policies/ours")
    assert server.admin.get("/v1/policies/ours", project="other")["shell"] is False


def test_an_operator_needs_a_name(server):
    with refused("bad_request", "subject"):
        server.admin.mint("operator")


def test_a_shared_link_only_watches_and_expires(server, session):
    link = server.operator.post(f"{session.path}/share", ttl_s=3)["view_url"]
    guest = session.using(Client(server.url, link.split("token=")[1]))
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


def test_the_event_feed_keeps_to_what_the_token_may_see(server, session):
    events = server.admin.mint("viewer", project="other").socket("/v1/events")
    session.call("move", x=7, y=8)
    events.ping()
    assert events.recv_frame().opcode == websocket.ABNF.OPCODE_PONG
    events.close()
