"""Popups, JavaScript's dialogs and crashed tabs. No CDP client is attached, since one that lets new
targets run would hide a popup that is left waiting."""

import pytest
from harness.pages import GREEN, MIDDLE, colour, delayed, open_page
from harness.server import refused, wait_until

SIGN_IN = """<title>Sign in</title><form><input id=user autofocus></form><script>onsubmit = () => {
    opener.postMessage(user.value, "*");
    close();
    return false;
}</script>"""


def notices(result, type):
    return [notice["message"] for notice in result.get("notices", []) if notice["type"] == type]


@pytest.mark.parametrize("host", ["settle.test", "login.test"])
@pytest.mark.parametrize("opening", [
    "open(url)", "open(url, 'login', 'width=500,height=400')",
    "open('', 'login', 'popup').location = url"])
def test_a_popup_loads_and_answers_its_opener(session, sites, host, opening):
    sites.add("login.test", {"/login": delayed(SIGN_IN)})
    site = open_page(session, sites, f"""<script>
        const url = "//{host}/login";
        onclick = () => {opening};
        onmessage = ({{data}}) =>
          fetch("/user?name=" + data).then(() => document.bgColor = "#00ff00");
        </script>""", **{"/login": delayed(SIGN_IN), "/user": delayed("Welcome")})
    assert session.call("click", **MIDDLE, observe=True)["settled"]
    assert session.call("page")["title"] == "Sign in"
    result = session.call("type", text="agent\n", observe=True)
    assert site.wait_for("/user").query == {"name": "agent"}
    assert result["settled"] and colour(result) == GREEN


def test_a_blocked_popup_comes_as_a_notice(session, sites):
    site = sites.add("popup.test", {"/": "<script>open('/advert')</script>"})
    [message] = notices(session.call("navigate", url=site.url()), "page.popup_blocked")
    assert site.url("/advert") in message and not site.received("/advert")


@pytest.mark.parametrize("kind, keys, answer", [
    ("alert", "Enter", "undefined"), ("confirm", "Enter", "true"), ("confirm", "Escape", "false"),
    ("prompt", "y e s Enter", "yes")])
def test_a_dialog_comes_as_a_notice_and_can_be_answered(session, sites, kind, keys, answer):
    site = open_page(session, sites, f"""<script>
        onclick = () => fetch("/answer?is=" + {kind}("Delete it?"))</script>""")
    result = session.call("click", **MIDDLE, observe=True)
    [message] = notices(result, "page.dialog")
    assert result["settled"] and kind in message and "Delete it?" in message
    with refused("wrong_state", "dialog"):
        session.call("accessibility")
    session.call("key", keys=keys)
    assert site.wait_for("/answer").query == {"is": answer}


ASKING = """<button style="position: fixed; inset: 0 50% 0 0" onclick="ask()">Delete</button>
    <input style="position: fixed; inset: 0 0 0 50%" oninput="value == 'ask' && ask()">
    <script>const ask = () => fetch("/answer?is=" + confirm("Delete it?"))</script>"""
BUTTON, FIELD = {"x": 100, "y": 600}, {"x": 700, "y": 420}


def test_a_models_click_does_not_go_past_a_dialog_that_it_has_not_seen(session, sites):
    site = open_page(session, sites, ASKING)
    result = session.call("openai", type="computer_call", call_id="a", actions=[
        {"type": "click", "button": "left", **BUTTON}, {"type": "click", "button": "left", **FIELD},
        {"type": "keypress", "keys": ["ENTER"]}])
    assert "dialog" in str(result["error"])
    session.call("key", keys="Escape")
    assert site.wait_for("/answer").query == {"is": "false"}


@pytest.mark.parametrize("place, typed", [(BUTTON, 0), (FIELD, 3)])
def test_text_does_not_answer_a_dialog(session, sites, place, typed):
    site = open_page(session, sites, ASKING)
    session.call("click", **place)
    with refused("wrong_state", f"after {typed} of 7 characters: the page is showing a dialog"):
        session.call("type", text="ask me\n")
    session.call("key", keys="Escape")
    assert site.wait_for("/answer").query == {"is": "false"}


def test_a_line_break_answers_a_dialog_and_a_prompt_takes_text(session, sites):
    site = open_page(session, sites, """<script>
        onclick = () => fetch(`/answer?is=${confirm("Go on?")} ${prompt("Name?")}`)</script>""")
    session.call("click", **MIDDLE)
    session.call("type", text="\n")
    session.call("type", text="a b\n")
    assert site.wait_for("/answer").query == {"is": "true a b"}


def test_a_page_that_asks_before_it_is_left_can_be_left(session, sites):
    site = open_page(session, sites, """<script>onbeforeunload = () => true;
        onclick = () => location = "/next"</script>""", **{"/next": "<body bgcolor=#00ff00>"})
    result = session.call("click", **MIDDLE, observe=True)
    assert result["settled"] and "whether to leave" in notices(result, "page.dialog")[0]
    with refused("wrong_state", "whether to leave"):
        session.call("navigate", url="about:blank")
    assert not site.received("/next")
    assert colour(session.call("key", keys="Enter", observe=True)) == GREEN


def test_the_print_dialog_settles(session, sites):
    open_page(session, sites, "<script>onclick = () => print()</script>")
    assert session.call("click", **MIDDLE, observe=True)["settled"]
    with refused("wrong_state", "print dialog"):
        session.call("accessibility")
    assert session.call("key", keys="Escape", observe=True)["settled"]
    assert session.call("accessibility")["items"] == []


def test_a_crashed_tab_is_named_at_once_and_can_be_reloaded(server, session, sites):
    open_page(session, sites, "<body bgcolor=#00ff00>")
    session.using(server.admin).run("pkill -KILL -f 'type=rend[e]rer'", user="root")
    wait_until(lambda: server.events(session, "page.crashed"))
    with refused("wrong_state", "crashed") as caught:
        session.call("accessibility")
    assert notices(caught[0].error, "page.crashed")
    assert session.call("click", x=100, y=700, observe=True)["settled"]
    assert colour(session.call("navigate", history="reload", observe=True)) == GREEN
