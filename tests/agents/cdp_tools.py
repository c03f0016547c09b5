"""Browser tools behind `deskbox connect`, started as docs/cdp.md tells their users to."""

import contextlib
import json
import pathlib
import re
import shlex
import subprocess
from collections.abc import Iterator

from harness.bridge import Bridge, bridge_environment
from harness.mcp import HELLO, Caller, text_of
from harness.server import WAIT_S, Server

PLAYWRIGHT_MCP = ["playwright-mcp"]
DEVTOOLS_MCP = ["chrome-devtools-mcp", "--wsEndpoint={cdp}", "--no-performance-crux"]


class McpTool(Caller, contextlib.AbstractContextManager):
    """An MCP server that `deskbox connect` runs, in the tool's HOME."""

    def __init__(self, server: Server, environment: dict[str, str], policy: object,
                 command: list[str]) -> None:
        super().__init__()
        self.used: set[str] = set()
        self.process = subprocess.Popen(
            ["deskbox", "connect", "--policy", json.dumps(policy), "--", *command], text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=environment["HOME"],
            env=environment | bridge_environment(server))
        self.ask("initialize", **HELLO)
        self.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

    def __exit__(self, *error: object) -> None:
        with self.process:
            self.process.stdin.close()
            try:
                assert self.process.wait(WAIT_S) == 0
            finally:
                self.process.terminate()

    def send(self, message: dict) -> None:
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def ask(self, method: str, /, **params: object) -> dict:
        message = self.message(method, **params)
        self.send(message)
        while "method" in (answer := json.loads(self.process.stdout.readline())):
            pass
        assert answer["id"] == message["id"], answer
        return answer

    def __call__(self, tool: str, /, **arguments: object) -> str:
        """The text of a call that must succeed."""
        self.used.add(tool)
        result = self.call(tool, **arguments)
        assert not result.get("isError"), f"{tool}: {text_of(result)}"
        return text_of(result)


def ref_of(snapshot: str, label: str) -> str:
    """The reference of the first line with `label`, in any of the three tools' snapshots."""
    line = next((line for line in snapshot.splitlines() if label in line), "")
    found = re.search(r"\b(?:ref|uid)=(\w+)", line)
    assert found, f"{label} is not in:\n{snapshot}"
    return found[1]


@contextlib.contextmanager
def agent_browser(server: Server, environment: dict[str, str], policy: object) -> Iterator:
    """Gives a function that runs one command line, which must succeed, and returns its output."""
    home = pathlib.Path(environment["HOME"])
    with Bridge(server, "--policy", json.dumps(policy), home=home) as bridge:
        def run(line: str) -> str:
            done = subprocess.run(
                ["agent-browser", *shlex.split(line)], cwd=home, text=True, capture_output=True,
                env=environment | {"AGENT_BROWSER_CDP": bridge.address}, timeout=2 * WAIT_S)
            assert done.returncode == 0, f"{line}: {done.stdout}{done.stderr}"
            return done.stdout.strip()

        try:
            yield run
        finally:
            run("close")
