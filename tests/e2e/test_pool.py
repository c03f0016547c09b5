"""The warm pool, the queue of starts, draining, and what a killed server leaves behind."""

import concurrent.futures
import signal

from harness import processes
from harness.server import refused, wait_until


def folders(server):
    return {path.name for path in (server.data / "sessions").glob("*")}


def spare(server, besides=()):
    """Waits for the pool's one desktop, and gives its id."""
    wait_until(lambda: server.admin.get("/v1/info")["pool"]["ready"] == 1)
    [name] = folders(server) - {session.id for session in besides}
    return name


def test_a_pooled_desktop_becomes_the_session_that_was_asked_for(start_server, sites):
    server = start_server("--pool", 1)
    site = sites.add("pool.test", {"/": "<title>Claimed</title>"})
    waiting = spare(server)
    assert server.admin.items("/v1/sessions") == server.admin.items("/v1/replays") == []
    with refused("not_found"):
        server.admin.get(f"/v1/sessions/{waiting}")

    first = server.admin.create(url=site.url(), width=1024, height=768, labels={"run": "1"},
                                policy={"egress": {"default": "allow"}, "sudo": True})
    assert first.id == waiting
    assert first.call("page")["title"] == "Claimed"
    assert first.screenshot().size == (1024, 768)
    assert first.run("sudo id -u; hostname").split() == ["0", first.id]
    assert server.events(first)[0]["type"] == "session.started"

    waiting = spare(server, [first])
    other_size = server.admin.create(size="small")
    assert other_size.id != waiting
    second = server.admin.create(policy="offline")
    assert second.id == waiting
    assert second.screenshot().getcolors(100) is None
    assert second.call("exec", command="sudo -n true")["exit_code"] != 0
    assert second.call("navigate", url=site.url())["title"] != "Claimed"
    assert server.events(second, "egress.denied")


def test_draining_empties_the_pool_and_a_crash_leaves_no_orphans(start_server):
    server = start_server("--pool", 1)
    spare(server)
    session = server.admin.create()
    with refused("forbidden", "first admin"):
        server.admin.mint("admin").put("/v1/drain", None)
    assert server.admin.put("/v1/drain", None) == {"draining": True, "sessions": 1, "sleeping": 0}
    with refused("at_capacity", "draining"):
        server.admin.create()
    wait_until(lambda: folders(server) == {session.id})
    assert session.run("echo still here") == "still here\n"

    server.admin.delete("/v1/drain")
    orphan = spare(server, [session])
    pids = [pid for pid in processes.descendants(server.process.pid)
            if orphan in processes.read(pid, "cmdline")]
    (server.data / "sessions" / "left-over").mkdir()
    server.stop(signal.SIGKILL)
    server.start()
    wait_until(lambda: not folders(server) & {orphan, "left-over"})
    assert pids and not any(map(processes.alive, pids))
    assert session.run("echo adopted") == "adopted\n"


def test_starts_wait_their_turn_in_a_bounded_queue(start_server):
    server = start_server("--max-starting", 1, "--max-queued", 1)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        creates = [threads.submit(server.admin.mint("agent").create) for _ in range(2)]
        wait_until(lambda: len(server.admin.items("/v1/sessions")) == 2)
        assert len(folders(server)) == 1
        with refused("at_capacity", "--max-queued"):
            server.admin.create()
    assert [create.result().run("echo up") for create in creates] == ["up\n"] * 2
