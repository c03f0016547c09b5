"""SIGKILL, for one of a server's own processes, at a seeded moment while clients work.

KILL_ROUNDS sets the number of rounds of the long form, and KILL_SEED its first seed.
"""

import concurrent.futures
import contextlib
import itertools
import os
import random
import signal
import threading
import time

import pytest
import requests
from harness import processes
from harness.server import ApiError, Client, Session, wait_until
from harness.sites import Response

NAMES = {"worker": "deskbox-worker", "agent": "deskbox-guest", "Xvfb": "Xvfb",
         "Chromium": "chromium", "QEMU": "qemu"}
VICTIMS = ["server", "supervisor", "worker", "agent", "Xvfb", "Chromium"]
# How long each goes on, in seconds, for a kill to fall into.
MOMENTS = {"start": 1.0, "calls": 0.5, "download": 0.7, "pause": 0.5, "delete": 0.05}
ROUNDS, SEED = int(os.environ.get("KILL_ROUNDS", 30)), int(os.environ.get("KILL_SEED", 0))
CUT_OFF = ApiError, requests.ConnectionError, requests.exceptions.ChunkedEncodingError


class Customer:
    """A client that repeats a step until it is stopped or cut off, and notes what was
    acknowledged."""

    def __init__(self, server, session, site):
        self.session = session and session.using(Client(server.url, server.admin.token))
        self.admin = Client(server.url, server.admin.token)
        self.site, self.stopping = site, threading.Event()
        self.marks, self.downloads, self.deleted = [], [], False

    def work(self, step, **fields):
        with contextlib.suppress(*CUT_OFF):
            while getattr(self, step)(**fields) and not self.stopping.is_set():
                pass

    def start(self, **fields):
        self.session = self.admin.create(**fields).using(self.admin)

    def calls(self):
        mark = os.urandom(8).hex()
        self.session.run(f"echo {mark} >> /tmp/marks")
        self.marks.append(mark)
        self.session.call("click", x=600, y=500)
        return self.session.call("screenshot", max_edge=200)

    def download(self):
        self.session.call("navigate", url=self.site.url("/file"), timeout_ms=5000)
        result = self.session.call("wait", until="download", timeout_ms=3000)
        self.downloads.append(result["download"]["id"])
        return True

    def pause(self):
        self.session.call("pause")
        self.session.call("resume")
        return self.calls()

    def delete(self):
        self.deleted = self.admin.delete(self.session.path)["state"] == "ended"


class Arena:
    """A server with a bystander's session, which no round may harm."""

    def __init__(self, server, sites):
        self.server = server
        self.site = sites.add("files.test", {
            "/": "<title>Alive</title>", "/file": Response(bytes(4 << 20), attachment="big.bin")})
        self.bystander = server.admin.create()
        self.bystander.run("touch /tmp/marks")
        self.marks = []
        self.spared = processes.supervisor(server, self.bystander)
        self.others = processes.started_here() - {
            server.process.pid, *processes.descendants(server.process.pid)}
        self.mounts = self.count_mounts()

    def count_mounts(self):
        return [len(processes.read(pid, "mountinfo").splitlines())
                for pid in (os.getpid(), self.server.process.pid)]

    def find(self, victim):
        """The server, or a process of its one other session, or None if there is none now."""
        if victim == "server":
            return self.server.process.pid
        for supervisor in set(processes.children(self.server.process.pid)) - {self.spared}:
            if "supervisor" in processes.read(supervisor, "cmdline"):
                return supervisor if victim == "supervisor" else next(
                    (pid for pid in processes.descendants(supervisor)
                     if processes.read(pid, "comm").startswith(NAMES[victim])), None)

    def play(self, victim, moment, seed, isolation="container"):
        """Says whether the victim was still there to be killed."""
        server, fields = self.server, {"isolation": isolation, "labels": {"round": str(seed)}}
        session = None if moment == "start" else server.admin.create(**fields)
        client = Customer(server, session, self.site)
        neighbour = Customer(server, self.bystander, self.site)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            target = session and wait_until(lambda: self.find(victim))
            working = pool.submit(client.work, moment, **({} if session else fields))
            watching = pool.submit(neighbour.work, "calls")
            try:
                time.sleep(random.Random(seed).uniform(0, MOMENTS[moment]))
                target = target or wait_until(lambda: self.find(victim))
                doomed = {pid for supervisor in processes.children(server.process.pid)
                          if supervisor != self.spared for pid in processes.descendants(supervisor)}
                hit = processes.alive(target)
                with contextlib.suppress(ProcessLookupError):
                    os.kill(target, signal.SIGKILL)
                client.stopping.set()
                working.result()
                assert victim == "server" or not watching.done(), "the bystander's call failed"
            finally:
                client.stopping.set()
                neighbour.stopping.set()
        if victim == "server":
            server.stop(signal.SIGKILL)
            server.start()
        for record in server.admin.items("/v1/sessions"):
            if record["labels"] == fields["labels"]:
                self.check_session(Session(record, server.admin), client, victim)
        self.check_the_rest(neighbour.marks, doomed)
        return hit

    def check_session(self, session, client, victim):
        admin = self.server.admin

        def works_or_has_ended():
            record = session.describe()
            if record["state"] in ("ended", "failed"):
                return record
            with contextlib.suppress(ApiError):
                session.call("resume")
                if session.call("navigate", url=self.site.url())["title"] == "Alive":
                    marks = session.run("touch /tmp/marks; cat /tmp/marks").split()
                    assert marks[:len(client.marks)] == client.marks
                    session.call("screenshot")
                    return record

        record = wait_until(works_or_has_ended)
        assert record["state"] in ("running", "paused") or record["end_reason"]
        if client.deleted:
            assert record["end_reason"] == "deleted"
        elif client.marks and victim in ("server", "Chromium"):
            assert not record["end_reason"]
        admin.delete(session.path)

        replay = f"/v1/replays/{session.id}"
        if not client.session and admin.request("GET", replay).status_code == 404:
            return  # it never began
        wait_until(lambda: admin.get(replay)["state"] != "recording")
        assert admin.get(f"{replay}/verify")["verdict"] in ("intact", "recovered")
        self.check_replay(session, client.marks, client.downloads)

    def check_replay(self, session, marks, downloads=()):
        events = self.server.events(session)
        answered = {event["data"]["call"] for event in events if event["type"] == "result"}
        commands = str([event["data"] for event in events if event["seq"] in answered])
        held = str([event["data"] for event in events if event["type"] == "download.held"])
        assert [mark for mark in marks if mark not in commands] == []
        assert [download for download in downloads if download not in held] == []

    def check_the_rest(self, marks, doomed):
        server = self.server
        self.marks += marks
        assert set(self.marks) <= set(self.bystander.run("cat /tmp/marks").split())

        def left_over():
            found = (processes.started_here() | doomed) - {server.process.pid}
            for root in self.spared, *self.others:
                found -= {root, *processes.descendants(root)}
            return {pid: processes.read(pid, "cmdline") for pid in found if processes.alive(pid)}
        try:
            wait_until(lambda: not left_over(), 20)
        except AssertionError:
            pytest.fail(f"left over: {left_over()}")
        wait_until(lambda: os.listdir(server.data / "sessions") == [self.bystander.id])
        assert self.count_mounts() == self.mounts

    def close(self):
        self.server.admin.delete(self.bystander.path)
        self.check_replay(self.bystander, self.marks)
        verdict = self.server.admin.get(f"/v1/replays/{self.bystander.id}/verify")["verdict"]
        assert verdict == "intact"


def play(server, sites, rounds):
    arena = Arena(server, sites)
    hits = 0
    for round in rounds:
        print("victim, moment and seed:", *round)
        hits += arena.play(*round)
    arena.close()
    print(f"{hits} kills in {len(rounds)} rounds")
    assert hits


def test_a_few_kills(start_server, sites):
    play(start_server(), sites, [("server", "calls", 1), ("worker", "download", 2),
                                 ("Xvfb", "start", 3)])


@pytest.mark.slow
@pytest.mark.timeout(600 + 30 * ROUNDS)
def test_many_kills(start_server, sites):
    pairs = list(itertools.product(MOMENTS, VICTIMS))
    play(start_server(), sites, [(*pairs[seed % len(pairs)][::-1], seed)
                                 for seed in range(SEED, SEED + ROUNDS)])


@pytest.mark.slow
def test_kills_around_a_vm(start_server, sites):
    rounds = [("QEMU", moment) for moment in MOMENTS]
    rounds += [("supervisor", "start"), ("supervisor", "pause")]
    play(start_server("--isolation", "container,emulated"), sites,
         [(*round, seed, "emulated") for seed, round in enumerate(rounds, SEED)])
