"""The MCP project's own conformance suite."""

import json
import subprocess
import urllib.parse

from harness.prefix_proxy import PrefixProxy
from harness.server import WAIT_S

# docs/mcp.md says why the others do not apply.
APPLY = {"server-initialize", "ping", "tools-list", "server-sse-multiple-streams",
         "dns-rebinding-protection"}


class BearerProxy(PrefixProxy):
    """The suite cannot send a token, so this adds one and changes nothing else."""

    def __init__(self, server, token):
        super().__init__("")
        self.upstream, self.token = ("127.0.0.1", urllib.parse.urlsplit(server.url).port), token

    def _forward(self, client, head, body):
        head = head.replace(b"\r\nconnection: keep-alive", b"")
        super()._forward(
            client, head + f"\r\nAuthorization: Bearer {self.token}\r\nConnection: close".encode(),
            body)


def test_the_scenarios_that_apply_pass(server, environment, tmp_path):
    proxy = BearerProxy(server, server.admin.mint("agent").token)
    subprocess.run(["conformance", "server", "--url", f"{proxy.url}/mcp", "--suite", "all",
                    "--output-dir", tmp_path], env=environment, timeout=3 * WAIT_S, cwd=tmp_path)
    proxy.close()

    results = {}
    for file in tmp_path.glob("server-*/checks.json"):
        name = file.parent.name.removeprefix("server-").rsplit("-", 6)[0]
        results[name] = [check for check in json.loads(file.read_text())
                         if check["status"] != "INFO"]
    for name in APPLY:
        assert {check["status"] for check in results[name]} == {"SUCCESS"}, results[name]
