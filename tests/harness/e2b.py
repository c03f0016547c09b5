"""E2B's protocol, as its Python SDK speaks it: Connect with indented JSON, over HTTP/1.1."""

import base64
import contextlib
import hashlib
import json
import struct

import requests

from .server import WAIT_S, ApiError

END_FRAME = 2


def api_key(token):
    """The form on which some releases of the SDKs insist."""
    return f"e2b_{token.encode().hex()}"


def variables(server, key):
    url = f"{server.url}/e2b"
    return {"E2B_API_URL": url, "E2B_SANDBOX_URL": url, "E2B_API_KEY": key}


def frame(message, flags=0):
    data = message if isinstance(message, bytes) else json.dumps(message, indent=2).encode()
    return struct.pack(">BI", flags, len(data)) + data


def start_request(command):
    return {"process": {"cmd": "/bin/bash", "args": ["-l", "-c", command]}}


class Sandbox(contextlib.AbstractContextManager):
    """A new sandbox, or with `id` a connection to one. A Connect error raises ApiError."""

    def __init__(self, server, key, id=None, **fields):
        self.url, self.key = f"{server.url}/e2b", key
        self.http = requests.Session()
        self.http.trust_env = False
        response = (self.api("POST", f"/sandboxes/{id}/connect", json={"timeout": 300}) if id else
                    self.api("POST", "/sandboxes", json={"templateID": "base", **fields}))
        assert response.ok, response.text
        self.info = response.json()
        self.sandbox_id = self.info["sandboxID"]
        self.id = self.sandbox_id[:-20]  # the session's
        self.path = f"/v1/sessions/{self.id}"
        self.headers = {"E2b-Sandbox-Id": self.sandbox_id, "E2b-Sandbox-Port": "49983",
                        "X-Access-Token": self.info["envdAccessToken"]}

    def __exit__(self, *error):
        self.api("DELETE", f"/sandboxes/{self.sandbox_id}")
        self.http.close()

    def api(self, verb, path, **options):
        return self.http.request(verb, self.url + path, headers={"X-API-KEY": self.key},
                                 timeout=5 * WAIT_S, **options)

    def guest(self, verb, path, headers=None, **options):
        return self.http.request(verb, self.url + path, headers=self.headers | (headers or {}),
                                 timeout=WAIT_S, **options)

    def signed(self, path, operation):
        """The query of a signed URL."""
        text = f"{path}:{operation}::{self.info['envdAccessToken']}"
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        return {"path": path, "signature": f"v1_{digest.rstrip('=')}"}

    def unary(self, method, message, headers=None):
        response = self.guest("POST", f"/{method}", {
            "connect-protocol-version": "1", "content-encoding": "identity",
            "content-type": "application/json", **(headers or {})},
            data=json.dumps(message, indent=2))
        if response.status_code != 200:
            raise ApiError(response.json(), response.status_code)
        return response.json()

    def stream(self, method, body, headers=None):
        """Yields the answer's messages as they come."""
        with self.guest("POST", f"/{method}", {
                "connect-protocol-version": "1", "connect-content-encoding": "identity",
                "content-type": "application/connect+json", **(headers or {})},
                data=body, stream=True) as response:
            assert response.status_code == 200, response.text
            while True:
                flags, size = struct.unpack(">BI", response.raw.read(5))
                message = json.loads(response.raw.read(size))
                if flags == END_FRAME:
                    break
                yield message
            assert response.raw.read() == b""
            if "error" in message:
                raise ApiError(message["error"])

    def start(self, command, headers=None):
        """Yields the command's events."""
        for message in self.stream("process.Process/Start", frame(start_request(command)), headers):
            yield message["event"]

    def run(self, command, headers=None):
        """The output of a command that must succeed."""
        events = list(self.start(command, headers))
        assert events[-1]["end"].get("exitCode", 0) == 0, events
        return b"".join(base64.b64decode(event.get("data", {}).get("stdout", ""))
                        for event in events).decode()
