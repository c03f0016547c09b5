"""Slow, idle and dead clients starve nobody, take bounded memory, and are dropped in the end."""

import base64
import contextlib
import random
import resource
import struct

import pytest
import websocket
from harness import mcp, rfb, stalls
from harness.capped import MIB, connect, limited, memory_cap, request_head
from harness.cdp import Cdp
from harness.probe import expect
from harness.server import WAIT_S, refused, wait_until
from harness.stalls import asking, port_of, pull_the_plug, sending, server_ends

pytestmark = pytest.mark.timeout(300, func_only=True)
SHIFT = 0xffe1
TOO_SLOW = "rate_limited: this client reads too slowly"


@pytest.fixture(scope="module")
def patient(tmp_path_factory, site_authority):
    """It keeps stalled clients for as long as a test looks at them."""
    with limited(tmp_path_factory, site_authority, socket_ping_s=300, socket_dead_s=600,
                 token_connections=100, token_buffer_bytes=32 * MIB) as server:
        yield server


@pytest.fixture(scope="module")
def strict(tmp_path_factory, site_authority):
    with limited(tmp_path_factory, site_authority, socket_ping_s=1, socket_dead_s=4) as server:
        yield server


@pytest.fixture
def stack():
    with contextlib.ExitStack() as made:
        yield made


def create(server, stack, **fields):
    session = server.admin.create(**fields)
    stack.callback(server.admin.delete, session.path)
    # A connection that is kept for later could be closed just as it is used again.
    for client in (session.client, server.admin, server.operator):
        client.http.headers["Connection"] = "close"
    return session


def closed_later(stack, connections):
    return {name: stack.enter_context(each) for name, each in connections.items()}


def still_open(server, connections):
    ends = server_ends(server)
    return [name for name, each in connections.items() if port_of(each) in ends]


def lengthen_replay(session):
    noise = random.Random(1)
    for _ in range(8):
        session.run("cat >/dev/null", stdin=base64.b64encode(noise.randbytes(750_000)).decode())


def assert_served(server, session):
    """Another client gets each kind of thing that the stalled ones asked for."""
    other = session.using(server.admin)
    with other.control() as control:
        control.call("move", x=12, y=34)
        assert control.call("cursor") == {"x": 12, "y": 34}
    other.write("note", b"served")
    assert (other.run("cat note"), other.read("note")) == ("served", b"served")
    with rfb.Viewer(server.admin, session) as viewer, Cdp(other) as browser:
        viewer.fence()
        assert browser.pages() and other.screenshot().size == viewer.picture.size
    with mcp.Http(server.admin, session=session.id) as peer:
        assert peer.json("exec", command="cat note")["stdout"] == "served"
    with contextlib.closing(server.admin.socket("/v1/events")) as events:
        other.run("echo marker")
        while "marker" not in events.recv():
            pass
    assert server.admin.get(f"/v1/replays/{session.id}/events")["items"]


def test_stalled_clients_hold_up_nobody(patient, stack, record_property):
    session = create(patient, stack)
    lengthen_replay(session)

    def written():
        return session.run("for pid in $(pgrep -x yes); do grep wchar /proc/$pid/io; done")

    with memory_cap(patient, 96 * MIB) as growth:
        readers = closed_later(stack, stalls.readers(patient, session))
        wait_until(lambda: (before := written()).count("\n") == 2 and before == written())
        expect(lambda: [name for name, each in readers.items()
                        if not server_ends(patient).get(port_of(each))], [])
        closed_later(stack, stalls.senders(patient, session))
        assert_served(patient, session)
        assert set(readers) - {"cdp"} <= set(still_open(patient, readers))  # CDP has 30 s
    record_property("growth", growth)


@pytest.mark.slow
def test_stalled_clients_are_dropped(strict, stack):
    session = create(strict, stack)
    lengthen_replay(session)
    stalled = closed_later(stack, stalls.senders(strict, session) | stalls.readers(strict, session))
    expect(lambda: still_open(strict, stalled), [], WAIT_S)
    wait_until(lambda: session.call("exec", command="pgrep -xf 'yes terminal'")["exit_code"] == 1)
    assert "half" not in session.run("ls -A")


@pytest.mark.slow
def test_a_stranger_cannot_stay_by_trickling(strict, stack):
    wrong = request_head(strict.viewer, "POST", "/v1/tokens", MIB)
    trickling = closed_later(stack, {
        "a head": sending(strict, b"GET /healthz HTTP/1.1\r\nCookie: "),
        "a public body": sending(strict, request_head(strict.viewer, "GET", "/healthz", MIB)),
        "a refused body": sending(strict, wrong)})

    def trickle():
        for connection in trickling.values():
            with contextlib.suppress(ConnectionError):
                connection.send(b"a")
        return still_open(strict, trickling)

    expect(trickle, list(trickling))
    expect(trickle, [], WAIT_S)


@pytest.mark.slow
def test_a_quiet_client_that_answers_pings_stays(strict, stack):
    session = create(strict, stack)
    control = stack.enter_context(session.control())
    waiting = stack.enter_context(
        asking(strict, session.client, "POST", f"{session.path}/wait", {"ms": 8000}))
    pings = 0
    while pings < 2 * strict.limits["socket_dead_s"]:
        pings += control.socket.recv_data(control_frame=True)[0] == websocket.ABNF.OPCODE_PING
    assert "x" in control.call("cursor")
    assert waiting.recv(100).startswith(b"HTTP/1.1 200 ")


@pytest.mark.slow
@pytest.mark.parametrize("holder", ["agent", "person"])
def test_dead_peers_let_go_of_what_they_held(strict, stack, sites, holder):
    site = sites.add("keys.test", {"/keydown": "", "/keyup": "", "/": """Keys<script>
        onkeydown = onkeyup = event => fetch(`/${event.type}?key=${event.key}`)</script>"""})
    session = create(strict, stack, url=site.url())
    session.call("click", x=600, y=400)
    if holder == "agent":
        control = session.control()
        control.call("key_down", keys="shift")
        holding = control.socket.sock
    else:
        session.using(strict.operator).call("takeover")
        viewer = rfb.Viewer(strict.operator, session)
        viewer.send(struct.pack(">BBxxI", 4, 1, SHIFT))
        viewer.fence()
        holding = viewer.socket.sock
    peer = mcp.Http(strict.admin, session=session.id)
    dead = closed_later(stack, {
        "holder": holding,
        "call": asking(strict, session.client, "POST", f"{session.path}/wait", {"ms": 300000}),
        "MCP stream": asking(strict, strict.admin, "GET", "/mcp", Accept="text/event-stream",
                             **peer.headers)})
    assert dead["MCP stream"].recv(100).startswith(b"HTTP/1.1 200 ")
    assert site.wait_for("/keydown").query == {"key": "Shift"}
    for connection in dead.values():
        pull_the_plug(connection)

    assert site.wait_for("/keyup").query == {"key": "Shift"}
    expect(lambda: still_open(strict, dead), [], WAIT_S)
    wait_until(lambda: "its client left" in str(strict.events(session, "result")))


def test_the_oldest_idle_connections_give_way(patient, stack, record_property):
    most = patient.limits["idle_connections"]
    files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(files[0], 3 * most), files[1]))
    stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, files)
    events = stack.enter_context(contextlib.closing(patient.viewer.socket("/v1/events")))
    idle = {}

    def add(count):
        for _ in range(count):
            idle[len(idle)] = stack.enter_context(connect(patient))
            if len(idle) % 2:
                idle[len(idle) - 1].sendall(b"GET /healthz HTTP/1.1\r\nHost")

    with memory_cap(patient, 64 * MIB) as growth:
        add(most)
        expect(lambda: still_open(patient, idle), list(range(most)))
        add(100)
        expect(lambda: still_open(patient, idle), list(range(100, most + 100)))
        newcomer = stack.enter_context(asking(patient, patient.admin, "GET", "/v1/info"))
        assert newcomer.recv(100).startswith(b"HTTP/1.1 200 ")
    assert port_of(events.sock) in server_ends(patient)
    record_property("growth", growth)


def test_a_token_has_its_share_of_connections(patient, stack):
    greedy = patient.admin.mint("admin")
    spare = greedy.mint("viewer")
    sockets = [stack.enter_context(contextlib.closing(greedy.socket("/v1/events")))
               for _ in range(patient.limits["token_connections"])]
    with refused("rate_limited", "(limit token_connections)"):
        greedy.get("/v1/info")
    with pytest.raises(websocket.WebSocketBadStatusException, match="429"):
        greedy.socket("/v1/events")
    assert spare.get("/v1/info")
    greedy.delete(f"/v1/tokens/{spare.token_id}")
    with refused("unauthorized"):
        spare.get("/v1/info")
    sockets[0].close()
    wait_until(lambda: greedy.request("GET", "/v1/info").ok)


def test_a_token_has_its_share_of_memory(patient, stack):
    greedy, body = patient.admin.mint("admin"), b'{"role": "viewer"}'.rjust(MIB)
    most = patient.limits["token_buffer_bytes"] // MIB
    with memory_cap(patient, 96 * MIB):
        halves = [stack.enter_context(
            sending(patient, request_head(greedy, "POST", "/v1/tokens", MIB) + body[:-1]))
            for _ in range(most)]
        wait_until(lambda: port_of(halves[-1]) in server_ends(patient))
        assert greedy.get("/v1/info")
        with refused("rate_limited", "(limit token_buffer_bytes)"):
            greedy.post("/v1/tokens", role="viewer")
        assert patient.admin.mint("viewer").get("/v1/info")
        for connection in halves:
            connection.sendall(body[-1:])
            assert connection.recv(100).startswith(b"HTTP/1.1 201 ")


@pytest.mark.slow
def test_unread_results_do_not_pile_up_in_a_worker(patient, stack):
    session = create(patient, stack)
    with memory_cap(patient, 128 * MIB):
        statuses = [stack.enter_context(asking(patient, session.client, "POST",
                                               f"{session.path}/exec", stalls.LONG_RESULT)).recv(12)
                    for _ in range(60)]
        assert set(statuses) == {b"HTTP/1.1 200", b"HTTP/1.1 429"}
        assert_served(patient, session)


def publish(session, mib):
    """That much in events, and then the marker that it returns."""
    for _ in range(16 * mib):
        session.run("true", stdin="x" * (MIB // 16))
    session.run(marker := f"echo after {mib} MiB")
    return marker.encode()


def catch_up(socket, marker):
    """The MiB before the marker, or why the socket was closed."""
    size = 0
    while marker not in (message := socket.recv_data())[1]:
        if message[0] == websocket.ABNF.OPCODE_CLOSE:
            return message[1][2:].decode()
        size += len(message[1])
    return size // MIB


def unread(stack, client, route, count):
    return [stack.enter_context(contextlib.closing(client.socket(route))) for _ in range(count)]


@pytest.mark.slow
@pytest.mark.parametrize("route, most_mib", [("/v1/events", 16), ("{}/control", 80)])
def test_a_client_far_behind_on_events_is_closed(patient, stack, route, most_mib):
    session = create(patient, stack)
    [under] = unread(stack, patient.admin, route.format(session.path), 1)
    [over] = unread(stack, patient.operator, route.format(session.path), 1)
    assert catch_up(under, publish(session, most_mib - 2)) >= most_mib - 2
    marker = publish(session, 12)  # the kernel holds some of it
    assert catch_up(under, marker) >= 12
    assert catch_up(over, marker) == TOO_SLOW


@pytest.mark.slow
def test_a_roles_control_sockets_share_a_limit(patient, stack):
    session = create(patient, stack)
    [agent] = unread(stack, session.client, f"{session.path}/control", 1)
    watchers = unread(stack, patient.operator, f"{session.path}/control", 8)
    marker = publish(session, 40)
    assert catch_up(agent, marker) >= 40
    assert [catch_up(watcher, marker) for watcher in watchers].count(TOO_SLOW) == 4
