"""Request bodies that come in chunks, with no length."""

import contextlib
import hashlib
import http.client
import json
import os
import random
import socket
import ssl
import threading

import pytest
from harness import e2b, processes
from harness.capped import KIB, MIB, connect, limited, memory_cap
from harness.extensions import files_of, zip_of
from harness.server import refused, wait_until

TOKEN = b'{"role": "viewer", "subject": "chunked"}'
LAST = b"0\r\n\r\n"
BLOCK = random.Random(1).randbytes(MIB)


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def head(client, line, *headers):
    return "\r\n".join([f"{line} HTTP/1.1", "Host: localhost",
                        f"Authorization: Bearer {client.token}",
                        *(headers or ["Transfer-Encoding: chunked"]), "", ""]).encode()


def answer(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.load(response)


def exchange(server, request):
    """All that comes back before the server hangs up."""
    with connect(server) as connection, contextlib.suppress(ConnectionResetError):
        connection.sendall(request)
        return connection.makefile("rb").read()
    return b""


def subjects(server):
    return [token["subject"] for token in server.admin.items("/v1/tokens")]


def test_json_in_chunks_of_any_size(server):
    body = b"".join(b"1;a=b\r\n%c\r\n" % byte for byte in TOKEN) + b"0\r\nTrailer: x\r\n\r\n"
    with connect(server) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.sendall(head(server.admin, "POST /v1/tokens"))
        for byte in body:
            connection.sendall(bytes([byte]))
        status, token = answer(connection)
    assert (status, token["subject"]) == (201, "chunked")


@pytest.mark.parametrize("line, headers, body, status", [
    ("POST /v1/tokens", [], b"zz\r\n", 400),
    ("POST /v1/tokens", [], b"2\r\n{}XX\r\n" + LAST, 400),
    ("POST /v1/tokens", [], b"2\n{}\n0\n\n", 400),
    ("POST /v1/tokens", [], b"f" * 17 + b"\r\n", 400),
    ("PUT /v1/extensions/a", [], b"-1\r\n", 400),
    ("POST /mcp", [], b"0x2\r\n", 400),
    ("POST /v1/tickets", [], LAST, 201),
    ("POST /v1/tickets", ["Transfer-Encoding: gzip, chunked"], LAST, 400),
    ("POST /v1/tickets", ["Transfer-Encoding: chunked"] * 2, LAST, 400),
    ("POST /v1/tickets", ["Transfer-Encoding: chunked", "Content-Length: 5"], LAST, 400),
    ("POST /v1/tickets", ["Content-Length: 0", "Transfer-Encoding: chunked"], b"", 400),
    ("POST /v1/nowhere", [], LAST, 404),
    ("DELETE /v1/policies/a", [], chunk(b"{}") + LAST, 411),
    ("DELETE /e2b/lacking", [], chunk(b"{}") + LAST, 422),
])
def test_nothing_after_a_chunked_request_is_a_request(server, line, headers, body, status):
    request = head(server.admin, line, *headers) + body
    text = exchange(server, request)
    assert text.startswith(b"HTTP/1.1 %d " % status) and b"\r\nConnection: close\r\n" in text

    hidden = b'{"role": "viewer", "subject": "hidden"}'
    second = head(server.admin, "POST /v1/tokens", f"Content-Length: {len(hidden)}") + hidden
    assert exchange(server, request + second).count(b"HTTP/1.1 ") <= 1
    assert "hidden" not in subjects(server)


def test_json_has_its_limit(server):
    most = server.admin.get("/v1/info")["limits"]["call_bytes"]
    assert server.admin.checked("POST", "/v1/tokens", data=iter([TOKEN.ljust(most)])).ok
    for route in "/v1/tokens", "/v1/tickets", "/mcp":
        with refused("too_large", "call_bytes"):
            server.admin.checked("POST", route, data=iter([TOKEN.ljust(most), b" "]))


def test_an_extension(server):
    packed = zip_of(files_of())
    server.admin.checked("PUT", "/v1/extensions/chunked", data=iter([packed[:50], packed[50:]]))
    assert server.admin.delete("/v1/extensions/chunked")["name"] == "chunked"


def test_mcp(server):
    message = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {
        "protocolVersion": "2025-06-18", "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"}}}
    response = server.admin.checked("POST", "/mcp", data=iter([json.dumps(message).encode()]))
    assert "serverInfo" in response.text


@pytest.mark.parametrize("pieces", [[], [b"short"], [BLOCK] * 3], ids=["empty", "short", "long"])
def test_files_and_uploads(session, pieces):
    session.write("chunked", iter(pieces))
    upload = session.client.checked("PUT", f"{session.path}/uploads?name=a", data=iter(pieces))
    assert session.read("chunked") == session.read(upload.json()["path"]) == b"".join(pieces)


@pytest.mark.parametrize("size", [10, 2 * MIB])
def test_a_file_that_breaks_off_is_not_written(server, session, size):
    session.write("kept", b"old")
    start = head(session.client, f"PUT {session.path}/files?path=kept") + chunk(bytes(size))
    before = len(server.events(session, "result"))
    with connect(server) as connection:
        connection.sendall(start + b"nonsense\r\n")
        status, body = answer(connection)
    assert (status, body["error"]["message"]) == (400, "the body's chunks are malformed")
    with connect(server) as connection:
        connection.sendall(start)
    wait_until(lambda: len(server.events(session, "result")) == before + 2)
    assert session.read("kept") == b"old"


@pytest.mark.slow
@pytest.mark.parametrize("framing, first, rest", [
    ("Transfer-Encoding: chunked", chunk(b'{"command":'), chunk(b'"echo >kept"}') + LAST),
    ("Content-Length: 24", b'{"command":', b'"echo >kept"}')], ids=["chunked", "length"])
@pytest.mark.parametrize("line", ["POST {}/exec", "PUT {}/files?path=kept"])
@pytest.mark.parametrize("finishes", [True, False])
def test_a_body_does_not_outlast_its_token(server, session, framing, first, rest, line, finishes):
    session.write("kept", b"old")
    admin = server.admin.mint("admin")
    with connect(server) as connection:
        connection.sendall(head(admin, line.format(session.path), framing, "Expect: 100-continue"))
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(first)
        server.admin.delete(f"/v1/tokens/{admin.token_id}")
        connection.sendall(rest if finishes else b"")
        status, body = answer(connection)
    assert status == 401 and "revoked" in body["error"]["message"]
    assert session.read("kept") == b"old"


@pytest.fixture(scope="module")
def strict(tmp_path_factory, site_authority):
    with limited(tmp_path_factory, site_authority, socket_ping_s=1, socket_dead_s=3,
                 file_bytes=120 * MIB) as server:
        server.admin.http.headers["Connection"] = "close"
        yield server


def send_file(connection, client, path, mib):
    connection.sendall(head(client, f"PUT {path}"))
    for _ in range(mib):
        for start in range(0, MIB, 100 * KIB):
            connection.sendall(chunk(BLOCK[start:start + 100 * KIB]))
    connection.sendall(LAST)


def processor_s(server):
    times = processes.read(server.process.pid, "stat").rsplit(")", 1)[1].split()[11:13]
    return sum(map(int, times)) / os.sysconf("SC_CLK_TCK")


def outlast_a_silent_client(server):
    """It is dropped, which shows that the test's other connection has waited as long."""
    with connect(server) as silent:
        silent.sendall(head(server.admin, "POST /v1/tokens") + chunk(b"{"))
        assert silent.recv(1) == b""


def digest(mib):
    return hashlib.sha256(BLOCK * mib).hexdigest()


@pytest.mark.slow
def test_a_long_file_waits_for_approval_in_bounded_memory(strict):
    session = strict.admin.create(policy={"confirm": ["exec"]})
    with connect(strict) as connection, memory_cap(strict, 32 * MIB):
        sender = threading.Thread(target=send_file, args=(
            connection, session.client, f"{session.path}/files?path=long", 120))
        sender.start()
        approval, = strict.pending(session)
        before = processor_s(strict)
        outlast_a_silent_client(strict)
        assert sender.is_alive() and processor_s(strict) - before < 0.3
        strict.operator.http.close()
        strict.decide(approval, "allow")
        sender.join()
        assert answer(connection)[0] == 200
    assert hashlib.sha256(session.read("long")).hexdigest() == digest(120)
    strict.admin.delete(session.path)


@pytest.mark.slow
def test_limits_of_size_and_time(strict):
    session = strict.admin.create()
    session.client.http.headers["Connection"] = "close"
    with refused("too_large", "file_bytes"):
        session.write("over", iter([BLOCK] * 120 + [b"!"]))
    session.run("test ! -e over")
    for start in b"", chunk(BLOCK) * 2:
        with connect(strict) as silent:
            silent.sendall(head(session.client, f"PUT {session.path}/files?path=over") + start)
            assert silent.recv(1) == b""
    long_call = json.dumps({"command": "sleep 5; echo done"}).encode()
    result = session.client.checked("POST", f"{session.path}/exec", data=iter([long_call]))
    assert result.json()["stdout"] == "done\n"
    strict.admin.delete(session.path)


@pytest.mark.slow
def test_a_commands_input_may_be_silent_for_long(strict):
    def send(message):
        connection.sendall(chunk(e2b.frame(message)))

    with e2b.Sandbox(strict, strict.admin.token) as sandbox, connect(strict) as connection:
        sandbox.http.headers["Connection"] = "close"
        events = sandbox.stream("process.Process/Start",
                                e2b.frame(e2b.start_request("head -c 4") | {"stdin": True}))
        pid = next(events)["event"]["start"]["pid"]
        connection.sendall(head(
            strict.admin, "POST /e2b/process.Process/StreamInput", "Transfer-Encoding: chunked",
            "Content-Type: application/connect+json",
            f"X-Access-Token: {sandbox.info['envdAccessToken']}"))
        send({"start": {"process": {"pid": pid}}})
        for _ in range(2):
            outlast_a_silent_client(strict)
        send({"data": {"input": {"stdin": "bGF0ZQ=="}}})
        assert {"data": {"stdout": "bGF0ZQ=="}} in [message["event"] for message in events]


@pytest.mark.slow
def test_a_long_file_over_tls(start_server, site_authority):
    server = start_server()
    server.restart_with_tls(site_authority)
    session = server.admin.create().using(server.admin)
    tls = ssl.create_default_context(cafile=site_authority.file)
    tls.set_alpn_protocols(["h2", "http/1.1"])
    with tls.wrap_socket(connect(server), server_hostname="127.0.0.1") as connection:
        assert connection.selected_alpn_protocol() == "http/1.1"
        send_file(connection, server.admin, f"{session.path}/files?path=long", 110)
        assert answer(connection)[0] == 200
    assert session.run("sha256sum long").split()[0] == digest(110)

    with tls.wrap_socket(connect(server), server_hostname="127.0.0.1") as connection:
        connection.sendall(head(server.admin, f"PUT {session.path}/files?path=cut")
                           + chunk(BLOCK) * 3)
    wait_until(lambda: len(server.events(session, "result")) == 3)
    session.run("test ! -e cut")
