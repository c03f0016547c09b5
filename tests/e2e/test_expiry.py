"""A session's timed ends: what counts as use, and the warning before."""

from harness.server import wait_until


def test_a_background_command_is_use_and_the_end_is_announced(server, new_session):
    session = new_session()
    with session.control() as control:
        control.call("exec", command="sleep 5; touch finished", background=True)
        server.admin.post(f"{session.path}/extend", idle_timeout_s=2)
        assert control.event("session.expiring")["data"]["cause"] == "idle"
        wait_until(lambda: server.admin.get(session.path)["ended_at"])
    started, ended = (server.events(session, type)[0]["at_ms"]
                      for type in ("call", "session.ended"))
    assert ended - started > 5000
    assert server.admin.get(session.path)["end_reason"] == "idle timeout"


def test_the_agent_is_warned_and_an_extension_outlasts_the_idle_timeout(server, new_session):
    session = new_session(idle_timeout_s=60)
    with session.control() as control:
        ends = server.admin.post(f"{session.path}/extend", ttl_s=6)["expires_at"]
        assert control.event("session.expiring")["data"]["cause"] == "ttl"
        notice, = control.call("cursor")["notices"]
    assert notice["type"] == "session.expiring" and ends in notice["message"]
    assert session.describe()["expiring"]["cause"] == "ttl"
    assert server.admin.post(f"{session.path}/extend", ttl_s=36000)["idle_timeout_s"] == 36000
    wait_until(lambda: session.describe()["expiring"] is None)
