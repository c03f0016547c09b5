"""Every limit that /v1/info publishes: at it things work, and past it a refusal names it.

A test that takes `desk` runs twice, at the default and at a value that --limit has set, and under a
cap on memory. What holds a limit's last place never lets go, and a body that is too long is never
sent, so a refusal that waited for either would run into the cap on time.
"""

import base64
import contextlib
import datetime
import http.client
import json
import os
import random
import re
import signal
import threading

import pytest
from harness import mcp, rfb
from harness.capped import (GIB, KIB, MIB, connect, limit_flags, limited, memory_cap,
                            request_head)
from harness.cdp import Cdp
from harness.pages import MIDDLE, delayed, open_page
from harness.probe import Page
from harness.server import ROOT, ApiError, close_reason, refused, wait_until
from harness.sites import Response

pytestmark = pytest.mark.timeout(300, func_only=True)

DEFAULTS = {
    "sessions": 64, "sessions_starting": 4, "sessions_queued": 64, "free_disk_percent": 5,
    "snapshots": 32, "call_bytes": MIB, "list_items": 1000, "list_default_items": 100,
    "socket_ping_s": 20, "socket_dead_s": 60, "idle_connections": 1024, "token_connections": 1024,
    "token_buffer_bytes": 256 * MIB, "session_ttl_s": 86400, "session_default_ttl_s": 3600,
    "session_default_idle_s": 900, "session_disk_bytes": 10 * GIB, "screen_width": 3840,
    "screen_height": 2160, "fork": 32, "calls_in_flight": 64, "batch_calls": 100,
    "type_characters": 10000, "scroll_notches": 100, "settle_ms": 30000, "exec_default_ms": 30000,
    "exec_output_bytes": MIB, "execs": 16, "file_bytes": 2 * GIB, "quarantine_bytes": 5 * GIB,
    "replay_bytes": 5 * GIB, "cdp_message_bytes": 100 * MIB, "profile_bytes": 256 * MIB,
    "viewers": 16, "cdp_clients": 8, "control_sockets": 32, "egress_connections": 256,
    "pending_approvals": 32, "kept_download_s": 30 * 86400, "kept_downloads_bytes": 20 * GIB,
    "session_sleep_s": 30 * 86400,
    "volume_bytes": 10 * GIB,
}
SET = {
    "call_bytes": 64 * KIB, "list_items": 7, "list_default_items": 3, "session_ttl_s": 5000,
    "session_default_ttl_s": 4000, "session_default_idle_s": 3000, "session_disk_bytes": 512 * MIB,
    "screen_width": 1024, "screen_height": 700, "fork": 2, "calls_in_flight": 6, "batch_calls": 5,
    "type_characters": 20, "scroll_notches": 3, "settle_ms": 3000, "exec_default_ms": 1000,
    "exec_output_bytes": 1000, "execs": 2, "file_bytes": MIB, "quarantine_bytes": MIB + 100,
    "cdp_message_bytes": 8 * KIB, "profile_bytes": 4 * MIB, "viewers": 17, "cdp_clients": 2,
    "control_sockets": 3, "egress_connections": 8, "pending_approvals": 2,
    "volume_bytes": 4 * MIB,
}
POLICY = {"confirm": ["process"], "egress": {"rules": [
    {"action": "allow", "host": "files.test", "inspect": True},
    {"action": "allow", "host": "probe.test"}, {"action": "allow", "host": "settle.test"}]}}
PATIENT = {"timeout_ms": 600000}

# The test of each limit. @covers adds those of this file.
COVERED = {
    "sessions": "test_lifecycle.py::test_sessions_outlive_the_server_and_its_limit_holds",
    "sessions_starting": "test_pool.py::test_starts_wait_their_turn_in_a_bounded_queue",
    "sessions_queued": "test_pool.py::test_starts_wait_their_turn_in_a_bounded_queue",
    "session_sleep_s": "test_sleep.py::test_a_sleep_has_a_limit_and_its_end_saves_the_profile",
    "socket_ping_s": "test_slow_clients.py::test_a_quiet_client_that_answers_pings_stays",
    "socket_dead_s": "test_slow_clients.py::test_dead_peers_let_go_of_what_they_held",
    "idle_connections": "test_slow_clients.py::test_the_oldest_idle_connections_give_way",
    "token_connections": "test_slow_clients.py::test_a_token_has_its_share_of_connections",
    "token_buffer_bytes": "test_slow_clients.py::test_a_token_has_its_share_of_memory",
    **dict.fromkeys(["kept_download_s", "kept_downloads_bytes"],
                    "test_quarantine.py::test_the_limits_remove_the_oldest_and_say_so"),
}


def covers(*names):
    def note(test):
        COVERED.update(dict.fromkeys(names, f"test_limits.py::{test.__name__}"))
        return test
    return note


def only(*kinds):
    return pytest.mark.parametrize("desk", kinds, indirect=True)


SLOW_AT_THE_DEFAULT = only(pytest.param("default", marks=pytest.mark.slow), "set")


@contextlib.contextmanager
def with_session(folders, authority, **limits):
    with limited(folders, authority, **limits) as server:
        session = server.admin.create(policy=POLICY)
        session.server, session.limits = server, server.limits
        yield session


@pytest.fixture(scope="module")
def default_desk(tmp_path_factory, site_authority):
    with with_session(tmp_path_factory, site_authority) as session:
        yield session


@pytest.fixture(scope="module")
def set_desk(tmp_path_factory, site_authority):
    with with_session(tmp_path_factory, site_authority, **SET) as session:
        yield session


@pytest.fixture(params=["default", "set"])
def desk(request, record_property):
    """A session, with its `server` and its `limits`."""
    session = request.getfixturevalue(f"{request.param}_desk")
    with memory_cap(session.server, 64 * MIB) as growth:
        yield session
    record_property("growth", growth)


def past(code, name):
    return refused(code, f"(limit {name})")


def assert_closed_past(socket, code, name):
    status, reason = close_reason(socket)
    assert status == code and f"(limit {name})" in reason, reason


def declare(server, verb, path, length):
    """Sends the head of a request and none of its body, and raises its refusal."""
    with connect(server) as connection:
        connection.sendall(request_head(server.admin, verb, path, length))
        with contextlib.closing(http.client.HTTPResponse(connection)) as response:
            response.begin()
            error = json.load(response)["error"]
    raise ApiError(error.get("data", error))


def test_every_published_limit_has_its_default_and_its_test(default_desk):
    assert default_desk.limits == DEFAULTS
    assert COVERED.keys() == DEFAULTS.keys()
    for file, test in (place.split("::") for place in COVERED.values()):
        assert f"\ndef {test}(" in (ROOT / "tests/e2e" / file).read_text()
    listed = default_desk.server.command("help", "limits", check=True).stdout
    assert re.findall(r"^  (\w+)", listed, re.MULTILINE) == list(default_desk.limits)


@covers("call_bytes")
def test_json(desk):
    most = desk.limits["call_bytes"]
    desk.client.checked("POST", f"{desk.path}/move", data='{"x": 5, "y": 6}'.rjust(most))
    assert desk.call("cursor") == {"x": 5, "y": 6}
    for path in (f"{desk.path}/move", "/v1/tokens", "/mcp"):
        for length in (most + 1, 2**62):
            with past("too_large", "call_bytes"):
                declare(desk.server, "POST", path, length)
    with past("too_large", "call_bytes"):
        desk.client.checked("POST", f"{desk.path}/move", data=bytes(128 * MIB))

    with desk.control() as control:
        control.socket.send('{"id": 0, "method": "cursor"}'.rjust(most))
        assert control.result(0) == {"x": 5, "y": 6}
        control.socket.send(" " * (most + 1))
        assert_closed_past(control.socket, 4413, "call_bytes")


@covers("calls_in_flight")
def test_calls_in_flight(desk):
    with desk.control() as control:
        for _ in range(desk.limits["calls_in_flight"] - 1):
            control.send("wait", ms=300000)
        assert "x" in control.call("cursor")
        control.send("wait", ms=300000)
        with past("rate_limited", "calls_in_flight"):
            control.call("cursor")
        assert "x" in desk.using(desk.server.operator).call("cursor")
    wait_until(lambda: desk.client.request("POST", f"{desk.path}/cursor").ok)


@covers("batch_calls")
def test_batch(desk):
    most = desk.limits["batch_calls"]
    moves = [{"method": "move", "params": {"x": x, "y": 7}} for x in (most, 1)]
    calls = [{"method": "cursor"}] * (most - 1) + moves
    assert len(desk.call("batch", calls=calls[:most])["results"]) == most
    with past("too_large", "batch_calls"):
        desk.call("batch", calls=calls)
    look = {"type": "tool_use", "id": "1", "name": "computer",
            "input": {"action": "cursor_position"}}
    assert len(desk.call("anthropic", calls=[look] * most)["results"]) == most
    with past("too_large", "batch_calls"):
        desk.call("anthropic", calls=[look] * (most + 1))
    assert desk.call("cursor") == {"x": most, "y": 7}


@covers("type_characters")
@SLOW_AT_THE_DEFAULT
def test_typing(desk, sites):
    text = "é" + "a" * (desk.limits["type_characters"] - 1)
    with Page(desk, sites) as page:
        page.call("click", **page.at("area"))
        with past("too_large", "type_characters"):
            page.call("type", text=text + "b")
        page.call("type", text=text)
        page.expect("area.value", text)


@covers("scroll_notches")
@SLOW_AT_THE_DEFAULT
def test_scrolling(desk, sites):
    most = desk.limits["scroll_notches"]
    with Page(desk, sites) as page:
        page.evaluate("var turned = [0, 0]; addEventListener('wheel', event => {"
                      "turned[0] += event.deltaX; turned[1] += event.deltaY})")
        for notches in ({"dy": most + 1}, {"dy": -most - 1}, {"dx": most + 1}):
            with past("bad_request", "scroll_notches"):
                page.call("scroll", **page.at("pad"), **notches)
        page.call("scroll", **page.at("pad"), dy=most)
        page.expect("turned", [0, 120 * most])


@covers("settle_ms")
@pytest.mark.slow
@pytest.mark.parametrize("desk, settles", [("default", True), ("set", False)], indirect=["desk"])
def test_settling(desk, sites, settles):
    """Sixteen requests in a row take 8 s, and each is progress."""
    site = open_page(desk, sites, """<script>onclick = async () => {
        for (const name of "abcdefghijklmnop") await fetch("/slow?" + name) }</script>""",
                     **{"/slow": delayed("", 0.5)})
    assert desk.call("click", **MIDDLE, observe=True)["settled"] == settles
    made = sum(request.path.startswith("/slow") for request in site.requests)
    assert made == 16 if settles else 0 < made < 16
    desk.call("navigate", url="about:blank")


@covers("exec_default_ms")
@SLOW_AT_THE_DEFAULT
def test_a_commands_time(desk):
    seconds = desk.limits["exec_default_ms"] // 1000
    result = desk.call("exec", command=f"sleep {seconds * 0.8 - 0.8}; echo in; sleep 15; echo out")
    assert (result["timed_out"], result["stdout"]) == (True, "in\n")


@covers("exec_output_bytes")
def test_a_commands_output(desk):
    most = desk.limits["exec_output_bytes"]
    for out, err in ((most, most), (most + 1, 4), (4, most + 1), (96 * MIB, 4)):
        result = desk.call("exec", command=f"yes | head -c {out}; yes | head -c {err} >&2",
                           **PATIENT)
        assert (result["stdout"], result["stderr"], result["truncated"]) == (
            "y\n" * (min(out, most) // 2), "y\n" * (min(err, most) // 2), max(out, err) > most)


@covers("execs")
def test_commands_and_terminals_at_once(desk):
    most = desk.limits["execs"]
    with desk.control() as control:
        calls = [control.send("exec", command="echo up; sleep 600", stream=True, **PATIENT)
                 for _ in range(most)]
        while len(control.output) < most:
            control.read()
        with past("rate_limited", "execs"):
            control.call("exec", command="true")
        for call in calls:
            control.call("cancel", id=call)
        assert control.call("exec", command="echo room", **PATIENT)["stdout"] == "room\n"

    with contextlib.ExitStack() as stack:
        for _ in range(most):
            terminal = desk.client.socket(f"{desk.path}/pty")
            stack.callback(terminal.close)
            assert terminal.recv()
        assert_closed_past(desk.server.admin.socket(f"{desk.path}/pty"), 4429, "execs")


@covers("file_bytes")
def test_files_that_are_too_long(desk):
    most = desk.limits["file_bytes"]
    for length in (most + 1, 2**62):
        with past("too_large", "file_bytes"):
            declare(desk.server, "PUT", f"{desk.path}/files?path=long", length)
    desk.run(f"test ! -e long && truncate -s {most + 1} long", **PATIENT)
    with past("too_large", "file_bytes"):
        desk.read("long")


@SLOW_AT_THE_DEFAULT
def test_the_longest_file(desk):
    most = desk.limits["file_bytes"]
    desk.run(f"truncate -s {most} longest", **PATIENT)
    response = desk.client.checked("GET", f"{desk.path}/files?path=longest", stream=True)
    assert sum(map(len, response.iter_content(MIB))) == most


@covers("quarantine_bytes")
@only("set")
def test_uploads_and_downloads(desk, sites):
    data = random.Random(1).randbytes(desk.limits["file_bytes"])
    desk.write("whole", data)
    assert desk.read("whole") == data

    site = sites.add("files.test", {"/": lambda request: Response(
        (data + b"!")[:int(request.query["size"])], attachment="file.bin")})

    def download(size):
        with desk.control() as control:
            control.call("exec", argv=["curl", "-s", site.https(f"/?size={size}")], **PATIENT)
            while not (ends := [event["data"] for event in control.events
                                if event["type"] in ("download.held", "download.failed")]):
                control.read()
        return ends[0]

    room = desk.limits["quarantine_bytes"] - len(data)
    assert "(limit file_bytes)" in download(len(data) + 1)["reason"]
    first = download(len(data))
    assert "(limit quarantine_bytes)" in download(room + 1)["reason"]
    assert download(room)["state"] == "held"
    assert desk.server.operator.checked(
        "GET", f"{desk.path}/downloads/{first['id']}/content").content == data


@covers("cdp_message_bytes")
@pytest.mark.parametrize("kind", [pytest.param("default", marks=pytest.mark.slow), "set"])
def test_a_cdp_message(request, kind):
    desk = request.getfixturevalue(f"{kind}_desk")
    most = desk.limits["cdp_message_bytes"]
    with memory_cap(desk.server, 64 * MIB + 3 * most), Cdp(desk) as client:
        client.socket.send('{"id": 1, "method": "Browser.getVersion"}'.ljust(most))
        assert "Chrome" in json.loads(client.socket.recv())["result"]["product"]
        client.socket.send(" " * (most + 1))
        assert_closed_past(client.socket, 4413, "cdp_message_bytes")


@covers("viewers")
def test_viewers(desk):
    with contextlib.ExitStack() as stack:
        for _ in range(desk.limits["viewers"]):
            stack.enter_context(rfb.Viewer(desk.server.viewer, desk)).fence()
        assert_closed_past(desk.server.viewer.socket(f"{desk.path}/vnc"), 4429, "viewers")


@covers("cdp_clients")
def test_cdp_clients(desk):
    with contextlib.ExitStack() as stack:
        for _ in range(desk.limits["cdp_clients"]):
            assert stack.enter_context(Cdp(desk)).pages()
        assert_closed_past(Cdp(desk).socket, 4429, "cdp_clients")


@covers("control_sockets")
def test_control_sockets(desk):
    watcher = desk.using(desk.server.viewer)
    with contextlib.ExitStack() as stack:
        for _ in range(desk.limits["control_sockets"]):
            assert "x" in stack.enter_context(watcher.control()).call("cursor")
        assert_closed_past(watcher.control().socket, 4429, "control_sockets")
        assert "x" in stack.enter_context(desk.control()).call("cursor")


@covers("egress_connections")
@pytest.mark.slow
@only("set")  # test_proxy.py opens 256
def test_egress_connections(desk, sites):
    most, go = desk.limits["egress_connections"], threading.Event()
    site = sites.add("probe.test", {"/hold": lambda request: go.wait(300) and "through"})
    curl = f"curl -s {site.url('/hold')}"
    # The browser of `desk` may have a connection of its own to a site that it has been to.
    session = desk.server.admin.create(policy=POLICY)
    with session.control() as control:
        held = control.send("exec", command=f"{curl} & " * most + "wait", **PATIENT)
        try:
            site.wait_for("/hold", count=most)
            assert "(limit egress_connections)" in session.run(curl, **PATIENT)
        finally:
            go.set()
        assert control.result(held)["stdout"] == "through" * most
    desk.server.admin.delete(session.path)


@covers("pending_approvals")
def test_pending_approvals(desk):
    most = desk.limits["pending_approvals"]
    with desk.control() as control:
        calls = [control.send("process", action="list") for _ in range(most)]
        pending = desk.server.pending(desk, most)
        with past("rate_limited", "pending_approvals"):
            control.call("process", action="list")
        desk.server.decide(pending[-1], "allow")
        assert "items" in control.result(calls[-1])


@covers("list_items", "list_default_items")
def test_lists(desk):
    most, events = desk.limits["list_items"], f"/v1/replays/{desk.id}/events"
    for _ in range(most // desk.limits["batch_calls"] + 1):
        desk.call("batch", calls=[{"method": "cursor"}] * desk.limits["batch_calls"])
    admin = desk.server.admin
    assert len(admin.get(events, type="call")["items"]) == desk.limits["list_default_items"]
    page = admin.get(events, type="call", limit=most)
    assert len(page["items"]) == most and page["next"]
    for route in (events, "/v1/tokens", "/v1/sessions", f"{desk.path}/downloads"):
        with past("bad_request", "list_items"):
            admin.get(route, limit=most + 1)


def life_s(session):
    record = session.describe()
    start, end = (datetime.datetime.fromisoformat(record[name])
                  for name in ("created_at", "expires_at"))
    return (end - start).total_seconds()


@covers("session_ttl_s", "session_default_ttl_s", "session_default_idle_s")
def test_a_sessions_life(desk):
    """test_lifecycle.py shows that a session ends when its record says."""
    most, owner = desk.limits["session_ttl_s"], desk.using(desk.server.admin)
    assert 0 <= life_s(desk) - desk.limits["session_default_ttl_s"] < 300
    assert desk.describe()["idle_timeout_s"] == desk.limits["session_default_idle_s"]
    for field in ("ttl_s", "idle_timeout_s"):
        with past("bad_request", "session_ttl_s"):
            owner.client.create(**{field: most + 1})
        with past("bad_request", "session_ttl_s"):
            owner.call("extend", **{field: most + 1})
    assert "(limit session_ttl_s)" in str(mcp.Http(owner.client, ttl_s=most + 1).hello)

    def extend_in_full():
        return owner.client.request("POST", f"{desk.path}/extend", json={"ttl_s": most})

    wait_until(lambda: extend_in_full().status_code == 413)
    left = int(re.search(r"now be (\d+) \(limit session_ttl_s\)", extend_in_full().text)[1])
    owner.call("extend", ttl_s=left - 60, idle_timeout_s=most)
    assert abs(life_s(desk) - most) < 300 and desk.describe()["idle_timeout_s"] == most


@covers("screen_width", "screen_height", "session_disk_bytes")
@pytest.mark.slow
def test_the_largest_session(desk):
    admin, limits = desk.server.admin, desk.limits
    largest = {"width": limits["screen_width"], "height": limits["screen_height"],
               "disk_mib": limits["session_disk_bytes"] // MIB, "ttl_s": limits["session_ttl_s"]}
    for field, code, name in [("width", "bad_request", "screen_width"),
                              ("height", "bad_request", "screen_height"),
                              ("disk_mib", "too_large", "session_disk_bytes")]:
        with past(code, name):
            admin.create(**{field: largest[field] + 1})
    assert desk.screenshot().size == (min(1280, largest["width"]), min(800, largest["height"]))

    session = admin.create(**largest)
    assert session.screenshot().size == (largest["width"], largest["height"])
    assert admin.get(session.path)["disk_mib"] == largest["disk_mib"]
    if largest["disk_mib"] <= 512:  # a larger one is a folder, which the watchdog measures
        disk = int(session.run("df -B1 --output=size . | tail -1", **PATIENT))
        assert 0.9 < disk / limits["session_disk_bytes"] <= 1
    assert 0 <= life_s(session) - largest["ttl_s"] < 300
    admin.delete(session.path)


@covers("volume_bytes")
def test_a_volumes_quota(desk):
    admin, most = desk.server.admin, desk.limits["volume_bytes"]
    assert admin.post("/v1/volumes", name="largest")["quota_bytes"] == most
    with refused("too_large", "limit volume_bytes"):
        admin.put("/v1/volumes/largest", {"quota_bytes": most + 1})
    admin.delete("/v1/volumes/largest")


@covers("profile_bytes")
@pytest.mark.slow
@only("set")  # test_profiles.py passes 256 MiB
def test_a_profile(desk):
    admin = desk.server.admin
    for size, save in [("3M", {"saved": True}),
                       ("4M", {"saved": False, "error": "the browser's storage is over 4 MiB"})]:
        session = admin.create(profile="padded")
        session.using(admin).run(
            "cd /home/browser/profile/Default; mkdir -p IndexedDB;"
            f"truncate -s {size} IndexedDB/pad; chown -R browser IndexedDB", user="root", **PATIENT)
        assert save.items() <= admin.delete(session.path)["profile_save"].items()


@covers("fork", "snapshots")
@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_forks_and_snapshots(tmp_path_factory, site_authority):
    with limited(tmp_path_factory, site_authority, "emulated", fork=2, snapshots=2) as server:
        parent = server.admin.create(size="small").using(server.admin)
        parent.run("echo inherited > note")
        with memory_cap(server, 64 * MIB):
            with past("bad_request", "fork"):
                parent.call("fork", count=3)
            made = [parent.call("snapshot")["id"] for _ in range(2)]
            with past("rate_limited", "snapshots"):
                parent.call("snapshot")
        assert [each["id"] for each in server.admin.items("/v1/snapshots")] == made[::-1]
        assert [server.admin.post(f"/v1/sessions/{child['id']}/exec", command="cat note")["stdout"]
                for child in parent.call("fork", count=2)["items"]] == ["inherited\n"] * 2


@covers("replay_bytes", "free_disk_percent")
def test_a_session_keeps_its_limits_and_can_always_be_deleted(tmp_path_factory, site_authority):
    disk = os.statvfs(tmp_path_factory.getbasetemp())
    free = disk.f_bavail * 100 // disk.f_blocks
    with limited(tmp_path_factory, site_authority, free_disk_percent=max(0, free - 2),
                 replay_bytes=2 * MIB, batch_calls=2) as server:
        session = server.admin.create()
        server.stop(signal.SIGTERM)
        server.flags += limit_flags(free_disk_percent=min(100, free + 3), replay_bytes=GIB,
                                    batch_calls=1)
        server.start()
        with past("at_capacity", "free_disk_percent"):
            server.admin.create()
        with past("at_capacity", "free_disk_percent"):
            server.admin.get(f"/v1/replays/{session.id}/export", format="jsonl")

        assert len(session.call("batch", calls=[{"method": "cursor"}] * 2)["results"]) == 2
        with past("too_large", "batch_calls"):
            session.call("batch", calls=[{"method": "cursor"}] * 3)
        noise, done = random.Random(1), []
        with past("recording_failed", "replay_bytes"):
            for number in range(100):
                session.run(f"cat >/dev/null; echo {number} >>/tmp/done",
                            stdin=base64.b64encode(noise.randbytes(96 * KIB)).decode())
                done.append(number)
        assert session.read("/tmp/done").split() == [b"%d" % number for number in done]

        assert server.admin.delete(session.path)["state"] == "ended"
        replay = f"/v1/replays/{session.id}"
        assert 1.5 * MIB < len(server.admin.checked("GET", f"{replay}/file").content) <= 2 * MIB
        assert server.admin.get(f"{replay}/verify")["verdict"] == "intact"
