"""A new user's first job, with nothing but what the README says and scripts/start prints."""

import contextlib
import csv
import json
import re
import shutil
import signal
import subprocess

import pytest
from harness.console import FLOWS
from harness.mcp import Official, handle_in, text_of
from harness.server import BUILD, ROOT, WAIT_S
from harness.sites import Response

ORDERS = "\ufeffitem,amount\r\nlamp,120\r\n\"desk, oak\",305\r\nchair,75"


@pytest.fixture
def start(tmp_path, site_authority):
    """Runs scripts/start in a checkout that is set up and built already, and gives what it says."""
    scripts = tmp_path / 'my "checkout"/scripts'
    scripts.mkdir(parents=True)
    shutil.copy(ROOT / "scripts/start", scripts)
    for done in ("setup", "build"):
        (scripts / done).symlink_to(shutil.which("true"))
    (scripts.parent / "build").symlink_to(BUILD)

    @contextlib.contextmanager
    def run():
        with subprocess.Popen([scripts / "start", "--data-dir", tmp_path / "data", "--listen",
                               "127.0.0.1:0", "--upstream-ca", site_authority.file,
                               "--isolation", "container"],
                              stdout=subprocess.PIPE, text=True) as process:
            try:
                said = ""
                while "Ctrl-C ends" not in said:
                    said += next(process.stdout)
                yield said
            finally:
                process.send_signal(signal.SIGINT)
                assert process.wait(WAIT_S) == 0
    return run


def server_in(text):
    settings, _ = json.JSONDecoder().raw_decode(text, text.index('{"mcpServers"'))
    return settings["mcpServers"]["deskbox"]


def total_of_the_csv(client, url, tell_user):
    """The model. Every ref, link and path that it uses comes from a tool's result."""
    chat = {}
    if "open_desktop" in client.tools():
        chat["desktop"] = handle_in(client.call("open_desktop"))
    client.text("navigate", url=url, **chat)
    ref = re.search(r"ref_\d+", client.text("find", query="CSV", **chat))[0]
    told = client.text("click", ref=ref, **chat) + client.text("wait", until="download", **chat)
    link = re.search(r"waits for a person at (\S+)", told)[1]
    client.begin("wait", until=re.search(r'call wait with until "(\w+)"', told)[1],
                 timeout_ms=4 * WAIT_S * 1000, **chat)
    tell_user(link)
    path = re.search(r"is now at (\S+)", text_of(client.next("result")))[1]
    rows = csv.DictReader(client.text("read_file", path=path, **chat).splitlines())
    return sum(int(row["amount"]) for row in rows)


@pytest.mark.parametrize("mode", ["auto", pytest.param("legacy", marks=pytest.mark.slow)])
def test_download_this_csv_and_tell_me_its_total(start, sites, mode):
    shop = sites.add("shop.test", {
        "/": "<title>Orders</title><a href=/help>Help</a> <a href=/orders.csv>Export as CSV</a>",
        "/orders.csv": Response(ORDERS.encode(), type="text/csv", attachment="orders.csv")})
    with start() as said:
        printed, documented = server_in(said), server_in((ROOT / "README.md").read_text())
        assert printed.keys() == documented.keys() and printed["args"] == documented["args"]
        assert printed["env"].keys() == documented["env"].keys()

        def person(link):
            assert "token" not in link
            args = {"url": printed["env"]["DESKBOX_URL"], "link": link,
                    "startLink": re.search(r"http\S+&token=\S+", said)[0]}
            subprocess.run(["node", FLOWS / "run.js", "releaseWithOneClick"], text=True, check=True,
                           input=json.dumps(args), timeout=3 * WAIT_S)

        with Official(printed, mode) as client:
            assert total_of_the_csv(client, shop.url(), person) == 500


@pytest.mark.slow
def test_the_set_up_has_an_agents_token_that_stays_the_same(start):
    tokens = []
    for _ in range(2):
        with start() as said:
            server = server_in(said)
            tokens.append(server["env"]["DESKBOX_TOKEN"])
            me = subprocess.check_output([server["command"], "token", "whoami", "--json"],
                                         env=server["env"])
            assert json.loads(me)["role"] == "agent"
    assert tokens[0] == tokens[1]
