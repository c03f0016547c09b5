"""A data folder and settings of each stored version still open, whole; a later one is refused."""

import base64
import contextlib
import datetime
import http.client
import json
import shutil
import sqlite3
import time

import pytest
from harness.extensions import approve, files_of
from harness.server import ROOT, Client, refused, wait_until
from test_clock_jumps import DAY, jump  # noqa: F401

FIXTURES = ROOT / "tests/fixtures"


def serve_fixture(server, name, change=lambda data: None):
    server.stop()
    shutil.rmtree(server.data)
    change(shutil.copytree(FIXTURES / name, server.data))
    server.start()
    return server.admin


def run_sql(path, statement, *arguments):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement, arguments).fetchone()


def assert_the_secret_opens(admin, sites):
    crm = sites.add("crm.test", {"/login": "Welcome"})
    session = admin.create(policy={**admin.get("/v1/policies/crm"), "confirm": []})
    session.run(f"curl -sf -d password=DESKBOX_SECRET_CRM_LOGIN {crm.https('/login')}")
    assert crm.wait_for("/login").form == {"password": "fixture-password"}
    return session


def test_version_2(start_server, sites):
    """The fixture has the rows of a snapshot and a profile; their files have fixtures of their own.
    Its last session's time ran out while no server was there."""
    server = start_server()
    admin = serve_fixture(server, "data-2")
    assert admin.token == (FIXTURES / "data-2/admin.token").read_text().strip()
    bot = Client(admin.url, "dbx_wi5kalgym52ekiwjgg6eoi3hgym2f7rkyglt2usx")
    assert (bot.get("/v1/whoami")["subject"], bot.get("/v1/whoami")["role"]) == ("bot", "agent")
    wait_until(lambda: admin.items("/v1/sessions")[0]["state"] != "running")
    left, past = admin.items("/v1/sessions")
    assert (left["state"], left["end_reason"]) == ("ended", "its time to live ran out")
    assert (past["state"], past["policy"], past["labels"]) == ("ended", "crm", {"job": "7"})
    [approval] = admin.items("/v1/approvals", session=past["id"])
    assert (approval["state"], approval["method"], approval["decided_by"]) == (
        "allowed", "exec", "operator")
    [snapshot] = admin.items("/v1/snapshots")
    assert (snapshot["name"], snapshot["session"], snapshot["policy"]) == (
        "half way", past["id"], "crm")
    [profile] = admin.items("/v1/profiles")
    assert (profile["name"], profile["bytes"]) == ("mail", 30720)
    assert profile["policy"] == "crm"
    assert admin.get("/v1/projects/default/quota")["quota"].items() >= {
        "sessions": 5, "snapshots": 2, "profiles": None}.items()
    session = assert_the_secret_opens(admin, sites)
    assert (server.data / "sessions" / session.id / "version").read_text() == "1\n"


def test_version_3(start_server, sites, tmp_path):
    """One session ended with a held download, of which the webhook has yet to hear. Another was
    still running with one when its server stopped."""
    hook = sites.add("hook.test", {"/": ""})
    (tmp_path / "key").write_text("key")
    server = start_server("--webhook", hook.url(), "--webhook-key", tmp_path / "key", "--limit",
                          f"kept_download_s={3650 * 86400}")
    admin = serve_fixture(server, "data-3")
    kept = wait_until(lambda: len(items := admin.items("/v1/quarantine")) == 2 and items)
    assert [each["name"] for each in kept] == ["second.sh", "first.sh"]
    for each in kept:
        assert admin.checked("GET", f"/v1/sessions/{each['session']}/downloads/{each['id']}/content"
                             ).content == b"#!/bin/sh\n"
    assert [hook.wait_for(count=count).json["data"]["name"] for count in (1, 2)] == [
        "first.sh", "second.sh"]
    assert [approve(admin, "helper", files_of())] == admin.items("/v1/extensions")


def test_version_4(start_server, sites):
    """Its one extension puts its name in every page's title."""
    admin = serve_fixture(start_server(), "data-4")
    [extension] = admin.items("/v1/extensions")
    assert (extension["name"], extension["title"], extension["version"], extension["permissions"],
            extension["approved_by"]) == ("marker", "Marker", "1.0", ["tabs"], "admin")
    session = admin.create(policy="marked")
    page = session.call("navigate", url=sites.add("shop.test", {"/": "<p>Shop"}).url())
    assert page["title"] == "Marker"


def test_version_5(start_server):
    """Its volume was saved under `offline`, and a later session outgrew the quota."""
    admin = serve_fixture(start_server(), "data-5")
    [volume] = admin.items("/v1/volumes")
    assert (volume["name"], volume["quota_bytes"], volume["policy"]) == ("work", 1 << 20, "offline")
    assert "quota_bytes" in volume["failure"]["error"]
    session = admin.create(volumes="work:/data")
    assert session.run("cd /data; cat link; stat -c '%a %h %.9Y' note; stat -c %s sparse") == (
        "kept\n640 2 981173106.123456789\n10485760\n")


def test_a_paused_session_of_version_1(start_server):
    """Its time has long run out, so it is restored and then ends. The fixture leaves out its VM's
    large files, which only a resume would read."""
    server = start_server()
    admin = serve_fixture(server, "paused-1")
    [record] = wait_until(lambda: admin.items("/v1/sessions", state="ended"))
    assert record["end_reason"] == "its time to live ran out"
    path = f"/v1/replays/{record['id']}"
    assert admin.get(f"{path}/verify")["verdict"] == "intact"
    events = {event["type"]: event for event in admin.items(f"{path}/events")}
    assert events["session.paused"]["seq"] < events["session.restored"]["seq"]
    assert events["session.expiring"]["data"]["held_downloads"] == 1

    def screen(kind):
        return admin.checked("GET", f"{path}/frame", params={"seq": events[kind]["seq"]}).content

    assert screen("session.ended") == screen("session.paused")


def test_a_sleeping_session_of_version_2(jump, start_server):  # noqa: F811
    """It has slept once before, and may sleep for ten days. This fixture too has no VM."""
    since = "2027-01-02T08:17:33.125Z"
    back = round(datetime.datetime.fromisoformat(since).timestamp() - time.time())
    server = start_server()
    jump(back + 9 * DAY)
    admin = serve_fixture(server, "paused-2")
    [record] = admin.items("/v1/sessions", state="sleeping")
    assert (record["asleep"], record["slept_s"]) == ({"since": since, "ttl_s": 7184}, 3)
    path = f"/v1/sessions/{record['id']}"
    assert [port["port"] for port in admin.items(f"{path}/ports")] == [8000]
    with refused("too_large", "may now be 86385"):
        admin.post(f"{path}/extend", ttl_s=DAY)

    server.stop()
    jump(back + 11 * DAY)
    server.start()
    assert wait_until(lambda: server.admin.get(path)["end_reason"]) == "it slept for too long"
    assert server.admin.get(f"/v1/replays/{record['id']}/verify")["verdict"] == "intact"


def test_a_suspended_session_of_version_3(jump, start_server):  # noqa: F811
    """Its firewall was changed after it started. This fixture too has no VM."""
    since = "2027-01-02T11:06:48.445Z"
    server = start_server()
    jump(round(datetime.datetime.fromisoformat(since).timestamp() - time.time()) + 9 * DAY)
    admin = serve_fixture(server, "paused-3")
    [record] = admin.items("/v1/sessions", state="paused")
    path = f"/v1/sessions/{record['id']}"
    admin.post(f"{path}/extend", ttl_s=DAY)
    record = admin.get(path)
    assert record["asleep"] == {"since": since, "ttl_s": DAY}
    assert record["firewall"] == {"deny": ["b.test"]}


def test_the_host_names_of_a_session_of_version_3(jump, start_server):  # noqa: F811
    """Port 8100 was revoked, and the stream on 6080 has a password. This fixture too has no VM."""
    since = datetime.datetime.fromisoformat("2027-01-02T12:26:40.478Z")
    server = start_server("--ports-listen", "127.0.0.1:8816")
    jump(round(since.timestamp() - time.time()) + DAY)
    admin = serve_fixture(server, "paused-3-hosts")
    [record] = admin.items("/v1/sessions", state="paused")
    ports = admin.items(f"/v1/sessions/{record['id']}/ports")
    assert [(port["port"], port["protocol"], port["by_host"]) for port in ports] == [
        (8000, "http", True), (6080, "view", True)]

    def visit(number, path="/"):
        host = f"{number}-35kdat2czhgvcril853936f8d8d7ec951a9b.sandbox.localhost:8816"
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 8816)) as connection:
            connection.request("GET", path, headers={"Host": host})
            return connection.getresponse().read().decode()

    assert "wrong_state" in visit(8000) and "forbidden" in visit(8100)
    assert "<html" in visit(6080, "/vnc.html")


def set_byte(offset):
    def change(path):
        data = bytearray(path.read_bytes())
        data[offset] += 1
        path.write_bytes(data)
    return change


def set_version(path):
    path.write_text(json.dumps({**json.loads(path.read_text()), "version": 2}))


@pytest.mark.parametrize("pattern, change", [
    ("deskbox.db", lambda path: run_sql(path, "PRAGMA user_version = 1000")),
    ("secrets.key", set_byte(0)),
    ("sessions/*/version", set_byte(0)),
    ("replays/keys.json", set_version),
    ("replays/journal", set_byte(7)),
])
def test_a_newer_file_is_refused_and_left_alone(server, tmp_path, pattern, change):
    data = shutil.copytree(FIXTURES / "data-2", tmp_path / "data")
    shutil.copytree(FIXTURES / "replays-1", data / "replays")
    [path] = data.glob(pattern)
    change(path)
    newer = path.read_bytes()
    refusal = server.command("serve", "--data-dir", data, "--listen", "127.0.0.1:0", "--isolation",
                             "container")
    assert refusal.returncode == 1 and "newer Deskbox" in refusal.stderr
    assert "Sanitizer" not in refusal.stderr and "restore" not in refusal.stderr
    assert path.read_bytes() == newer


def test_a_newer_secret_or_replay_is_refused_by_itself(start_server):
    def change(data):
        sealed, = run_sql(data / "deskbox.db", "SELECT sealed FROM secrets")
        run_sql(data / "deskbox.db", "UPDATE secrets SET sealed = ?",
                base64.b64encode(b"\2" + base64.b64decode(sealed)[1:]).decode())
        shutil.copytree(FIXTURES / "replays-1", data / "replays")
        set_byte(7)(data / "replays/sample.replay")

    admin = serve_fixture(start_server(), "data-2", change)
    with refused("unsupported", '"crm-login" is from a newer Deskbox'):
        admin.create(policy="crm")
    assert "newer Deskbox" in admin.get("/v1/replays/sample")["problem"]
    assert "newer Deskbox" in admin.get("/v1/replays/sample/verify")["message"]


def test_a_newer_index_is_made_again(start_server):
    server = start_server()
    serve_fixture(server, "data-2",
                  lambda data: shutil.copytree(FIXTURES / "replays-1", data / "replays"))
    [found] = server.admin.items("/v1/replays", q="invoice")
    server.stop()
    for statement in "PRAGMA user_version = 1000", "UPDATE replays SET project = 'misread'":
        run_sql(server.data / "replays/index.sqlite", statement)
    server.start()
    assert server.admin.items("/v1/replays", q="invoice") == [found]


def test_settings_of_version_1(start_server, tmp_path):
    fixture = FIXTURES / "config-1/deskbox.json"
    server = start_server("--config", fixture)
    limits = server.admin.get("/v1/info")["limits"]
    assert (limits["sessions"], limits["sessions_queued"], limits["session_disk_bytes"]) == (
        7, 9, 4096 << 20)
    assert server.admin.request("GET", "/v1/info", headers={"Host": "deskbox.test"}).ok
    server.command("serve", "--node", "a", "--fleet", fixture.with_name("fleet.json"), "--check",
                   check=True)

    for version, saying in (2, "newer Deskbox"), ("1", "version must be the number 1"):
        (tmp_path / "other.json").write_text(json.dumps({"version": version, "added": True}))
        refusal = server.command("serve", "--config", tmp_path / "other.json", "--check")
        assert refusal.returncode == 2 and saying in refusal.stderr
