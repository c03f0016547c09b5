"""A real fleet, through its front door. The tests are one story, in order: scripts/test-fleet."""

import concurrent.futures
import contextlib
import http.server
import json
import pathlib
import shutil
import socket
import statistics
import subprocess
import threading
import time

import pytest
import requests
import websocket
from harness import cdp, e2b, mcp, network, rfb, s3
from harness.cluster import FRONT, START_S, Cluster
from harness.nodes import next_event
from harness.ports import Port, forwarding, serve
from harness.proxy import rules
from harness.server import DESKBOX, ROOT, Client, close_reason, refused, wait_until

NODES = ["a", "b"]
MAX_SESSIONS = 3
GREEN = (0, 128, 0)


def cgroups_of_nomad():
    return sorted(pathlib.Path("/sys/fs/cgroup").glob("**/nomad*"))


@pytest.fixture(scope="module")
def store(cluster, tmp_path_factory):
    with s3.Seaweed(tmp_path_factory.mktemp("s3"), address=FRONT) as store:
        yield store


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    before = cgroups_of_nomad()
    folder = tmp_path_factory.mktemp("f")
    with Cluster(folder) as cluster:
        yield cluster
    assert cgroups_of_nomad() == before
    for host in cluster.hosts.values():
        assert "Sanitizer" not in host.logs() and "runtime error" not in host.logs(), host.logs()


@pytest.fixture(scope="module")
def fleet(cluster, store, site_authority):
    archive = {"endpoint": store.url, "bucket": s3.BUCKET, "prefix": s3.PREFIX, "region": s3.REGION}
    cluster.start({"archive": archive, "key_id": s3.ACCESS_KEY, "secret": s3.SECRET_KEY},
                  "--isolation", "container", "--pool", 0, "--max-sessions", MAX_SESSIONS,
                  "--upstream-ca", site_authority.file)
    return cluster


@pytest.fixture(scope="module")
def sessions(fleet):
    """One on each node, as the front door spread them."""
    found = {}
    for _ in range(6):
        session = fleet.admin.create()
        if found.setdefault(node_of(session), session) is not session:
            fleet.admin.delete(session.path)
        if len(found) == len(NODES):
            return found
    raise AssertionError(f"six sessions all landed on {list(found)}")


def node_of(session):
    return session.id.split("-")[0]


def report(capsys, what, seconds):
    with capsys.disabled():
        print(f"\n{what} after {statistics.median(seconds) * 1000:.0f} ms"
              f" (median of {len(seconds)}), {max(seconds) * 1000:.0f} ms at most")


def test_control_vnc_cdp_and_pty_reach_each_node(fleet, sessions):
    for name, session in sessions.items():
        assert session.info["control_url"].startswith(f"ws://{FRONT}:8080/")
        with session.control() as control:
            control.call("exec", command=f"echo {name} > node")
        assert session.read("node") == f"{name}\n".encode()

        with cdp.showing(session) as page, rfb.Viewer(session.client, session) as viewer:
            page.call("Page.navigate", url="data:text/html,<body bgcolor=green>")
            viewer.until(lambda picture: picture.getpixel((640, 500)) == GREEN)
        assert session.screenshot().getpixel((640, 500)) == GREEN

        terminal, printed = session.client.socket(f"{session.path}/pty"), b""
        terminal.send_binary(b"echo on-$(cat node)\n")
        while f"on-{name}".encode() not in printed:
            assert (data := terminal.recv())
            printed += data
        terminal.close()

        # Only its own node knows this token, and these paths name no node.
        for _ in NODES * 2:
            assert session.client.get("/v1/whoami")["session"] == session.id


def test_ports_and_forwards_reach_each_node(fleet, sessions):
    for session in sessions.values():
        serve(session, 8000)
        maker = fleet.admin.mint("operator", subject="maker")
        port = Port(session.using(maker), 8000)
        network.publish(port.parts.hostname, FRONT)
        wait_until(lambda: port.get().ok)
        assert port.request("PUT", "a/b", data=iter([b"in ", b"chunks"])).json()["path"] == "/a/b"
        assert port.as_page("v1/sessions").json()["path"] == "/v1/sessions"
        with port.socket() as connection:
            connection.send("ping")
            assert connection.recv() == "ping"
            fleet.admin.delete(f"/v1/tokens/{maker.token_id}")
            with pytest.raises(websocket.WebSocketConnectionClosedException):
                connection.recv()
        assert port.get().status_code == 401
        with forwarding(session, 8001) as forward, socket.create_connection(forward.address) as tcp:
            assert tcp.recv(99) == b"hello\n"


def test_e2bs_routes_and_host_names_reach_each_node(fleet, sessions):
    for session in sessions.values():
        sandbox = e2b.Sandbox(fleet, fleet.admin.token, session.id)
        session.write("node.txt", session.id.encode())
        for _ in NODES:  # more than one could reach the right node by chance
            assert sandbox.api("GET", f"/sandboxes/{sandbox.sandbox_id}").ok
            assert sandbox.run("cat node.txt") == session.id
            assert sandbox.http.get(f"{fleet.url}/files",
                                    params=sandbox.signed("node.txt", "read")).text == session.id
            assert sandbox.http.post(f"{fleet.url}/files", params=sandbox.signed("up", "write"),
                                     files={"file": bytes(1 << 22)}).ok
        host = f"8000-{sandbox.sandbox_id}.{sandbox.info['domain']}"
        assert sandbox.http.get(fleet.url, headers={"Host": host}).json()["headers"]["Host"] == host
    assert len(sandbox.api("GET", "/v2/sandboxes").json()) == len(NODES)
    volume = sandbox.http.post(f"{sandbox.url}/volumes", json={"name": "of-e2b"}, headers={
        "X-API-KEY": sandbox.key, "User-Agent": "e2b-js-sdk/2.62.1"}).json()
    for _ in NODES:
        assert sandbox.http.get(f"{sandbox.url}/volumecontent/of-e2b/dir?path=/",
                                headers={"Authorization": f"Bearer {volume['token']}"}).ok
    assert sandbox.api("DELETE", "/volumes/of-e2b").ok


def test_the_console_shows_both_and_takes_over(fleet, sessions):
    operator = fleet.admin.mint("operator", subject="operator")
    script = ROOT / "tests/node/fleet_console.js"
    ran = subprocess.run(["node", script, fleet.url, operator.token,
                          *(session.id for session in sessions.values())],
                         capture_output=True, text=True, timeout=240)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def rpc(fleet, route, connection, method, **params):
    return fleet.admin.checked(
        "POST", route, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params},
        headers={"Accept": "application/json, text/event-stream", "Mcp-Session-Id": connection})


def connect(fleet, route):
    return rpc(fleet, route, None, "initialize", protocolVersion="2025-06-18", capabilities={},
               clientInfo={"name": "test", "version": "1"}).headers["Mcp-Session-Id"]


def test_mcp_stays_with_its_node(fleet, sessions):
    for name, session in sessions.items():
        connection = connect(fleet, f"/mcp?session={session.id}")
        assert connection.startswith(f"{name}-")
        for _ in NODES:
            answer = rpc(fleet, "/mcp", connection, "tools/call", name="screenshot")
            assert "image/png" in answer.text
    assert {connect(fleet, "/mcp")[0] for _ in range(4)} == set(NODES)
    for name in NODES:
        assert connect(fleet, f"/nodes/{name}/mcp?profile=on-{name}").startswith(f"{name}-")
        with refused("conflict", f"/nodes/{name}/mcp"):
            connect(fleet, f"/mcp?profile=on-{name}")


def test_a_stateless_mcp_client_finds_its_desktop_through_the_front_door(fleet):
    for transport in ("http", "stdio"):
        with mcp.Official(mcp.entry(transport, fleet.admin.url, fleet.admin.token)) as client:
            desktop = mcp.handle_in(client.call("open_desktop"))
            for _ in range(4):
                lines = client.json("exec", desktop=desktop, command="echo >>note; cat note")
            assert lines["stdout"] == "\n" * 4
            assert client.text("close_desktop", desktop=desktop) == "Closed"


def test_a_token_policy_secret_and_revocation_reach_both(fleet, sessions, site_authority):
    seen = []

    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append(self.headers["X-Key"])
            self.send_response(204)
            self.end_headers()

    with http.server.ThreadingHTTPServer((FRONT, 0), Site) as site:
        site.socket = site_authority.context("crm.test", FRONT).wrap_socket(site.socket, True)
        threading.Thread(target=site.serve_forever, daemon=True).start()
        port = site.server_port
        fleet.admin.put("/v1/secrets/crm",
                        {"value": "canary", "host": "crm.test", "port": port, "header": "X-Key"})
        fleet.admin.put("/v1/policies/crm", rules(
            ("allow", "crm.test", {"port": port, "address": FRONT}), secrets=["crm"]))
        agent = fleet.admin.mint("agent", policies=["crm"])
        made = [fleet.node(name, agent).create(policy="crm") for name in NODES]
        assert list(map(node_of, made)) == NODES
        for session in made:
            session.run(f"curl -sf -H 'X-Key: DESKBOX_SECRET_CRM' https://crm.test:{port}/")
        site.shutdown()
    assert seen == ["canary", "canary"]
    for variable in json.loads(fleet.nomad("var", "list", "-out=json", "deskbox/shared/secret")):
        assert list(json.loads(fleet.nomad("var", "get", "-out=json", variable["Path"]))["Items"]) \
            == ["sealed"]

    controls = [session.control() for session in made]
    assert fleet.admin.delete(f"/v1/tokens/{agent.token_id}") == {}
    for name, control in zip(NODES, controls):
        with refused("unauthorized"):
            fleet.node(name, agent).get("/v1/whoami")
        assert close_reason(control.socket)[0] == 4401
    for session in made:
        fleet.admin.delete(session.path)


def test_concurrent_writers_lose_nothing(fleet, capsys):
    def mint(number):
        started = time.monotonic()
        token = Client(fleet.url, fleet.admin.token).post("/v1/tokens", role="viewer")
        assert "missing_nodes" not in token
        return token["id"], time.monotonic() - started

    alone = [mint(number) for number in range(30)]
    with concurrent.futures.ThreadPoolExecutor(8) as threads:
        ids = {id for id, _ in [*alone, *threads.map(mint, range(40))]}
    for name in NODES:
        assert ids <= {token["id"] for token in fleet.node(name).items("/v1/tokens")}
    assert ids <= {token["id"] for token in fleet.admin.items("/v1/tokens", limit=7)}
    report(capsys, "a token is on both nodes", [seconds for _, seconds in alone])


def test_a_revocation_holds_on_both_as_soon_as_it_is_answered(fleet, capsys):
    def revoke():
        token = fleet.admin.mint("viewer")
        clients = [fleet.node(name, token) for name in NODES]
        assert all(client.get("/v1/whoami")["role"] == "viewer" for client in clients)
        started = time.monotonic()
        assert fleet.admin.delete(f"/v1/tokens/{token.token_id}") == {}
        seconds = time.monotonic() - started
        for client in clients:
            with refused("unauthorized"):
                client.get("/v1/whoami")
        return seconds

    report(capsys, "a revocation is on both nodes", [revoke() for _ in range(30)])


def test_the_inbox_and_the_feed_cover_both(fleet, sessions):
    feed = fleet.admin.socket("/v1/events")
    for session in sessions.values():
        fleet.admin.put(f"{session.path}/policy", {"confirm": ["clipboard_set"]})
        with session.control() as control:
            call = control.send("clipboard_set", text="zanzibar")
            asked = next_event(feed, "approval.requested")["data"]
            assert [each["id"] for each in fleet.admin.items("/v1/approvals", state="pending")] \
                == [asked["id"]]
            fleet.admin.post(f"/v1/approvals/{asked['id']}", decision="allow")
            control.result(call)
    ids = {session.id for session in sessions.values()}
    wait_until(lambda: ids == {
        each["id"] for each in fleet.admin.items("/v1/replays", q="zanzibar", limit=1)})


def test_creates_go_once_and_where_there_is_room(fleet, sessions):
    def create(key):
        return fleet.admin.checked("POST", "/v1/sessions", json={},
                                   headers={"Idempotency-Key": key}).json()["id"]

    [once] = {create("once") for _ in range(4)}
    fleet.admin.delete(f"/v1/sessions/{once}")

    with refused("bad_request", "each node has its own"):
        fleet.admin.put("/v1/drain", {})
    fleet.node("a").put("/v1/drain", {})

    # A new MCP connection is routed as a create is, and costs no session.
    wait_until(lambda: {connect(fleet, "/mcp")[0] for _ in range(3)} == {"b"})
    made = [create(f"room-{number}") for number in range(MAX_SESSIONS - 1)]
    assert [id[0] for id in made] == ["b"] * len(made)
    for _ in NODES:
        with refused("at_capacity"):
            create("one too many")
    assert create("room-0") == made[0]
    fleet.node("a").delete("/v1/drain")
    for id in made:
        fleet.admin.delete(f"/v1/sessions/{id}")


def test_sessions_outlive_an_update_of_the_job(fleet, sessions):
    started = {name: session.run("cat /proc/1/stat | cut -d' ' -f22")
               for name, session in sessions.items()}
    fleet.run_nodes("--max-sessions", 5)

    def updated(name):
        answer = fleet.node(name).request("GET", "/v1/info")
        return answer.ok and answer.json()["limits"]["sessions"] == 5

    wait_until(lambda: all(map(updated, NODES)), START_S)
    fleet.wait_for(*NODES)
    for name, session in sessions.items():
        assert session.run("cat /proc/1/stat | cut -d' ' -f22") == started[name]
        assert session.screenshot().getpixel((640, 500)) == GREEN


def test_the_fleet_carries_on_without_a_node(fleet, sessions, store, tmp_path):
    ended = fleet.node("b").create()
    ended.run("echo evidence")
    fleet.admin.delete(ended.path)
    replay = f"/v1/replays/{ended.id}"
    wait_until(lambda: fleet.admin.get(replay).get("archived"))
    viewer = fleet.admin.mint("viewer")

    with sessions["a"].control() as control:
        fleet.hosts["b"].kill()
        for _ in NODES * 2:  # before the front door can know
            assert fleet.admin.request("GET", "/v1/whoami", timeout=60).ok
        assert control.call("exec", command="cat node")["stdout"] == "a\n"
        fresh = fleet.admin.create()
        assert node_of(fresh) == "a"
        page = fleet.admin.get("/v1/sessions", state="running")
        assert page["missing_nodes"] == ["b"]
        assert [each["id"] for each in page["items"]] == [fresh.id, sessions["a"].id]
        assert fleet.admin.delete(f"/v1/tokens/{viewer.token_id}") == {"missing_nodes": ["b"]}

        # Once Nomad has given the node up, its ids go to those that are left.
        wait_until(lambda: fleet.answers(replay), START_S)
        assert control.call("exec", command="cat node")["stdout"] == "a\n"
    with refused("unavailable", "node b, which is missing"):
        sessions["b"].describe()

    assert fleet.admin.get(f"{replay}/verify")["verdict"] == "intact"
    (tmp_path / "file").write_bytes(store.get(f"replays/{ended.id}.replay"))
    keys = fleet.admin.items("/v1/replay-keys")
    (tmp_path / "keys").write_text("".join(key["pem"] for key in keys))
    subprocess.run([DESKBOX, "replay", "verify", tmp_path / "file", "--key", tmp_path / "keys"],
                   check=True, timeout=60)

    fleet.hosts["b"].start()
    fleet.wait_for(*NODES)
    with refused("unauthorized"):
        fleet.node("b", viewer).get("/v1/whoami")
    assert fleet.admin.get(sessions["b"].path)["state"] == "failed"
    assert fleet.admin.get("/v1/sessions")["missing_nodes"] == []


def test_the_front_door_can_serve_https(fleet, sessions, site_authority):
    site_authority.context("front.test", FRONT)
    pem = str(site_authority.file.with_name("front.test.pem"))
    fleet.run_job("front", program=shutil.which("traefik"), port=8443,
                  tls={"certFile": pem, "keyFile": pem})
    secure = Client(f"https://{FRONT}:8443", sessions["a"].client.token)
    secure.http.verify = str(site_authority.file)

    def answers():
        with contextlib.suppress(requests.ConnectionError):
            return secure.request("GET", sessions["a"].path).ok

    wait_until(answers, START_S)
    assert sessions["a"].using(secure).run("cat node") == "a\n"
