"""Browserbase's SDK, with only its two environment variables changed."""

import json
import pathlib
import subprocess
import zipfile

import pytest
from harness.browserbase import extension_zip
from harness.connect import ended

SCRIPT = pathlib.Path(__file__).with_name("browserbase.mjs")


@pytest.fixture
def run(server, account, environment, tmp_path):
    """Runs a scenario in `tmp_path`, with an agent's token that has one policy."""
    def scenario(name, **policy):
        server.admin.put("/v1/policies/wiki", account.policy | policy)
        agent = server.admin.mint("agent", policies=["wiki"], profiles=["wiki-*"])
        known = {key: getattr(account, key)
                 for key in ("name", "placeholder", "start_url", "upload_url")}
        done = subprocess.run(
            ["node", SCRIPT, name, json.dumps(known)], cwd=tmp_path, capture_output=True, text=True,
            timeout=300, env={**environment, "BROWSERBASE_BASE_URL": f"{server.url}/browserbase",
                              "BROWSERBASE_API_KEY": agent.token})
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)
    return scenario


def test_the_quickstart_signs_in_downloads_and_uploads(server, run, wiki, account, tmp_path,
                                                       releasing_operator):
    notes = b"day,note\r\n" + b"1,--rain\r\n" * 50_000
    (tmp_path / "notes.csv").write_bytes(notes)
    session_id = run("quickstart")
    with zipfile.ZipFile(tmp_path / "downloads.zip") as archive:
        assert [archive.read(name) for name in archive.namelist()] == [account.report]
    assert releasing_operator.released
    assert wiki.media(account.name, "notes.csv").read_bytes() == notes
    assert ended(server, session_id)["end_reason"] == "its client left"
    recorded = json.dumps(server.admin.items(f"/v1/replays/{session_id}/events", limit=1000))
    assert account.placeholder in recorded and account.password not in recorded


def test_a_context_keeps_the_sign_in(run):
    assert run("contexts") == [True, False]


def test_the_other_calls(server, run, account, tmp_path):
    package = extension_zip("Tour")
    (tmp_path / "extension.zip").write_bytes(package)
    server.admin.checked("PUT", "/v1/extensions/tour", data=package)
    assert run("tour", extensions=["tour"]) == [account.start_url]


def test_errors_are_the_sdks_own_classes(run):
    expected = [("AuthenticationError", "401 the token"),
                ("BadRequestError", "400 timeout must be from 1"),
                ("PermissionDeniedError", "403 this token has no grant"),
                ("NotFoundError", "404 there is no session"),
                ("UnprocessableEntityError", "422 Deskbox lacks the option proxies"),
                ("UnprocessableEntityError", "422 Deskbox lacks this operation")]
    for (kind, message), (wanted, start) in zip(run("errors"), expected, strict=True):
        assert kind == wanted and message.startswith(start), (kind, message)
