"""The data folder's disk fills up, or its databases are locked or damaged."""

import concurrent.futures
import contextlib
import itertools
import os
import random
import shutil
import sqlite3
import time

import pytest
from harness.disk import restarted_on_small_disk
from harness.server import ApiError, close_reason, refused, wait_until
from harness.sites import Response

PAGE = 4096
SECRET = {"value": "hunter2-hunter2", "host": "shop.test", "header": "X-Key"}


@contextlib.contextmanager
def locked(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.execute("BEGIN IMMEDIATE")
        yield


def stored(server, sql, *arguments):
    """What a restart would find."""
    with contextlib.closing(sqlite3.connect(server.data / "deskbox.db")) as database:
        return [row[0] for row in database.execute(sql, arguments)]


def writes(server, token):
    admin = server.admin
    return [lambda: admin.mint("viewer"), lambda: admin.put("/v1/policies/new", {}),
            lambda: admin.put("/v1/secrets/new", SECRET),
            lambda: admin.delete(f"/v1/tokens/{token.token_id}")]


def assert_writes_work(server, token):
    token.get("/v1/whoami")
    for write in writes(server, token):
        write()
    with refused("unauthorized"):
        token.get("/v1/whoami")


def assert_deleted(server, session):
    assert server.admin.get(session.path)["end_reason"] == "deleted"
    assert server.admin.delete(session.path)["end_reason"] == "deleted"
    assert {record["id"]: record["state"]
            for record in server.admin.items("/v1/sessions")}[session.id] == "ended"


def await_stored_end(server, session):
    wait_until(lambda: not stored(server, "SELECT id FROM tokens WHERE session = ?", session.id))
    assert stored(server, "SELECT state FROM sessions WHERE id = ?", session.id) == ["ended"]


@pytest.fixture
def cramped(start_server):
    """A server whose data folder is a small disk."""
    server = start_server()
    with restarted_on_small_disk(server, server.data, 48):
        server.operator = server.admin.mint("operator", subject="operator")
        yield server
        server.stop()


def fill(server):
    with pytest.raises(OSError, match="No space"), (server.data / "ballast").open("ab") as file:
        file.write(bytes(48 << 20))


@pytest.mark.slow
def test_a_full_disk_leaves_a_volume_as_it_was_last_saved(cramped):
    admin = cramped.admin
    admin.post("/v1/volumes", name="work")
    session = admin.create(volumes="work:/data")
    session.run("echo kept > /data/note")
    session.call("save_volumes")
    session.run("head -c 100M /dev/zero > /data/note")
    with refused("internal", "No space"):
        session.call("save_volumes")
    assert "No space" in admin.delete(session.path)["volumes"][0]["save"]["error"]
    assert admin.create(volumes="work:/data:ro").run("cat /data/note") == "kept\n"


def test_a_full_disk(cramped, sites):
    server, admin = cramped, cramped.admin
    site = sites.add("shop.test", {"/": Response(bytes(4 << 20), attachment="big.bin")})
    token = admin.mint("viewer")
    session = admin.create(profile="mail", policy={
        "confirm": ["key"], "egress": {"rules": [{"action": "allow", "host": site.name}]}})
    with session.using(admin).control() as control:  # or the agent's input would queue behind it
        waiting = control.send("key", keys="a")
        [approval] = server.pending(session)
        wait_until(lambda: admin.items("/v1/replays"))
        fill(server)

        with refused("at_capacity", "disk"):
            admin.create()
        for write in writes(server, token):
            fill(server)
            with refused("recording_failed", "disk is full"):
                write()
        os.truncate(server.data / "ballast", (server.data / "ballast").stat().st_size - (2 << 20))
        session.call("navigate", url=site.url())
        assert "No space" in str(control.event("download.failed"))
        assert session.downloads() == []

        fill(server)
        done = []
        with refused("recording_failed", "No space"):
            for size in [20000] * 100:
                session.run(f"echo {len(done)} >> /tmp/done", stdin=os.urandom(size).hex())
                done.append(str(len(done)))
        with refused("recording_failed", "No space"):
            for _ in range(1000):
                session.call("cursor")
        with refused("recording_failed", "No space"):
            server.decide(approval, "allow")

        (server.data / "ballast").unlink()
        server.decide(approval, "allow")
        control.result(waiting)
    assert session.run("touch /tmp/done; cat /tmp/done").split() == done
    assert_writes_work(server, token)

    fill(server)
    record = admin.delete(session.path)
    assert_deleted(server, session)
    assert not record["profile_save"]["saved"] and "disk" in record["profile_save"]["error"]

    (server.data / "ballast").unlink()
    await_stored_end(server, session)
    assert admin.items("/v1/profiles") == []
    assert admin.get(f"/v1/replays/{session.id}/verify")["verdict"] == "intact"
    assert [event["data"]["params"]["command"].split()[1] for event in server.events(
        session, "call") if "stdin" in event["data"]["params"]] == done

    fill(server)
    with contextlib.suppress(ApiError):  # the file goes first, and its index may have to wait
        admin.delete(f"/v1/replays/{session.id}")
    assert not list(server.data.glob("replays/*.replay"))
    (server.data / "ballast").unlink()
    wait_until(lambda: admin.items("/v1/replays") == admin.items("/v1/sessions") == [])
    assert admin.delete(admin.create(profile="mail").path)["profile_save"]["saved"]


def test_a_locked_database(start_server):
    server = start_server()
    admin, token = server.admin, server.admin.mint("viewer")
    session = admin.create(policy={"confirm": ["key"]})
    with locked(server.data / "deskbox.db"):
        # Were each to wait for the lock, and the loop with it, these would outlast the test.
        for write in [*writes(server, token), admin.create] * 80:
            with refused("unavailable", "locked deskbox.db"):
                write()
        assert session.run("echo served") == "served\n"
        control = session.control()
        waiting = control.send("key", keys="a")
        control.event("approval.requested")
    with control:
        [approval] = server.pending(session)
        feed = admin.mint("viewer", session=session.id).socket("/v1/events")
        admin.put("/v1/drain", {})
        with locked(server.data / "deskbox.db"):
            server.decide(approval, "allow")
            control.result(waiting)
            admin.delete(session.path)
            deadline = time.monotonic() + 0.5  # past the server's first tries to store the end
            while time.monotonic() < deadline:
                assert_deleted(server, session)
            with refused("wrong_state"):
                session.using(admin).call("cursor")
            with refused("unauthorized", "its session ended"):
                session.client.get("/v1/whoami")
            assert close_reason(feed)[0] == 4401

    await_stored_end(server, session)
    assert admin.get(f"/v1/approvals/{approval['id']}")["state"] == "allowed"
    assert_writes_work(server, token)


def test_a_locked_index_does_not_stop_a_start(start_server):
    server = start_server("--pool", 0)
    server.stop()
    with locked(server.data / "replays/index.sqlite"):
        server.start()
        assert server.viewer.get("/v1/whoami")["role"] == "viewer"


@pytest.mark.slow
def test_a_locked_index(start_server):
    server = start_server()
    admin = server.admin
    session = admin.create()
    wait_until(lambda: admin.items("/v1/replays"))
    with locked(server.data / "replays/index.sqlite"):
        session.run("echo qwxzvp")
        with concurrent.futures.ThreadPoolExecutor() as pool:
            search = pool.submit(server.auditor.get, "/v1/replays", q="qwxzvp")
            assert session.run("echo served") == "served\n"
            assert "locked" in search.result()["warning"]
        admin.delete(session.path)
        with refused("unavailable", "locked"):
            server.events(session)
    assert [replay["state"] for replay in admin.items("/v1/replays", q="qwxzvp")] == ["sealed"]


def overwrite(path, start, end):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(random.Random(1).randbytes(end - start))


HARMS = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: os.truncate(path, 0),
    "truncated": lambda path: os.truncate(path, 2 * PAGE),
    "header": lambda path: overwrite(path, 0, 100),
    "pages": lambda path: overwrite(path, 2 * PAGE, path.stat().st_size),
    "one page": lambda path: overwrite(path, 2 * PAGE, 3 * PAGE),
}


def contents(folder):
    return {path.name: path.read_bytes() for path in [folder / "deskbox.db", folder / "admin.token"]
            if path.exists()}


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_database(start_server, harm):
    server = start_server()
    server.stop()  # which moves the log into the file
    good = contents(server.data)
    server.start()
    server.viewer.get("/v1/whoami")

    HARMS[harm](server.data / "deskbox.db")
    damaged = contents(server.data)
    for request in (lambda: server.viewer.get("/v1/whoami"), lambda: server.admin.mint("viewer"),
                    lambda: server.admin.get("/healthz"), lambda: server.admin.get("/readyz"),
                    lambda: server.admin.get("/readyz/sessions")):
        with refused("internal", "deskbox.db is damaged"):
            request()
    server.stop()
    refusal = server.command("serve", "--data-dir", server.data, "--listen", "127.0.0.1:0",
                             "--isolation", "container")
    assert refusal.returncode == 1 and "Sanitizer" not in refusal.stderr
    assert "deskbox.db is damaged" in refusal.stderr and "restore a backup" in refusal.stderr
    assert contents(server.data) == damaged

    # Both of the ways out that it names.
    for path in server.data.glob("deskbox.db*"):
        path.unlink()
    if harm in ("missing", "header"):
        (server.data / "admin.token").unlink()
        server.start()
        assert [token["id"] for token in server.admin.items("/v1/tokens")] == ["admin"]
    else:
        (server.data / "deskbox.db").write_bytes(good["deskbox.db"])
        shutil.chown(server.data / "deskbox.db", server.data.stat().st_uid)
        server.start()
        assert server.viewer.get("/v1/whoami")["id"] == server.viewer.token_id


@pytest.mark.slow
def test_a_damaged_index(start_server):
    server = start_server()
    session = server.admin.create()
    session.run("echo qwxzvp")
    server.admin.delete(session.path)
    index = server.data / "replays/index.sqlite"

    def everything():
        return server.admin.items("/v1/replays", q="qwxzvp"), server.events(session)

    expected = everything()
    assert expected[0]
    for harm, while_running in itertools.product(HARMS, (False, True)):
        print(harm, while_running)
        server.stop()
        if while_running:
            server.start()
        HARMS[harm](index)
        if not while_running:
            server.start()
        try:
            assert everything() == expected
        except ApiError as error:
            assert "remove replays/index.sqlite and restart" in error.message
            index.unlink(missing_ok=True)
        server.stop()
        server.start()
        assert everything() == expected
