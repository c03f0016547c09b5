"""Input reaches what the action before it brought up. No CDP client is attached."""

import threading

import pytest
from harness.pages import FILL, GREEN, MIDDLE, delayed, open_page
from harness.probe import focused
from harness.server import decode, wait_until

VIDEO = """<canvas id=video></canvas><script>(function frame(time) {
    Object.assign(video.getContext("2d"), {fillStyle: `hsl(${time} 80% 50%)`})
      .fillRect(0, 0, 99, 99);
    requestAnimationFrame(frame);
})(0)</script>"""
FORM = "<form action=/sent><input name=text autofocus></form>"
BUSY = "for (const end = Date.now() + 80; Date.now() < end; )"
# Each digit arrives in its field 25 ms after its key, as it may on a busy machine.
LATE_EDIT = """<script>onkeydown = (event) => {
    if (event.key == "Enter" || event.target.value) return;
    event.preventDefault();
    setTimeout(() => document.execCommand("insertText", false, event.key), 25);
}</script>"""
LINK = f"<a href=/form style='{FILL}'></a>"


def claude(*inputs):
    return {"calls": [{"type": "tool_use", "id": f"call{number}", "name": "computer", "input": each}
                      for number, each in enumerate(inputs)]}


def click_and_type(text):
    """The same two actions, in each way that they can be sent: (method, params) per request."""
    click = {"action": "left_click", "coordinate": [640, 400]}
    typing = {"action": "type", "text": text}
    return {
        "anthropic": [("anthropic", claude(click, typing))],
        "anthropic, one at a time": [("anthropic", claude(click)), ("anthropic", claude(typing))],
        "openai": [("openai", {"type": "computer_call", "call_id": "a", "actions": [
            {"type": "click", "button": "left", **MIDDLE}, {"type": "type", "text": text}]})],
        "batch": [("batch", {"calls": [{"method": "click", "params": MIDDLE},
                                       {"method": "type", "params": {"text": text}}]})],
        "plain calls": [("click", MIDDLE), ("type", {"text": text})],
    }


@pytest.mark.parametrize("way", click_and_type(""))
def test_text_goes_to_the_page_that_a_click_opened(session, sites, way):
    site = open_page(session, sites, LINK, **{"/form": delayed(FORM), "/sent": "Thanks"})
    for method, params in click_and_type("hello\n")[way]:
        assert "error" not in session.call(method, **params)
    assert site.wait_for("/sent").query == {"text": "hello"}


def test_text_is_not_typed_while_the_page_that_it_is_for_has_yet_to_come(session, sites):
    release = threading.Event()
    site = open_page(session, sites, f"""{LINK}<script>onkeydown = () => fetch("/key")</script>""",
                     **{"/form": lambda request: release.wait(60) and FORM, "/sent": "Thanks"})
    try:
        result = session.call("batch", **click_and_type("astray")["batch"][0][1])
    finally:
        release.set()
    assert (result["failed_index"], result["error"]["code"]) == (1, "timeout")
    assert result["error"]["performed"] == "no" and site.url("/form") in result["error"]["message"]
    assert session.call("wait", timeout_ms=30000)["settled"]
    session.call("type", text="again\n")
    assert site.wait_for("/sent").query == {"text": "again"} and not site.received("/key")


@pytest.mark.parametrize("beside", ["", VIDEO], ids=["alone", "beside a video"])
def test_a_command_goes_to_the_terminal_that_a_shortcut_opened(session, sites, beside):
    site = open_page(session, sites, f"""{beside}<input type=password autofocus
        oninput="fetch('/password')">""")
    session.run("rm -f /tmp/ran")
    session.call("anthropic", **claude({"action": "key", "text": "ctrl+alt+t"},
                                       {"action": "type", "text": "touch /tmp/ran; exit\n"}))
    wait_until(lambda: session.run("ls /tmp").count("ran") or site.received("/password"))
    assert not site.received("/password")
    wait_until(lambda: focused(session).get("class", "").lower() == "chromium")


@pytest.mark.parametrize("edit, later", [
    ("", "setTimeout(move, 0)"), ("", "setTimeout(move, 25)"), ("", "requestAnimationFrame(move)"),
    ("", f"{BUSY}; setTimeout(move, 25)"), (LATE_EDIT, f"{BUSY}; setTimeout(move, 25)"),
], ids=["at once", "soon", "in a frame", "after work", "after a late edit and work"])
def test_fields_that_pass_the_focus_on_each_get_their_character(session, sites, edit, later):
    site = open_page(session, sites, f"""{edit}<form action=/sent>
        <input name=a maxlength=1 autofocus>
        {"".join(f"<input name={name} maxlength=1>" for name in "bcdef")}
        <button>Send</button></form>
        <script>oninput = ({{target}}) => {{
          const move = () => target.nextElementSibling.focus();
          {later};
        }}</script>""", **{"/sent": "Thanks"})
    session.call("type", text="482915\n")
    assert "".join(site.wait_for("/sent").query.values()) == "482915"


@pytest.mark.parametrize("text", ["short", "long text " * 30], ids=["short", "long"])
@pytest.mark.parametrize("enter", ["in the text", "by itself"])
def test_an_approval_shows_the_form_as_it_was_sent(server, new_session, sites, text, enter):
    session = new_session(policy={"egress": {"default": "deny", "rules": [
        {"action": "allow", "host": "settle.test"}, {"action": "ask", "host": "bank.test"}]}})
    sites.add("bank.test", {"/": "Thanks"})
    open_page(session, sites, f"""<form action=//bank.test/><input autofocus oninput="
        if (value.length == {len(text)}) document.bgColor = '#00ff00'"></form>""")
    if enter == "in the text":
        result = session.call("type", text=text + "\n", observe=True)
    else:
        session.call("type", text=text)
        result = session.call("key", keys="Enter", observe=True)
    assert {"type": "approval", "url": "http://bank.test/"} in result["waiting_for"]
    [approval] = server.pending(session)
    picture = server.operator.checked("GET", f"/v1/approvals/{approval['id']}/screen").content
    assert decode(picture).getpixel((640, 500)) == GREEN


def test_navigate_lets_the_form_before_it_be_sent(session, sites):
    site = open_page(session, sites, f"<form method=post action=/save><button style='{FILL}'>", **{
        "/save": delayed("Saved"), "/next": "<title>Next</title>"})
    session.call("click", **MIDDLE)
    assert session.call("navigate", url=site.url("/next"))["title"] == "Next"
    assert site.received("/save", "POST")
