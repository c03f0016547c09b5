"""The wall clock of one server's processes jumps. The machine's, and so the guest's, does not."""

import datetime
import os
import pathlib
import signal
import struct
import subprocess
import tempfile
import time

import pytest
from harness.server import ROOT, refused, wait_until

DAY = 86400
YEAR = 365 * DAY


@pytest.fixture
def jump(monkeypatch):
    """`jump(seconds)` puts the servers that the test starts so far from the true time."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", folder / "clock.so",
                        ROOT / "tests/tools/shifted_clock.c"], check=True)
        (folder / "shift").write_bytes(bytes(8))
        for path in folder, *folder.iterdir():
            path.chmod(0o755)  # for the service's user
        with (folder / "shift").open("r+b") as shift:
            monkeypatch.setenv("SHIFTED_CLOCK", shift.name)
            monkeypatch.setenv("LD_PRELOAD", str(folder / "clock.so"))
            monkeypatch.setenv("ASAN_OPTIONS",
                               os.environ.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0")
            yield lambda seconds: os.pwrite(shift.fileno(), struct.pack("q", seconds), 0)


def days_ahead(text):
    return round((datetime.datetime.fromisoformat(text).timestamp() - time.time()) / DAY)


def record_one(server):
    session = server.admin.create()
    server.admin.delete(session.path)
    return session.id


def replays(server):
    return [replay["id"] for replay in server.admin.items("/v1/replays")]


def test_a_running_session_keeps_its_own_time(jump, start_server, sites):
    server = start_server()
    site = sites.add("shop.test", {"/": "open"})
    session = server.admin.create(policy={
        "confirm": ["key"], "egress": {"rules": [
            {"action": "allow", "host": site.name, "inspect": True}]}})
    managed = session.using(server.admin)

    with session.control() as control:
        call = control.send("key", keys="a")
        [approval] = server.pending(session)
        jump(2 * DAY)
        assert session.run(f"curl -sS {site.https()}") == "open"
        assert days_ahead(server.decide(approval, "allow")["decided_at"]) == 2
        control.result(call)
    assert days_ahead(managed.call("extend", ttl_s=600)["expires_at"]) == 2

    jump(-YEAR)
    assert "certificate" in session.run(f"curl -sS {site.https()}")
    with refused("too_large", "session_ttl_s"):
        managed.call("wait", ms=1000)
        managed.call("extend", ttl_s=DAY)

    server.admin.put(f"{session.path}/policy", {"confirm": ["key"], "approval_timeout_s": 1})
    with session.control() as control:
        call = control.send("key", keys="a")
        control.event("approval.requested")
        jump(-2 * YEAR)
        with refused("policy_denied", "in time"):
            control.result(call)

    managed.call("extend", ttl_s=1)
    jump(-3 * YEAR)
    assert "time to live" in wait_until(lambda: managed.describe()["end_reason"])
    times = [event["time"] for event in server.events(session)]
    assert times == sorted(times) and {days_ahead(each) for each in times} == {0}
    assert server.admin.get(f"/v1/replays/{session.id}/verify")["verdict"] == "intact"


def test_a_token_does_not_outlive_its_date(jump, start_server):
    server = start_server()
    brief, lasting = server.admin.mint("viewer", ttl_s=3600), server.admin.mint("viewer")
    for seconds, saying in (7200, "expired"), (-YEAR, "the server's clock"):
        jump(seconds)
        with refused("unauthorized", saying):
            brief.get("/v1/whoami")
        assert lasting.get("/v1/whoami")["id"] == lasting.token_id
    jump(0)
    assert brief.get("/v1/whoami")["id"] == brief.token_id


@pytest.mark.slow
def test_retention_and_order_do_not_follow_a_jump(jump, start_server):
    server = start_server()
    first = record_one(server)
    jump(YEAR)
    server.admin.put("/v1/replay-retention", {"max_age_s": DAY})
    assert replays(server) == [first] and "the clock has jumped" in server.log.read_text()

    ahead = record_one(server)
    assert replays(server) == [ahead, first]
    server.stop(signal.SIGTERM)
    jump(0)
    server.start()
    last = record_one(server)
    assert replays(server) == [last, ahead, first]

    # The one that is dated a year ahead is no shelter for those behind it.
    def trimmed():
        server.admin.put("/v1/replay-retention", {"max_age_s": 1})
        return replays(server) == [ahead]
    wait_until(trimmed)


@pytest.mark.slow
def test_a_session_still_idles_out(jump, start_server):
    server = start_server()
    session = server.admin.create(idle_timeout_s=3).using(server.admin)
    jump(-YEAR)
    assert wait_until(lambda: session.describe()["end_reason"]) == "idle timeout"
