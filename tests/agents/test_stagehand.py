"""Stagehand, unchanged and with a scripted model, at each kind of address that it can be given."""

import json
import pathlib
import secrets
import subprocess

import pytest
from harness.bridge import Bridge
from harness.browserbase import Browserbase
from harness.server import WAIT_S, Session, wait_until

HERE = pathlib.Path(__file__).parent
PACKAGE = HERE / "node_modules/@browserbasehq/stagehand/dist"
WHOLE_JOB = ["signIn", "extract", "download", "upload"]


@pytest.fixture
def policy(server, account) -> dict:
    done = server.command("extension", "approve", "stagehand", PACKAGE / "extension")
    assert done.returncode == 0, done.stderr
    return account.policy | {"extensions": ["stagehand"]}


@pytest.fixture
def upload(tmp_path) -> pathlib.Path:
    path = tmp_path / "figures.csv"
    path.write_text("".join(f"{secrets.token_hex(16)}\n" for _ in range(20000)))
    return path


@pytest.fixture
def stagehand(environment, account, upload):
    """Runs the script, and gives its finished process."""
    def run(steps: list[str], **task):
        task |= {"steps": steps, "name": account.name, "password": account.placeholder,
                 "startUrl": account.start_url, "uploadUrl": account.upload_url,
                 "upload": str(upload)}
        return subprocess.run(["node", HERE / "stagehand.mjs", json.dumps(task)],
                              env=environment, capture_output=True, text=True,
                              timeout=3 * WAIT_S)
    return run


def found_by(done: subprocess.CompletedProcess) -> dict:
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_it_signs_in_downloads_and_uploads(server, new_session, policy, wiki, account, upload,
                                           stagehand, releasing_operator):
    session = new_session(policy=policy)
    assert found_by(stagehand(WHOLE_JOB, cdpUrl=session.info["cdp_url"])) == {"user": account.name}
    assert wiki.media(account.name, upload.name).read_bytes() == upload.read_bytes()
    wait_until(lambda: [each["state"] for each in session.downloads()] == ["released"])
    assert session.read("Downloads/report.csv") == account.report and releasing_operator.released

    events = server.events(session)
    commands = [event for event in events if event["type"] == "cdp.command"]
    assert "Input.dispatchMouseEvent" in {event["data"]["method"] for event in commands}
    assert len({event["actor"]["token_id"] for event in commands}) == 1
    assert session.client.token not in json.dumps(events)
    assert {event["data"]["host"] for event in events if event["type"].startswith("egress.")} == {
        wiki.host}


def test_at_the_fixed_address_it_starts_one_session(server, policy, account, stagehand):
    server.admin.put("/v1/policies/wiki", policy)
    agent = server.admin.mint("agent", subject="at-one-address", policies=["wiki"])
    address = f"ws{server.url[4:]}/v1/connect?token={agent.token}"
    assert found_by(stagehand(["signIn", "extract"], cdpUrl=address)) == {"user": account.name}
    [record] = agent.items("/v1/sessions")
    assert agent.token not in json.dumps(server.events(Session(record, agent)))


def test_through_the_bridge_its_download_arrives_here(server, new_session, policy, account,
                                                      stagehand, releasing_operator, tmp_path):
    session = new_session(policy=policy)
    with Bridge(server, "--session", session.id, home=tmp_path) as bridge:
        saved = tmp_path / "Downloads/report.csv"
        found_by(stagehand(["signIn", "download", "awaitFile"], cdpUrl=bridge.address,
                           file=str(saved)))
    assert saved.read_bytes() == account.report


def test_on_browserbase(server, policy, wiki, account, upload, stagehand, releasing_operator):
    """It uploads the extension's zip file, and deletes that afterwards."""
    server.admin.put("/v1/policies/wiki", policy)
    agent = server.admin.mint("agent", subject="on-browserbase", policies=["wiki"])
    done = stagehand([*WHOLE_JOB, "awaitDownloads"], apiKey=agent.token,
                     baseUrl=f"{server.url}/browserbase")
    assert found_by(done) == {"user": account.name}
    assert wiki.media(account.name, upload.name).read_bytes() == upload.read_bytes()
    assert "fetch failed" not in done.stderr  # as it says when it tries Browserbase's own hosts
    [record] = wait_until(lambda: agent.items("/v1/sessions", state="ended"))
    assert list(Browserbase(agent).unzipped(f"/sessions/{record['id']}").values()) == [
        account.report]
    assert "dbx_" not in json.dumps(server.events(Session(record, agent)))
    assert server.admin.get("/v1/extensions/stagehand")["title"] == "Stagehand Runtime"

    server.admin.delete("/v1/extensions/stagehand")
    refusal = stagehand([], apiKey=agent.token, baseUrl=f"{server.url}/browserbase")
    assert "no admin has approved this extension" in refusal.stderr


def test_it_goes_on_in_the_page_that_a_person_signed_in_to(server, new_session, policy, account,
                                                           stagehand):
    session = new_session(policy=policy)
    address = session.info["cdp_url"]
    assert stagehand(["die"], cdpUrl=address).returncode < 0
    assert found_by(stagehand([], cdpUrl=address)) == {}

    person = session.using(server.operator)
    person.call("takeover", private=True)
    assert stagehand([], cdpUrl=address).returncode != 0
    person.call("navigate", url=account.start_url)
    person.call("handback")
    assert found_by(stagehand(["signInHere", "extract"], cdpUrl=address)) == {"user": account.name}


def test_without_approval_it_is_told_what_an_admin_must_do(new_session, stagehand):
    done = stagehand([], cdpUrl=new_session().info["cdp_url"])
    assert f"deskbox extension approve NAME {PACKAGE.resolve()}/extension" in done.stderr
