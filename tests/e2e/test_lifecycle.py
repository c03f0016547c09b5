"""How sessions end, and what is left when they or the server do."""

import os
import signal

import pytest
from harness import processes
from harness.server import close_reason, refused, wait_until


def ended(server, session):
    def over():
        record = server.admin.get(session.path)
        return record["state"] in ("ended", "failed") and record
    return wait_until(over)


def assert_nothing_left(server, session, pids):
    assert len(pids) >= 4
    wait_until(lambda: not any(map(processes.alive, pids)))
    assert not (server.data / "sessions" / session.id).exists()
    assert session.id not in processes.read(server.process.pid, "mountinfo")


def all_of(server, session):
    supervisor = processes.supervisor(server, session)
    return [supervisor, *processes.descendants(supervisor)]


def test_a_delete_leaves_only_the_replay(server, new_session):
    session = new_session()
    session.call("exec", command="setsid sleep 600 & echo data > file")
    pids = all_of(server, session)
    with session.control() as control:
        waiting = control.send("wait", ms=300000)
        control.event("call", method="wait")
        record = session.client.delete(session.path)
        assert not any(map(processes.alive, pids))
        with refused("wrong_state", "deleted"):
            control.result(waiting)
        control.event("session.ended")
        assert close_reason(control.socket)[0] == 4409

    assert (record["state"], record["end_reason"]) == ("ended", "deleted")
    assert_nothing_left(server, session, pids)
    assert {path.parent.name for path in server.data.rglob(f"*{session.id}*")} == {"replays"}
    assert server.admin.delete(session.path) == record
    with refused("wrong_state", "deleted"):
        session.using(server.admin).call("screenshot")
    with refused("unauthorized"):
        session.describe()


def test_deleting_a_replay_forgets_its_session(server):
    session = server.admin.create(labels={"customer": "someone"})
    server.admin.delete(session.path)
    wait_until(lambda: server.admin.request("DELETE", f"/v1/replays/{session.id}").ok)
    with refused("not_found"):
        server.admin.get(session.path)


@pytest.mark.parametrize("isolation, victim, reason", [
    ("container", "deskbox-guest", "the guest stopped"),
    ("emulated", "qemu", "the guest stopped"),
    ("container", "deskbox-worker", "its worker died"),
    ("container", None, "its supervisor process died"),
])
def test_a_death_in_the_middle_of_a_call(request, new_session, isolation, victim, reason):
    server = request.getfixturevalue("vm_server" if isolation == "emulated" else "server")
    session = new_session(isolation=isolation)
    pids = all_of(server, session)
    with session.control() as control:
        call = control.send("exec", command="echo begun; sleep 600", stream=True)
        while not control.output:
            control.read()
        os.kill(processes.named(server, session, victim) if victim else pids[0], signal.SIGKILL)
        if "guest" in reason:
            with refused("guest_failed") as caught:
                control.result(call)
            assert caught[0].error["performed"] == "unknown"
        assert close_reason(control.socket)[0] == 4502

    record = ended(server, session)
    assert record["state"] == "failed" and reason in record["end_reason"]
    assert_nothing_left(server, session, pids)
    assert "sleep 600" in server.events(session, "call")[-1]["data"]["params"]["command"]


def test_time_limits(server, new_session):
    assert "time to live" in ended(server, new_session(ttl_s=1))["end_reason"]

    session = new_session(idle_timeout_s=3)
    session.call("wait", ms=4000)
    assert session.describe()["state"] == "running"
    assert ended(server, session)["end_reason"] == "idle timeout"


def test_sessions_outlive_the_server_and_its_limit_holds(start_server):
    server = start_server("--max-sessions", 1)
    session = server.admin.create(policy={"confirm": ["type"]})
    session.run("echo kept > file")
    refusal = server.admin.request("POST", "/v1/sessions")
    assert refusal.status_code == 503 and refusal.headers["Retry-After"]

    for how in (signal.SIGTERM, signal.SIGKILL):
        with session.control() as control:
            control.send("type", text="never", idempotency_key=how.name)
            [approval] = server.pending(session)
            server.stop(how)
        server.start()
        assert session.run("cat file") == "kept\n"
        assert server.admin.get(f"/v1/approvals/{approval['id']}")["state"] == "cancelled"
    assert [event["data"]["error"]["code"] for event in server.events(session, "result")
            if event["data"]["method"] == "type"] == ["policy_denied"] * 2

    server.stop()
    server.start()
    assert server.admin.get(session.path)["end_reason"] == "the server stopped"
    assert not any((server.data / "sessions").iterdir())
