"""MCP clients: the official one, and ones by hand for what that would never send or show."""

import base64
import contextlib
import itertools
import json
import os
import re
import subprocess

from .server import DESKBOX, ROOT, WAIT_S, decode

VERSION = "2025-11-25"
STATELESS = "2026-07-28"
META = "io.modelcontextprotocol/"
HELLO = {"protocolVersion": VERSION, "capabilities": {},
         "clientInfo": {"name": "t", "version": "1"}}


def text_of(result):
    return "\n".join(block["text"] for block in result["content"] if block["type"] == "text")


def picture_of(result):
    image, = (block for block in result["content"] if block["type"] == "image")
    return decode(base64.b64decode(image["data"]))


def session_in(result):
    return re.search(r"at \S+#session=([\w-]+)", text_of(result))[1]


def handle_in(result):
    return re.search(r'"desktop": "(\S+)"', text_of(result))[1]


def links_in(text, page):
    return re.findall(rf"http\S+/console/#{page}=\S+", text)


def messages_in(response):
    """Of an event stream, as they come. A quick answer is plain JSON."""
    if response.headers["Content-Type"] == "application/json":
        yield response.json()
        return
    for line in response.iter_lines(chunk_size=None):
        if line.startswith(b"data: "):
            yield json.loads(line[6:])


def status_in(messages):
    """Reads on to the first progress that says what the call waits for."""
    return next(each["params"]["message"] for each in messages if "message" in each["params"])


class Caller:
    def __init__(self, capabilities=None):
        """With `capabilities` it is stateless, and repeats them in each request."""
        self.ids, self.capabilities = itertools.count(1), capabilities

    def message(self, method, /, **params):
        if self.capabilities is not None:
            params["_meta"] = {META + "protocolVersion": STATELESS,
                               META + "clientCapabilities": self.capabilities,
                               **params.get("_meta", {})}
        return {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}

    def call(self, tool, /, **arguments):
        return self.ask("tools/call", name=tool, arguments=arguments)["result"]

    def text(self, tool, /, **arguments):
        """What a call that must succeed tells the model."""
        result = self.call(tool, **arguments)
        assert not result["isError"], result
        return text_of(result)

    def json(self, tool, /, **arguments):
        return json.loads(self.text(tool, **arguments).split("\n")[-1])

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


class Stateless(Http):
    """The revision without sessions, over HTTP."""

    def __init__(self, client, capabilities=None, **options):
        Caller.__init__(self, capabilities or {})
        self.client, self.options, self.headers = client, options, {}

    def send(self, message, headers=None, **more):
        params = message["params"]
        repeated = {"MCP-Protocol-Version": params["_meta"].get(META + "protocolVersion"),
                    "Mcp-Method": message["method"], "Mcp-Name": params.get("name"),
                    "Mcp-Param-Desktop": params.get("arguments", {}).get("desktop")}
        return super().send(message, headers=repeated | (headers or {}), **more)


class Stdio(Caller, contextlib.AbstractContextManager):
    def __init__(self, url, token, *flags, stateless=False):
        super().__init__({} if stateless else None)
        self.process = subprocess.Popen(
            [DESKBOX, "mcp", *flags], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            env={**os.environ, "DESKBOX_URL": url, "DESKBOX_TOKEN": token, "no_proxy": "*"})
        self.hello = self.ask("server/discover") if stateless else self.ask("initialize", **HELLO)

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


def entry(transport, url, token):
    """An entry of `mcpServers`."""
    if transport == "http":
        return {"url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {token}"}}
    return {"command": str(DESKBOX), "args": ["mcp"],
            "env": {"DESKBOX_URL": url, "DESKBOX_TOKEN": token}}


class Official(Caller, contextlib.AbstractContextManager):
    """The newest official client. `seen` has all that it has been given."""

    def __init__(self, server, mode="auto", opens_links=False):
        settings = {"server": server, "mode": mode, "opensLinks": opens_links}
        self.process = subprocess.Popen(
            ["node", ROOT / "tests/node/mcp_chat.js", json.dumps(settings)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.seen = []
        self.version = self.next("version")

    def __exit__(self, failed, *error):
        with self.process:
            if failed:
                self.process.kill()
        assert failed or self.process.returncode == 0

    def next(self, kind):
        """Reads on to the next version, progress, elicitation or result."""
        while True:
            self.seen.append(event := json.loads(self.process.stdout.readline()))
            if kind in event:
                return event[kind]
            assert "result" not in event, f"no {kind} came before {event}"

    def begin(self, tool, /, **arguments):
        print(json.dumps(tool and {"name": tool, "arguments": arguments}),
              file=self.process.stdin, flush=True)

    def call(self, tool, /, **arguments):
        self.begin(tool, **arguments)
        return self.next("result")

    def tools(self):
        return {tool["name"]: tool for tool in self.call(None)["tools"]}
