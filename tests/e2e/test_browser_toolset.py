"""Anthropic's browser toolset, as docs/vendors.md describes it."""

import json
import re

import pytest
from apps.application import PASSWORD
from apps.dokuwiki import DokuWiki
from harness.browser_toolset import Claude, active_of, at, changes_of, picture_of, state_of, text_of
from harness.cdp import Cdp
from harness.pages import GREEN, RED, WHITE
from harness.proxy import rules
from harness.server import wait_until
from harness.sites import Response
from harness.vendor_types import check_types
from PIL import ImageChops

# The page is white, with a red line around it that is one pixel wide at any zoom.
BOARD = """<!doctype html><title>Board</title><body style="margin: 0">
    <div id=edge style="position: fixed; inset: 0"></div>
    <div id=spot style="position: fixed; left: 60%; top: 40%; width: 20px; height: 20px;
                        background: #0f0"></div><script>
    (onresize = () => edge.style.border = `${1.01 / devicePixelRatio}px solid red`)()
    const seen = []
    for (const type of ["mousedown", "mouseup", "wheel", "keydown", "keyup"])
      addEventListener(type, (event) => seen.push([type, event.key ?? event.button, event.detail,
                                                   event.shiftKey, event.target.id]))
    oncontextmenu = () => false</script>"""


@pytest.fixture
def claude(session):
    session.call("tab_open")
    for tab in session.call("tabs")["items"][:-1]:
        session.call("tab_close", tab=tab["id"])
    return Claude(session)


def run(claude, script, **more):
    return claude.do("javascript_exec", text=script, **more)["content"][0]["text"]


def seen(claude, type):
    return [event[1:] for event in json.loads(run(claude, "seen.splice(0)")) if event[0] == type]


def find_spot(picture):
    """The middle of what is green, found as a model would: in the picture alone."""
    red, green, _ = picture.convert("RGB").split()
    mask = ImageChops.subtract(green, red).point(lambda level: 255 * (level > 200))
    left, top, right, bottom = mask.getbbox()
    return (left + right) // 2, (top + bottom) // 2


def check_viewport(claude, exact=True):
    picture = picture_of(claude.do("screenshot"))
    width, height = picture.size
    if exact:
        edges = [((0, 50), (1, 50)), ((50, 0), (50, 1)), ((width - 1, 50), (width - 2, 50)),
                 ((50, height - 1), (50, height - 2))]
        assert [tuple(map(picture.getpixel, pair)) for pair in edges] == [(RED, WHITE)] * 4
    x, y = find_spot(picture)
    claude.do("left_click", target=at(x, y))
    assert seen(claude, "mousedown") == [[0, 1, False, "spot"]]
    zoomed = picture_of(claude.do("zoom", region=[x - 2, y - 2, x + 2, y + 2]))
    assert zoomed.width > 100 and zoomed.getpixel((50, 50)) == GREEN
    assert "outside the viewport" in claude.fails("left_click", target=at(width, 0))
    return picture.size


def test_pictures_and_points_are_the_viewports(claude, sites):
    claude.do("navigate", url=sites.add("board.test", {"/": BOARD}).url())
    check_viewport(claude)
    assert max(check_viewport(Claude(claude.session, max_edge=640), exact=False)) == 640


@pytest.mark.slow
def test_the_viewport_follows_zoom_and_the_window(new_session, sites):
    claude = Claude(new_session())
    claude.do("navigate", url=sites.add("board.test", {"/": BOARD}).url())
    whole = check_viewport(claude)
    for keys, zoom in ("ctrl+plus", "1.1"), ("ctrl+plus " * 4, "2.0"):
        claude.do("key", text=keys.strip())
        wait_until(lambda: run(claude, "devicePixelRatio.toFixed(1)") == zoom)
        wait_until(lambda: picture_of(claude.do("screenshot")).getpixel((1100, 3)) == WHITE)
        assert check_viewport(claude) == whole

    with Cdp(claude.session) as client:
        window = client.call("Browser.getWindowForTarget", targetId=client.pages()[0]["targetId"])
        place = {"left": 150, "top": 90, "width": 800, "height": 600}
        for bounds in {"windowState": "normal"}, place:
            client.call("Browser.setWindowBounds", windowId=window["windowId"], bounds=bounds)
        wait_until(lambda: run(claude, "outerWidth") == "800")
    assert check_viewport(claude)[0] <= 800

    claude.session.call("exec", command="xfce4-terminal --maximize", background=True)
    wait_until(lambda: not claude.session.call("tabs", viewport=True)["focused"])
    check_viewport(claude)


@pytest.mark.slow
def test_the_pointer_and_the_keyboard(claude, sites):
    claude.do("navigate", url=sites.add("board.test", {"/": BOARD}).url())
    spot, away = at(*find_spot(picture_of(claude.do("screenshot")))), at(30, 30)
    for name, button, count in [
            ("right", 2, 1), ("double", 0, 2), ("middle", 1, 1), ("triple", 0, 3)]:
        claude.do(f"{name}_click", target=spot, modifiers="shift" if count > 1 else None)
        assert seen(claude, "mousedown")[-1] == [button, count, count > 1, "spot"]

    run(claude, "onmousedown = () => false; getSelection().empty()")
    claude.do("left_click_drag", target=spot, **{"from": away})
    claude.turn(claude.call("left_mouse_down", target=spot), claude.call("mouse_move", target=away),
                claude.call("left_mouse_up", target=away))
    assert run(claude, "seen.splice(0).map((each) => each.at(-1)).join()") == "edge,spot,spot,edge"
    claude.do("hover", target=spot)
    assert run(claude, "spot.matches(':hover')") == "true"

    run(claude, "document.body.style.height = '9000px'")
    claude.do("scroll", target=away, scroll_direction="down")
    three = int(run(claude, "scrollY"))
    claude.do("scroll", target=away, scroll_direction="up", scroll_amount=1)
    assert 0 < int(run(claude, "scrollY")) == three * 2 // 3

    claude.turn(claude.call("type", text="ab"), claude.call("key", text="c d", repeat=2),
                claude.call("hold_key", text="e", duration=0.05), claude.call("wait", duration=0))
    assert "".join(event[0] for event in seen(claude, "keyup")).startswith("abcdcde")


@pytest.mark.slow
def test_tabs_and_tab_id(claude, sites):
    site = sites.add("tabs.test", {"*": lambda request: f"""
        <title>Page&#x202e;{request.path}</title>
        <input id=field autofocus><script>onclick = () => open("/popup")</script>"""})
    first = active_of(claude.do("navigate", url=site.url("/1")))
    assert (first["title"], first["url"]) == ("Page /1", site.url("/1"))
    second = active_of(claude.do("new_tab"))["tab_id"]
    claude.do("navigate", url=site.url("/2"))

    assert active_of(claude.do("type", text="one", tab_id=first["tab_id"]))["tab_id"] == second
    claude.do("type", text="two")
    assert [run(claude, "field.value", tab_id=tab) for tab in (first["tab_id"], None)] == [
        "one", "two"]

    clicked = claude.do("left_click", target=at(300, 300))
    popup = active_of(clicked)["tab_id"]
    assert changes_of(clicked) == [{"type": "tab_opened", "tab_id": popup}]
    assert active_of(claude.do("switch_tab", tab_id=first["tab_id"])) == first
    claude.do("close_tab", tab_id=popup)
    assert [tab["tab_id"] for tab in state_of(claude.do("list_tabs"))["tabs"]] == [
        first["tab_id"], second]
    assert "no tab" in claude.fails("screenshot", tab_id=popup)
    assert active_of(claude.do("navigate", url=" Back"))["url"] == "about:blank"


def test_logs_are_read_once(claude, sites):
    site = sites.add("logs.test", {
        "/": "<link rel=icon href=data:,><script>console.warn('two\\nlines'); null.x</script>"})
    claude.do("navigate", url=site.url())
    warning, error = text_of(claude.do("read_console")).splitlines()
    assert warning == f"[warning] two lines ({site.url()}:1)" and "TypeError" in error
    assert text_of(claude.do("read_network")).startswith(f"GET {site.url()} 200 text/html")
    run(claude, "console.log('later')")
    assert text_of(claude.do("read_console")) == "[info] later"
    assert "Nothing new" in text_of(claude.do("read_console"))


@pytest.mark.slow
def test_a_dialog_can_be_seen_and_answered(claude, sites):
    site = sites.add("ask.test", {
        "/": "<script>onclick = () => fetch('/is?it=' + confirm('Sure?'))</script>"})
    claude.do("navigate", url=site.url())
    before = picture_of(claude.do("screenshot"))
    assert "Sure?" in text_of(claude.do("left_click", target=at(300, 300)))
    during = picture_of(claude.do("screenshot"))
    assert during.size == before.size and during != before
    claude.do("key", text="Return")
    assert site.wait_for("/is").query == {"it": "true"}


def test_a_download_is_complete_only_once_it_is_released(server, claude, sites):
    site = sites.add("files.test", {
        "*": lambda request: Response(b"MZ data", attachment=request.path[1:])})
    session = claude.session

    def download(name):
        changes = changes_of(claude.do("navigate", url=site.url(f"/{name}")))
        held = session.call("wait", until="download")["download"]
        changes += changes_of(claude.do("list_tabs"))
        started = {"download_id": held["id"], "url": site.url(f"/{name}")}
        assert changes == [{"type": "download_started", **started}]
        return f"{session.path}/downloads/{held['id']}", started

    route, started = download("wanted.bin")
    server.operator.post(f"{route}/release")
    assert changes_of(claude.do("list_tabs")) == [{
        "type": "download_completed", **started, "size_bytes": 7,
        "path": "/home/user/Downloads/wanted.bin"}]
    assert session.read("Downloads/wanted.bin") == b"MZ data"
    later = claude.do("wait", duration=0)
    assert "is now at" in text_of(later) and not changes_of(later)

    route, started = download("unwanted.bin")
    server.operator.post(f"{route}/reject", note="Not that one")
    [failed] = changes_of(claude.do("list_tabs"))
    assert {"type": "download_failed", **started}.items() <= failed.items()
    assert "Not that one" in failed["error"]


@pytest.mark.parametrize("name, given, why", [
    ("fly", {}, "no member"), ("left_click", {"target": [1, 2]}, "coordinate"),
    ("scroll_to", {"target": at(1, 1)}, "ref"), ("wait", {"duration": 31}, "30"),
    ("file_upload", {"target": {"type": "ref", "ref": "ref_1"}, "document_ids": ["a"]}, "paths"),
    ("close_tab", {}, "tab_id"), ("screenshot", {"tab_id": 1}, "tab_id")])
def test_a_bad_call_says_why_and_halts_the_rest(session, name, given, why):
    claude = Claude(session)
    failed, skipped = claude.turn(claude.call(name, **given), claude.call("new_tab"))
    assert failed["is_error"] and why in text_of(failed)
    assert skipped["is_error"]
    assert text_of(skipped) == "Not executed: an earlier action in this turn failed."


@pytest.mark.slow
def test_each_member_passes_the_gate(server, new_session, sites):
    session = new_session(policy=rules(("allow", "*"), confirm=["click"]))
    site = sites.add("gate.test", {"/": "<script>onclick = () => fetch('/clicked')</script>"})
    claude = Claude(session)
    claude.do("navigate", url=site.url())
    assert "confirms" in claude.fails("javascript_exec", text="onclick()")
    with session.control() as agent:
        turn = agent.send("anthropic", **claude.call("left_click", target=at(9, 9)))
        server.decide(server.pending(session)[0], "deny", note="Not there")
        assert "Not there" in text_of(agent.result(turn)["results"][0])

    person = session.using(server.operator)
    person.call("takeover", private=True)
    for name in "screenshot", "list_tabs", "read_console", "get_page_text":
        assert "taken over" in json.dumps(session.client.request(
            "POST", f"{session.path}/anthropic", json=claude.call(name)).json())
    person.call("handback")
    assert not site.received("/clicked")
    [navigated] = [event["data"] for event in server.events(session, "call")
                   if event["data"]["method"] == "navigate"]
    assert navigated["within"] and navigated["params"] == {"url": site.url()}


@pytest.mark.slow
def test_a_form_is_filled_in_by_reference(claude, sites):
    site = sites.add("form.test", {"/sent": "<nav>Menu</nav><main>Thank you</main>", "/": """
        <!doctype html><form action=/sent><label>Name <input name=name></label>
        <label>Weight <input name=weight type=number step=any></label>
        <label>Gift <input name=gift type=checkbox></label>
        <label>Size <select name=size><option>Small<option value=l>Large</select></label>
        <p style="margin-bottom: 3000px">Far below.</p><button id=send>Send</button>"""})
    claude.do("navigate", url=site.url())
    in_view = text_of(claude.do("read_page", filter="interactive"))
    assert "Name" in in_view and "Send" not in in_view and "Far below" not in in_view
    for role, name, value in [("textbox", "Name", "Ada"), ("spinbutton", "Weight", 0.1),
                              ("checkbox", "Gift", True), ("combobox", "Size", "Large")]:
        claude.do("form_input", target=claude.find(role, name), value=value)

    send = claude.find("button", "Send")
    assert send["ref"] in text_of(claude.do("find", query="the send button")).splitlines()[0]
    claude.do("scroll_to", target=send)
    assert "Send" in text_of(claude.do("read_page"))
    claude.do("hover", target=send)
    assert run(claude, "send.matches(':hover')") == "true"
    assert "/sent?" in active_of(claude.do("left_click", target=send))["url"]
    assert site.wait_for("/sent").query == {
        "name": "Ada", "weight": "0.1", "gift": "on", "size": "l"}
    assert text_of(claude.do("get_page_text")).strip() == "Thank you"
    assert "stale" in claude.fails("left_click", target=send)


@pytest.mark.slow
def test_a_whole_task_in_a_wiki_with_all_of_claudes_tools(server, new_session, sites):
    """It adds up a file that it downloads, and publishes the total as a page and as a file."""
    claude = Claude(new_session())
    with DokuWiki(sites) as wiki:
        wiki.add_user("ada")
        wiki.page("ada", "start").write_text("====== Sales ======\n{{ada:sales.csv|The figures}}")
        wiki.media("ada", "sales.csv").write_text("tea,40\nmilk,2\n")

        claude.do("navigate", url=wiki.url("/doku.php?id=ada:start"))
        claude.turn(
            claude.call("form_input", target=claude.find("textbox", "Username"), value="ada"),
            claude.call("left_click", target=claude.find("textbox", "Password")),
            claude.call("type", text=PASSWORD), claude.call("key", text="Return"))
        assert "Sales" in text_of(claude.do("get_page_text"))

        changes = changes_of(claude.do("left_click", target=claude.find("link", "The figures")))
        download = claude.session.call("wait", until="download")["download"]
        if download["state"] == "held":
            server.operator.post(f"{claude.session.path}/downloads/{download['id']}/release")
        path = [*changes, *changes_of(claude.do("list_tabs"))][-1]["path"]

        added, _, _, screen = claude.turn(
            claude.call("bash", None, command=f"awk -F, '{{sum += $2}} END {{print sum}}' {path}"),
            claude.call("left_click", target=claude.find("link", "Edit this page")),
            claude.call("str_replace_based_edit_tool", None, command="create",
                        path="/home/user/Uploads/checked.csv", file_text="by,ada\n"),
            claude.call("screenshot", "computer"))
        assert picture_of(screen).size == (1280, 800)
        text = f"====== Sales ======\nThe total is {text_of(added).strip()}."
        claude.do("form_input", target=claude.find("textbox"), value=text)
        claude.do("left_click", target=claude.find("button", "Save"))
        assert wiki.page("ada", "start").read_text() == "====== Sales ======\nThe total is 42."

        claude.do("left_click", target=claude.find("link", "Media Manager"))
        claude.do("left_click", target=claude.find("link", "Upload"))
        claude.do("file_upload", target=claude.find("button", "Choose Files"),
                  paths=["/home/user/Uploads/checked.csv"])
        claude.do("left_click", target=claude.find("button", "Upload"))
        assert wiki.media("ada", "checked.csv").read_text() == "by,ada\n"
    assert not any(block.get("is_error") for _, block in claude.exchanges)


@pytest.mark.slow
def test_every_member_and_its_result_have_the_sdks_types(server, claude, sites, tmp_path):
    site = sites.add("types.test", {
        "/": """<label>Name <input></label><label>File <input type=file></label>
                <script>oncontextmenu = () => false</script>""",
        "*": lambda request: Response(b"MZ", attachment=request.path[1:])})
    claude.session.write("Uploads/a.txt", b"a")
    tab = active_of(claude.do("new_tab"))["tab_id"]
    claude.do("navigate", url=site.url())
    point, field = {"target": at(300, 300)}, {"target": claude.find("textbox", "Name")}
    file = re.search(r"File.*\[(ref_\d+)\]", text_of(claude.do("read_page", filter="interactive")))
    for name, given in {
        **{f"{kind}_click": point for kind in ("left", "right", "middle", "double", "triple")},
        **dict.fromkeys(["left_mouse_down", "mouse_move", "left_mouse_up"], point),
        **dict.fromkeys(["screenshot", "get_page_text", "read_console", "read_network"], {}),
        "hover": field, "scroll_to": field, "form_input": {**field, "value": "Ada"},
        "file_upload": {"target": {"type": "ref", "ref": file[1]},
                        "paths": ["/home/user/Uploads/a.txt"]},
        "left_click_drag": {"from": at(200, 200), **point}, "find": {"query": "name"},
        "scroll": {**point, "scroll_direction": "down"}, "zoom": {"region": [0, 0, 50, 50]},
        "type": {"text": "a"}, "key": {"text": "b"}, "hold_key": {"text": "c", "duration": 0},
        "wait": {"duration": 0}, "javascript_exec": {"text": "''"}, "switch_tab": {"tab_id": tab},
    }.items():
        claude.do(name, **given)
    for decision in "release", "reject":
        claude.do("navigate", url=site.url(f"/{decision}.bin"))
        download = claude.session.call("wait", until="download")["download"]
        claude.do("list_tabs")
        server.operator.post(f"{claude.session.path}/downloads/{download['id']}/{decision}")
    claude.do("close_tab", tab_id=tab)
    claude.fails("close_tab", tab_id=tab)

    calls, blocks = zip(*claude.exchanges)
    assert len({call["name"] for call in calls}) == 31
    assert len({change["type"] for block in blocks[:-1] for change in changes_of(block)}) == 4
    check_types(tmp_path, anthropic=list(blocks), anthropic_calls=list(calls))


@pytest.mark.slow
@pytest.mark.parametrize("name, given", [("get_page_text", {}), ("read_page", {"filter": "all"})])
def test_the_same_call_again_reads_on_in_a_long_page(claude, session, sites, name, given):
    page = "".join(f"<p>Line {number} {'word ' * 20}" for number in range(1000))
    site = sites.add("long.test", {"*": page})
    claude.do("navigate", url=site.url())
    parts = [text_of(block) for block in claude.turn(*(claude.call(name, **given) for _ in "123"))]
    assert re.findall(r"Line (\d+)", "".join(parts)) == [str(number) for number in range(1000)]
    assert ["same call again" in part for part in parts] == [True, True, False]
    assert "offset" not in "".join(parts)

    def starts_over():
        return "Line 0 " in text_of(claude.do(name, **given))
    assert starts_over(), "after the end"
    claude.do("list_tabs")
    assert starts_over(), "after another call"
    session.call("navigate", url=site.url("/other"))
    assert starts_over(), "on another page"


@pytest.mark.slow
def test_a_script_may_return_its_value_and_runs_once(claude):
    assert run(claude, "if (!window.n) return await Promise.resolve(7); // seven") == "7"
    assert "Illegal return" in claude.fails(
        "javascript_exec", text="window.n = (window.n ?? 0) + 1; eval('return')")
    assert run(claude, "n") == "1"


@pytest.mark.slow
def test_an_error_page_is_not_said_to_have_loaded(claude, sites):
    site = sites.add("errors.test", {"/": "<iframe src=/gone></iframe><img src=/gone>"})
    assert "status 404" in text_of(claude.do("navigate", url=site.url("/gone")))
    assert "has loaded" in text_of(claude.do("navigate", url=site.url()))
