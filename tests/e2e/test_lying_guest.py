"""A guest that lies ends its own session, with a reason and a sealed replay, and no other.

Each test stops the agent of a real container, and speaks on its end of the link instead.
"""

import contextlib
import ctypes
import json
import os
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import processes
from harness.link import CLOSE, CREDIT, DATA, FAIL, HEADER, HOLD, LAST, OPEN
from harness.server import refused, wait_until

PIDFD_GETFD = 438
AGENT_LINK_FD = 3
SCREEN = 3  # the stream after `hello`
SIZE, SCROLL, TILES, CURSOR, AREA = 1, 2, 3, 4, 6


def frame(kind, stream, payload=b""):
    return HEADER.pack(kind, stream, len(payload)) + payload


def screen(layout, *values):
    return frame(LAST, SCREEN, struct.pack(">" + layout, *values))


LIES = {
    "an unknown type": frame(99, SCREEN),
    "a length of 4 GiB": HEADER.pack(OPEN, 2, 0xffffffff),
    "a head that is not JSON": frame(OPEN, 2, b'{"op": '),
    "a stream out of order": frame(OPEN, 100000, b'{"op": "proxy"}'),
    "data on a stream that nobody opened": frame(DATA, 100001, b"x"),
    "credit without end": frame(CREDIT, SCREEN, b"\xff" * 4) * 4,
    "a hold that nobody asked for": frame(HOLD, 0),
    "a screen of 65,535 pixels a side": screen("BHH", SIZE, 65535, 65535),
    "a tile off the screen": screen("BHI", TILES, 60000, 1),
    "a scroll from off the screen": screen("Bh125s", SCROLL, 32000, b"\xff" * 125),
    "an area off the screen": screen("BHHHH", AREA, 1280, 800, 64, 64),
    "a cursor without its pixels": screen("BBBBB", CURSOR, 96, 96, 0, 0),
    "an end to the screen": frame(CLOSE, SCREEN, b"{}"),
}


@contextlib.contextmanager
def impersonating(server, session):
    agent = processes.named(server, session, "deskbox-guest")
    # Once it has answered this, it is between frames and owes the mirror nothing.
    session.call("wait", until="settled")
    os.kill(agent, signal.SIGSTOP)
    wait_until(lambda: processes.read(agent, "stat").rpartition(") ")[2][0] == "T")
    pidfd = os.pidfd_open(agent)
    link = ctypes.CDLL(None, use_errno=True).syscall(PIDFD_GETFD, pidfd, AGENT_LINK_FD, 0)
    os.close(pidfd)
    assert link >= 0, os.strerror(ctypes.get_errno())
    with socket.socket(fileno=link) as ours:
        ours.settimeout(60)
        yield ours


def reason_of_failure(server, session, neighbour, timeout=60):
    record = wait_until(lambda: (now := server.admin.get(session.path))["ended_at"] and now,
                        timeout)
    assert record["state"] == "failed"
    assert server.events(session)[-1]["data"]["reason"] == record["end_reason"]
    assert neighbour.run("echo fine") == "fine\n"
    return record["end_reason"]


@pytest.mark.parametrize("lie", LIES)
def test_a_lie(server, new_session, session, lie):
    liar = new_session(policy="offline")
    with impersonating(server, liar) as link:
        link.sendall(LIES[lie])
        reason = reason_of_failure(server, liar, session)
    assert reason.startswith("the guest stopped: ") and "no longer answers" not in reason


@pytest.mark.slow
def test_an_older_guest_is_not_left_to_ignore_a_field(server, new_session):
    session = new_session(policy={"sudo": True})
    folder = {"name": "a", "type": "folder", "items": [], "truncated": False}
    calls = [lambda: session.write("a", b"", user="root"),
             lambda: session.call("file_list", path="a", depth=2),
             lambda: session.call("watch_open", path="a")]
    with impersonating(server, session) as link, ThreadPoolExecutor() as threads:
        source = link.makefile("rb")
        for call in calls:
            running, op = threads.submit(call), ""
            while not op.startswith(("file", "watch")):
                kind, stream, size = HEADER.unpack(source.read(HEADER.size))
                payload = source.read(size)
                op = json.loads(payload)["op"] if kind == OPEN else ""
            old = op in ("file_list", "file_put")
            answer = folder if old else {"code": "unsupported", "message": "no such op"}
            link.sendall(frame(CLOSE if old else FAIL, stream, json.dumps(answer).encode()))
            with refused("unsupported", "too old"):
                running.result()


@pytest.mark.slow
def test_a_flood_of_streams_whose_refusals_it_never_reads(server, new_session, session):
    liar = new_session(policy="offline")
    head = json.dumps({"op": "nonsense"}).encode()
    with impersonating(server, liar) as link:
        with pytest.raises(ConnectionError):
            for first in range(2, 4_000_000, 2000):
                link.sendall(b"".join(frame(OPEN, number, head)
                                      for number in range(first, first + 2000, 2)))
        assert "out of order" not in reason_of_failure(server, liar, session)


@pytest.mark.slow
def test_silence_in_the_middle_of_a_frame(server, new_session, session):
    liar = new_session()
    with impersonating(server, liar) as link:
        link.sendall(HEADER.pack(DATA, SCREEN, 1000))
        assert "no longer answers" in reason_of_failure(server, liar, session, timeout=180)
