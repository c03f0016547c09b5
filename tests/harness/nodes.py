"""Nodes of a fleet on loopback, around a mock of Nomad's variables."""

import base64
import hmac
import http.server
import json
import os
import socket
import threading
import time
import urllib.parse

import websocket
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from .replay_reader import ZstdStream
from .server import Server, wait_until

KEY = "the-key-of-the-fleet-in-these-tests"
ADMIN_TOKEN = "dbx_admin_of_the_fleet_in_these_tests"


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        nomad = self.server.nomad
        url = urllib.parse.urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = self.headers["X-Nomad-Token"]
        with nomad.changed:
            if self.command == "GET" or name not in nomad.cut_off | nomad.denied:
                status, answer = nomad.answer(self.command, url.path,
                                              dict(urllib.parse.parse_qsl(url.query)), body)
            if name in nomad.cut_off:
                status, answer = 500, "No cluster leader"
            elif name in nomad.denied:
                status, answer = (200, []) if url.path == "/v1/vars" else (403, "Permission denied")
            text, index = b"" if answer is None else json.dumps(answer).encode(), nomad.index
        self.send_response(status)
        self.send_header("X-Nomad-Index", str(index))
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text)

    do_PUT = do_DELETE = do_GET


class _Listener(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *arguments):
        """A node that stops hangs up on its waiting list."""


class MockNomad:
    """`variables` is {path: variable}. A node whose name is in `cut_off` gets errors, and one in
    `denied` is treated as if it had no ACL policy."""

    def __init__(self):
        self.variables, self.cut_off, self.denied, self.index = {}, set(), set(), 1
        self.changed = threading.Condition()
        self._listener = _Listener(("127.0.0.1", 0), _Handler)
        self._listener.nomad = self
        self.url = f"http://127.0.0.1:{self._listener.server_port}"
        threading.Thread(target=self._listener.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()

    def paths(self, prefix):
        with self.changed:
            return {path for path in self.variables if path.startswith("deskbox/" + prefix)}

    def store(self, path, items, time_ns=None):
        """With no items, deletes."""
        with self.changed:
            self.index += 1
            self.variables.pop(path, None)
            if items:
                self.variables[path] = {"Path": path, "Items": items, "ModifyIndex": self.index,
                                        "ModifyTime": time_ns or time.time_ns()}
            self.changed.notify_all()

    def answer(self, verb, route, query, body):
        if route == "/v1/vars":
            self.changed.wait_for(lambda: self.index > int(query["index"]),
                                  int(query["wait"][:-2]) / 1000)
            return 200, [{**variable, "Items": None} for path, variable in self.variables.items()
                         if path.startswith(query["prefix"])]
        path = route.removeprefix("/v1/var/")
        known = self.variables.get(path, {"ModifyIndex": 0})
        if verb == "GET":
            return (200, known) if path in self.variables else (404, "variable not found")
        if int(query.get("cas", known["ModifyIndex"])) != known["ModifyIndex"]:
            return 409, known
        self.store(path, json.loads(body)["Items"] if body else None)
        return (200, self.variables[path]) if body else (204, None)


def _cipher(nonce):
    key = hmac.digest(KEY.encode(), b"deskbox fleet seal", "sha256")
    return AESGCM(hmac.digest(key, nonce, "sha256"))


def seal(label, message, version=1):
    """As server/daemon/fleet/envelope.h describes it."""
    nonce = os.urandom(24)
    text = _cipher(nonce).encrypt(nonce[:12], json.dumps(message).encode(), label.encode())
    return base64.b64encode(bytes([version]) + nonce + text[-16:] + text[:-16]).decode()


def unseal(variable):
    data, label = base64.b64decode(variable["Items"]["sealed"]), variable["Path"].split("/", 1)[1]
    text = _cipher(data[1:25]).decrypt(data[1:13], data[41:] + data[25:41], label.encode())
    return json.loads(ZstdStream().feed(text))


def next_event(feed, type):
    """From a socket of /v1/events, whose pings would keep a plain recv() waiting for ever."""
    def read():
        opcode, data = feed.recv_data(control_frame=True)
        event = json.loads(data) if opcode == websocket.ABNF.OPCODE_TEXT else {}
        return event.get("type") == type and event
    return wait_until(read)


def write_settings(folder, nomad, name, address, /, **more):
    """The file for --fleet. A node's token for Nomad is its name."""
    (folder / "nomad.token").write_text(name + "\r\n")
    path = folder / "fleet.json"
    path.write_text(json.dumps({
        "address": address, "key": KEY, "admin_token": ADMIN_TOKEN, "nomad": nomad.url,
        "nomad_token_file": str(folder / "nomad.token"), **more}))
    return path


class Node(Server):
    def __init__(self, folder, nomad, name, *flags, **settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.url = "http://127.0.0.1:%d" % probe.getsockname()[1]
        self.name = name
        level = [] if "--isolation" in flags else ["--isolation", "container"]
        super().__init__(folder, *level, "--node", name, "--fleet",
                         write_settings(folder, nomad, name, self.url, **settings), *flags)

    def start(self):
        super().start()
        wait_until(self.ready)

    def ready(self, route="/readyz"):
        return self.admin.request("GET", route).ok

    def states(self):
        return {node["name"]: node["state"] for node in self.admin.items("/v1/nodes")}
