"""What the tests of browser agents' tools share.

    def test_tool(server, wiki, account, environment, releasing_operator):
        session = server.admin.create(policy=account.policy)
        ...run `node` with `environment`: open account.start_url, sign in as account.name with
        account.placeholder, and follow the link "Report"...
        assert downloaded == account.report and releasing_operator.released
"""

import contextlib
import dataclasses
import os
import pathlib
import secrets
import tempfile
import threading
from collections.abc import Iterator

import pytest
from apps.application import INSTALLED
from apps.dokuwiki import DokuWiki
from harness.server import BUILD, WAIT_S, ApiError, Client, Server
from harness.sites import Sites

NODE_BIN = INSTALLED / "node/bin"
TOOLS_BIN = pathlib.Path(__file__).parent / "node_modules/.bin"
NO_TELEMETRY = {
    "AGENT_BROWSER_NO_VERSION_CHECK": "1",
    "CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS": "1",
    "CHROME_DEVTOOLS_MCP_NO_USAGE_STATISTICS": "1",
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "npm_config_offline": "true",
    "npm_config_update_notifier": "false",
}


@contextlib.contextmanager
def tool_environment() -> Iterator[dict[str, str]]:
    """A tool's whole environment. Its PATH has Node 24, the tools and `deskbox`, and its HOME and
    TMPDIR are new folders, with paths that are short enough for Unix sockets."""
    assert (NODE_BIN / "node").exists(), "Node 24 is missing; run scripts/setup --agents"
    sanitizers = {name: value for name, value in os.environ.items() if "SAN_OPTIONS" in name}
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as temporary:
        yield {"PATH": f"{NODE_BIN}:{TOOLS_BIN}:{BUILD}:/usr/bin:/bin", "LANG": "C.UTF-8",
               "HOME": home, "TMPDIR": temporary, **NO_TELEMETRY, **sanitizers}


@pytest.fixture
def environment() -> Iterator[dict[str, str]]:
    with tool_environment() as made:
        yield made


@pytest.fixture
def wiki(sites: Sites) -> Iterator[DokuWiki]:
    with DokuWiki(sites) as running:
        yield running


@dataclasses.dataclass
class Account:
    """A user of the wiki, whose start page has the link "Report" to report.csv."""

    name: str
    password: str
    placeholder: str  # Stands for the password in a session that has `policy`.
    policy: dict
    report: bytes
    start_url: str  # Shows the sign-in form, and after it the start page.
    upload_url: str  # What is uploaded there becomes wiki.media(name, FILE).


@pytest.fixture
def account(server: Server, wiki: DokuWiki) -> Account:
    name, password = "agent", secrets.token_hex(12)
    rows = "".join(f"{secrets.token_hex(8)},{amount}\n" for amount in range(5000))
    report = f"item,amount\n{rows}".encode()
    wiki.add_user(name, password)
    wiki.media(name, "report.csv").write_bytes(report)
    wiki.page(name, "start").write_text("{{report.csv|Report}}\n")
    server.admin.put("/v1/secrets/wiki-login",
                     {"value": password, "host": wiki.host, "path": "/doku.php", "field": "p"})
    return Account(
        name, password, "DESKBOX_SECRET_WIKI_LOGIN",
        {"egress": {"rules": [{"action": "allow", "host": wiki.host}]}, "secrets": ["wiki-login"]},
        report, wiki.url(f"/doku.php?id={name}:start"),
        wiki.url(f"/doku.php?id={name}:start&do=media&ns={name}&tab_files=upload"))


class ReleasingOperator(threading.Thread):
    """Releases every download that is held in a running session. `released` lists them, each from
    before its release, so that a test which has seen the file finds it there."""

    def __init__(self, operator: Client) -> None:
        super().__init__()
        self.client = Client(operator.url, operator.token)
        self.released: list[dict] = []
        self.finished = threading.Event()

    def run(self) -> None:
        while not self.finished.wait(0.2):
            for session in self.client.items("/v1/sessions", state="running"):
                try:
                    self._release_all(f"/v1/sessions/{session['id']}/downloads")
                except ApiError as error:  # The session may have ended since it was listed.
                    print(f"the operator was refused: {error}")

    def _release_all(self, route: str) -> None:
        for download in self.client.items(route):
            if download["state"] == "held" and download not in self.released:
                self.released.append(download)
                self.client.post(f"{route}/{download['id']}/release", sha256=download["sha256"])


@pytest.fixture
def releasing_operator(server: Server) -> Iterator[ReleasingOperator]:
    operator = ReleasingOperator(server.operator)
    operator.start()
    yield operator
    operator.finished.set()
    operator.join(WAIT_S)
