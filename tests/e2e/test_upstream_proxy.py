"""A policy's upstream proxy, with Debian's tinyproxy and microsocks as the proxies."""

import contextlib
import json
import socket
import subprocess

import pytest
from harness import network
from harness.proxy import read_all, rules
from harness.server import refused, wait_until

PASSWORD = "canary-Xk29-of-the-proxy"
INSPECT = {"inspect": True}


class Upstream(contextlib.ExitStack):
    """A real proxy on this host, which asks for a password and logs where it connects."""

    def __init__(self, scheme, folder):
        super().__init__()
        with socket.create_server((network.OWN_ADDRESS, 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"{scheme}://{network.OWN_ADDRESS}:{self.port}"
        self.log = folder / f"{self.port}.log"
        if scheme == "http":
            settings = folder / f"{self.port}.conf"
            settings.write_text(f"Listen {network.OWN_ADDRESS}\nPort {self.port}\nTimeout 60\n"
                                f"LogLevel Connect\nBasicAuth acme {PASSWORD}\n")
            command = ["tinyproxy", "-d", "-c", settings]
        else:
            command = ["microsocks", "-i", network.OWN_ADDRESS, "-p", str(self.port),
                       "-u", "acme", "-P", PASSWORD]
        with self.log.open("w") as log:
            process = self.enter_context(subprocess.Popen(
                ["stdbuf", "--output=L", *command], stdout=log, stderr=log))
        self.callback(process.kill)
        wait_until(self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((network.OWN_ADDRESS, self.port)) == 0

    def carried(self, host):
        """How many connections it has made to that host."""
        return sum(f'to host "{host}"' in line or f"connected to {host}:" in line
                   for line in self.log.read_text().splitlines())

    def secret(self, value=PASSWORD, **more):
        return {"value": value, "host": network.OWN_ADDRESS, "port": self.port, "proxy": True,
                **more}

    def policy(self, *items):
        policy = rules(*items or [("allow", "*")])
        policy["egress"]["proxy"] = {"url": self.url, "user": "acme", "secret": "exit"}
        return policy


@pytest.fixture
def upstream(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda scheme: stack.enter_context(Upstream(scheme, tmp_path))


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_it_carries_plain_tunnelled_and_inspected_traffic(scheme, upstream, proxy, sites):
    site, inspected = (sites.add(name, {"/": "hello"}) for name in ("a.test", "b.test"))
    denied, exit_ = sites.add("denied.test"), upstream(scheme)
    gate = proxy(exit_.policy(("deny", "denied.test"), ("allow", "b.test", INSPECT),
                              ("allow", "*")), secrets={"exit": exit_.secret()})
    for url in site.url(), site.https(), inspected.https():
        assert gate.fetch(url).text == "hello"
    assert gate.fetch(denied.url()).status == 403

    wait_until(lambda: (exit_.carried("a.test"), exit_.carried("b.test")) == (2, 1))
    assert "denied.test" not in exit_.log.read_text()
    gate.wait_for("egress.allowed", 3)
    assert {event["via"] for event in gate.events("egress.allowed")} == {exit_.url}
    assert not any("Proxy-Authorization" in request.headers
                   for request in site.requests + inspected.requests)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_nothing_goes_directly_when_it_fails(scheme, upstream, proxy, sites):
    site, exit_ = sites.add("a.test", {"/": "hello"}), upstream(scheme)
    gate = proxy(exit_.policy(), secrets={"exit": exit_.secret("not-the-password")})
    refusal = gate.fetch(site.https(), tag="browser")
    assert refusal.status == 502 and "refused the user name and password" in refusal.text
    assert gate.fetch(site.url()).status != 200

    exit_.close()
    refusal = gate.fetch(site.url())
    assert refusal.status == 502 and "the policy's proxy: it cannot be reached" in refusal.text
    assert site.requests == []


def test_a_socks_proxy_that_is_taken_for_http_is_named(upstream, proxy, sites):
    site, exit_ = sites.add("a.test"), upstream("socks5")
    exit_.url = exit_.url.replace("socks5", "http")
    gate = proxy(exit_.policy(), secrets={"exit": exit_.secret()})
    assert "needs socks5://" in gate.fetch(site.https(), tag="browser").text
    assert "from the upstream HTTP proxy" in gate.fetch(site.url()).text


def test_it_is_reached_through_the_servers_proxy(upstream, proxy, sites):
    site = sites.add("a.test", {"/": "hello"})
    corporate, exit_ = upstream("http"), upstream("socks5")
    gate = proxy(exit_.policy(), secrets={"exit": exit_.secret()},
                 upstream_proxy=corporate.url.replace("//", f"//acme:{PASSWORD}@"))
    assert gate.fetch(site.https()).text == "hello"
    wait_until(lambda: (corporate.carried(network.OWN_ADDRESS), exit_.carried("a.test")) == (1, 1))
    assert corporate.carried("a.test") == 0


def test_it_cannot_be_deskboxs_own_port(upstream, proxy, sites):
    site, exit_ = sites.add("a.test", {"/": "hello"}), upstream("http")
    gate = proxy(exit_.policy(), secrets={"exit": exit_.secret()}, own_port=exit_.port)
    assert "Deskbox's own port" in gate.fetch(site.url()).text
    assert site.requests == []


def test_a_change_of_proxy_closes_what_went_the_old_way(upstream, proxy, sites):
    site, exit_ = sites.add("a.test", {"/": "hello"}), upstream("socks5")
    gate = proxy(rules(("allow", "*")))
    direct = gate.tls("a.test")
    gate.command(policy=exit_.policy(), secrets={"exit": exit_.secret()})
    assert read_all(direct) == b"" and site.requests == []

    proxied = gate.tls("a.test")
    gate.command(policy=exit_.policy(("allow", "a.test")), secrets={"exit": exit_.secret()})
    proxied.sendall(b"GET / HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n")
    assert read_all(proxied).endswith(b"hello")
    wait_until(lambda: exit_.carried("a.test") == 1)


def test_a_session_uses_it_and_never_learns_the_password(server, new_session, upstream, sites):
    site, exit_ = sites.add("a.test", {"/": "<title>Hello</title>"}), upstream("socks5")
    admin = server.admin

    for wrong in {"port": exit_.port + 1}, {"proxy": False, "header": "Authorization"}:
        admin.put("/v1/secrets/exit", exit_.secret(**wrong))
        with refused("bad_request", "is not stored as this proxy's password"):
            admin.create(policy=exit_.policy())
    assert admin.put("/v1/secrets/exit", exit_.secret())["placeholder"] == ""
    with refused("bad_request", "no agent may use"):
        admin.create(policy={"secrets": ["exit"]})

    session = new_session(policy=exit_.policy())
    assert session.call("navigate", url=site.https())["title"] == "Hello"
    wait_until(lambda: exit_.carried("a.test"))
    guest = session.call("exec", command="env; cat /etc/deskbox/secrets.json")["stdout"]
    shown = json.dumps([guest, session.describe()])
    assert "DESKBOX_SECRET_EXIT" not in shown and session.describe()["secrets"] == []
    assert PASSWORD not in shown + json.dumps(server.events(session))
