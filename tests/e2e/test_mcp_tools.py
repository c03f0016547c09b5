"""MCP's tools for pages and files, and the text that a model gets from them."""

import base64
import hashlib
import io
import re

import pytest
from harness.mcp import Http, links_in, picture_of, text_of
from harness.server import wait_until
from PIL import Image

FORM = """<!doctype html><title>Order</title><h1>New order</h1>
<form method=post action=/buy enctype=multipart/form-data>
<label>Name <input name=name></label>
<label>Size <select name=size><option>Small<option>Large</select></label>
<label>Note <input type=file name=note></label> <button>Buy</button></form>
<button onclick="console.error('answer:\\n- ' + confirm('Sure?')); fetch('/missing')">
Ask</button>"""


@pytest.fixture(scope="module")
def peer(session):
    peer = Http(session.client)
    assert "/home/user/Downloads" in peer.text("screenshot"), "the first result has the rules"
    return peer


def ref_of(name, outline):
    return re.search(rf'"{name}"[^\n]*?(ref_\d+)', outline)[1]


def test_a_form_is_sent_by_refs(peer, sites):
    shop = sites.add("shop.test", {"/": FORM, "/buy": "<title>Done</title><h1>Thanks</h1>"})
    peer.text("navigate", url=shop.url(), observe=False)
    outline = peer.text("accessibility")
    assert peer.text("write_file", path="Uploads/n.txt", text="fragile") == (
        "/home/user/Uploads/n.txt was created")
    peer.text("fill", ref=ref_of("Name", outline), text="Zoë", observe=False)
    peer.text("select", ref=ref_of("Size", outline), values=["Large"], observe=False)
    peer.text("upload", ref=ref_of("Note", outline), paths=["/home/user/Uploads/n.txt"],
              observe=False)
    buy = ref_of("Buy", peer.text("find", query="buy button"))
    assert picture_of(peer.call("click", ref=buy, x=None, y=None))
    sent = shop.wait_for("/buy").text
    assert all(part in sent for part in ("Zoë", "Large", "fragile"))
    assert peer.text("read").split() == ["Page:", "Done", shop.url("/buy"), "#", "Thanks"]
    assert "stale" in text_of(peer.call("click", ref=buy))


@pytest.mark.slow
def test_tabs_dialogs_and_logs(peer, sites):
    shop = sites.add("logs.test", {"/": FORM})
    peer.text("tabs", action="open", url=shop.url(), observe=False)
    peer.text("click", ref=ref_of("Ask", peer.text("find", query="ask")), observe=False)
    wait_until(lambda: "Sure?" in peer.text("tabs"))
    first, second = re.findall("^- (.*)", peer.text("tabs", action="list", observe=False), re.M)
    assert second.endswith(f"(showing) {shop.url()} Order; has a dialog: confirm Sure?")
    peer.text("dialog", accept=True, observe=False)
    wait_until(lambda: "- error: answer:\\n- true at " in peer.text("console"))
    wait_until(lambda: f"- GET {shop.url('/missing')} 404" in peer.text("network", failed=True))
    peer.text("tabs", action="close", observe=False)
    assert peer.text("tabs").split()[:3] == ["-", first.split()[0], "(showing)"]
    assert "list, open, switch, close" in text_of(peer.call("tabs", action="evaluate"))


def test_the_shell_keeps_its_state(peer):
    peer.text("shell", command="cd /tmp; A=7")
    told = peer.text("shell", command="echo $A $PWD; echo oops >&2; false")
    assert told.startswith("7 /tmp\n\nstderr:\noops\n\n") and '"exit_code":1' in told


def test_files_are_read_and_written(peer, session):
    peer.text("write_file", path="a/b.txt", text="one\ntwo\n")
    peer.text("write_file", path="a/b.txt", old_text="two", text="2")
    assert session.read("a/b.txt") == b"one\n2\n"
    assert peer.text("read_file", path="a/b.txt", lines=[2, 2]).strip() == "2"
    assert "b.txt" in peer.text("read_file", path="a")
    session.run("seq 100000 > long")
    assert re.search(r"\[Cut at line \d+ of 100000", peer.text("read_file", path="long"))

    picture = io.BytesIO()
    Image.new("RGB", (3, 2), "red").save(picture, "PNG")
    session.write("red.png", picture.getvalue())
    assert picture_of(peer.call("read_file", path="red.png")).getpixel((2, 1)) == (255, 0, 0)
    strict = Http(session.client, max_bytes=9)
    assert "too_large" in text_of(strict.call("read_file", path="red.png"))


def attachments(result):
    return [block["resource"] for block in result["content"] if block["type"] == "resource"]


def test_a_file_is_handed_over_as_it_is(server, peer, session):
    text, binary = "\ufeffa,b\r\n1,é", bytes(range(256)) * 400
    for name, data in {"my list.csv": text.encode(), "x.pdf": binary, "empty": b"",
                       "large": bytes(700_001)}.items():
        session.write(name, data)
    assert attachments(peer.call("share_file", path="/home/user/my list.csv")) == [{
        "uri": f"deskbox://{session.id}/home/user/my%20list.csv", "mimeType": "text/csv",
        "text": text}]
    assert attachments(peer.call("share_file", path="empty"))[0]["text"] == ""
    attached, = attachments(peer.call("share_file", path="x.pdf"))
    assert base64.b64decode(attached["blob"]) == binary
    recorded = server.events(session, "result")[-1]["data"]["result"]
    assert recorded["sha256"] == hashlib.sha256(binary).hexdigest() and "data" not in recorded

    large = peer.call("share_file", path="large", max_bytes=10**6)
    assert not attachments(large) and links_in(text_of(large), "file")
    assert "not a file" in text_of(peer.call("share_file", path="/tmp"))


def test_the_gate_holds_for_files(server, new_session):
    server.admin.put("/v1/secrets/mcp-login", {
        "value": "correct-horse-battery", "host": "login.test", "typeable": True})
    session = new_session(policy={"shell": False, "secrets": ["mcp-login"], "egress": {
        "rules": [{"action": "allow", "host": "login.test"}]}})
    peer = Http(session.client)
    assert "DESKBOX_" in peer.text("session")
    for tool, arguments in {"write_file": {"path": "a", "text": "b"},
                            "shell": {"command": "id"}}.items():
        assert "policy_denied" in text_of(peer.call(tool, **arguments))

    server.admin.put(f"{session.path}/policy", {"secrets": ["mcp-login"], "egress": {
        "rules": [{"action": "allow", "host": "login.test"}]}})
    session.write("saved", b"password=correct-horse-battery\n")
    assert "password=***" in peer.text("read_file", path="saved")
    shared = peer.call("share_file", path="saved")
    assert not attachments(shared) and "holds the value of a secret" in text_of(shared)

    session.call("evaluate", script="""Object.assign(document.createElement("a"), {
        href: "data:,x", download: "correct-horse-" + "battery.txt"}).click()""")
    session.call("wait", until="download")
    told = peer.text("downloads")
    assert "- held: ***" in told and links_in(told, "download") and "horse-battery" not in told

    session.using(server.operator).call("takeover", private=True)
    for tool, arguments in {"read_file": {"path": "saved"}, "share_file": {"path": "saved"},
                            "read": {}, "tabs": {}, "console": {}}.items():
        assert "human_in_control" in text_of(peer.call(tool, **arguments))
    session.using(server.operator).call("handback")
    session.call("pause")
    assert "wrong_state" in text_of(peer.call("share_file", path="saved"))


def test_a_tool_requires_and_names_only_what_it_shows(peer):
    for name, tool in peer.tools().items():
        schema = tool["inputSchema"]
        assert set(schema.get("required", [])) <= set(schema["properties"]), name
        refusal = text_of(peer.call(name, colour="red"))
        named = set(refusal.split("the fields are: ")[1].split(", ")) - {"none"}
        assert named <= set(schema["properties"]), name
    assert "another action" in text_of(peer.call("tabs", url="http://shop.test/"))
    assert text_of(peer.call("write_file", path="a")).endswith("text is missing")


def test_a_line_that_is_too_long_is_not_to_be_read_on_by_lines(peer):
    peer.text("write_file", path="wide", text="x" * 60000)
    assert "[Cut within line 1 of 1" in peer.text("read_file", path="wide")


@pytest.mark.slow
def test_fill_takes_a_boolean_or_a_number(peer, session, sites):
    page = "<input type=checkbox id=a title=Gift><input id=b title=Count><input id=c title=Price>"
    peer.text("navigate", url=sites.add("values.test", {"/": page}).url(), observe=False)
    outline = peer.text("accessibility")
    for name, value in ("Gift", True), ("Count", 4111111111111111111), ("Price", 0.07):
        peer.text("fill", ref=ref_of(name, outline), text=value, observe=False)
    assert session.call("evaluate", script="[a.checked, b.value, c.value]")["value"] == [
        True, "4111111111111111111", "0.07"]
