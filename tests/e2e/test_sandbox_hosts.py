"""The host names that E2B's SDKs make for ports. tests/agents/e2b/hosts.mjs has the SDKs, a browser
and the desktop's stream."""

import concurrent.futures
import contextlib
import signal
import socket
import ssl

import pytest
import requests
import websocket
from cryptography import x509
from harness.ports import serve
from harness.server import VM, WAIT_S, Session, wait_until

HTTP = 8000


class Sandbox:
    def __init__(self, server, client, path="sandboxes", **headers):
        info = client.checked("POST", f"/e2b/v2/{path}", json={"timeout": 900},
                              headers=headers).json()
        self.id, self.domain = info["sandboxID"], info["domain"]
        self.session = Session(server.admin.get(f"/v1/sessions/{self.id[:-20]}"), server.admin)
        self.address = "127.0.0.1", int(self.domain.partition(":")[2] or 0)

    def get(self, number=HTTP, id=None, **headers):
        with requests.Session() as http:
            http.trust_env = False
            return http.get("http://%s:%d/" % self.address, timeout=5 * WAIT_S,
                            headers={"Host": f"{number}-{id or self.id}.{self.domain}", **headers})

    def refusal(self, *arguments, **options):
        return self.get(*arguments, **options).json()["error"]["code"]

    def socket(self, number=HTTP):
        return contextlib.closing(websocket.create_connection(
            f"ws://{number}-{self.id}.{self.domain}/socket", timeout=WAIT_S,
            socket=socket.create_connection(self.address, WAIT_S)))

    def ports(self, number=HTTP):
        return [port for port in self.session.client.items(f"{self.session.path}/ports")
                if port["port"] == number]


@contextlib.contextmanager
def serving_sandbox(server, client):
    sandbox = Sandbox(server, client)
    try:
        serve(sandbox.session, HTTP)
        yield sandbox
    finally:
        server.admin.delete(sandbox.session.path)


def agent_under(server, name, policy):
    server.admin.put(f"/v1/policies/{name}", policy)
    return server.admin.mint("agent", policies=[name])


def is_cut_off(connection):
    with contextlib.suppress(websocket.WebSocketConnectionClosedException, ConnectionResetError):
        return not connection.recv()
    return True


@pytest.fixture(scope="module")
def agent(server):
    return server.admin.mint("agent", subject="hosts")


@pytest.fixture(scope="module")
def sandbox(server, agent):
    with serving_sandbox(server, agent) as sandbox:
        yield sandbox


def test_the_first_requests_open_one_ordinary_port(server, agent, sandbox):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: sandbox.get(Authorization=f"Bearer {agent.token}"),
                                range(8)))
    assert [reply.status_code for reply in replies] == [200] * 8
    seen = replies[0].json()["headers"]
    assert seen["Host"] == f"{HTTP}-{sandbox.id}.{sandbox.domain}" and "Authorization" not in seen
    (port,) = sandbox.ports()
    assert (port["token_id"], port["by_host"]) == (agent.token_id, True)
    events = server.events(sandbox.session)
    assert [event["actor"]["subject"] for event in events
            if event["type"] == "port.request" and event["data"]["id"] == port["id"]][:8] == [
                "hosts"] * 8
    assert sandbox.id[-20:] not in str(events) + server.log.read_text()


def test_only_a_signed_id_leads_anywhere(sandbox):
    for id in sandbox.session.id, sandbox.session.id + "0" * 20, sandbox.id[:-1]:
        assert sandbox.refusal(id=id) == "unauthorized"
    for number in "0", "08000", "65536", "":
        assert sandbox.refusal(number) == "unauthorized"


def test_the_guests_own_ports_have_no_name(sandbox):
    proxy = int(sandbox.session.run("echo ${http_proxy##*:}").strip("/\n"))
    for number in proxy, proxy, 49983, 49999:
        assert sandbox.refusal(number) == "forbidden" and sandbox.ports(number) == []


def test_a_revoked_port_stays_closed(server, sandbox):
    serve(sandbox.session, 8100)
    with sandbox.socket(8100) as connection:
        server.operator.delete(f"{sandbox.session.path}/ports/{sandbox.ports(8100)[0]['id']}")
        assert is_cut_off(connection)
    assert sandbox.refusal(8100) == "forbidden" and sandbox.get().ok


def test_a_takeover_stops_visitors(server, sandbox):
    person = sandbox.session.using(server.operator)
    with sandbox.socket() as connection:
        person.call("takeover")
        assert is_cut_off(connection)
    assert [sandbox.refusal(number) for number in (HTTP, 8200)] == ["human_in_control"] * 2
    person.call("handback")
    assert sandbox.get().ok and sandbox.ports(8200) == []


def test_the_local_certificate_is_for_those_names_alone(server, sandbox):
    file = server.data / "localhost.pem"
    assert "PRIVATE" not in file.read_text()
    extensions = x509.load_pem_x509_certificate(file.read_bytes()).extensions
    assert not extensions.get_extension_for_class(x509.BasicConstraints).value.ca
    context = ssl.create_default_context(cafile=file)
    host = f"{HTTP}-{sandbox.id}.sandbox.localhost"
    with context.wrap_socket(socket.create_connection(sandbox.address, WAIT_S),
                             server_hostname=host) as connection:
        connection.sendall(f"GET /small HTTP/1.1\r\nHost: {host}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 200 ")
    with socket.create_connection(sandbox.address, WAIT_S) as plain:
        with pytest.raises(ssl.SSLCertVerificationError):
            context.wrap_socket(plain, server_hostname="localhost")


@pytest.mark.slow
def test_the_policy_decides(server):
    with serving_sandbox(server, agent_under(server, "no-ports", {"ports": "deny"})) as sandbox:
        assert sandbox.refusal() == "policy_denied"
        assert len(server.events(sandbox.session, "port.denied")) == 1


@pytest.mark.slow
def test_requests_wait_for_one_approval_and_a_denial_lasts(server):
    with (concurrent.futures.ThreadPoolExecutor() as pool,
          serving_sandbox(server, agent_under(server, "asks", {"ports": "ask"})) as sandbox):
        waiting = [pool.submit(sandbox.get) for _ in range(3)]
        (approval,) = server.pending(sandbox.session)
        assert approval["params"]["port"] == HTTP and "host name" in approval["message"]
        assert sandbox.session.read(f"{HTTP}.log") == b""
        server.decide(approval, "allow")
        assert [reply.result().status_code for reply in waiting] == [200] * 3

        denied = pool.submit(sandbox.refusal, 8200)
        server.decide(server.pending(sandbox.session)[0], "deny")
        assert (denied.result(), sandbox.refusal(8200)) == ("policy_denied", "forbidden")
        assert len(server.events(sandbox.session, "approval.requested")) == 2


@pytest.mark.slow
def test_a_policy_that_confirms_commands_confirms_this_too(server):
    sandbox = Sandbox(server, agent_under(server, "wary", {"ports": "allow", "confirm": ["exec"]}))
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(sandbox.get)
        try:
            assert server.pending(sandbox.session)[0]["method"] == "port_open"
        finally:
            server.admin.delete(sandbox.session.path)


@pytest.mark.slow
def test_a_visitor_is_never_the_person_in_control(server):
    with serving_sandbox(server, server.admin) as sandbox:
        assert sandbox.get().ok
        sandbox.session.call("takeover")
        serve(sandbox.session, 8100)
        assert [sandbox.refusal(number) for number in (HTTP, 8100)] == ["human_in_control"] * 2


@pytest.mark.slow
def test_a_port_is_in_the_name_of_a_token_that_is_still_good(server):
    first, second = (server.admin.mint("agent", subject="relay") for _ in range(2))
    with serving_sandbox(server, first) as sandbox:
        with sandbox.socket() as connection:
            server.admin.delete(f"/v1/tokens/{first.token_id}")
            assert is_cut_off(connection)
        assert sandbox.refusal() == "unauthorized"
        assert Sandbox(server, second, f"sandboxes/{sandbox.id}/connect").get().ok
        assert [port["token_id"] for port in sandbox.ports()] == [second.token_id]


@pytest.mark.slow
def test_another_session_has_no_names_until_it_is_connected_to(server, sandbox, new_session):
    session = new_session()
    serve(session, HTTP)
    listed = server.admin.get(f"/e2b/sandboxes/{session.id}")["sandboxID"]
    assert sandbox.refusal(id=listed) == "not_found"
    assert Sandbox(server, server.admin, f"sandboxes/{session.id}/connect").get().ok


@pytest.mark.slow
def test_a_program_of_the_image_has_no_name(server):
    with serving_sandbox(server, server.admin) as sandbox:
        sandbox.session.run("mkdir -p /etc/deskbox/ports; touch /etc/deskbox/ports/8000",
                            user="root")
        assert "may give a shell" in sandbox.get().json()["error"]["message"]
        assert sandbox.session.read(f"{HTTP}.log") == b"" and sandbox.ports() == []


@pytest.mark.slow
def test_visitors_cannot_use_up_the_ports_of_the_api(server):
    with serving_sandbox(server, server.admin) as sandbox:
        codes = [sandbox.refusal(number) for number in range(20000, 20065)]
        assert codes == ["guest_failed"] * 64 + ["rate_limited"]
        assert server.admin.post(f"{sandbox.session.path}/ports", port=HTTP)["url"]


@pytest.mark.slow
def test_a_client_elsewhere_is_given_a_name_that_leads_nowhere(start_server):
    server = start_server("--allow-host", "deskbox.test")
    sandbox = Sandbox(server, server.admin, Host="deskbox.test")
    assert sandbox.domain == "deskbox-needs-ports-url.invalid"


@pytest.mark.slow
@pytest.mark.parametrize("on_disk", [False, pytest.param(True, marks=pytest.mark.vm)])
def test_names_and_revocations_outlast_a_restart(start_server, on_disk):
    server = start_server("--ports-listen", "127.0.0.1:8815", *["--isolation", VM] * on_disk)
    certificate = (server.data / "localhost.pem").read_text()
    sandbox = Sandbox(server, server.admin)
    serve(sandbox.session, HTTP)
    assert sandbox.refusal(8100) == "guest_failed"
    server.admin.delete(f"{sandbox.session.path}/ports/{sandbox.ports(8100)[0]['id']}")
    if on_disk:
        sandbox.session.call("pause", disk=True)
    server.stop(signal.SIGINT if on_disk else signal.SIGTERM)
    server.start()
    if on_disk:
        sandbox.session.call("resume")
    wait_until(lambda: sandbox.get().ok)
    assert sandbox.refusal(8100) == "forbidden"
    assert (server.data / "localhost.pem").read_text() == certificate
