"""Each tool signs in to DokuWiki with a stored secret, downloads a file and uploads one, through
`deskbox connect`. The policy has no shell, and the guest has none of the tool's folders."""

import json
import pathlib
import secrets
import subprocess

import pytest
from harness.bridge import bridge_environment
from harness.server import WAIT_S, wait_until

from .cdp_tools import DEVTOOLS_MCP, PLAYWRIGHT_MCP, McpTool, agent_browser, ref_of


class Task:
    def __init__(self, server, wiki, account, environment, operator) -> None:
        self.server, self.wiki, self.account, self.operator = server, wiki, account, operator
        self.policy = account.policy | {"shell": False}
        self.home = pathlib.Path(environment["HOME"])
        self.upload = self.home / "totals.csv"
        self.upload.write_text(f"total\n{secrets.token_hex(50_000)}\n")

    def wait_for_upload(self) -> None:
        stored = self.wiki.media(self.account.name, self.upload.name)
        wait_until(lambda: stored.exists() and stored.read_bytes() == self.upload.read_bytes())

    def check(self, downloaded: pathlib.Path) -> None:
        """For after the bridge has stopped."""
        assert downloaded.read_bytes() == self.account.report
        assert [each["name"] for each in self.operator.released] == ["report.csv"]
        assert self.wiki.site.received("/doku.php", "POST")[0].form["p"] == self.account.password
        self.wait_for_upload()
        session = self.server.admin.items("/v1/sessions")[0]
        assert session["state"] == "ended"
        replay = json.dumps(self.server.admin.items(f"/v1/replays/{session['id']}/events"))
        assert "download.held" in replay and self.upload.name in replay
        assert self.account.password not in replay


@pytest.fixture
def task(server, wiki, account, environment, releasing_operator):
    return Task(server, wiki, account, environment, releasing_operator)


def test_the_guest_shares_no_folder_with_a_tool(new_session, task, environment):
    session = new_session()
    for folder in task.home, environment["TMPDIR"]:
        assert session.call("exec", argv=["test", "-e", str(folder)])["exit_code"] == 1


# It names a folder only for a context of its own.
@pytest.mark.parametrize("flags, folder", [([], "Downloads"), (["--isolated"], ".playwright-mcp")])
def test_playwright_mcp(server, environment, account, task, flags, folder):
    with McpTool(server, environment, task.policy, PLAYWRIGHT_MCP + flags) as tool:
        def find(label):
            return ref_of(tool("browser_snapshot"), label)

        tool("browser_navigate", url=account.start_url)
        tool("browser_type", target=find('textbox "Username'), text=account.name)
        tool("browser_type", target=find('textbox "Password'), text=account.placeholder,
             submit=True)
        tool("browser_wait_for", text="Report")
        tool("browser_click", target=find('link "Report"'))
        downloaded = task.home / folder / "report.csv"
        wait_until(lambda: downloaded.exists() and downloaded.read_bytes() == account.report)
        assert "is held until" in tool("browser_console_messages", level="warning")

        tool("browser_navigate", url=account.upload_url)
        tool("browser_click", target=".qq-upload-button")
        tool("browser_file_upload", paths=[str(task.upload)])
        tool("browser_click", target=find('button "Upload"'))
        task.wait_for_upload()
    task.check(downloaded)


def test_chrome_devtools_mcp(server, environment, account, task):
    task.upload = task.upload.rename(f"{environment['TMPDIR']}/{task.upload.name}")
    with McpTool(server, environment, task.policy, DEVTOOLS_MCP) as tool:
        def act(name, label, **arguments):
            tool(name, pageId=1, uid=ref_of(tool("take_snapshot", pageId=1), label), **arguments)

        tool("navigate_page", pageId=1, url=account.start_url)
        act("fill", 'textbox "Username', value=account.name)
        act("fill", 'textbox "Password', value=account.placeholder)
        act("click", 'button "Log In"')
        tool("wait_for", pageId=1, text=["Report"])
        act("click", 'link "Report"')
        downloaded = task.home / "Downloads/report.csv"
        wait_until(lambda: str(downloaded) in tool("list_console_messages", pageId=1))

        tool("navigate_page", pageId=1, url=account.upload_url)
        act("upload_file", 'button "Choose File', filePaths=[str(task.upload)])
        act("click", 'button "Upload"')
        task.wait_for_upload()
    task.check(downloaded)


def test_agent_browser(server, environment, account, task):
    with agent_browser(server, environment, task.policy) as run:
        run(f"open {account.start_url}")
        run(f"fill [name=u] {account.name}")
        run(f"fill [name=p] {account.placeholder}")
        run("press Enter")
        run("wait a.mediafile")
        link = ref_of(run("snapshot -i"), 'link "Report"')
        run(f"download @{link} {task.home}/mine.csv")

        run(f"open {account.upload_url}")
        run(f"upload '.qq-upload-button input' {task.upload}")
        run("click '#mediamanager__upload_button'")
        task.wait_for_upload()
    task.check(task.home / "mine.csv")


@pytest.mark.parametrize("library", ["playwright", "puppeteer"])
def test_library(server, environment, account, task, library):
    details = {"start_url": account.start_url, "upload_url": account.upload_url,
               "name": account.name, "password": account.placeholder,
               "folder": str(task.home / "saved"), "upload": str(task.upload)}
    subprocess.run(
        ["deskbox", "connect", "--policy", json.dumps(task.policy), "--", "node",
         pathlib.Path(__file__).with_name("cdp_libraries.mjs"), library, json.dumps(details)],
        env=environment | bridge_environment(server), check=True, timeout=3 * WAIT_S)
    task.check(task.home / "saved/report.csv")
