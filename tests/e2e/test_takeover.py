"""A person takes control from the agent, and gives it back."""

import contextlib
import json

import pytest
import websocket
from harness.server import close_reason, decode, refused, wait_until

TICKER = "while :; do echo >> ticks; sleep 0.05; done"
KEYS = """<!doctype html><body style="background: rgb(200, 0, 0)"><script>
for (const type of ["keydown", "keyup"])
  addEventListener(type, (event) => fetch(`/${type}?key=${event.key}`));
</script>"""


@pytest.fixture
def person(server, session):
    person = session.using(server.operator)
    yield person
    with contextlib.suppress(Exception):
        person.call("handback")


def test_the_agent_is_refused_until_the_handback(server, session, person):
    with session.control() as agent:
        cdp = session.client.socket(f"{session.path}/cdp")
        cdp.send('{"id": 1, "method": "Browser.getVersion"}')
        assert "product" in cdp.recv()
        holding = agent.send("key", keys="shift", hold_ms=300000)
        agent.event("call", method="key")

        assert person.call("takeover")["controller"]["subject"] == "operator"
        assert session.describe()["controller"]["kind"] == "human"
        with refused("human_in_control") as caught:
            agent.result(holding)
        assert caught[0].error["performed"] == "partly"
        for socket in (cdp, session.client.socket(f"{session.path}/cdp"),
                       session.client.socket(f"{session.path}/pty")):
            code, reason = close_reason(socket)
            assert code == 4409 and reason.startswith("human_in_control")
        for attempt in (lambda: agent.call("click"), lambda: agent.call("navigate", url="a.test"),
                        lambda: session.run("true"), lambda: session.write("a", b"b"),
                        lambda: session.read(".bashrc"), lambda: agent.call("clipboard_get"),
                        lambda: session.using(server.admin).call("click")):
            with refused("human_in_control", "operator"):
                attempt()
        assert agent.call("batch", calls=[{"method": "click"}])["error"]["code"] == (
            "human_in_control")

        person.call("move", x=44, y=55)
        assert agent.call("cursor") == {"x": 44, "y": 55}
        person.call("handback", note="All yours")
        assert "All yours" in agent.call("move", x=1, y=2)["notices"][0]["message"]
        with refused("forbidden"):
            person.call("click")


def test_one_operator_at_a_time_and_a_dropped_socket_keeps_control(server, session, person):
    with person.control() as control:
        control.call("takeover")
    second = session.using(server.admin.mint("operator", subject="second"))
    for method in ("takeover", "handback", "click"):
        with refused("human_in_control", "operator"):
            second.call(method)
    second.call("takeover", force=True)
    with refused("human_in_control", "second"):
        person.call("click")
    second.call("handback")
    with refused("wrong_state"):
        second.call("handback")


def test_the_agents_commands_stand_still_and_the_shell_has_no_network(session, person, sites):
    site = sites.add("home.test")
    with session.control() as agent:
        ticker = agent.send("exec", command=TICKER, timeout_ms=600000)
        wait_until(lambda: session.call("exec", command="test -e ticks")["exit_code"] == 0)
        person.call("takeover")
        wait_until(lambda: "T" in person.run("ps -o stat= -p $(pgrep -of 'echo >> tick[s]')"))
        ticks = person.read("ticks")
        assert person.call("exec", argv=["curl", "-sf", site.url()])["exit_code"] != 0
        assert person.read("ticks") == ticks and site.received() == []
        person.call("handback")
        wait_until(lambda: session.read("ticks") != ticks)
        assert agent.call("cancel", id=ticker) == {"cancelled": True}


def test_a_persons_terminal_closes_at_the_handback(server, session):
    admin = session.using(server.admin)
    admin.call("takeover")
    terminal = server.admin.socket(f"{session.path}/pty")
    assert terminal.recv()
    admin.call("handback")
    assert close_reason(terminal) == (4409, "cancelled: control was handed back")


def test_held_keys_are_released(session, person, sites):
    site = sites.add("keys.test", {"/": KEYS, "/keydown": "", "/keyup": ""})
    session.call("navigate", url=site.url())
    session.call("click", x=600, y=400)
    session.call("key_down", keys="shift")
    site.wait_for("/keydown")
    person.call("takeover")
    assert site.wait_for("/keyup").query == {"key": "Shift"}


def test_a_persons_keys_are_not_recorded(server, session, person):
    person.call("takeover")
    person.call("type", text="open-canary")
    person.call("clipboard_set", text="open-canary")
    person.call("batch", calls=[{"method": "type", "params": {"text": "open-canary"}}])
    assert person.call("clipboard_get") == {"text": "open-canary"}
    events = server.events(session)
    assert "open-canary" not in json.dumps(events)
    assert any(event["data"].get("method") == "type" and event["actor"]["subject"] == "operator"
               for event in events)


def test_private_hides_the_screen_from_everyone_and_the_replay(server, session, person, sites):
    site = sites.add("bank.test", {"/private-canary": KEYS, "/in": "<title>In</title>"})
    session.call("navigate", url="about:blank")
    person.call("takeover", private=True)
    person.call("navigate", url=site.url("/private-canary"))
    wait_until(lambda: person.screenshot().getpixel((900, 600)) == (200, 0, 0))
    person.call("clipboard_set", text="private-canary")
    for watcher in (session, session.using(server.viewer), session.using(server.admin)):
        for attempt in (watcher.screenshot, lambda: watcher.call("windows"),
                        lambda: watcher.client.get(f"{session.path}/thumbnail")):
            with refused("human_in_control"):
                attempt()

    last = server.events(session)[-1]["seq"]
    frame = server.auditor.checked("GET", f"/v1/replays/{session.id}/frame", params={"seq": last})
    assert decode(frame.content).getpixel((900, 600)) != (200, 0, 0)
    person.call("navigate", url=site.url("/in"))
    assert "bank.test" not in json.dumps(session.describe())
    person.call("handback")
    assert session.call("clipboard_get")["text"] == ""
    wait_until(lambda: session.describe()["page"] == {"url": site.url("/in"), "title": "In"})
    assert "private-canary" not in json.dumps(server.events(session))


def test_a_request_for_help_returns_with_the_note(session, person):
    with session.control() as agent:
        request = agent.send("request_help", message="There is a captcha")
        waiting = wait_until(lambda: person.describe()["waiting"]["help"])
        assert waiting["message"] == "There is a captcha"
        person.call("takeover")
        person.call("handback", note="Solved")
        answer = agent.result(request)
    assert (answer["subject"], answer["note"]) == ("operator", "Solved")
    assert person.describe()["waiting"]["help"] is None
    with refused("timeout", "nobody came"):
        session.call("request_help", message="Anyone?", timeout_s=1)


def test_keys_just_before_and_after_holding_control_are_not_recorded(server, session, person):
    def frame(method, **params):
        text = json.dumps({"id": method, "method": method, "params": params})
        return websocket.ABNF.create_frame(text, websocket.ABNF.OPCODE_TEXT).format()

    with person.control() as control:
        control.socket.sock.sendall(
            frame("takeover", private=True) + frame("clipboard_set", text="edge-canary"))
        control.result("clipboard_set")
        control.call("handback")
        with refused("forbidden"):
            control.call("type", text="edge-canary")
    assert "edge-canary" not in json.dumps(server.events(session))


def test_a_batch_does_not_go_on_after_a_takeover(session, person):
    with session.control() as agent:
        batch = agent.send("batch", calls=[
            {"method": "exec", "params": {"command": "until test -e resume; do sleep 0.1; done"}},
            {"method": "move", "params": {"x": 321, "y": 321}}])
        agent.event("call", method="exec")
        person.call("takeover")
        person.call("handback")
        session.run("touch resume")
        assert agent.result(batch)["error"]["code"] == "human_in_control"
    assert session.call("cursor")["x"] != 321


def test_watchers_cannot_keep_an_operator_from_the_live_view(server, session):
    watchers = []
    for _ in range(16):
        watchers.append(server.viewer.socket(f"{session.path}/vnc"))
        assert watchers[-1].recv().startswith(b"RFB")
    operator = server.operator.socket(f"{session.path}/vnc")
    assert operator.recv().startswith(b"RFB") and close_reason(watchers.pop())[0] == 4429
    for socket in (operator, *watchers):
        socket.close()
