"""Tabs, dialogs and scripts, as docs/pages.md describes them."""

import pytest
from harness.pages import GREEN, MIDDLE, RED, colour, open_page
from harness.proxy import rules
from harness.server import VM, refused, wait_until


def tabs(session):
    return session.call("tabs")["items"]


def showing(session):
    [tab] = [tab for tab in tabs(session) if tab["active"]]
    return tab


def value(session, script):
    return session.call("evaluate", script=script).get("value")


def coloured(title, rgb):
    return f"<title>{title}</title><body style='background: rgb{rgb}'><input id=field autofocus>"


@pytest.fixture(autouse=True)
def one_tab(session):
    yield
    for tab in tabs(session)[1:]:
        session.call("tab_close", tab=tab["id"])


def test_tabs_open_switch_and_close(session, sites):
    site = open_page(session, sites, coloured("Red", RED), **{"/green": coloured("Green", GREEN)})
    [red] = tabs(session)
    green = session.call("tab_open", url=site.url("/green"), observe=True)
    assert (green["title"], green["loaded"], colour(green)) == ("Green", True, GREEN)
    assert [(tab["id"], tab["title"], tab["active"]) for tab in tabs(session)] == [
        (red["id"], "Red", False), (green["id"], "Green", True)]
    session.call("type", text="in green")
    assert value(session, "field.value") == "in green"

    assert colour(session.call("tab_switch", tab=red["id"], observe=True)) == RED
    assert value(session, "field.value") == ""
    assert session.call("tab_close", tab=green["id"])["id"] == red["id"]
    assert tabs(session) == [red]
    for method in "tab_switch", "tab_close", "console", "network":
        with refused("not_found", green["id"]):
            session.call(method, tab=green["id"])
    with refused("bad_request", "url"):
        session.call("tab_open", url="chrome://quit")
    assert tabs(session) == [red]


def test_closing_the_last_tab_leaves_a_browser(server, session, sites):
    open_page(session, sites, "<script>onbeforeunload = () => true</script>")
    session.call("click", **MIDDLE)
    [last] = tabs(session)
    left = session.call("tab_close")
    assert left["id"] != last["id"] and left["url"] == "about:blank"
    assert [tab["id"] for tab in tabs(session)] == [left["id"]]
    assert not server.events(session, "browser.restarted")


@pytest.mark.slow
def test_a_popups_window_is_a_tab_too(session, sites):
    open_page(session, sites, """<title>Opener</title><script>
        onclick = () => open("/popup", "popup", "width=500,height=400")</script>""",
              **{"/popup": coloured("Popup", GREEN)})
    session.call("click", **MIDDLE)
    wait_until(lambda: showing(session)["title"] == "Popup")
    opener, popup = tabs(session)
    for tab in opener, popup:
        session.call("tab_switch", tab=tab["id"])
        assert session.call("windows")["items"][0]["title"].startswith(tab["title"])
    assert session.call("tab_close")["id"] == opener["id"]


@pytest.mark.parametrize("asking, answer, given", [
    pytest.param("alert('Sure?')", {"accept": True}, "undefined", marks=pytest.mark.slow),
    pytest.param("confirm('Sure?')", {"accept": True}, "true", marks=pytest.mark.slow),
    ("confirm('Sure?')", {"accept": False}, "false"),
    pytest.param("prompt('Sure?', 'maybe')", {"accept": True}, "maybe", marks=pytest.mark.slow),
    ("prompt('Sure?', 'maybe')", {"accept": True, "text": "sí"}, "sí")])
def test_a_dialog_is_answered(session, sites, asking, answer, given):
    site = open_page(session, sites, f"""<script>
        onclick = () => fetch("/is?it=" + {asking})</script>""")
    session.call("click", **MIDDLE)
    dialog = {"kind": asking.split("(")[0], "text": "Sure?"}
    assert wait_until(lambda: showing(session).get("dialog")) == dialog
    if dialog["kind"] != "prompt":
        with refused("bad_request", "takes no text"):
            session.call("dialog", accept=True, text="yes")
    assert dialog.items() <= session.call("dialog", **answer).items()
    assert site.wait_for("/is").query == {"it": given}
    with refused("wrong_state", "no page is showing a dialog"):
        session.call("dialog", accept=True)


@pytest.mark.slow
def test_a_page_that_asks_before_it_is_left(session, sites):
    site = open_page(session, sites, "<script>onbeforeunload = () => true</script>",
                     **{"/next": "Next"})
    session.call("click", **MIDDLE)
    for accept, path in (False, "/"), (True, "/next"):
        with refused("wrong_state", "asks whether to leave"):
            session.call("navigate", url=site.url("/next"))
        assert session.call("dialog", accept=accept)["kind"] == "beforeunload"
        wait_until(lambda: session.call("page")["url"] == site.url(path))
        assert bool(site.received("/next")) == accept


@pytest.mark.slow
def test_a_script_runs_in_the_page_and_gives_its_value(session, sites):
    open_page(session, sites, "<p id=said>Hello</p><script>let total = 42</script>",
              **{"/data": "fetched"})
    for script, expected in {
        "total + 1": 43, "const a = 1; a": 1, "const a = 'é'; a": "é", "null": None,
        "await (await fetch('/data')).text()": "fetched", "Promise.resolve([1.5])": [1.5],
        "document.querySelectorAll('p')": ['<p id="said">Hello</p>'], "0 / 0": "NaN",
        "({at: new Date(0), map: new Map([[1, 2]])})":
            {"at": "1970-01-01T00:00:00.000Z", "map": [[1, 2]]},
        "{const o = {}; o.o = o; o}": {"o": "[Circular]"}, "[2n ** 64n]": [str(2**64)],
        "1e19": 1e19, "[-1e19]": [-1e19], "'a\\0'": "a\ufffd", "({a: 1})": {"a": 1},
    }.items():
        assert value(session, script) == expected, script
    assert session.call("evaluate", script="void 0") == {"type": "undefined"}


@pytest.mark.slow
def test_a_script_that_fails_says_why(session, sites):
    open_page(session, sites, "")
    for script, why in {
        "missing.name": "ReferenceError: missing is not defined", "1 +": "SyntaxError",
        "Promise.reject(Error('no'))": "Error: no", "throw 'words'": "words",
        "'x'.repeat(2e6)": "over 1 MiB",
        "location.reload(); await new Promise(() => {})": "page was left",
    }.items():
        with refused("bad_request", why):
            session.call("evaluate", script=script)
    with refused("timeout", "100 ms"):
        session.call("evaluate", script="for (;;);", timeout_ms=100)
    assert session.call("evaluate", script="window.said = confirm('Sure?')")["dialog"]
    with refused("wrong_state", "dialog"):
        value(session, "1")
    session.call("dialog", accept=True)
    assert value(session, "said") is True


@pytest.mark.slow
def test_what_closes_cdp_closes_evaluate(server, new_session, sites):
    session = new_session()
    site = open_page(session, sites, "")
    person = session.using(server.operator)
    for policy in {"confirm": ["click"]}, {"confirm": ["dialog"]}:
        server.admin.put(f"{session.path}/policy", rules(("allow", "*"), **policy))
        with refused("policy_denied", policy["confirm"][0]):
            value(session, "fetch('/refused')")

    server.admin.put(f"{session.path}/policy", rules(("allow", "*"), confirm=["click", "evaluate"]))
    with session.control() as agent:
        call = agent.send("evaluate", script="fetch('/allowed').then(() => 1)")
        [approval] = server.pending(session)
        assert "/allowed" in approval["params"]["script"] and not site.received("/allowed")
        server.decide(approval, "allow")
        assert agent.result(call)["value"] == 1

    server.admin.put(f"{session.path}/policy", rules(("allow", "*")))
    admin = session.using(server.admin)
    admin.call("takeover")
    for caller, code in (session, "human_in_control"), (admin, "human_in_control"), (
            person, "forbidden"):
        with refused(code):
            value(caller, "fetch('/refused')")
    assert not site.received("/refused")


@pytest.mark.slow
@pytest.mark.parametrize("answering", ["dialog", "click"])
def test_approvals_and_the_replay_cover_tabs_and_dialogs(answering, server, new_session, sites):
    session = new_session(policy=rules(("allow", "*"), confirm=["navigate", answering]))
    site = sites.add("ask.test", {"/": "<script>fetch('/is?it=' + confirm('Sure?'))</script>"})
    with session.control() as agent:
        call = agent.send("tab_open", url=site.url("/denied"))
        server.decide(server.pending(session)[0], "deny")
        with refused("policy_denied", "is open, but has no page"):
            agent.result(call)
        call = agent.send("tab_open", url=site.url())
        server.decide(server.pending(session)[0], "allow")
        agent.result(call)

        call = agent.send("dialog", accept=True)
        [approval] = server.pending(session)
        assert approval["method"] == "dialog" and not site.received("/is")
        server.decide(approval, "allow")
        agent.result(call)
    assert site.wait_for("/is").query == {"it": "true"} and not site.received("/denied")
    wait_until(lambda: {"method": "dialog", "params": {"accept": True}} in [
        event["data"] for event in server.events(session, "call")])


@pytest.mark.slow
def test_ids_and_logs_go_on_after_a_pause_to_disk(new_session, sites):
    session = new_session(isolation=VM)
    site = open_page(session, sites, "")
    session.call("tab_open", url=site.url())
    before, cursor = {tab["id"] for tab in tabs(session)}, session.call("console")["cursor"]
    session.call("pause", disk=True)
    session.call("resume")
    wait_until(lambda: {tab["id"] for tab in tabs(session)} == before)
    value(session, "onclick = () => null.late")
    session.call("click", **MIDDLE)
    [entry] = wait_until(lambda: session.call("console", cursor=cursor, level="error")["items"])
    assert "late" in entry["text"]
