"""Gives a server a past that would take days to live through."""

import contextlib
import os
import sqlite3
import subprocess

from .server import BUILD


@contextlib.contextmanager
def stopped(server):
    """Gives its folder of replays, to change."""
    server.stop()
    folder = server.data / "replays"
    yield folder
    for file in folder.iterdir():
        os.chown(file, folder.stat().st_uid, folder.stat().st_gid)
    server.start()


def add_replays(server, count, events=4):
    """Sealed replays named events-0 and so on, with no need for a guest. Returns their paths."""
    with stopped(server) as folder:
        subprocess.run([BUILD / "bench/replay_maker", "events", folder, str(count), str(events)],
                       check=True)
    server.admin.get("/v1/replays")
    return [f"/v1/replays/events-{number}" for number in range(count)]


def add_sessions(server, count):
    """Copies of one real ended session, each with a decided approval."""
    session = server.admin.create(policy={"confirm": ["exec"]})
    with session.control() as control:
        call = control.send("exec", command="true")
        server.decide(*server.pending(session), "allow")
        control.result(call)
    server.admin.delete(session.path)
    copies = f"WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) INSERT INTO"
    with stopped(server), contextlib.closing(sqlite3.connect(server.data / "deskbox.db")) as file:
        file.executescript(f"""
            {copies} sessions SELECT id || i, project, subject, state,
                json_set(document, '$.id', id || i) FROM n, sessions WHERE id = '{session.id}';
            {copies} approvals SELECT id || i, project, subject, session || i, state, document
                FROM n, approvals WHERE session = '{session.id}';""")
