"""What two nodes of a fleet do for each other. scripts/test-fleet adds Nomad and Traefik."""

import concurrent.futures
import json
import os
import signal
import time

import pytest
import websocket
from harness.browserbase import Browserbase
from harness.cdp import CdpError
from harness.connect import connect
from harness.nodes import MockNomad, Node, next_event, seal, unseal
from harness.proxy import rules
from harness.server import Client, Control, close_reason, refused, wait_until

CUTOFF_S = 4


@pytest.fixture(scope="module")
def nomad():
    nomad = MockNomad()
    yield nomad
    nomad.close()


def serve_node(folders, nomad, authority, name):
    node = Node(folders.mktemp(name), nomad, name, "--upstream-ca", authority.file,
                "--max-sessions", 2, "--pool", 0, cutoff_s=CUTOFF_S)
    yield node
    node.stop()


@pytest.fixture(scope="module")
def a(tmp_path_factory, nomad, site_authority):
    yield from serve_node(tmp_path_factory, nomad, site_authority, "a")


@pytest.fixture(scope="module")
def b(tmp_path_factory, nomad, site_authority, a):
    yield from serve_node(tmp_path_factory, nomad, site_authority, "b")


@pytest.fixture(autouse=True)
def whole_fleet(a, b):
    wait_until(lambda: a.ready() and b.ready()
               and a.states() == b.states() == {"a": "ready", "b": "ready"})


@pytest.fixture(scope="module")
def sessions(a, b):
    """One on each node."""
    with concurrent.futures.ThreadPoolExecutor() as threads:
        return list(threads.map(lambda node: node.admin.create(policy={"confirm": ["exec"]}),
                                [a, b]))


def at(node, client):
    return Client(node.url, client.token, client.token_id)


def keyed(node, route, key, **body):
    return node.admin.checked("POST", route, json=body, headers={"Idempotency-Key": key}).json()


def test_a_revocation_has_reached_every_node_when_it_is_answered(a, b, nomad, sessions):
    stored = nomad.paths("shared/token/")
    parent = a.admin.mint("admin", subject="parent")
    child = at(b, parent).mint("viewer")
    link = at(b, parent).post(f"{sessions[1].path}/share")["view_url"]
    clients = [at(a, child), at(b, child), Client(b.url, link.split("token=")[1])]
    feeds = [client.socket("/v1/events") for client in clients]

    assert a.admin.delete(f"/v1/tokens/{parent.token_id}") == {}
    for client, feed in zip(clients, feeds):
        with refused("unauthorized"):
            client.get("/v1/whoami")
        assert close_reason(feed)[0] == 4401
    wait_until(lambda: nomad.paths("shared/token/") == stored)


def test_a_secret_travels_sealed_and_works_on_the_other_node(a, b, nomad, sessions, sites):
    site = sites.add("fleet.test", {"/": "ok"})
    a.admin.put("/v1/secrets/api",
                {"value": "canary-value", "host": "fleet.test", "header": "X-Key"})
    a.admin.put("/v1/policies/api", rules(("allow", "fleet.test"), secrets=["api"]))
    stored = json.dumps(nomad.variables)
    assert "canary" not in stored and "fleet.test" not in stored

    session = sessions[1]
    b.admin.put(f"{session.path}/policy", {"policy": "api"})
    session.run(f"curl -sf -H 'X-Key: DESKBOX_SECRET_API' {site.https()}")
    b.admin.put(f"{session.path}/policy", {"confirm": ["exec"]})
    assert site.wait_for("/").headers["X-Key"] == "canary-value"

    for route in "/v1/policies/api", "/v1/secrets/api":
        b.admin.delete(route)
        with refused("not_found"):
            a.admin.get(route)


def test_concurrent_writers_lose_nothing_and_cursors_work_on_either_node(a, b):
    def write(number):
        client = at([a, b][number % 2], a.admin)
        client.put(f"/v1/policies/p{number}?project=race", {})
        client.put("/v1/policies/same?project=race", {"approval_timeout_s": 1 + number})

    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        list(threads.map(write, range(16)))
    whole = a.admin.items("/v1/policies", project="race")
    assert whole == b.admin.items("/v1/policies", project="race")
    assert len([policy for policy in whole if not policy["builtin"]]) == 17

    for route, query in ("/v1/policies", {"project": "race"}), ("/v1/tokens", {}):
        paged, cursor = [], None
        for node in [a, b] * 10:
            page = node.admin.get(route, limit=2, cursor=cursor, **query)
            paged, cursor = paged + page["items"], page["next"]
            if not cursor:
                break
        assert [item.get("id", item) for item in paged] == [
            item.get("id", item) for item in a.admin.items(route, **query)]


def test_what_does_not_fit_a_variable_is_refused(a):
    hosts = [("allow", ".".join(os.urandom(24).hex() for _ in range(4))) for _ in range(700)]
    with refused("too_large", "one of Nomad's variables"):
        a.admin.put("/v1/policies/huge", rules(*hosts))


def test_lists_the_inbox_and_the_feed_cover_both_nodes(a, b, sessions):
    ids = {session.id for session in sessions}
    assert sorted(id[:2] for id in ids) == ["a-", "b-"]
    whole = b.viewer.items("/v1/sessions")
    assert ids <= {session["id"] for session in whole}
    assert [each["created_at"] for each in whole] == sorted(
        (each["created_at"] for each in whole), reverse=True)

    feed = a.operator.socket("/v1/events")
    stranger = a.admin.mint("viewer", project="other")
    deaf = stranger.socket("/v1/events")
    with sessions[0].control() as first, sessions[1].control() as second:
        asked = []
        for control in [first, second] * 3:
            control.send("exec", command="true")
            asked.insert(0, next_event(feed, "approval.requested")["data"]["id"])
        for limit in 1, 2, 4, 100:
            inbox = a.operator.items("/v1/approvals", state="pending", limit=limit)
            assert [approval["id"] for approval in inbox] == asked
    assert stranger.get("/v1/approvals") == {"items": [], "next": None, "missing_nodes": []}
    a.admin.delete(f"/v1/tokens/{stranger.token_id}")
    assert deaf.recv() == ""  # its first frame is the close

    sessions[1].call("clipboard_set", text="zanzibar")
    wait_until(lambda: [each["id"] for each in a.auditor.items("/v1/replays", q="zanzibar")]
               == [sessions[1].id])
    exported = a.auditor.checked("GET", "/v1/replay-export?q=zanzibar").content
    assert b'"complete": false' in exported and b"only the replays of node a" in exported
    own = [node.admin.checked("GET", "/v1/replay-key").text for node in (a, b)]
    assert sorted(key["pem"] for key in a.viewer.items("/v1/replay-keys")) == sorted(own)
    with refused("bad_request", "from must be a date"):
        a.auditor.get("/v1/replays", **{"from": "yesterday"})
    with refused("bad_request", "cursor must be"):
        a.auditor.get("/v1/replays", cursor="17")


def test_tickets_and_tokens_for_a_session_are_made_on_its_node(a, b, sessions):
    there = sessions[1]
    anonymous = Client(b.url, "")

    def watch(ticket):
        return websocket.create_connection(
            f"ws{anonymous.url[4:]}{there.path}/control?ticket={ticket}", suppress_origin=True)

    ticket = a.viewer.post("/v1/tickets", session=there.id)["ticket"]
    with Control(watch(ticket)) as control:
        assert "x" in control.call("cursor")
    for spent, saying in (ticket, "used"), (a.viewer.post("/v1/tickets")["ticket"], "another node"):
        with pytest.raises(websocket.WebSocketBadStatusException, match="401"):
            watch(spent)
        assert saying in anonymous.http.get(
            f"{b.url}{there.path}/cdp/json?ticket={spent}", headers={"Authorization": None}).text

    bound = a.admin.mint("viewer", session=there.id)
    assert at(b, bound).get("/v1/whoami")["session"] == there.id
    listed = a.admin.items("/v1/tokens", session=there.id)
    assert bound.token_id in [token["id"] for token in listed]
    for client, route in (bound, "/v1/whoami"), (a.admin, there.path):
        with refused("unavailable", "belongs to node b"):
            client.get(route)


def test_an_idempotency_key_creates_once_whichever_node_it_reaches(a, b, nomad, sessions):
    with concurrent.futures.ThreadPoolExecutor() as threads:
        made = list(threads.map(lambda node: keyed(node, "/v1/sessions", "once"), [a, b, a, b]))
    assert len({session["id"] for session in made}) == 1
    assert len(a.admin.items("/v1/sessions", state="running")) == 3
    full, free = (a, b) if made[0]["id"].startswith("a-") else (b, a)
    with refused("conflict", "other parameters"):
        keyed(free, "/v1/sessions", "once", width=800)
    assert keyed(a, "/v1/tokens", "t", role="viewer") == keyed(b, "/v1/tokens", "t", role="viewer")

    # A refusal does not tie the key to the full node.
    claims = nomad.paths("keys/")
    assert not full.ready("/readyz/sessions") and free.ready("/readyz/sessions")
    with refused("at_capacity"):
        keyed(full, "/v1/sessions", "again")
    assert nomad.paths("keys/") == claims
    full.admin.delete(f"/v1/sessions/{made[0]['id']}")


def test_a_create_finds_its_profile_and_its_snapshot(a, b, nomad, sessions):
    first = b.admin.create(profile="crm")
    with refused("conflict", first.id):
        a.admin.create(profile="crm")
    with refused("conflict", "the snapshot is on node a and the profile on node b"):
        b.admin.create(snapshot="a-aaaaaaaaaaaaaaaa", profile="crm")
    b.admin.delete(first.path)

    assert [each["name"] for each in a.admin.items("/v1/profiles")] == ["crm"]
    with refused("conflict", "/nodes/b/mcp"):
        a.admin.post("/mcp?profile=crm")
    assert b.admin.post("/mcp?profile=crm", jsonrpc="2.0", id=1, method="initialize", params={
        "protocolVersion": "2025-06-18"})["result"]["protocolVersion"] == "2025-06-18"
    assert a.admin.delete("/v1/profiles/crm")["name"] == "crm"
    homes = nomad.paths("profiles/")
    with refused("forbidden"):
        a.operator.create(profile="not-granted")
    assert nomad.paths("profiles/") == homes


@pytest.mark.slow
def test_a_create_finds_its_volumes(a, b, sessions):
    assert [node.admin.post("/v1/volumes", name=name)["node"]
            for node, name in [(a, "here"), (b, "there")]] == ["a", "b"]
    with refused("conflict", "already"):
        a.admin.post("/v1/volumes", name="there")
    writer = a.admin.create(volumes="there:/data")
    assert writer.id.startswith("b-")
    with refused("conflict", writer.id):
        a.admin.create(volumes="there:/data")
    with refused("not_found", 'node a has no volume named "there"'):
        b.admin.create(volumes="here:/a,there:/b:ro")
    assert b.admin.delete(writer.path)["volumes"][0]["save"]["saved"]
    assert [(each["name"], each["saved_by"]) for each in a.admin.items("/v1/volumes")] == [
        ("there", writer.id), ("here", None)]
    for name in "here", "there":
        a.admin.delete(f"/v1/volumes/{name}")


def test_a_cdp_client_is_told_which_node_has_its_profile(a, b):
    for node, cause in (b, "width must be"), (a, "/nodes/b/v1/connect"):
        with connect(node.admin, "profile=connected&width=1") as cdp:
            with pytest.raises(CdpError, match=cause):
                cdp.call("Browser.getVersion")


def test_browserbases_api_finds_a_context_and_lists_every_node(a, b, sessions):
    here, there = Browserbase(a.admin), Browserbase(b.admin)
    context = there.post("/contexts")["id"]
    with refused("conflict", "already"):
        here.post("/contexts", name=context)
    made = here.post("/sessions", browserSettings={"context": {"id": context}})
    assert made["id"].startswith("b-") and here.get(f"/contexts/{context}")["id"] == context
    assert {made["id"], *(each.id for each in sessions)} <= {
        each["id"] for each in here.get("/sessions", status="RUNNING")}
    assert here.get("/sessions", limit=1)[0]["id"] == made["id"]
    there.release(f"/sessions/{made['id']}")
    assert here.checked("DELETE", f"/contexts/{context}").status_code == 204


def test_no_mcp_request_gets_a_profile_without_its_claim(a, b):
    def send(node, route, method, connection=None, verb="POST"):
        message = {"jsonrpc": "2.0", "id": 1, "method": method} if method else None
        return node.admin.checked(verb, route, json=message, stream=verb == "GET",
                                  headers={"Mcp-Session-Id": connection})

    own = send(b, "/mcp?profile=mail", "initialize").headers["Mcp-Session-Id"]
    assert send(b, "/mcp?profile=mail", "ping", own).json()["result"] == {}
    plain = send(a, "/mcp", "initialize").headers["Mcp-Session-Id"]
    foreign = send(a, "/mcp?profile=mail&project=other", "initialize").headers["Mcp-Session-Id"]
    for connection in "a-unknown", plain, foreign:
        with refused("conflict", "/nodes/b/mcp"):
            send(a, "/mcp?profile=mail", "initialize", connection)

    # A node rebuilds a client that it has forgotten from the query of any request.
    a.stop(signal.SIGTERM)
    a.start()
    for method, verb in ("ping", "POST"), (None, "GET"), (None, "DELETE"):
        with refused("conflict", "/nodes/b/mcp"):
            send(a, "/mcp?profile=mail", method, plain, verb)
    assert send(a, "/mcp?profile=free", None, plain, "DELETE").json() == {}


def test_a_quota_is_set_once_and_counted_on_each_node(a, b):
    answer = a.admin.put("/v1/projects/small/quota", {"sessions": 0})
    assert answer["quota"]["sessions"] == 0
    with refused("rate_limited", "quota"):
        b.admin.post("/v1/sessions?project=small")


def test_what_each_node_has_for_itself_needs_a_node(a):
    proxied = {"X-Forwarded-For": "203.0.113.9"}
    with refused("bad_request", "/nodes/a/v1/drain"):
        a.admin.checked("PUT", "/v1/drain", headers=proxied)
    assert a.ready("/readyz/sessions")
    a.admin.checked("PUT", "/v1/drain", headers={**proxied, "X-Forwarded-Prefix": "/nodes/a"})
    assert a.ready() and not a.ready("/readyz/sessions")
    a.admin.delete("/v1/drain")


def test_a_call_works_once_soon_and_on_the_process_that_it_names(a, b, nomad):
    records = [unseal(nomad.variables[path]) for path in nomad.paths("shared/node/")]
    life, = [record["document"]["life"] for record in records if record["name"] == "a"]

    def call(age_s=0, life=life):
        return seal("call/a", {"op": "status", "nonce": os.urandom(8).hex(), "life": life,
                               "time_ms": int((time.time() - age_s) * 1000)})

    sealed = call()
    assert list(a.admin.post("/v1/fleet/call", sealed=sealed)) == ["sealed"]
    for node, body, saying in [
            (a, {"sealed": sealed}, "made before"), (a, {"sealed": call(40)}, "clocks"),
            (a, {"sealed": call(-40)}, "clocks"), (b, {"sealed": call()}, "not a call"),
            (a, {"sealed": call(-20, "an-earlier-one")}, "restarted"),
            (a, {"op": "status"}, "not a call"), (a, {"sealed": "AQ=="}, "not a call")]:
        with refused("unauthorized", saying):
            node.admin.post("/v1/fleet/call", **body)


def test_a_stuck_node_is_missing_and_holds_nothing_up(a, b, sessions):
    feed = a.viewer.socket("/v1/events")
    b.process.send_signal(signal.SIGSTOP)
    try:
        with concurrent.futures.ThreadPoolExecutor() as threads:
            listing = threads.submit(a.viewer.get, "/v1/sessions", state="running")
            sessions[0].call("cursor")
            assert not listing.done()
            assert listing.result()["missing_nodes"] == ["b"]
        assert [each["id"] for each in listing.result()["items"]] == [sessions[0].id]
        assert next_event(feed, "fleet.nodes")["data"] == {"missing_nodes": ["b"]}
        with refused("unavailable", "node b, which is missing"):
            a.admin.get(sessions[1].path)
    finally:
        b.process.send_signal(signal.SIGCONT)
    assert next_event(feed, "fleet.nodes")["data"] == {"missing_nodes": []}


def test_a_node_that_is_cut_off_refuses_until_it_is_back(a, b, nomad, sessions):
    control = sessions[1].control()
    nomad.cut_off.add("b")
    try:
        assert close_reason(control.socket)[0] == 4503
        with refused("unavailable", "No cluster leader"):
            b.admin.get("/v1/whoami")
        assert not b.ready() and a.admin.get("/v1/sessions")["missing_nodes"] == ["b"]
    finally:
        nomad.cut_off.clear()
    wait_until(b.ready)
    assert "x" in sessions[1].call("cursor")


def test_a_node_that_may_list_nothing_deletes_nothing(b, nomad, sessions):
    link = b.operator.post(f"{sessions[1].path}/share")["view_url"]
    nomad.denied.add("b")
    try:
        wait_until(lambda: "has not joined" in b.admin.request("GET", "/v1/whoami").text)
    finally:
        nomad.denied.clear()
    wait_until(b.ready)
    assert Client(b.url, link.split("token=")[1]).get("/v1/whoami")["session"] == sessions[1].id


def test_a_node_that_was_down_catches_up(a, b, nomad, sessions):
    doomed = b.admin.mint("viewer")
    keyed(b, "/v1/tokens", "before", role="viewer")
    claims = nomad.paths("keys/")
    nomad.store("deskbox/keys/old", {"sealed": ""}, time_ns=1)
    with refused("wrong_state", "still runs"):
        a.admin.delete("/v1/nodes/b")
    b.stop(signal.SIGTERM)
    try:
        assert a.admin.delete(f"/v1/tokens/{doomed.token_id}") == {"missing_nodes": ["b"]}
        fresh = a.admin.mint("viewer")
        with refused("unavailable", "node b is missing"):
            keyed(a, "/v1/tokens", "before", role="viewer")
        wait_until(lambda: a.states()["b"] == "missing")
        a.admin.delete("/v1/nodes/b")
        assert a.admin.get("/v1/sessions")["missing_nodes"] == []
    finally:
        b.start()
    assert at(b, fresh).get(sessions[1].path)["state"] == "running"
    with refused("unauthorized"):
        doomed.get("/v1/whoami")
    with refused("conflict", "node b has restarted"):
        keyed(b, "/v1/tokens", "before", role="viewer")

    a.stop(signal.SIGTERM)  # the first node sweeps as it starts
    a.start()
    wait_until(lambda: nomad.paths("keys/") == claims)
