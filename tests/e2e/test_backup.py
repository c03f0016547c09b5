"""A backup of a running server, and what works after it is restored."""

import concurrent.futures
import json
import os
import pathlib
import shutil
import threading

import pytest
from harness.server import ROOT, refused, wait_until

FIXTURE = ROOT / "tests/fixtures/backup-1"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache for commands, in place of the one that the tests' servers share."""
    monkeypatch.setenv("DESKBOX_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_busy_server_is_saved_and_restored(start_server, sites, tmp_path):
    server = start_server()
    admin = server.admin
    crm = sites.add("crm.test", {"/login": "Welcome"})
    admin.put("/v1/secrets/crm-login", {"value": "saved-password", "host": "crm.test",
                                        "path": "/login", "field": "password"})
    admin.put("/v1/policies/crm", {"secrets": ["crm-login"], "egress": {
        "rules": [{"action": "allow", "host": "crm.test"}]}})
    agent = admin.mint("agent", subject="bot", policies=["crm"])
    revoked = admin.mint("viewer")
    admin.delete(f"/v1/tokens/{revoked.token_id}")
    past = agent.create(policy="crm")
    past.run("echo marzipan")
    admin.delete(past.path)
    admin.put(f"/v1/replays/{past.id}/hold", {"reason": "kept"})
    live = agent.create(policy="crm")
    live.run("echo nougat")
    keys = tmp_path / "keys.pem"
    keys.write_text(server.command("replay", "keys").stdout)

    minted, finished = [], threading.Event()

    def keep_writing():
        while not finished.is_set() and len(minted) < 5000:
            minted.append(admin.mint("viewer"))
            live.call("cursor")

    with concurrent.futures.ThreadPoolExecutor() as pool:
        writer = pool.submit(keep_writing)
        last_before = wait_until(lambda: minted and minted[-1])
        saved = server.command("backup", "create", tmp_path / "backup", "--data-dir", server.data)
        finished.set()
        writer.result()
    assert saved.returncode == 0, saved.stderr
    assert (tmp_path / "backup").stat().st_mode & 0o777 == 0o700
    busy = server.command("backup", "restore", tmp_path / "backup", "--data-dir", server.data)
    assert busy.returncode == 1 and "in use" in busy.stderr

    server.stop()
    shutil.rmtree(server.data)
    restored = server.command("backup", "restore", tmp_path / "backup", "--data-dir", server.data)
    assert (restored.returncode, restored.stderr) == (0, "")
    server.start()

    assert server.admin.token == admin.token
    assert last_before.get("/v1/whoami")["role"] == "viewer"
    with refused("unauthorized"):
        revoked.get("/v1/whoami")
    session = agent.create(policy="crm")
    session.run(f"curl -sf -d password=DESKBOX_SECRET_CRM_LOGIN {crm.https('/login')}")
    assert crm.wait_for("/login").form == {"password": "saved-password"}

    assert admin.get(live.path)["state"] == "failed"
    assert admin.get(f"/v1/replays/{past.id}")["hold"]["reason"] == "kept"
    for replay, word, status in (past, "marzipan", 0), (live, "nougat", 5):
        wait_until(lambda: replay.id in server.command("replay", "search", word).stdout)
        file = tmp_path / replay.id
        server.command("replay", "download", replay.id, "--output", file, check=True)
        assert server.command("replay", "verify", file, "--key", keys).returncode == status


def test_holes_links_and_the_root_ca_survive(server, cache, tmp_path):
    data = shutil.copytree(FIXTURE / "data", tmp_path / "data")
    for name in "snapshots/a", "snapshots/b", "sessions/c":
        (data / name).mkdir(parents=True)
    for name in ".shared", "d.passing", "e.saved", "f.saved.partial":
        (data / "snapshots" / name).mkdir()
        (data / "snapshots" / name / "pages").write_text(name)
    with (data / "snapshots/a/disk").open("wb") as disk:
        disk.seek(20 << 20)
        disk.write(b"middle")
        disk.truncate(40 << 20)
    os.link(data / "snapshots/a/disk", data / "snapshots/b/disk")
    (tmp_path / "outside").write_text("not Deskbox's")
    (data / "snapshots/a/link").symlink_to(tmp_path / "outside")
    for name in "authority/egress-ca.pem", "recipes/tools/packages", "entries/layer":
        (cache / name).parent.mkdir(parents=True)
        (cache / name).write_text(name)
    config = tmp_path / "deskbox.json"
    config.write_text(json.dumps({"data_dir": str(data)}))
    server.command("backup", "create", tmp_path / "backup", "--config", config, check=True)

    def restore(name):
        return server.command("backup", "restore", tmp_path / "backup", "--data-dir",
                              tmp_path / name, check=True)

    shutil.rmtree(cache)
    restore("new")
    a, b = (tmp_path / "new/snapshots" / name / "disk" for name in "ab")
    assert a.read_bytes() == (data / "snapshots/a/disk").read_bytes()
    assert a.samefile(b) and a.stat().st_blocks < 100
    assert (a.parent / "link").readlink() == tmp_path / "outside"
    assert not (tmp_path / "new/sessions").exists()
    assert sorted(os.listdir(tmp_path / "new/snapshots")) == [".shared", "a", "b"]
    assert sorted(path.read_text() for path in cache.rglob("*") if path.is_file()) == [
        "authority/egress-ca.pem", "recipes/tools/packages"]

    (cache / "authority/egress-ca.pem").write_text("in use")
    assert "another root CA" in restore("newer").stderr
    assert (cache / "authority/egress-ca.pem").read_text() == "in use"


def test_version_1(start_server):
    server = start_server()
    server.stop()
    shutil.rmtree(server.data)
    server.command("backup", "restore", FIXTURE, "--data-dir", server.data, check=True)
    server.start()
    assert server.admin.token == (FIXTURE / "data/admin.token").read_text().strip()
    assert server.admin.get("/v1/secrets/crm-login")["host"] == "crm.test"
    assert server.admin.get("/v1/policies/crm")["secrets"] == ["crm-login"]
    assert [each["labels"] for each in server.admin.items("/v1/sessions")] == [{"job": "7"}]


@pytest.mark.parametrize("harm, saying", [
    (lambda backup: (backup / "data/secrets.key").write_bytes(b"x"), "secrets.key has changed"),
    (lambda backup: (backup / "data/admin.token").unlink(), "admin.token is missing"),
    (lambda backup: (backup / "data/more").touch(), "should not: data/more"),
    (lambda backup: (backup / "manifest.json").unlink(), "not a whole backup"),
    (lambda backup: (backup / "manifest.json").write_text('{"version": 2}'), "newer Deskbox"),
])
def test_a_damaged_backup_restores_nothing(server, cache, tmp_path, harm, saying):
    backup = pathlib.Path(shutil.copytree(FIXTURE, tmp_path / "backup"))
    harm(backup)
    for verb in ["verify"], ["restore", "--data-dir", tmp_path / "data"]:
        refusal = server.command("backup", *verb, backup)
        assert refusal.returncode == 1 and saying in refusal.stderr
    assert not list((tmp_path / "data").iterdir())


def test_nothing_is_overwritten_or_left_out(server, cache, tmp_path):
    data = shutil.copytree(FIXTURE / "data", tmp_path / "data")
    cache.mkdir()

    def refusal(*arguments):
        result = server.command("backup", *arguments)
        assert result.returncode != 0
        return result.stderr

    assert "not empty" in refusal("restore", FIXTURE, "--data-dir", data)
    assert "not empty" in refusal("create", tmp_path, "--data-dir", data)
    assert "inside the data folder" in refusal("create", data / "backup", "--data-dir", data)
    assert "--data-dir" in refusal("create", tmp_path / "backup", "--data-dir", cache)
    (data / "replays").symlink_to(cache)
    assert "replays is a link" in refusal("create", tmp_path / "backup", "--data-dir", data)
    assert not list((tmp_path / "backup").iterdir())
