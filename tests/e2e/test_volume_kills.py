"""A volume survives SIGKILL of any process that takes part in its save, at any point of that.

KILL_SEED sets the first seed.
"""

import concurrent.futures
import contextlib
import itertools
import os
import random
import signal

import pytest
import requests
from harness import processes
from harness.server import ApiError, Client, wait_until
from harness.volumes import make

SEED = int(os.environ.get("KILL_SEED", 0))
ROUNDS = 20
VICTIMS = {"server": None, "supervisor": None, "worker": "deskbox-worker", "agent": "deskbox-guest"}
FILES, FILE_MIB = 12, 4
# Each file has its generation's number on every line, so that a mixture of two saves would show.
WRITE = "for n in $(seq {files}); do yes {generation:07} | head -c {mib}M > /data/$n; done"
CHECK = "cd /data; cat * | uniq -c"


def size_of(path):
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_size
    return -1


def generation_in(session):
    [count, generation] = map(int, session.run(CHECK).split())
    assert count == FILES * (FILE_MIB << 20) // 8
    return generation


def kill_during_save(server, session, victim, at_end, share):
    """Kills once that share of the archive is written; or at 1, as the server stores it. Returns
    whether the save was acknowledged, and whether the kill came before that answer."""
    supervisor = wait_until(lambda: [pid for pid in processes.children(server.process.pid)
                                     if session.id in processes.read(pid, "cmdline")])[0]
    pid = {"server": server.process.pid, "supervisor": supervisor}.get(victim) or processes.named(
        server, session, VICTIMS[victim])
    name = "volume-work" + (".last" if at_end else "")
    partial = server.data / "sessions" / session.id / "work" / f"{name}.partial"
    whole, draft = partial.with_name(name), server.data / "volumes/default/work.new"
    client = Client(server.url, server.admin.token)

    def save():
        with contextlib.suppress(ApiError, requests.ConnectionError):
            if at_end:
                return client.delete(session.path)["volumes"][0]["save"]["saved"]
            return bool(client.post(f"{session.path}/save_volumes"))
        return False

    def is_time():
        if share < 1:
            return size_of(partial) >= share * FILES * (FILE_MIB << 20) or whole.exists()
        # At a session's end, only the server is left by the time that the file is stored.
        return draft.exists() or (victim != "server" and whole.exists())

    with concurrent.futures.ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        handle = os.pidfd_open(pid)
        stack.callback(os.close, handle)
        saving = pool.submit(save)
        while not (is_time() or saving.done()):
            os.sched_yield()
        in_time = not saving.done()
        try:
            signal.pidfd_send_signal(handle, signal.SIGKILL)
        except ProcessLookupError:
            in_time = False
        acknowledged = saving.result()
    if victim == "server":
        server.stop(signal.SIGKILL)
        server.start()
    return acknowledged, in_time


@pytest.mark.slow
def test_a_volume_survives_kills_during_its_save(start_server):
    server = start_server()
    make(server.admin, "work")
    first = server.admin.create(volumes="work:/data")
    first.run(WRITE.format(files=FILES, mib=FILE_MIB, generation=0))
    server.admin.delete(first.path)
    cases = itertools.cycle(itertools.product((True, False), VICTIMS))
    possible, kills, outcomes = {0}, 0, set()

    for generation in range(1, 2 * ROUNDS):
        session = server.admin.create(volumes="work:/data")
        stored = generation_in(session)
        assert stored in possible
        outcomes.add(stored == generation - 1 if generation > 1 else None)
        if kills == ROUNDS:
            break
        at_end, victim = next(cases)
        # The second time round, each case waits until the file is whole.
        share = 1 if 8 < generation <= 16 else random.Random(SEED + generation).random()
        session.run(WRITE.format(files=FILES, mib=FILE_MIB, generation=generation))
        acknowledged, in_time = kill_during_save(server, session, victim, at_end, share)
        kills += in_time
        [mount] = server.admin.delete(session.path)["volumes"]
        print(generation, victim, at_end, f"{share:.2f}", in_time, acknowledged, mount["save"])

        volume = server.admin.get("/v1/volumes/work")
        assert (volume["failure"] is None) == mount["save"]["saved"]
        if acknowledged or mount["save"]["saved"]:
            possible = {generation}
        else:
            # A save on demand may have been stored, and its answer lost. The volume says which.
            possible = {generation if volume["saved_by"] == session.id else stored}
            assert mount["save"]["error"] and (not at_end or possible == {stored})
        assert [path.name for path in (server.data / "volumes/default").iterdir()] == ["work"]
    assert kills == ROUNDS and outcomes >= {True, False}
