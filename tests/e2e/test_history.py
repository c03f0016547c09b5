"""Work that does not grow with a server's past. It is counted in bytes, and never timed."""

import concurrent.futures
import contextlib
import json
import os
import sqlite3
import subprocess

import pytest
from harness import past, processes
from harness.mcp import Http
from harness.server import ApiError, Client, wait_until


def spent(server, counter, action):
    before = processes.io(server.process.pid, counter)
    action()
    return processes.io(server.process.pid, counter) - before


def test_no_list_reads_the_past(start_server):
    server = start_server()
    past.add_sessions(server, 20_000)
    agent = server.admin.mint("agent", subject="newcomer")
    stranger = server.admin.mint("operator", project="elsewhere", subject="stranger")
    lists = [(route, query) for route, state in [("sessions", "running"), ("approvals", "pending")]
             for query in ({}, {"state": state}, {"state": "ended"}, {"state": "allowed"})]
    for client in server.admin, server.operator, agent, stranger:
        for route, query in [*lists, ("approvals", {"session": "none", "state": "allowed"})]:
            read = spent(server, "rchar", lambda: client.get(f"/v1/{route}", limit=5, **query))
            assert read < 200_000, (route, query)
    peer = Http(server.admin)
    server.stop()
    server.start()
    assert spent(server, "rchar", peer.tools) < 1_000_000
    assert spent(server, "rchar", lambda: server.admin.get("/v1/projects/default/quota")) < 200_000


def test_deleting_a_replay_rewrites_only_its_share_of_the_index(start_server):
    def cost(count):
        server = start_server()
        paths = past.add_replays(server, count, 20)
        assert len(server.auditor.items("/v1/replays", q="type*", limit=1000)) == count
        return spent(server, "wchar", lambda: server.admin.delete(paths[50]))

    assert cost(1300) < 1.5 * cost(130)


def test_a_create_that_fails_leaves_no_row(start_server):
    server = start_server()
    for _ in range(5):
        with pytest.raises(ApiError, match="unknown"):
            server.admin.create(image="unknown")
    wait_until(lambda: server.admin.items("/v1/sessions") == [])


def test_the_loop_never_waits_for_the_disk(start_server, tmp_path):
    server = start_server()
    path, = past.add_replays(server, 1)
    pid, trace = server.process.pid, tmp_path / "trace"
    with subprocess.Popen(["strace", "-f", "-e", "fsync,fdatasync", "-o", trace, "-p", str(pid)],
                          stderr=subprocess.PIPE) as tracer:
        tracer.stderr.readline()
        server.admin.delete(path)
        for number in range(5):
            server.admin.put(f"/v1/policies/p{number}", {})
        tracer.terminate()
    threads = [int(line.split()[0]) for line in trace.read_text().splitlines() if "sync(" in line]
    assert len(threads) >= 6 and pid not in threads


def test_images_that_take_long_hold_up_no_other_session(start_server):
    """A snapshot whose manifest is a pipe stands for a template that is being built."""
    server = start_server()
    session = server.admin.create()
    ids = [f"slow{number}" for number in range(5)]
    with contextlib.closing(sqlite3.connect(server.data / "deskbox.db")) as file, file:
        for id in ids:
            file.execute("INSERT INTO snapshots VALUES (?, 'default', 'admin', ?)",
                         (id, json.dumps({**session.info, "id": id, "session": session.id})))
            (server.data / "snapshots" / id).mkdir()
            os.mkfifo(server.data / "snapshots" / id / "manifest.json")
    with concurrent.futures.ThreadPoolExecutor(len(ids)) as pool:
        for id in ids:
            pool.submit(Client(server.url, server.admin.token).create, snapshot=id)
        try:
            wait_until(lambda: len(server.admin.items("/v1/sessions", state="starting")) == 5)
            server.admin.checked("DELETE", session.path, timeout=30)
            server.admin.checked("POST", "/v1/sessions", json={}, timeout=60)
        finally:
            for id in ids:
                # This wakes whoever waits at the pipe, and whoever comes later finds none.
                pipe = server.data / "snapshots" / id / "manifest.json"
                with pipe.open("r+b", buffering=0):
                    pipe.unlink()
