"""The egress proxy with no guest (tests/tools/run_proxy.c). The test is both guest and operator."""

import contextlib
import http.client
import json
import os
import pathlib
import socket
import ssl
import subprocess
import threading
import urllib.parse

import pytest

from . import network

BUILD = pathlib.Path(os.environ.get("DESKBOX_BUILD", pathlib.Path(__file__).parents[2] / "build"))
WAIT_S = 20
ANSWERS = ["deny", "expire", "allow", "remember"]  # enum proxy_answer


def rules(*items, **others):
    """A policy document from (action, host) or (action, host, {other fields})."""
    return {"egress": {"rules": [{"action": action, "host": host, **(more[0] if more else {})}
                                 for action, host, *more in items]}, **others}


def read_all(connection):
    with connection, connection.makefile("rb") as file:
        return file.read()


def finish(connection):
    """The response to the request that was sent, with its `body` and `text`."""
    response = connection.getresponse()
    response.body = response.read()
    response.text = response.body.decode(errors="replace")
    return response


class Proxy(contextlib.ExitStack):
    def __init__(self, folder, site_authority, policy, **settings):
        super().__init__()
        assert network.inside(), "run this under scripts/in-test-network"
        settings = {"policy": policy, "upstream_ca": site_authority.file.read_text(), **settings}
        # ASan keeps freed memory for a while, which would look like growth.
        options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=1"
        self.process = subprocess.Popen(
            [BUILD / "tests/tools/run_proxy", folder, json.dumps(settings)], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, "ASAN_OPTIONS": options})
        self.callback(self._stop)
        self._reports = []
        self._changed = threading.Condition()
        threading.Thread(target=self._read, daemon=True).start()
        self.ports = self.wait_for("ready")
        self.trust = ssl.create_default_context(cafile=site_authority.file, cadata=self.ports["ca"])

    def _read(self):
        with self.process.stdout as lines:
            for line in lines:
                with self._changed:
                    self._reports.append(json.loads(line))
                    self._changed.notify_all()

    def _stop(self):
        self.process.stdin.close()
        assert self.process.wait(WAIT_S) == 0, "the proxy crashed or leaked"

    def _received(self, kind):
        return [report["data"] for report in self._reports if report["type"] == kind]

    def reports(self):
        """All that the proxy has reported so far. An empty command is answered after those."""
        self.command()
        return list(self._reports)

    def events(self, kind):
        self.command()
        return self._received(kind)

    def wait_for(self, kind, count=1):
        with self._changed:
            arrived = self._changed.wait_for(lambda: len(self._received(kind)) >= count, WAIT_S)
        assert arrived, f"no {kind} number {count} in {self._reports[1:][-10:]}"
        return self._received(kind)[count - 1]

    def command(self, **command):
        count = len(self._received("done"))
        print(json.dumps(command), file=self.process.stdin, flush=True)
        self.wait_for("done", count + 1)

    def answer(self, question, answer, **more):
        self.command(id=question["id"], answer=ANSWERS.index(answer), **more)

    def socket(self, data=b"", tag="shell"):
        connection = socket.create_connection(("127.0.0.1", self.ports[tag]), WAIT_S)
        connection.sendall(data)
        return self.enter_context(connection)

    def raw(self, data, tag="shell"):
        """All that comes back for these bytes, until the proxy closes."""
        return read_all(self.socket(data, tag))

    def tunnel(self, target, tag="shell"):
        connection = self.socket(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode(), tag)
        assert connection.recv(4096) == b"HTTP/1.1 200 Connection established\r\n\r\n"
        return connection

    def tls(self, host, tag="shell"):
        connection = self.tunnel(f"{host}:443", tag)
        return self.enter_context(self.trust.wrap_socket(connection, server_hostname=host))

    def send(self, url, method="GET", body=None, headers=(), tag="shell", over=None):
        """Sends a request, on a new connection or `over` an old one. finish() reads the reply."""
        parts = urllib.parse.urlsplit(url)
        port, secure = self.ports[tag], parts.scheme == "https"
        if not over and secure:
            over = http.client.HTTPSConnection("127.0.0.1", port, timeout=WAIT_S,
                                               context=self.trust)
            over.set_tunnel(parts.hostname, parts.port or 443)
        over = over or http.client.HTTPConnection("127.0.0.1", port, timeout=WAIT_S)
        self.callback(over.close)
        target = url.removeprefix(f"https://{parts.netloc}")
        over.request(method, target, body, {"Host": parts.netloc, **dict(headers)})
        return over

    def fetch(self, *arguments, **options):
        return finish(self.send(*arguments, **options))


@pytest.fixture
def proxy(tmp_path, site_authority):
    """Call it with a policy, and any of secrets, upstream_ca, upstream_proxy and own_port."""
    with contextlib.ExitStack() as stack:
        yield lambda policy, **settings: stack.enter_context(
            Proxy(tmp_path, site_authority, policy, **settings))
