"""MCP by hand, for what the official client would never send or show."""

import base64
import contextlib
import itertools
import json
import os
import re
import subprocess

from .server import DESKBOX, WAIT_S, decode

VERSION = "2025-11-25"
HELLO = {"protocolVersion": VERSION, "capabilities": {},
         "clientInfo": {"name": "t", "version": "1"}}


def text_of(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def picture_of(result):
    image, = (block for block in result["content"] if block["type"] == "image")
    return decode(base64.b64decode(image["data"]))


def session_in(result):
    return re.search(r"the desktop (\S+)\. ", text_of(result))[1]


def messages_in(response):
    """Of an event stream, as they come."""
    for line in response.iter_lines(chunk_size=None):
        if line.startswith(b"data: "):
            yield json.loads(line[6:])


class Caller:
    def __init__(self):
        self.ids = itertools.count(1)

    def message(self, method, /, **params):
        return {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}

    def call(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["result"]

    def json(self, tool, /, **arguments):
        """The result of a call that must succeed."""
        result = self.call(tool, **arguments)
        assert not result["isError"], result
        return json.loads(text_of(result).split("\n")[-1])

    def tools(self):
        return {tool["name"]: tool for tool in self.ask("tools/list")["result"]["tools"]}

    def cancel(self, message):
        self.send({"jsonrpc": "2.0", "method": "notifications/cancelled",
                   "params": {"requestId": message["id"]}})


class Http(Caller, contextlib.AbstractContextManager):
    """`client` is from harness.server, and `options` are the query. `hello` is the first answer."""

    def __init__(self, client, **options):
        super().__init__()
        self.client, self.options, self.headers = client, options, {}
        response = self.send(self.message("initialize", **HELLO))
        self.hello, self.id = response.json(), response.headers.get("Mcp-Session-Id")
        self.headers = {"Mcp-Session-Id": self.id, "MCP-Protocol-Version": VERSION}

    def __exit__(self, *error):
        self.request("DELETE")

    def request(self, verb, headers=None, **more):
        return self.client.request(verb, "/mcp", params=self.options,
                                   headers={**self.headers, **(headers or {})}, **more)

    def send(self, message, **more):
        return self.request("POST", json=message, **more)

    def begin(self, message):
        """Sends a call, and gives its event stream."""
        return self.send(message, headers={"Accept": "application/json, text/event-stream"},
                         stream=True)

    def ask(self, method, /, **params):
        return self.send(self.message(method, **params)).json()


class Stdio(Caller, contextlib.AbstractContextManager):
    def __init__(self, url, token, *flags):
        super().__init__()
        self.process = subprocess.Popen(
            [DESKBOX, "mcp", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, "DESKBOX_URL": url, "DESKBOX_TOKEN": token, "no_proxy": "*"})
        self.hello = self.ask("initialize", **HELLO)

    def __exit__(self, *error):
        with self.process:
            self.process.terminate()
            assert self.process.wait(WAIT_S) in (0, -9)

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, message):
        self.write(json.dumps(message).encode() + b"\n")

    def read(self):
        return json.loads(self.process.stdout.readline())

    def ask(self, method, /, **params):
        message = self.message(method, **params)
        self.send(message)
        answer = self.read()
        assert answer["id"] == message["id"], answer
        return answer
