"""What the proxy lets through and what it refuses, with real sockets and no guest."""

import base64
import contextlib
import hashlib
import pathlib
import re
import socket
import ssl
import threading

import pytest

from harness import network
from harness.proxy import finish, read_all, rules
from harness.sites import Raw, Response

INSPECT = {"inspect": True}


def issuer(connection):
    return dict(pair[0] for pair in connection.getpeercert()["issuer"])["commonName"]


def client_hello(name):
    outgoing = ssl.MemoryBIO()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


@pytest.mark.parametrize("ipv6", [False, True])
def test_allowed_site_is_reached_and_tls_is_left_alone(proxy, sites, ipv6):
    site = sites.add("a.test", {"/": lambda request: b"got " + request.body}, ipv6=ipv6)
    gate = proxy("web")
    for url in site.url(), site.https():
        assert gate.fetch(url, "POST", b"this", tag="browser").body == b"got this"
    assert issuer(gate.tls("a.test", "browser")) == "Mock web CA"
    literal = f"[{site.address}]" if ipv6 else site.address
    assert gate.fetch(f"http://{literal}/", tag="browser").status == 200
    assert gate.wait_for("egress.allowed")["address"] == site.address


def test_empty_policy_neither_connects_nor_looks_up(proxy, sites):
    site = sites.add("a.test", {"/": "hello"})
    gate = proxy({})
    assert gate.fetch(site.url()).status == 403
    with pytest.raises(OSError, match="403 Blocked by Deskbox: a.test:443 .* egress.default"):
        gate.fetch(site.https())
    assert gate.wait_for("egress.denied", 2)["rule"] == "egress.default"
    assert (network.queries("a.test"), site.connections) == ([], 0)


def test_browser_gets_a_page_that_names_the_rule_over_https_too(proxy, sites):
    site = sites.add("bad.test")
    gate = proxy(rules(("deny", "bad.test", {"path": "/<b>"}), ("deny", "*")))
    page = gate.fetch("https://other.test/", tag="browser")
    assert page.status == 403 and "<h1>Blocked by Deskbox</h1>" in page.text
    assert "denied by egress.rules[1]" in page.text
    assert "/&#60;b&#62; on bad.test:443" in gate.fetch(site.https("/%3Cb>"), tag="browser").text
    assert gate.wait_for("egress.denied", 2)["rule"] == "egress.rules[0]"
    assert network.queries("bad.test") == network.queries("other.test") == []


def test_failures_say_why(proxy, sites):
    sites.add("a.test")
    gate = proxy(rules(("allow", "*"), ("allow", "a.test", {"port": 81})))
    missing = gate.fetch("https://missing.test/", tag="browser")
    assert missing.status == 502 and "the name does not exist" in missing.text
    assert "Connection refused" in gate.fetch("http://a.test:81/").text
    assert "does not cover port 82" in gate.fetch("http://a.test:82/").text
    assert gate.wait_for("egress.failed", 2)["port"] == 81


def test_other_spellings_of_a_host_do_not_dodge_a_rule(proxy, sites):
    bad = sites.add("bad.test", {"/": "hello"})
    gate = proxy(rules(("deny", "bad.test"), ("deny", bad.address), ("allow", "*")))

    def status(target):
        return int(gate.raw(b"CONNECT %b HTTP/1.1\r\n\r\n" % target).split()[1])

    assert status(b"Bad.Test.:443") == status(b"BAD.TEST:80") == 403
    as_integer = int.from_bytes(socket.inet_aton(bad.address), "big")
    for host in (b"bad.test\0.a.test", b"bad..test", b"bad.test..", b"bad%2etest", b"a@bad.test",
                 b"bad.test\\a.test", b"[bad.test]", "bäd.test".encode(), b"%d" % as_integer,
                 b"0%o" % as_integer, b"0x%x" % as_integer):
        assert status(host + b":443") == 400, host
    for port in b"", b":", b":0", b":65979", b":4294967739", b":+443", b":443x":
        assert status(b"bad.test" + port) == 400, port
    assert status(b"[::ffff:%b]:443" % bad.address.encode()) == 403
    assert (network.queries("bad.test"), bad.connections) == ([], 0)


def test_only_checked_addresses_are_dialled(proxy, sites):
    good, bad = sites.add("good.test", {"/": "good"}), sites.add("bad.test", {"/": "bad"})
    gate = proxy(rules(("deny", bad.address), ("allow", "*.test")))
    network.publish("turncoat.test", good.address, bad.address)
    assert gate.fetch("http://turncoat.test/").text == "good"
    assert len(network.queries("turncoat.test")) == 2  # one A and one AAAA
    assert "egress.rules[0] restricts" in gate.fetch("http://turncoat.test/").text

    nobody = network.new_address()
    network.publish("retry.test", [nobody, bad.address, good.address])
    assert gate.fetch("http://retry.test/").text == "good"
    assert bad.connections == 0


@pytest.mark.parametrize("address", ["127.0.0.1", network.OWN_ADDRESS])
def test_this_host_is_reached_only_through_a_rule_that_names_it(proxy, sites, address):
    local = sites.add("local.test", {"/": "inside"}, address=address, http_port=0, https_port=0)
    http, own = {"port": local.http_port}, {"port": local.https_port}
    gate = proxy(rules(("allow", "*", http), ("allow", "0.0.0.0/0", http)), own_port=own["port"])
    for host in "local.test", address:
        assert "only a rule that names it" in gate.fetch(f"http://{host}:{local.http_port}/").text

    gate.command(policy=rules(("allow", "pin.test", {"address": address, **http}),
                              ("allow", "pin.test", {"address": address, **own}),
                              ("allow", address, own)))
    for host in "pin.test", address:
        assert "Deskbox's own port" in gate.fetch(f"http://{host}:{own['port']}/").text
    assert local.connections == 0
    assert gate.fetch(f"http://pin.test:{local.http_port}/").text == "inside"
    assert network.queries("pin.test") == []


def test_host_header_does_not_choose_the_destination(proxy, sites):
    good, bad = sites.add("good.test", {"/": "good"}), sites.add("bad.test", {"/": "bad"})
    gate = proxy(rules(("allow", "good.test", INSPECT)))
    assert gate.fetch(good.url(), headers={"Host": "bad.test"}).text == "good"
    connection = gate.send(good.https())
    assert finish(connection).text == "good"
    assert gate.fetch(good.https(), headers={"Host": "bad.test"}, over=connection).status == 403
    assert [request.headers["Host"] for request in good.requests] == ["good.test"] * 2
    assert bad.connections == 0


@pytest.mark.parametrize("opening", ids=["other", "none", "junk", "ssh"], argvalues=[
    client_hello("bad.test"), client_hello(None), b"\x16\3\1\0\4" * 9, b"SSH-2.0-client\r\n\r\n"])
def test_tunnel_to_a_name_must_open_with_that_name(proxy, opening):
    address = network.new_address()
    network.publish("a.test", address)
    gate = proxy(rules(("allow", "a.test")))
    with network.listen(address, 443) as listener:
        gate.tunnel("a.test:443").sendall(opening)
        assert read_all(listener.accept()[0]) == b""
    assert gate.wait_for("egress.denied")["host"] == "a.test"


def test_hello_may_come_in_pieces_and_an_address_rule_needs_none(proxy):
    address = network.new_address()
    network.publish("a.test", address)
    hello = client_hello("A.Test")[5:]
    pieces = [hello[at:at + 3] for at in range(0, len(hello), 3)]
    records = [b"\x16\3\1\0%c%b" % (len(piece), piece) for piece in pieces]
    gate = proxy(rules(("allow", "a.test"), ("allow", address)))
    with network.listen(address, 443) as listener:
        for target, sent in ("a.test", records), (address, [b"SSH-2.0-client\r\n"]):
            tunnel = gate.tunnel(f"{target}:443")
            for piece in sent:
                tunnel.sendall(piece)
            tunnel.shutdown(socket.SHUT_WR)
            with listener.accept()[0] as site:
                assert site.makefile("rb").read() == b"".join(sent)
                site.sendall(b"after the half-close")
            assert read_all(tunnel) == b"after the half-close"


def test_ambiguous_framing_is_refused(proxy, sites):
    site = sites.add("a.test", {"/": "hello"})
    gate = proxy(rules(("allow", "a.test")))
    for headers in (b"Content-Length: 5\r\nContent-Length: 6", b"Content-Length: 5, 5",
                    b"Content-Length: 5\r\nTransfer-Encoding: chunked", b"Content-Length: +5",
                    b"Transfer-Encoding: gzip, chunked", b"Transfer-Encoding: identity",
                    b"Transfer-Encoding : chunked", b"A: b\r\n c", b"A: b\nC: d", b"A: b\rC: d",
                    b"A: \0", b"Host: a.test\r\nHost: b.test", b"A: " + b"a" * 70000):
        reply = gate.raw(b"POST http://a.test/ HTTP/1.1\r\n%b\r\n\r\n0\r\n\r\n" % headers)
        assert reply.startswith(b"HTTP/1.1 400 "), headers[:60]
    assert site.connections == 0


def test_each_request_on_a_connection_gets_its_own_verdict(proxy, sites):
    site = sites.add("a.test", {"*": lambda request: f"<{request.target}>"})
    gate = proxy(rules(("allow", "a.test", {"methods": ["get"], "path": "/docs/*"})))
    connection = gate.tls("a.test")
    assert issuer(connection) == "Deskbox session test"
    targets = b"/docs", b"/x/../docs/b?q=/../", b"/docs/..%2fadmin", b"/docs/never"
    connection.sendall(b"".join(b"GET %b HTTP/1.1\r\nHost: a.test\r\n\r\n" % t for t in targets))
    assert re.findall(rb"HTTP/1.1 (\d+)", read_all(connection)) == [b"200", b"200", b"403"]
    assert [request.target for request in site.requests] == ["/docs", "/docs/b?q=/../"]
    assert site.connections == 1
    assert gate.fetch(site.https("/docs/a"), "DELETE").status == 403


def test_every_kind_of_framing_passes(proxy, sites):
    def until_close(reader, writer):
        writer.write(b"HTTP/1.1 103 Early\r\n\r\nHTTP/1.0 200 OK\nEmpty:\nA: b\n\nto the end")

    def cut_short(reader, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")

    site = sites.add("a.test", {
        "/echo": lambda request: Response(iter([request.body, b"!"])), "/page": "12345",
        "/old": Raw(until_close), "/cut": Raw(cut_short), "/same": Response(status=304)})
    gate = proxy(rules(("allow", "a.test", INSPECT)))
    big = bytes(range(256)) * 8192
    one = gate.send(site.https("/echo"), "POST", iter([big, b"end"]))
    assert finish(one).body == big + b"end!"
    assert gate.fetch(site.https("/page"), "HEAD", over=one).headers["Content-Length"] == "5"
    assert gate.fetch(site.https("/same"), over=one).status == 304
    old = gate.fetch(site.https("/old"), over=one)
    assert (old.text, old.headers["Empty"], old.headers["A"]) == ("to the end", "", "b")
    assert gate.fetch(site.https("/page"), over=one).text == "12345"
    with pytest.raises(Exception, match="IncompleteRead"):
        gate.fetch(site.https("/cut"), over=one)

    waiting = gate.socket(b"POST http://a.test/echo HTTP/1.1\r\nContent-Length: 2\r\n"
                          b"Expect: 100-continue\r\nConnection: close\r\n\r\n")
    assert waiting.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    waiting.sendall(b"ok")
    assert b"ok" in read_all(waiting)
    assert gate.raw(b"GET http://a.test/echo HTTP/1.0\r\n\r\n").endswith(b"\r\n\r\n!")


@pytest.mark.parametrize("secure", [False, True])
def test_websocket_passes_and_other_upgrades_do_not(proxy, sites, secure):
    def talk(reader, writer):
        writer.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: upgrade\r\n\r\n"
                     b"\x81\2hi")
        writer.write(reader.read(4).upper())

    site = sites.add("a.test", {"/ws": Raw(talk), "/": "plain"})
    gate = proxy(rules(("allow", "a.test", {"inspect": secure})))
    connection = gate.tls("a.test") if secure else gate.tunnel("a.test:80")
    connection.sendall(b"GET /ws HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\nping")
    assert read_all(connection).endswith(b"\r\n\r\n\x81\2hiPING")
    assert site.wait_for("/ws").headers["Upgrade"] == "websocket"
    gate.fetch(site.url(), headers={"Upgrade": "h2c", "Connection": "Upgrade"})
    assert "Upgrade" not in site.wait_for("/").headers


def test_new_policy_closes_only_what_it_forbids(proxy, sites):
    names = "kept.test", "revoked.test", "inspected.test"
    for name in names:
        sites.add(name, {"/": "still here"})
    gate = proxy(rules(("allow", "*")))
    kept, revoked, inspected = map(gate.tls, names)
    gate.command(policy=rules(("allow", "kept.test"), ("allow", "inspected.test", {"path": "/a"})))
    assert revoked.recv(1) == inspected.recv(1) == b""
    assert gate.wait_for("egress.denied")["host"] == "revoked.test"
    kept.sendall(b"GET / HTTP/1.0\r\n\r\n")
    assert read_all(kept).endswith(b"still here")


def test_takeover_stops_all_but_the_browser(proxy, sites):
    site = sites.add("a.test", {"/": "hello"})
    gate = proxy(rules(("allow", "*")))
    tunnel = gate.tls("a.test")
    gate.command(block_shell=True)
    assert tunnel.recv(1) == b""
    assert "While a person has control" in gate.fetch(site.url()).text
    assert gate.fetch(site.url(), tag="browser").text == "hello"
    gate.command(block_shell=False)
    assert gate.fetch(site.url()).text == "hello"


def test_connection_past_the_limit_is_refused_at_once(proxy, sites):
    site = sites.add("a.test", {"/": "hello"})
    gate = proxy(rules(("allow", "*")))
    connections = [gate.socket() for _ in range(256)]
    for _ in range(3):
        assert b"503 Deskbox is busy: The session has 256" in gate.socket().recv(4096)
    connections[0].sendall(b"GET http://a.test/ HTTP/1.0\r\n\r\n")
    assert read_all(connections[0]).endswith(b"hello")
    assert gate.fetch(site.url()).text == "hello"


@pytest.mark.parametrize("inspect", [False, True])
def test_memory_stays_flat_while_a_slow_reader_downloads(proxy, sites, inspect):
    block, count = bytes(range(256)) * 4096, 96
    site = sites.add("a.test", {"/": Response(block for _ in range(count)), "/warm": block})
    gate = proxy(rules(("allow", "a.test", {"inspect": inspect})))

    def peak_mib():
        status = pathlib.Path(f"/proc/{gate.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024

    gate.fetch(site.https("/warm"))
    before, expected = peak_mib(), hashlib.sha256(block).digest()
    response = gate.send(site.https()).getresponse()
    for _ in range(count):
        assert hashlib.sha256(response.read(len(block))).digest() == expected
    assert peak_mib() - before < 24


def test_programs_and_attachments_from_inspected_hosts_go_to_quarantine(proxy, sites):
    program = b"\x7fELF" + bytes(300000)
    pages = {"/tool": Response(iter([program[:2], program[2:]]), status=404, type="text/plain"),
             "/script": b"#!/bin/sh\necho harmless\n", "/text": "MZ is how this starts",
             "/report": Response(b"a,b", type="text/csv", attachment="report.csv")}
    site, other = sites.add("a.test", pages), sites.add("b.test", pages)
    gate = proxy(rules(("allow", "a.test", INSPECT), ("allow", "*")))
    for path in "/tool", "/script", "/report":
        assert gate.fetch(site.https(path)).headers["X-Deskbox-Error"] == "download_held"
    assert gate.wait_for("diverted", 3) == {"complete": True}
    tool, _, report = gate.events("divert")
    assert pathlib.Path(tool["path"]).read_bytes() == program
    assert (report["name"], report["declared_type"]) == ("report.csv", "text/csv")
    assert gate.fetch(site.https("/text")).text == pages["/text"]
    assert gate.fetch(site.https("/report"), tag="browser").text == "a,b"  # on to its own spool
    assert gate.fetch(other.url("/script")).body == pages["/script"]


def test_corporate_proxy_carries_public_traffic_with_its_own_password(proxy, sites):
    site, bad = sites.add("a.test", {"/": "hello"}), sites.add("bad.test")

    def copy(read, write):
        with contextlib.suppress(OSError, ValueError):
            while data := read(65536):
                write(data)

    def tunnel(reader, writer):
        with socket.create_connection((site.address, 443)) as onward:
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=copy, args=(onward.recv, writer.write), daemon=True).start()
            copy(reader.read1, onward.sendall)

    gateway = sites.add("gateway.test", {"a.test:443": Raw(tunnel), "http://far.test/": "far"})
    network.publish("turncoat.test", bad.address)
    gate = proxy(rules(("deny", bad.address), ("allow", "*")),
                 upstream_proxy="http://me:p%40ss@gateway.test:80/")
    assert gate.fetch(site.https()).text == "hello"
    assert gate.fetch("http://far.test/").text == "far"  # which only the gateway can resolve
    assert gate.fetch("http://turncoat.test/").status == 403
    assert "upstream proxy: it answered 404" in gate.fetch("https://far.test/", tag="browser").text
    gate.command(policy=rules(("allow", "a.test", INSPECT)))
    assert gate.fetch(site.https()).text == "hello"

    assert [request.method for request in gateway.requests] == ["CONNECT", "GET"] + ["CONNECT"] * 2
    assert {request.headers["Proxy-Authorization"] for request in gateway.requests} == {
        "Basic " + base64.b64encode(b"me:p@ss").decode()}
    assert not any("Proxy-Authorization" in request.headers for request in site.requests)


def test_what_cannot_be_recorded_is_not_sent(proxy, sites):
    site = sites.add("a.test", {"/": "Hello", "/unrecordable": "Hello"})
    gate = proxy(rules(("allow", "a.test", INSPECT)))
    for url in site.url, site.https:
        assert gate.fetch(url("/")).status == 200
        refusal = gate.fetch(url("/unrecordable"))
        assert refusal.status == 403 and b"replay cannot be written" in refusal.body
    assert site.received("/unrecordable") == []
