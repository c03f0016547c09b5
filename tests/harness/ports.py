"""Ports of a guest, and port_server.py behind them.

    serve(session, 8000)
    port = Port(session, 8000)
    assert port.get("a?b").json()["path"] == "/a?b"
"""

import contextlib
import os
import pathlib
import socket
import subprocess
import urllib.parse

import requests
import websocket

from .server import DESKBOX, WAIT_S


def serve(session, port, host="127.0.0.1"):
    session.write("port_server.py", pathlib.Path(__file__).with_name("port_server.py").read_bytes())
    session.call("exec", command=f"python3 port_server.py {host} {port}", background=True)
    session.run(f"until test -e {port}.log; do sleep 0.02; done", timeout_ms=WAIT_S * 1000)


class Port:
    """`info` is the answer of its opening."""

    def __init__(self, session, port, **fields):
        self.session = session
        self.info = session.client.post(f"{session.path}/ports", port=port, **fields)
        self.id, self.url = self.info["id"], self.info["url"]
        self.parts = urllib.parse.urlsplit(self.url)
        self.key = self.parts.path.split("/")[2]
        self.http = requests.Session()
        self.http.trust_env = False

    def request(self, verb, path="", **options):
        return self.http.request(verb, self.url + path, timeout=5 * WAIT_S, **options)

    def get(self, path="", **options):
        return self.request("GET", path, **options)

    def as_page(self, path, **headers):
        """A request as a browser makes it, on the port's own host and with its cookie."""
        return self.http.get(
            f"http://{self.parts.netloc}/{path}", allow_redirects=False, timeout=WAIT_S,
            headers={"Host": self.info["origin"].split("//")[1],
                     "Cookie": f"deskbox_port={self.key}",
                     **{name.replace("_", "-"): value for name, value in headers.items()}})

    def socket(self, **options):
        return contextlib.closing(websocket.create_connection(
            f"ws{self.url[4:]}socket", timeout=WAIT_S, http_no_proxy=["*"], **options))

    def connect(self):
        return socket.create_connection((self.parts.hostname, self.parts.port), WAIT_S)

    def head(self, line, *headers):
        """The bytes of a request's head. `line` is such as "GET a"."""
        verb, _, path = line.partition(" ")
        return "\r\n".join([f"{verb} {self.parts.path}{path} HTTP/1.1",
                            f"Host: {self.parts.netloc}", *headers, "", ""]).encode()

    def revoke(self):
        return self.session.client.delete(f"{self.session.path}/ports/{self.id}")


def read_until(connection, ending=None):
    """Without `ending`, to the connection's end."""
    data = bytearray()
    while not (ending and data.endswith(ending)) and (more := connection.recv(1 << 16)):
        data += more
    return bytes(data)


@contextlib.contextmanager
def forwarding(session, port):
    """Runs `deskbox session forward`, and gives its process, which has the local `address`."""
    environment = {**os.environ, "DESKBOX_URL": session.client.url, "no_proxy": "*",
                   "DESKBOX_TOKEN": session.client.token}
    with subprocess.Popen([DESKBOX, "session", "forward", session.id, f"0:{port}"], text=True,
                          env=environment, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as process:
        try:
            host, _, number = process.stdout.readline().partition(":")
            assert number, process.stderr.read()
            process.address = host, int(number)
            yield process
        finally:
            process.terminate()
            process.wait(WAIT_S)
            assert "Sanitizer" not in (said := process.stderr.read()), said
