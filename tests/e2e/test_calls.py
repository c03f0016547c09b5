"""The path that every call takes: order, errors, batches, cancelling, repeats, events, notices."""

import json
import os
import re

import pytest
from harness import processes
from harness.server import refused, wait_until


def started(session, marker):
    wait_until(lambda: session.call("exec", command=f"test -e {marker}")["exit_code"] == 0)


@pytest.mark.parametrize("method, params, saying", [
    ("click", {"x": 1280, "y": 5}, "(1280, 5) is off the screen"),
    ("click", {"x": 5}, "both x and y"),
    ("click", {"button": "fourth"}, "fourth"),
    ("click", {"observe": {"region": [0, 0, 5000, 5]}}, "observe"),
    ("drag", {"path": [[1, 1], [-1, 1]]}, "path[1]"),
    ("scroll", {"dy": 101}, "dy must be from -100 to 100"),
    ("key", {"keys": "ctrl+nokey"}, "nokey"),
    ("type", {}, "text or secret"),
    ("exec", {}, "command or argv"),
    ("wait", {"ms": 1, "until": "settled"}, "not both"),
    ("batch", {"calls": [{"params": {}}]}, "calls[0]"),
])
def test_a_bad_call_is_named_and_not_performed(session, method, params, saying):
    with refused("bad_request", saying) as caught:
        session.call(method, **params)
    assert (caught[0].status, caught[0].error["performed"]) == (400, "no")


def test_a_socket_outlives_bad_messages(session):
    with session.control() as control:
        for text, code in [("{nope", -32700), ("[1]", -32600), ('{"id": null}', -32600),
                           ('{"id": null, "method": "fly"}', -32601),
                           ('{"id": null, "method": "move"}', -32602)]:
            control.socket.send(text)
            while None not in control.answers:
                control.read()
            assert control.answers.pop(None)["error"]["code"] == code
        control.call("move", x=3.0, y=4, modifiers=None)
        assert control.call("cursor") == {"x": 3, "y": 4}


def test_input_keeps_its_order_and_a_long_call_holds_nothing_up(session):
    with session.control() as control:
        slow = [control.send("exec", command="sleep 600"), control.send("wait", ms=300000)]
        positions = []
        for x in range(20):
            control.send("move", x=x, y=9)
            positions.append(control.send("cursor"))
        assert [control.result(number)["x"] for number in positions] == list(range(20))
        for number in slow:
            assert control.call("cancel", id=number) == {"cancelled": True}
            with refused("cancelled"):
                control.result(number)
    wait_until(lambda: session.call("exec", command="pgrep -x sleep")["exit_code"] == 1)


def test_a_call_that_has_not_begun_leaves_with_its_client(server, session):
    session.call("move", x=1, y=1)
    with session.control() as control:
        control.send("batch", calls=[{"method": "exec", "params": {
            "command": "touch began; until test -e go; do sleep 0.1; done"}}])
        control.send("move", x=200, y=200)
        started(session, "began")
    wait_until(lambda: any(event["data"].get("error", {}).get("message") == "its client left"
                           and event["data"]["method"] == "move"
                           for event in server.events(session, "result")))
    session.run("touch go")
    assert session.call("cursor") == {"x": 1, "y": 1}


def test_a_batch_stops_at_its_first_failure(session):
    outcome = session.call("batch", calls=[
        {"method": "move", "params": {"x": 30, "y": 40}},
        {"method": "cursor"},
        {"method": "key", "params": {"keys": "nokey"}},
        {"method": "move", "params": {"x": 50, "y": 60}},
    ])
    assert outcome["results"][1] == session.call("cursor") == {"x": 30, "y": 40}
    assert (len(outcome["results"]), outcome["failed_index"]) == (2, 2)
    assert "nokey" in outcome["error"]["message"]
    assert "inside" in session.call("batch", calls=[{"method": "batch"}])["error"]["message"]


def test_a_repeat_joins_the_call_or_gets_its_result(session):
    command = "echo once >> count; until test -e done; do sleep 0.1; done; cat count"

    def over_http(line):
        return session.client.checked("POST", f"{session.path}/exec", json={"command": line},
                                      headers={"Idempotency-Key": "k1"}).json()

    with session.control() as first:
        first.send("exec", command=command, idempotency_key="k1")
        started(session, "count")
    with session.control() as second:
        joined = second.send("exec", command=command, idempotency_key="k1")
        second.call("exec", command="touch done")
        assert second.result(joined)["stdout"] == "once\n"
    assert over_http(command)["stdout"] == session.run("cat count") == "once\n"
    with refused("conflict", "other parameters"):
        over_http("true")


def test_a_repeated_create_makes_one_thing(server):
    def create(role):
        return server.admin.checked("POST", "/v1/tokens", json={"role": role},
                                    headers={"Idempotency-Key": "k2"}).json()

    assert create("viewer") == create("viewer")
    with refused("conflict"):
        create("agent")


def test_events_resume_where_they_left_off(server, session):
    seq = session.call("screenshot")["seq"]
    session.call("move", x=11, y=12)
    with session.control(after=seq) as control:
        control.call("move", x=13, y=14)
    assert [event["seq"] for event in control.events] == list(
        range(seq + 1, seq + 1 + len(control.events)))
    assert [event["data"]["params"]["x"] for event in control.events
            if event["type"] == "call"] == [11, 13]
    recorded = {event["seq"]: event for event in server.events(session)}
    assert all(event.items() <= recorded[event["seq"]].items() for event in control.events)


def test_a_notice_comes_once_with_the_next_result(new_session, sites):
    session = new_session(policy="offline")
    result = session.call("exec", argv=["curl", "-s", sites.add("blocked.test").url()])
    assert [(notice["type"], notice["host"]) for notice in result["notices"]] == [
        ("egress.denied", "blocked.test")]
    assert "notices" not in session.call("cursor")


def test_the_replay_has_no_images_in_its_results(server, session):
    seen = session.call("move", x=20, y=20, observe={"format": "JPEG", "max_edge": 320})
    assert (seen["screenshot"]["format"], seen["screenshot"]["width"]) == ("jpeg", 320)
    result = server.events(session, "result")[-1]["data"]["result"]
    assert result["screenshot"] == seen["screenshot"]["seq"] and len(json.dumps(result)) < 1000


def test_json_that_would_not_fit_a_frame_is_refused_and_the_session_lives(server, session):
    for region in ("[" * 2046 + "]" * 2046, "[" + ",".join(["0.1"] * 260000) + "]"):
        body = f'{{"region": {region}}}'
        response = server.viewer.request("POST", f"{session.path}/screenshot", data=body)
        assert response.status_code == 413
        with session.control() as control:
            control.socket.send(f'{{"id": 1, "method": "gemini", "params": {body}}}')
            while None not in control.answers:
                control.read()
            assert control.answers[None]["error"]["data"]["code"] == "too_large"
    with refused("bad_request", "region"):
        session.screenshot(region="[" * 2048 + "]" * 2048)
    assert session.screenshot(region="0,0,30,20").size == (30, 20)


def test_repeats_of_one_call_are_limited(session):
    with session.control() as control:
        numbers = [control.send("wait", ms=300000, idempotency_key="crowd") for _ in range(5)]
        with refused("rate_limited"):
            control.result(numbers[4])
        control.call("cancel", id=numbers[0])


def test_a_click_right_after_navigate_lands(session, sites):
    """Chromium would ignore input for a while on a page that has nothing to paint."""
    site = sites.add("blank.test", {
        "/": "<div style='position: fixed; inset: 0' onclick='fetch(`/hit`)'></div>", "/hit": ""})
    for count in range(1, 4):
        session.call("navigate", url=site.url(f"/?{count}"))
        session.call("click", x=600, y=400)
        site.wait_for("/hit", count=count, timeout=10)


def test_only_the_path_of_a_call_has_short_time_slices(server, session):
    def slice_of(pid):
        return re.findall(r"se\.slice\s*:\s*(\d+)", processes.read(pid, "sched"))

    usual, kernel = slice_of("self"), re.findall(r"\d+", os.uname().release)
    if not usual or (int(kernel[0]), int(kernel[1])) < (6, 12):
        pytest.skip("this kernel gives a thread no time slice of its own")
    worker, agent, display = (processes.named(server, session, name)
                              for name in ("deskbox-worker", "deskbox-guest", "Xvfb"))
    assert [slice_of(pid) for pid in (server.process.pid, worker, agent)] == [["200000"]] * 3
    assert slice_of(display) == slice_of(processes.supervisor(server, session)) == usual
