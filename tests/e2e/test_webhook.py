"""The webhook gets every event, in order, whatever happens to its receiver or to the server."""

import itertools
import signal
import time

import pytest
from harness.server import wait_until
from harness.sites import Response

TYPES = ("approval.requested", "approval.decided", "download.held")
# Each request is for a new site, so each is asked about, and is answered or expires.
ASKER = "for n in $(seq {}); do curl -s http://site$n.test/ >/dev/null & sleep {}; done; wait"
POLICY = {"egress": {"default": "ask"}, "approval_timeout_s": 1}


class Receiver:
    """It answers 503 while `is_down()`."""

    def __init__(self, sites):
        self.taken, self.refusals, self.is_down = [], [], lambda: False
        self.url = sites.add("hook.test", {"/": self.answer}).url()

    def answer(self, request):
        if self.is_down():
            self.refusals.append(time.monotonic())
            return Response(status=503)
        self.taken.append(request.json)

    def seqs(self):
        """Only the event that was under way at a kill may come twice."""
        return [seq for seq, _ in itertools.groupby(event["seq"] for event in self.taken)]


@pytest.fixture
def receiver(sites):
    return Receiver(sites)


@pytest.fixture
def hooked(start_server, receiver, tmp_path):
    (tmp_path / "key").write_text("key")
    return start_server("--webhook", receiver.url, "--webhook-key", tmp_path / "key")


def backlog(server):
    return float(server.admin.checked("GET", "/metrics").text.split(
        "\ndeskbox_webhook_backlog ")[1].split()[0])


def recorded(server, session):
    return [event["seq"] for event in server.events(session) if event["type"] in TYPES]


def test_events_wait_for_the_receiver_and_outlast_the_server(hooked, receiver, sites):
    receiver.is_down = lambda: True
    site = sites.add("files.test", {
        "/early": Response(b"#!/bin/sh\n", attachment="early.sh"),
        "/late": lambda request: wait_until(lambda: hooked.process.poll()) and Response(
            b"#!/bin/sh\n", attachment="late.sh")})
    session = hooked.admin.create()
    session.call("navigate", url=site.url("/early"))
    wait_until(lambda: len(receiver.refusals) >= 3)
    first, second, third = receiver.refusals[:3]
    assert second - first > 0.2 and third - second > 0.4 and backlog(hooked) == 1

    session.call("exec", argv=["xdg-open", site.url("/late")], background=True)
    site.wait_for("/late")
    hooked.stop(signal.SIGKILL)
    wait_until(lambda: len(list(hooked.data.glob("sessions/*/work/*.json"))) == 2)
    hooked.start()
    receiver.is_down = lambda: False
    wait_until(lambda: len(receiver.taken) == 2 and backlog(hooked) == 0)
    assert [(event["type"], event["session"], event["data"]["name"])
            for event in receiver.taken] == [("download.held", session.id, name)
                                             for name in ("early.sh", "late.sh")]
    assert receiver.taken[0].keys() == receiver.taken[1].keys()


@pytest.mark.slow
def test_a_thousand_events_cross_ten_kills_and_a_receiver_that_is_down_half_the_time(hooked,
                                                                                     receiver):
    receiver.is_down = lambda: time.monotonic() % 6 < 3
    session = hooked.admin.create(policy=POLICY)
    session.call("exec", command=ASKER.format(2000, 0.1), background=True)
    for kill in range(1, 11):
        wait_until(lambda: len(recorded(hooked, session)) >= 95 * kill)
        hooked.stop(signal.SIGKILL)
        hooked.start()
    wait_until(lambda: len(recorded(hooked, session)) >= 1000)
    hooked.admin.delete(session.path)
    expected = recorded(hooked, session)
    wait_until(lambda: receiver.seqs()[-1:] == expected[-1:], 120)
    assert receiver.seqs() == expected and receiver.refusals
    print(f"{len(expected)} events, {len(receiver.taken) - len(expected)} repeated, "
          f"{len(receiver.refusals)} refusals")
