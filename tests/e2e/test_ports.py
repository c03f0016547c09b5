"""URLs and forwards that lead to servers in a guest. test_port_pages.py has a browser."""

import concurrent.futures
import hashlib
import json
import os
import signal
import socket
import subprocess
import time
import urllib.parse

import pytest
import requests
import websocket
from harness.ports import Port, forwarding, read_until, serve
from harness.server import DESKBOX, VM, WAIT_S, Client, close_reason, refused, wait_until

HTTP, ECHO = 8000, 8001
CLOSED = (websocket.WebSocketConnectionClosedException, ConnectionResetError)


@pytest.fixture(scope="module")
def session(server):
    session = server.admin.create(width=640, height=480)
    serve(session, HTTP)
    yield session
    server.admin.delete(session.path)


@pytest.fixture
def port(session):
    return Port(session, HTTP)


def raw(reply):
    """The path at which the guest's server answers with just this."""
    return "raw?" + urllib.parse.quote(reply, encoding="latin-1")


def refusal(response):
    return response.json()["error"]["code"]


def echoes(connection):
    connection.send("ping")
    return connection.recv() == "ping"


def test_curl_and_fetch_reach_a_server_as_it_is_usually_started(session):
    session.run("mkdir site; echo Hello > site/index.html")
    session.call("exec", command="python3 -m http.server 8100 --bind ::1", background=True)
    url = Port(session, 8100).url
    wait_until(lambda: requests.get(url).ok)
    # The server sends these on to site/.
    fetch = "fetch(process.argv[1]).then((r) => r.text()).then((t) => process.stdout.write(t))"
    for client in (["curl", "-sSL", "--noproxy", "*"], ["node", "-e", fetch]):
        assert subprocess.check_output([*client, url + "site"], text=True) == "Hello\n"


def test_the_guest_sees_a_local_visitor_and_nothing_of_ours(session, port):
    origin = port.info["origin"]
    seen = port.as_page("a?b=%2F", Origin=origin, Referer=f"{origin}/c", X_Forwarded_Host="a.test",
                        Cookie=f"a=b; deskbox_port=other; deskbox_port={port.key}; c=d",
                        Authorization="token its-own").json()
    assert seen["path"] == "/a?b=%2F" and "X-Forwarded-Host" not in seen["headers"]
    assert seen["headers"].items() >= {
        "Host": "localhost:8000", "Origin": "http://localhost:8000", "Cookie": "a=b; c=d",
        "Referer": "http://localhost:8000/c", "Authorization": "token its-own",
        "X-Original-Host": origin.removeprefix("http://")}.items()
    seen = port.request("PROPFIND", "/d", headers={
        "Authorization": f"Bearer {session.client.token}", "Referer": port.url,
        "Sec-Fetch-Site": "cross-site", "Cookie": "of=the-console"}).json()
    assert (seen["method"], seen["path"]) == ("PROPFIND", "/d")
    log = session.read(f"{HTTP}.log").decode()
    assert "its-own" in log
    assert [word for word in (port.key[-32:], "dbx_", "the-console") if word in log] == []


def test_a_reply_reaches_no_further_than_its_own_host(port):
    path = raw("HTTP/1.1 302 Found\r\nLocation: http://localhost:8000/in\r\nX-Name: caf\xe9\r\n"
               "Set-Cookie: a=b; Domain=localhost; Path=/\r\nSet-Cookie: deskbox_port=mine\r\n"
               'Clear-Site-Data: "*"\r\nAlt-Svc: h2=":1"\r\nContent-Length: 0\r\n\r\n')
    headers = port.as_page(path).headers
    assert [headers[name] for name in ("Location", "Set-Cookie", "X-Name")] == [
        "/in", "a=b; Path=/", "caf\xe9"]
    assert "Clear-Site-Data" not in headers and "Alt-Svc" not in headers
    followed = port.get(path)
    assert (followed.json()["path"], followed.json()["headers"]["Cookie"]) == ("/in", "a=b")
    assert followed.headers["Content-Security-Policy"] == "sandbox"


def test_only_its_own_key_opens_a_port(server, session, port):
    other = Port(session, HTTP)
    name, token, signature = port.key.split(".")
    for key in [f"{name}.{token}.{other.key[-32:]}", f"{name}.admin.{signature}", name,
                port.key.replace("8000", "8001", 1), session.client.token]:
        assert refusal(requests.get(port.url.replace(port.key, key))) == "unauthorized"
    assert refusal(port.as_page("", Cookie=f"deskbox_port={other.key}")) == "unauthorized"
    assert refusal(port.get(headers={"Host": other.info["origin"][7:]})) == "forbidden"
    for page in [{"Origin": other.info["origin"]}, {"Sec_Fetch_Site": "same-site"}]:
        assert refusal(port.as_page("", **page)) == "forbidden"
    with refused("unauthorized"):
        Client(server.url, port.key).get("/v1/whoami")
    assert port.as_page("v1/whoami").json()["path"] == "/v1/whoami"


def test_bodies_pass_whole_in_every_framing(port):
    data = os.urandom(1 << 20) * 8
    for body in [data, (data[at:at + 70001] for at in range(0, len(data), 70001))]:
        assert port.request("PUT", data=body).json()["sha256"] == hashlib.sha256(data).hexdigest()
    assert port.get("blocks?8").content == bytes(range(256)) * 4096 * 8
    assert port.get(raw("HTTP/1.0 200 OK\n\nto the end")).text == "to the end"
    assert port.get(raw("HTTP/1.1 103 Hint\r\n\r\nHTTP/1.1 204 None\r\n\r\n")).status_code == 204
    head = port.request("HEAD")
    assert int(head.headers["Content-Length"]) > 0 and port.get().ok


def test_bodies_stream_both_ways_at_once(port):
    with port.connect() as client:
        client.sendall(port.head("POST duplex", "Transfer-Encoding: chunked",
                                 "Expect: 100-continue"))
        assert read_until(client, b"\r\n\r\n").startswith(b"HTTP/1.1 100 ")
        for word in (b"one", b"two"):
            client.sendall(b"3\r\n%s\r\n" % word)
            assert word.upper() in read_until(client, word.upper() + b"\r\n")
    with port.get("events?2", stream=True) as response:
        events = response.iter_content(None)
        assert next(events) == b"data: 0\n\n"
        port.get("next")
        assert list(events) == [b"data: 1\n\n"]


def test_a_client_that_does_not_read_stops_the_server(port):
    with port.get("blocks?1000", stream=True) as response:
        counts = []
        wait_until(lambda: counts.append(port.get("progress").json()) or (
            len(counts) > 4 and counts[-1] == counts[-5]))
        assert counts[-1] < 32
        assert len(response.raw.read(40 << 20)) == 40 << 20


def test_connections_are_kept_and_a_stale_one_is_replaced(port):
    with port.connect() as client:
        client.sendall(port.head("GET a") + port.head("POST b", "Content-Length: 2") + b"hi"
                       + port.head("GET c", "Connection: close"))
        seen = [json.loads(reply.partition(b"\r\n\r\n")[2])
                for reply in read_until(client).split(b"HTTP/1.1 200")[1:]]
    assert [each["path"] for each in seen] == ["/a", "/b", "/c"]
    assert len({each["peer"] for each in seen}) == 1
    assert port.get("once").json()["peer"] != port.get().json()["peer"]


def test_websockets_keep_their_subprotocol_and_their_bytes(port):
    with port.socket(subprotocols=["a", "vite-hmr"]) as connection:
        assert connection.subprotocol == "vite-hmr" and echoes(connection)
        connection.send_binary(data := os.urandom(400000))
        assert connection.recv() == data


def test_what_is_not_http_is_refused_either_way(session, port):
    for request in [port.head("POST a", "Content-Length: 1", "Transfer-Encoding: chunked"),
                    port.head("POST a", "Transfer-Encoding: chunked") + b"x\r\n",
                    port.head("GET a", "A: b", " folded"), b"\x05\x01\x00"]:
        with port.connect() as client:
            client.sendall(request)
            assert read_until(client).startswith(b"HTTP/1.1 400 ")
    for reply in ["SSH-2.0\r\n\r\n", "", "HTTP/1.1 101 A\r\nUpgrade: websocket\r\n\r\n"]:
        assert "gave no whole HTTP reply" in port.get(raw(reply)).json()["error"]["message"]
    for cut in ["Content-Length: 9\r\n\r\nhalf", "Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"]:
        with pytest.raises(requests.RequestException):
            port.get(raw(f"HTTP/1.1 200 OK\r\n{cut}")).raise_for_status()
    assert "nothing in the guest listens on port 9" in Port(session, 9).get().text


def test_the_guest_agents_own_listeners_stay_closed(session):
    lines = session.run("cat /proc/net/tcp /proc/net/tcp6").splitlines()
    own = {int(words[1].rpartition(":")[2], 16) for words in map(str.split, lines)
           if words[3] == "0A" and words[7] == "0"}
    assert own >= {3128, 3129}
    for number in own:
        with refused("forbidden", "Deskbox's own"):
            Port(session, number, protocol="tcp")


def test_revoking_expiry_and_the_makers_token_end_connections(server, session):
    maker = server.admin.mint("operator", subject="maker", ttl_s=600)
    ports = [Port(session, HTTP), Port(session.using(maker), HTTP)]
    assert ports[1].info["expires_at"] == maker.get("/v1/whoami")["expires_at"]
    ports.append(Port(session, HTTP, ttl_s=2))
    with ports[2].socket() as third, ports[0].socket() as first, ports[1].socket() as second:
        listed = {each["id"]: each["url"] for each in session.client.items(f"{session.path}/ports")}
        assert [listed[each.id] for each in ports[:2]] == [ports[0].url, None]
        with refused("forbidden", "only what an agent opened"):
            session.client.delete(f"{session.path}/ports/{ports[1].id}")
        ports[0].revoke()
        assert echoes(second)
        server.admin.delete(f"/v1/tokens/{maker.token_id}")
        for connection in first, second, third:
            with pytest.raises(CLOSED):
                connection.recv()
    assert [refusal(each.get()) for each in ports] == ["not_found", "unauthorized", "not_found"]
    assert not {each.id for each in ports} & {
        each["id"] for each in session.client.items(f"{session.path}/ports")}
    session.call("cursor")  # which reaches the worker after the news of the token
    reasons = {each["data"]["id"]: each["data"]["reason"]
               for each in server.events(session, "port.closed")}
    assert [reasons[each.id] for each in ports] == ["revoked", "token_ended", "expired"]


def test_the_replay_has_a_ports_life_and_not_its_key(server, session, port):
    port.request("POST", "form?password=hunter2", data=b"x" * 5000)
    port.revoke()

    def events():
        mine = [each for each in server.events(session) if each["data"].get("id") == port.id]
        return len(mine) == 4 and mine
    opened, request, finished, closed = wait_until(events)
    assert [each["type"] for each in (opened, request, finished, closed)] == [
        "port.opened", "port.request", "port.finished", "port.closed"]
    assert request["data"] == {"id": port.id, "port": HTTP, "method": "POST", "path": "/form"}
    assert request["actor"]["token_id"] == port.info["token_id"]
    assert (finished["data"]["request"], finished["data"]["status"]) == (request["seq"], 200)
    assert finished["data"]["bytes_in"] > 5000 > finished["data"]["bytes_out"] > 0
    replay = json.dumps(server.events(session))
    assert port.key[-32:] not in replay and "hunter2" not in replay


def test_a_takeover_leaves_only_the_persons_ports(server, session, port):
    person = session.using(server.operator)
    frozen = Port(person, HTTP)
    assert frozen.get().ok
    with port.socket() as connection, forwarding(session, ECHO) as forward, \
            socket.create_connection(forward.address, WAIT_S) as tcp:
        assert tcp.recv(99) == b"hello\n"
        person.call("takeover", private=True)
        try:
            for receive in connection.recv, lambda: tcp.recv(99):
                with pytest.raises(CLOSED):
                    receive()
            assert refusal(port.get()) == "human_in_control"
            with refused("human_in_control"):
                Port(session, HTTP)
            assert "stopped until the handback" in frozen.get().text
            serve(person, 8200)
            assert Port(person, 8200).get("private-path").ok
        finally:
            person.call("handback")
        with socket.create_connection(forward.address, WAIT_S) as again:
            assert port.get().ok and again.recv(99) == b"hello\n"
    assert server.events(session, "port.denied")
    assert "private-path" not in json.dumps(server.events(session))


def test_the_policy_decides(server, session, port):
    def apply(policy):
        server.admin.put(f"{session.path}/policy", policy)

    try:
        with port.socket() as connection:
            apply({"egress": {"default": "allow"}})  # as stored before there were ports
            with pytest.raises(CLOSED):
                connection.recv()
        assert refusal(port.get()) == "policy_denied"
        apply({"policy": "offline"})
        with refused("policy_denied", '"ports"'):
            Port(session, ECHO, protocol="tcp")
        for policy in [{"policy": "ask"}, {"ports": "allow", "confirm": ["exec"]}]:
            apply(policy)
            with concurrent.futures.ThreadPoolExecutor() as pool:
                opening = pool.submit(Port, session, HTTP)
                [approval] = server.pending(session)
                assert (approval["method"], approval["params"]) == ("port_open", {"port": HTTP})
                server.decide(approval, "allow")
                assert opening.result().get().ok
    finally:
        apply({"policy": "web"})


def test_a_forward_carries_any_tcp(server, session):
    data = os.urandom(1 << 20) * 16
    with forwarding(session, ECHO) as forward, concurrent.futures.ThreadPoolExecutor() as pool:
        with socket.create_connection(forward.address, WAIT_S) as client:
            received = pool.submit(read_until, client)
            client.sendall(data)
            client.shutdown(socket.SHUT_WR)
            assert received.result() == b"hello\n" + data + b"bye\n"
        mine = session.client.items(f"{session.path}/ports")[0]
        theirs = server.operator.socket(mine["url"].split(server.url[4:])[1])
        assert close_reason(theirs)[1].startswith("forbidden: another token")
        forward.terminate()
        assert (forward.wait(WAIT_S), forward.stderr.read()) == (0, "")
    assert mine not in session.client.items(f"{session.path}/ports")
    assert wait_until(lambda: [each["data"]["bytes_in"] for each in server.events(
        session, "port.finished") if each["data"]["id"] == mine["id"]]) == [len(data)]


@pytest.mark.slow
def test_a_forward_stops_once_its_session_has_ended(server):
    session = server.admin.create()
    with forwarding(session, ECHO) as own, forwarding(session.using(server.admin), ECHO) as admins:
        server.admin.delete(session.path)
        for forward, status in (own, 7), (admins, 8):  # the session's own token ends with it
            with socket.create_connection(forward.address, WAIT_S):
                assert forward.wait(WAIT_S) == status
        assert admins.stderr.read() == "deskbox: the session has ended: deleted\n"


def test_the_command_line_opens_lists_and_revokes(server, session):
    opened = json.loads(server.command("port", "open", session.id, HTTP, "--json").stdout)
    assert requests.get(opened["url"]).ok
    assert opened["url"] in server.command("port", "list", session.id).stdout
    mistaken = server.command("port", "revoke", session.id, HTTP)
    assert mistaken.returncode == 2 and "give its id" in mistaken.stderr
    assert server.command("port", "revoke", session.id, opened["id"]).returncode == 0
    assert requests.get(opened["url"]).status_code == 404
    assert server.command("port", "open", session.id, "http").returncode == 2
    assert server.command("session", "forward", session.id, "1:").returncode == 2


def test_a_remote_client_is_not_given_a_local_url(session):
    with refused("unsupported", "--ports-url"):
        session.client.checked("POST", f"{session.path}/ports", json={"port": HTTP},
                               headers={"Host": "[2001:db8::1]:7700"})


@pytest.mark.parametrize("console, ports, said", [
    ("https://desk.example.com", "https://ports.example.com", "both of the site example.com"),
    ("https://example.co.uk", "https://a.b.example.co.uk", "both of the site example.co.uk"),
    ("https://desk.example.com", "https://192.0.2.1", "takes a domain"),
    ("https://desk.example.co.uk", "https://ports.co.uk", "")])
def test_the_ports_domain_must_be_another_site(console, ports, said):
    done = subprocess.run([DESKBOX, "serve", "--check", "--public-url", console, "--ports-url",
                           ports], capture_output=True, text=True)
    assert said in done.stderr and done.returncode == (2 if said else 0)


@pytest.mark.slow
def test_a_url_outlasts_a_restart_and_ends_with_its_session(start_server):
    server = start_server("--ports-listen", "127.0.0.1:8811")
    session = server.admin.create()
    serve(session, HTTP)
    port = Port(session, HTTP)
    server.stop(signal.SIGTERM)
    server.start()
    with port.socket() as connection:
        assert echoes(connection)
        server.admin.delete(session.path)
        with pytest.raises(CLOSED):
            connection.recv()
    assert refusal(port.get()) == "unauthorized"
    assert "the session ended" in server.events(session, "port.finished")[-1]["data"]["message"]


@pytest.mark.slow
def test_a_forward_keeps_its_last_bytes_for_a_slow_reader(session):
    """It reads nothing until a close by the server would have run out of time."""
    with forwarding(session, HTTP) as forward, socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(forward.address)
        client.sendall(b"GET /blocks?8 HTTP/1.0\r\n\r\n")
        client.shutdown(socket.SHUT_WR)
        time.sleep(25)
        assert read_until(client).endswith(bytes(range(256)) * 4096 * 8)


@pytest.mark.slow
def test_limits_are_for_each_role(server, new_session):
    session = new_session()
    serve(session, HTTP)
    port = [Port(session, HTTP) for _ in range(64)][0]
    with refused("rate_limited", "64 ports"):
        Port(session, HTTP)
    streams = [port.get("events?2", stream=True) for _ in range(256)]
    assert all(each.ok for each in streams) and refusal(port.get()) == "rate_limited"
    assert Port(session.using(server.operator), HTTP).get().ok
    streams[0].close()
    wait_until(lambda: port.get().ok)


@pytest.mark.slow
@pytest.mark.vm
def test_a_url_outlasts_a_pause_to_disk_and_a_new_worker(start_server):
    server = start_server("--isolation", VM, "--ports-listen", "127.0.0.1:8812")
    session = server.admin.create()
    serve(session, HTTP, "::1")
    port, revoked = Port(session, HTTP), Port(session, HTTP)
    assert port.get().ok
    session.call("pause", disk=True)
    assert refusal(port.get()) == "wrong_state"
    revoked.revoke()
    server.stop()
    server.start()
    session.call("resume")
    assert port.get().ok and refusal(revoked.get()) == "not_found"
