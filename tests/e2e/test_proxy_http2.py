"""HTTP/2 on inspected hosts, with the guards that the other test_proxy files show for HTTP/1.1."""

import base64
import gzip
import hashlib
import json
import os
import pathlib
import socket
import struct
import subprocess
import threading
import urllib.parse

import psutil
import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from harness import network
from harness.http2 import NODE, NodeSite, Peer, SteeredSite, certificate, connect
from harness.proxy import WAIT_S, finish, rules
from harness.server import wait_until
from harness.sites import Raw

TOKEN, KEY = "canary-token/4417 100%", "DESKBOX_SECRET_API_KEY"
MASK = "*" * len(TOKEN)
SECRETS = {"api-key": {"value": TOKEN, "host": "api.test", "header": "authorization"}}
RULES = [("deny", "api.test", {"path": "/test.Echo/Erase"}), ("ask", "api.test", {"path": "/pay"}),
         ("allow", "api.test")]
AUTHORIZED = {"authorization": KEY}
GRPC = {"content-type": "application/grpc"}
MIB = 1 << 20


@pytest.fixture
def gate(proxy):
    return proxy(rules(*RULES, secrets=["api-key"]), secrets=SECRETS)


@pytest.fixture
def site(sites):
    return SteeredSite(sites, "api.test")


@pytest.fixture
def ends(gate, site):
    """A client and a server, with a connection that has carried one request."""
    client = connect(gate, "api.test")
    first, server = client.request(), site.accept()
    server.reply(server.next_request(), b"hello")
    assert client.finish(first).body == b"hello"
    return client, server


@pytest.fixture
def curl(gate, tmp_path):
    (tmp_path / "ca.pem").write_text(gate.ports["ca"])
    return lambda *arguments, **options: subprocess.run(
        ["curl", "-sS", "--cacert", tmp_path / "ca.pem", "-x", f"127.0.0.1:{gate.ports['shell']}",
         "-w", " HTTP/%{http_version}", *arguments], check=True, stdout=subprocess.PIPE,
        timeout=WAIT_S, **options).stdout.decode()


def message(content, compressed=False):
    return struct.pack(">BI", compressed, len(content)) + content


def frame(kind, flags, stream, payload=b""):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def test_curl_reaches_a_site_that_speaks_only_http2_with_either_version(gate, sites, curl):
    site = NodeSite(sites, "api.test", "http2_site.js")
    body = os.urandom(MIB).hex()
    for option, version in ("--http2", "2"), ("--http1.1", "1.1"):
        send = [option, "-H", f"Authorization: {KEY}"]
        assert curl(*send, "https://api.test/a", "https://api.test/b") == (
            f"{MASK}  HTTP/{version}" * 2)
        assert curl(*send, "-T-", "https://api.test/c", input=body.encode()) == (
            f"{MASK} {body} HTTP/{version}")
        assert "text/html" in curl(*send, "--head", "https://api.test/d")
        assert "Blocked by Deskbox" in curl(*send, "-dx", "https://api.test/test.Echo/Erase")
    assert [(got[":path"], got["authorization"]) for got in site.stop()] == [
        (path, TOKEN) for path in ("/a", "/b", "/c", "/d")] * 2
    gate.wait_for("egress.closed", 6)
    assert len(gate.events("egress.allowed")) == 6, "/a and /b share a connection"
    assert [event["secrets"] for event in gate.events("egress.request")] == [["api-key"]] * 8


def test_nghttpd_gives_a_length_and_trailers(gate, sites, curl, tmp_path):
    (tmp_path / "big").write_text(text := os.urandom(4 * MIB).hex())
    pem = certificate(sites, "files.test", "127.0.0.1")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = sites.enter_context(subprocess.Popen(
        ["/usr/sbin/nghttpd", "-a", "127.0.0.1", "-d", tmp_path, "--trailer", "sum: 17", str(port),
         pem, pem]))
    sites.callback(server.kill)
    wait_until(psutil.Process(server.pid).connections)
    gate.command(policy=rules(
        ("allow", "files.test", {"port": port, "address": "127.0.0.1", "inspect": True})))
    got = connect(gate, "files.test", port=port).fetch("/big")
    assert (got.headers["content-length"], got.trailers) == (str(len(text)), {"sum": "17"})
    output = curl("--http1.1", "-H", "TE: trailers", "-D", tmp_path / "head",
                  f"https://files.test:{port}/big")
    assert output.split()[0] == got.body.decode() == text
    assert "sum: 17" in (tmp_path / "head").read_text()


def test_grpc_calls_carry_a_secret_there_and_not_back(gate, sites, tmp_path):
    site = NodeSite(sites, "api.test", "grpc_site.js")
    (tmp_path / "ca.pem").write_text(gate.ports["ca"])
    output = subprocess.check_output(
        ["node", NODE / "grpc_client.js", "api.test", KEY], timeout=60,
        env={**os.environ, "grpc_proxy": f"http://127.0.0.1:{gate.ports['shell']}",
             "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": tmp_path / "ca.pem",
             "MASK_LENGTH": str(len(MASK))})
    got, echoes = json.loads(output), [MASK, f"\0{MASK}"]
    assert got["say"] == {"code": 0, "details": "OK", "replies": [f"hello {MASK}"],
                          "echoes": echoes}
    assert got["large"] == 3_000_001 + len(MASK)
    assert (got["fail"]["code"], got["fail"]["details"]) == (16, f"bad {MASK}")
    # "can" is how the secret starts, and must not be kept back.
    assert got["chat"] == {"code": 0, "details": "OK", "echoes": echoes,
                           "replies": [f"{MASK} {text}" for text in ("one", "can", "three")]}
    denials = [f"Deskbox: {event['message']}" for event in gate.events("egress.denied")]
    assert [(got[name]["code"], got[name]["details"]) for name in ("erase", "mask")] == [
        (7, denial) for denial in denials]
    assert got["mask"]["replies"] == [f"{MASK} one"]
    assert site.stop() == [{"path": f"/test.Echo/{name}", "key": TOKEN}
                           for name in ("Say", "Say", "Fail", "Chat", "Chat")]
    assert len(gate.events("egress.allowed")) == 1 and "canary" not in json.dumps(gate.reports())


PAGE = """<!doctype html><link rel=icon href=data:,><script type=module>
const talk = url => new Promise(resolve => {
    const socket = new WebSocket(url);
    socket.onopen = () => socket.send("ping");
    socket.onmessage = socket.onerror = event => resolve(event.data);
});
const texts = await Promise.all([...Array(150).keys()].map(
    async number => (await fetch(`/item?${number}`)).text()));
await fetch("https://new.test/", {mode: "no-cors"});
document.cookie = "a=1";
document.cookie = "b=2";
fetch("/done", {method: "POST", body: JSON.stringify({
    protocol: performance.getEntriesByType("navigation")[0].nextHopProtocol, texts,
    old: await talk("wss://old.test/ws"), new: await talk("wss://new.test/ws")})});
</script>"""


def accept_for(key):
    proof = key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    return base64.b64encode(hashlib.sha1(proof.encode()).digest())


def websocket(request):
    def talk(reader, writer):
        writer.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                     b"Sec-WebSocket-Accept: %b\r\n\r\n"
                     % accept_for(request.headers["Sec-WebSocket-Key"]))
        got = reader.read(10)
        writer.write(b"\x81\4" + bytes(a ^ b for a, b in zip(got[2:6], got[6:])).upper())
    return Raw(talk)


@pytest.mark.slow
def test_chromium_speaks_http2_to_sites_of_both_versions(proxy, sites, tmp_path):
    old = sites.add("old.test", {"/": PAGE, "/item": lambda request: request.target,
                                 "/ws": websocket, "/done": ""})
    new = NodeSite(sites, "new.test", "http2_site.js")
    gate = proxy(rules(*[("allow", name, {"inspect": True}) for name in ("old.test", "new.test")]))
    with subprocess.Popen(
            ["chromium", "--headless", "--no-sandbox", "--ignore-certificate-errors",
             "--disable-background-networking", f"--user-data-dir={tmp_path}/profile",
             f"--proxy-server=127.0.0.1:{gate.ports['browser']}", "--remote-debugging-port=0",
             old.https()], stderr=subprocess.DEVNULL) as browser:
        try:
            done = old.wait_for("/done", timeout=120)
        finally:
            browser.terminate()
    assert done.json == {"protocol": "h2", "texts": [f"/item?{number}" for number in range(150)],
                         "old": "PING", "new": "ping"}
    assert done.headers.get_all("Cookie") == ["a=1; b=2"]
    assert old.connections < 75, "connections to an HTTP/1.1 site are used again"
    assert [got.get(":protocol") for got in new.stop()] == [None, "websocket"]


def test_websocket_in_a_stream_to_an_http1_site_is_masked(gate, sites):
    def leak(reader, writer):
        writer.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
                     b"\x81%c%b" % (len(TOKEN), TOKEN.encode()))

    sites.add("api.test", {"/ws": websocket, "/leak": Raw(leak), "/": "a page"})
    client = connect(gate, "api.test")
    echo, leaky, page = (client.request(path, "CONNECT", {":protocol": "websocket"}, end=False)
                         for path in ("/ws", "/leak", "/"))
    client.send(echo, b"\x81\x84\0\0\0\0ping")
    assert (client.finish(echo).headers, echo.body) == ({":status": "200"}, b"\x81\4PING")
    assert client.finish(leaky).body[2:].decode() == MASK
    assert client.finish(page).headers[":status"] == "502"


@pytest.mark.parametrize("extended_connect", [True, False])
def test_http1_websocket_to_a_site_that_prefers_http2(gate, site, extended_connect):
    client = gate.tls("api.test")
    client.sendall(b"GET /ws HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
                   b"Sec-WebSocket-Key: a2V5\r\n\r\n")
    server = site.accept({SettingCodes.ENABLE_CONNECT_PROTOCOL: int(extended_connect)})
    if extended_connect:
        server.reply(server.next_request())
        head = client.recv(4096)
        assert head.startswith(b"HTTP/1.1 101 ") and accept_for("a2V5") in head
    else:
        second = site.accept_socket()
        assert second.selected_alpn_protocol() is None
        assert second.recv(4096).startswith(b"GET /ws HTTP/1.1\r\n")


def test_each_stream_must_name_the_connections_host(gate, sites):
    api, other = sites.add("api.test", {"*": "hello"}), sites.add("other.test", {"*": "hello"})
    gate.command(policy=rules(*RULES, ("allow", "*"), secrets=["api-key"]), secrets=SECRETS)
    client = connect(gate, "api.test")
    for headers, status in [({":authority": "other.test"}, "403"),
                            ({":authority": "api.test:8443"}, "403"),
                            ({"host": "other.test"}, "400"), ({":method": "TRACE"}, "403"),
                            ({":path": "/a/../test.Echo/Erase"}, "403"),
                            ({":scheme": "x", ":path": "https://other.test/"}, "400"),
                            ({"filler": "x" * 70000}, "400"), ({"host": "API.test"}, "200")]:
        assert client.fetch(headers={**headers, **AUTHORIZED}).headers[":status"] == status, headers
    assert len(api.requests) == 1 and (other.connections, network.queries("other.test")) == (0, [])


def test_no_second_request_can_be_hidden_for_an_http1_site(gate, sites):
    site = sites.add("a.test", {"*": "hello"})
    gate.command(policy=rules(("allow", "a.test", {"path": "/"})))
    client, hidden = connect(gate, "a.test"), "GET /hidden HTTP/1.1\r\nHost: a.test\r\n\r\n"
    for headers in [{"x": f"1\r\n\r\n{hidden}"}, {":path": f"/ HTTP/1.1\r\n\r\n{hidden}"},
                    {"transfer-encoding": "chunked"}, {"content-length": 1}, {"a b": "c"}]:
        stream = client.request("/", "POST", headers, end=False)
        client.send(stream, f"0\r\n\r\n{hidden}".encode(), end=True)
        assert client.finish(stream).reset == ErrorCodes.PROTOCOL_ERROR
    assert client.fetch().body == b"hello"
    assert not site.received("/hidden")


def test_a_stream_that_waits_for_a_person_holds_up_no_other(gate, ends):
    client, server = ends
    paid, refused, withdrawn = (client.request("/pay", "POST", end=False) for _ in range(3))
    for number, stream in enumerate([paid, refused, withdrawn], 1):
        client.send(stream, b"%d" % number * 100_000, end=True)
        assert gate.wait_for("ask", number)["body_size"] == 100_000
    others = [client.request(f"/{number}") for number in range(90)]
    for stream in reversed([server.next_request() for _ in others]):
        server.reply(stream, stream.headers[":path"].encode())
    assert [client.finish(stream).body for stream in others] == [b"/%d" % n for n in range(90)]

    busy = client.request("/busy")
    assert server.next_request().headers[":path"] == "/busy"
    client.reset(withdrawn, ErrorCodes.CANCEL)
    assert gate.wait_for("cancel")["id"] == gate.wait_for("ask", 3)["id"]
    gate.answer(gate.wait_for("ask", 2), "deny", note="too much")
    assert b"too much" in client.finish(refused).body
    gate.answer(gate.wait_for("ask", 1), "allow")
    assert server.finish(server.next_request()).body == b"1" * 100_000
    assert not server.requests and not busy.fields


@pytest.mark.slow
def test_grpc_call_that_needs_approval_and_never_ends_is_told_so(gate):
    client = connect(gate, "api.test")
    stream = client.request("/pay", "POST", GRPC, end=False)
    client.send(stream, message(b"first"))
    assert "did not end within 10 s" in client.finish(stream).headers["grpc-message"]
    assert not gate.events("ask")


def test_form_cannot_bring_its_method_after_a_pause(gate, sites):
    site = sites.add("api.test", {"*": "hello"})
    gate.command(policy=rules(("deny", "api.test", {"methods": ["DELETE"]}), ("allow", "api.test")))
    client = connect(gate, "api.test")
    form = client.request("/form", "POST", {"content-type": "application/x-www-form-urlencoded"},
                          end=False)
    client.send(form, b"a=1")
    other = client.request("/stream", "POST", {"content-type": "text/plain"}, end=False)
    assert gate.wait_for("egress.request")["url"] == "https://api.test/stream"
    client.send(other, b"", end=True)
    assert client.finish(other).body == b"hello"
    client.send(form, b"&_method=DELETE", end=True)
    assert client.finish(form).headers[":status"] == "403" and not site.received("/form")


def test_one_answer_about_a_site_covers_the_connections_later_streams(gate, sites):
    sites.add("api.test", {"*": "hello"})
    gate.command(policy=rules(("ask", "api.test", {"inspect": True})))
    client = connect(gate, "api.test")
    first = client.request()
    gate.answer(gate.wait_for("ask"), "allow")
    assert client.finish(first).body == client.fetch().body == b"hello"
    gate.command(policy=rules(("ask", "api.test", {"inspect": True})))
    client.request()
    gate.wait_for("ask", 2)


def test_secret_is_masked_across_frames_and_in_trailers(gate, ends):
    client, server = ends
    stream = client.request("/", "POST", AUTHORIZED, end=False)
    got = server.next_request()
    assert got.headers["authorization"] == TOKEN
    server.reply(got, headers={"content-type": "text/html", "echo": TOKEN})
    client.until(lambda: stream.fields)
    for byte in f"<{TOKEN}>".encode():
        server.send(got, bytes([byte]))
        server.ping()
    client.until(lambda: stream.body.endswith(b">"))

    client.send(stream, b"still open")
    client.head(stream, [("sum", 1), ("x-http-method-override", "DELETE")], end=True)
    assert (server.finish(got).body, got.trailers) == (b"still open", {"sum": "1"})
    unpadded = base64.b64encode(TOKEN.encode()).decode().rstrip("=")
    server.head(got, [("echo", TOKEN), ("a-bin", f"AA, {unpadded}"),
                      ("grpc-message", urllib.parse.quote(TOKEN, safe="/ "))], end=True)
    assert (client.finish(stream).body.decode(), stream.headers["echo"]) == (f"<{MASK}>", MASK)
    assert stream.trailers == {"echo": MASK, "grpc-message": MASK,
                               "a-bin": "AA," + base64.b64encode(MASK.encode()).decode()}
    assert gate.wait_for("secret.masked")["secrets"] == ["api-key"]


def test_trailers_of_an_http1_site_are_masked(gate, sites):
    sites.add("api.test", {"/": Raw(lambda reader, writer: writer.write(
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n"
        b"Empty:\r\nEcho: %b\r\n\r\n" % TOKEN.encode()))})
    assert connect(gate, "api.test").fetch().trailers == {"empty": "", "echo": MASK}


def test_compressed_grpc_message_is_searched(ends):
    client, server = ends
    clean = message(gzip.compress(b"nothing here"), True)
    for content, reason in [(gzip.compress(TOKEN.encode() * 9), "value of the secret api-key"),
                            (gzip.compress(b"a") + gzip.compress(TOKEN.encode()), "not plain gzip"),
                            (b"\x28\xb5\x2f\xfd", "not plain gzip"),
                            (gzip.compress(bytes(17 * MIB), 1), "more than 16 MiB")]:
        stream = client.request("/", "POST", {**GRPC, "grpc-accept-encoding": "gzip"})
        got = server.next_request()
        assert got.headers["grpc-accept-encoding"] == "identity"
        server.reply(got, headers={**GRPC, "grpc-encoding": "gzip"})
        server.send(got, clean)
        client.until(lambda: stream.body)
        server.send(got, message(content, True)[:-2])
        server.ping()
        server.send(got, content[-2:])
        assert client.finish(stream).body == clean
        assert stream.trailers["grpc-status"] == "7" and reason in stream.trailers["grpc-message"]
        server.until(lambda: got.reset)


def test_program_goes_to_the_quarantine(gate, ends):
    client, server = ends
    stream = client.request("/tool")
    server.reply(server.next_request(), program := b"\x7fELF" + bytes(MIB))
    assert client.finish(stream).headers["x-deskbox-error"] == "download_held"
    assert pathlib.Path(gate.wait_for("divert")["path"]).read_bytes() == program


def test_resets_pass_both_ways(gate, ends):
    client, server = ends
    stream, got = client.request(), server.next_request()
    client.reset(stream, ErrorCodes.CANCEL)
    server.until(lambda: got.reset == ErrorCodes.CANCEL)
    for code in ErrorCodes.REFUSED_STREAM, ErrorCodes.ENHANCE_YOUR_CALM:
        stream = client.request()
        server.reset(server.next_request(), code)
        assert client.finish(stream).reset == code

    stream, got = client.request(), server.next_request()
    server.reply(got, headers={"content-type": "text/html"})
    server.send(got, b"half")
    client.until(lambda: stream.body)
    server.socket.close()
    assert (client.finish(stream).reset, stream.ended) == (ErrorCodes.INTERNAL_ERROR, False)


def test_goaway_lets_open_streams_finish_and_sends_no_request_twice(site, ends):
    client, server = ends
    kept, dropped = client.request("/kept"), client.request("/dropped", "POST")
    got, _ = server.next_request(), server.next_request()
    server.socket.sendall(frame(7, 0, 0, struct.pack(">II", got.id, 0)))
    assert client.finish(dropped).reset == ErrorCodes.REFUSED_STREAM
    later, second = client.request("/later"), site.accept()
    second.reply(request := second.next_request(), b"new")
    server.reply(got, b"old")
    assert (client.finish(kept).body, client.finish(later).body) == (b"old", b"new")
    assert request.headers[":path"] == "/later"


def test_site_that_requires_http1_gets_it_next_time(gate, site):
    first, server = gate.send("https://api.test/"), site.accept()
    server.reset(server.next_request(), ErrorCodes.HTTP_1_1_REQUIRED)
    assert "requires HTTP/1.1" in finish(first).text
    gate.send("https://api.test/")
    assert site.accept_socket().recv(4096).startswith(b"GET / HTTP/1.1\r\n")


def test_new_policy_ends_only_the_streams_that_it_forbids(gate, ends):
    client, server = ends
    kept, revoked = client.request("/kept"), client.request("/revoked", "POST", GRPC)
    got = {stream.headers[":path"]: stream for stream in (server.next_request(),
                                                          server.next_request())}
    gate.command(policy=rules(("allow", "api.test", {"path": "/kept"})))
    assert "The policy changed" in client.finish(revoked).headers["grpc-message"]
    server.until(lambda: got["/revoked"].reset)
    server.reply(got["/kept"], b"hello")
    assert client.finish(kept).body == b"hello"
    server.until(lambda: server.closed)
    gate.command(block_shell=True)
    assert b"a person has control" in client.fetch("/kept").body


def test_refused_tunnel_shows_its_page_once(gate):
    client = connect(gate, "unnamed.test", "browser")
    refusal = client.fetch()
    assert b"<h1>Blocked by Deskbox" in refusal.body
    assert refusal.headers["x-deskbox-reason"].endswith(gate.wait_for("egress.denied")["message"])
    client.until(lambda: client.closed)
    assert network.queries("unnamed.test") == []


def test_unreachable_site_fails_every_waiting_stream(gate):
    client = connect(gate, "api.test")
    streams = [client.request("/", "POST", GRPC) for _ in range(20)]
    assert {client.finish(stream).headers["grpc-status"] for stream in streams} == {"14"}


def test_slow_replies_of_an_http1_site_do_not_use_up_its_connections(gate, sites):
    together = threading.Barrier(9, timeout=WAIT_S)
    sites.add("api.test", {"/": lambda request: str(together.wait())})
    client = connect(gate, "api.test")
    streams = [client.request() for _ in range(9)]
    assert sorted(int(client.finish(stream).body) for stream in streams) == list(range(9))


def test_streams_share_one_upstream_when_the_session_has_no_connection_to_spare(gate, sites):
    site = sites.add("api.test", {"/": "hello"})
    for _ in range(255):
        gate.tunnel("api.test:443")
    client = connect(gate, "api.test")
    streams = [client.request() for _ in range(20)]
    assert [client.finish(stream).body for stream in streams] == [b"hello"] * 20
    assert site.connections == 1
    assert connect(gate, "api.test").fetch().body == b"hello", "the idle connection makes way"
    client.until(lambda: client.goaway)


def test_http2_without_tls_is_judged_and_gets_no_secret(gate, sites):
    site = SteeredSite(sites, "api.test", 80)
    client = Peer(gate.tunnel("api.test:80"), "api.test")
    assert client.fetch("/test.Echo/Erase", "POST", GRPC).headers["grpc-status"] == "7"
    keyed, plain, server = client.request(headers=AUTHORIZED), client.request("/a"), site.accept()
    server.reply(got := server.next_request(), b"hello")
    assert (got.headers[":path"], client.finish(plain).body) == ("/a", b"hello")
    assert client.finish(keyed).headers[":status"] == "403"


def test_a_reader_that_stalls_stops_its_own_sender_only(ends):
    client, server = ends

    def fill(sender, stream):
        """Sends until two round trips bring no credit."""
        total = idle = 0
        while idle < 2 and total < 16 * MIB:
            room = sender.h2.local_flow_control_window(stream.id)
            sender.send(stream, bytes(room))
            sender.ping()
            total, idle = total + room, 0 if room else idle + 1
        return total

    stream = client.request("/", "POST", end=False)
    got = server.next_request()
    client.stalled.add(stream.id)
    server.stalled.add(got.id)
    server.reply(got)
    down, up = fill(server, got), fill(client, stream)
    assert down < MIB and up < MIB

    other = client.request()
    server.reply(server.next_request(), b"passes")
    assert client.finish(other).body == b"passes"
    for reader, read, sender, sent, size in [(server, got, client, stream, up),
                                             (client, stream, server, got, down)]:
        reader.h2.increment_flow_control_window(MIB, read.id)
        reader.flush()
        sender.send(sent, b"", end=True)
        assert reader.finish(read).body == bytes(size)


GET = b"\x82\x87\x84\x01\x08api.test"
BAD_INPUT = {
    "resets too many": b"".join(frame(1, 5, number, GET) + frame(3, 0, number, b"\0\0\0\x08")
                                for number in range(1, 1800, 2)),
    "CONTINUATION": frame(1, 1, 1, GET) + frame(9, 0, 1) * 9,
    "128 KiB": frame(1, 5, 1, GET + b"\x40\1x\x7e" + b"y" * 126 + b"\xbe" * 1000),
    "breaks the rules": frame(0, 0, 0, b"data"),
}


@pytest.mark.parametrize("reason", BAD_INPUT)
def test_limits_close_the_connection_and_say_why(gate, sites, reason):
    sites.add("api.test", {"/": "hello"})
    client = connect(gate, "api.test")
    client.ping()
    client.socket.sendall(BAD_INPUT[reason])
    assert reason in gate.wait_for("egress.denied")["message"]
    with client.socket.makefile("rb") as file:
        frames = file.read()
    code = ErrorCodes.PROTOCOL_ERROR if "rules" in reason else ErrorCodes.ENHANCE_YOUR_CALM
    assert struct.pack(">I", code) == frames[frames.rindex(b"\7\0\0\0\0\0") + 10:][:4]
    assert connect(gate, "api.test").fetch().body == b"hello"


def test_pings_whose_answers_are_not_read_close_the_connection(gate):
    client = connect(gate, "api.test")
    pings = frame(6, 0, 0, bytes(8)) * 20_000
    for _ in range(100):
        client.socket.sendall(pings)
        if gate.events("egress.denied"):
            break
    assert "too many PING" in gate.wait_for("egress.denied")["message"]


def test_session_has_a_limit_on_streams(gate):
    gate.command(policy=rules(("ask", "api.test", {"inspect": True})))
    for count in 100, 100, 100, 100, 100, 12:
        client = connect(gate, "api.test")
        streams = [client.request() for _ in range(count)]
        client.ping()
    assert b"512 HTTP/2 streams" in client.fetch().body and not streams[-1].fields
