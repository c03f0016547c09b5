"""Every command of each tool that uses the browser, once, through `deskbox connect`."""

import pathlib
import re

import pytest
from harness.bridge import BridgedCdp
from harness.server import wait_until
from harness.sites import Response

from .cdp_tools import DEVTOOLS_MCP, PLAYWRIGHT_MCP, McpTool, agent_browser, ref_of

POLICY = {"egress": {"rules": [{"action": "allow", "host": "shop.test"}]}}
PAGE = """<!doctype html><title>Shop</title><h1>Welcome</h1>
<script src=/shop.js></script>
<label>Name <input id=who placeholder=Who></label>
<label><input id=agree type=checkbox> Agree</label>
<select id=size aria-label=Size><option>Small<option>Large</select>
<button id=buy onclick="buyIt()" ondblclick="note('twice')" onmouseover="note('hover')">Buy</button>
<button id=ask onclick="note(confirm('Sure?') && 'confirmed')">Ask</button>
<input id=file type=file aria-label=Attach onchange="note(files[0].name)">
<div id=parcel role=button draggable=true>Parcel</div>
<div id=van role=button ondragover="return false"
     ondrop="note(event.dataTransfer.files[0]?.name ?? 'loaded'); return false">Van</div>
<ul id=list><li>Tea<li>Milk</ul><p id=notes></p><p id=end style="margin-top: 2000px">End</p>"""
SCRIPT = """function note(text) { notes.append(text, " "); }
function buyIt() {
  note("bought");
}
console.log("opened");"""


@pytest.fixture
def shop(sites):
    return sites.add("shop.test", {"/": PAGE, "/other": "<title>Other</title>Elsewhere",
                                   "/shop.js": Response(SCRIPT, type="text/javascript")})


@pytest.fixture
def note(environment):
    path = pathlib.Path(environment["HOME"]) / "note.txt"
    path.write_text("A note")
    return path


def test_playwright_mcp(server, environment, shop, note):
    command = [*PLAYWRIGHT_MCP, "--caps", "vision,pdf,devtools,network,storage,testing,config"]
    with McpTool(server, environment, POLICY, command) as mcp:
        def tool(name, /, **arguments):
            return mcp(f"browser_{name}", **arguments)

        def value(expression):
            return tool("evaluate", function=f"() => {expression}").splitlines()[1].strip('"')

        tool("navigate", url=shop.https("/other"))
        tool("start_tracing")
        tool("start_recording")
        tool("navigate", url=shop.https())
        tool("stop_recording")
        assert "Welcome" in tool("snapshot") and "Buy" in tool("find", text="Buy")
        tool("resize", width=900, height=600)
        tool("emulate_media", colorScheme="dark")
        assert value("innerWidth + ' ' + matchMedia('(prefers-color-scheme: dark)').matches"
                     ) == "900 true"
        tool("type", target="#who", text="Ad")
        tool("press_key", key="a")
        tool("fill_form", fields=[
            {"name": "Agree", "type": "checkbox", "target": "#agree", "value": "true"}])
        tool("select_option", target="#size", values=["Large"])
        assert value("[who.value, agree.checked, size.value].join()") == "Ada,true,Large"
        tool("hover", target="#buy")
        tool("click", target="#buy")
        tool("drag", startTarget="#parcel", endTarget="#van")
        tool("drop", target="#van", paths=[str(note)])
        tool("click", target="#ask")
        tool("handle_dialog", accept=True)
        tool("click", target="#file")
        tool("file_upload", paths=[str(note)])
        tool("wait_for", text="bought loaded note.txt confirmed note.txt")
        tool("stop_tracing")

        tool("mouse_move_xy", x=700, y=20)
        tool("mouse_down")
        tool("mouse_up")
        tool("mouse_click_xy", x=700, y=20)
        tool("mouse_drag_xy", startX=700, startY=20, endX=750, endY=20)
        tool("mouse_wheel", deltaX=0, deltaY=100)
        wait_until(lambda: value("scrollY") != "0")
        tool("highlight", target="#buy")
        tool("hide_highlight")
        assert "locator(" in tool("generate_locator", target="#buy")
        tool("verify_element_visible", role="button", accessibleName="Buy")
        tool("verify_text_visible", text="Welcome")
        tool("verify_list_visible", element="List", target="#list", items=["Tea", "Milk"])
        tool("verify_value", type="textbox", element="Name", target="#who", value="Ada")
        tool("take_screenshot", filename="a.png", scale="css", fullPage=True)
        tool("pdf_save", filename="a.pdf")
        assert next(note.parent.rglob("a.png")).read_bytes().startswith(b"\x89PNG")
        assert next(note.parent.rglob("a.pdf")).read_bytes().startswith(b"%PDF")
        assert "opened" in tool("console_messages", level="info")
        assert "shop.js" in tool("network_requests", static=True)
        assert "shop.test" in tool("network_request", index=1)

        for store, key in ("cookie", "name"), ("localstorage", "key"), ("sessionstorage", "key"):
            tool(f"{store}_set", **{key: "drink"}, value="cocoa")
            assert "cocoa" in tool(f"{store}_get", **{key: "drink"})
            tool("storage_state", filename=f"{store}.json")
            tool(f"{store}_delete", **{key: "drink"})
            assert "cocoa" not in tool(f"{store}_list")
            tool(f"{store}_clear")
        tool("set_storage_state", filename="cookie.json")
        assert "cocoa" in tool("cookie_list")

        tool("route", pattern="**/mocked", body="pretend")
        assert "mocked" in tool("route_list")
        assert value("fetch('/mocked').then(answer => answer.text())") == "pretend"
        tool("unroute")
        tool("network_state_set", state="offline")
        assert value("navigator.onLine") == "false"
        tool("network_state_set", state="online")
        tool("navigate_back")
        assert "Other" in tool("run_code_unsafe", code="async (page) => page.title()")
        tool("tabs", action="new", url=shop.https())
        tool("tabs", action="new", url=shop.https(), isolatedContext="apart")
        assert value("document.cookie") == ""
        tool("tabs", action="close")
        tool("tabs", action="select", index=0)
        tool("get_config")
        tool("close")
        assert "Shop" in tool("navigate", url=shop.https())

        # These need Playwright's own ffmpeg, its debugger, or a person at its dashboard.
        assert {name for name in mcp.tools().keys() - mcp.used if "video" not in name} == {
            "browser_resume", "browser_annotate"}


def test_chrome_devtools_mcp(server, environment, shop, note):
    folder = pathlib.Path(environment["TMPDIR"])
    note = note.rename(folder / note.name)
    with McpTool(server, environment, POLICY, DEVTOOLS_MCP) as mcp:
        def tool(name, /, **arguments):
            return mcp(name, pageId=1, **arguments)

        def uid(label):
            return ref_of(tool("take_snapshot"), label)

        def value(expression):
            return tool("evaluate_script", function=f"() => {expression}")

        tool("navigate_page", url=shop.https())
        tool("set_logpoints", logpoints=["shop.js:3 'passing by'"])
        tool("fill", uid=uid('textbox "Name'), value="A")
        tool("type_text", text="d")
        tool("press_key", key="a")
        tool("fill_form", elements=[{"uid": uid('combobox "Size"'), "value": "Large"}])
        assert "Ada,Large" in value("[who.value, size.value].join()")
        tool("hover", uid=uid('button "Buy"'))
        tool("click", uid=uid('button "Buy"'))
        tool("drag", from_uid=uid('button "Parcel"'), to_uid=uid('button "Van"'))
        mcp.call("click", pageId=1, uid=uid('button "Ask"'))
        tool("handle_dialog", action="accept")
        tool("upload_file", uid=uid('button "Attach"'), filePaths=[str(note)])
        tool("wait_for", text=["bought loaded confirmed note.txt"])
        tool("get_css_styles", uid=uid('button "Buy"'))

        messages = tool("list_console_messages")
        assert "passing by" in messages
        number = int(re.search(r"msgid=(\d+).*opened", messages)[1])
        assert "opened" in tool("get_console_message", msgid=number)
        number = int(re.search(r"reqid=(\d+).*shop.js", tool("list_network_requests"))[1])
        assert "buyIt" in tool("get_network_request", reqid=number)
        tool("take_screenshot", fullPage=True, filePath=f"{folder}/a.png")
        tool("take_heapsnapshot", filePath=f"{folder}/a.heapsnapshot")
        assert (folder / "a.png").read_bytes().startswith(b"\x89PNG")
        assert b"buyIt" in (folder / "a.heapsnapshot").read_bytes()
        tool("resize_page", width=900, height=500)
        assert "true" in value("innerWidth == 900")
        tool("emulate", userAgent="Kettle", colorScheme="dark", geolocation="50,8",
             cpuThrottlingRate=2, networkConditions="Fast 4G")
        assert "Kettle" in value("navigator.userAgent")
        tool("emulate")

        tool("performance_start_trace", reload=True, autoStop=False)
        insights = re.search(r"insight set id: (\S+)", tool("performance_stop_trace"))[1]
        assert "LCP" in tool("performance_analyze_insight", insightSetId=insights,
                             insightName="LCPBreakdown")
        assert "Accessibility" in tool("lighthouse_audit", outputDirPath=str(folder))
        mcp("new_page", url=shop.https("/other"), isolatedContext="apart")
        number = int(re.search(r"(\d+): .*/other", mcp("list_pages"))[1])
        tool("select_page", bringToFront=True)
        assert "/other" not in mcp("close_page", pageId=number)
        tool("screencast_start", filePath=f"{folder}/a.mp4")
        tool("navigate_page", type="reload")
        tool("screencast_stop")
        assert b"ftyp" in (folder / "a.mp4").read_bytes()[:16]
        assert mcp.tools().keys() == mcp.used


# Each is a command line, or that and a text in its output.
AGENT_BROWSER_TOUR = [
    "open {site}other", "trace start", "network har start", "open {site}", ("read", "Welcome"),
    ("snapshot", "Buy"), "fill #who A", "type #who d", "focus #who", "press End", "press a",
    "keyboard type m", "keyboard inserttext s", ("get value #who", "Adams"), "check #agree",
    ("is checked #agree", "true"), "uncheck #agree", "select #size Large",
    ("eval size.value", "Large"), "hover #buy", "click #buy", "dblclick #buy", "drag #parcel #van",
    "upload #file {note}", ("get text #notes", "twice loaded note.txt"),
    "click #ask", "dialog accept", ("get text #notes", "confirmed"), "trace stop trace.json",
    "network har stop a.har", ("get html #list", "<li>"), ("get attr #who placeholder", "Who"),
    ("get title", "Shop"), ("get url", "shop.test"), ("get count li", "2"), "get box #buy",
    "get styles #buy", ("is visible #buy", "true"), ("is enabled #buy", "true"),
    ("find role heading text", "Welcome"), "find placeholder Who fill Bo",
    "mouse move 700 20", "mouse down", "mouse up", "mouse wheel 10", "scroll down 100",
    "scrollintoview #end", "wait #end", "screenshot a.png", "pdf a.pdf", "highlight #buy",
    "diff snapshot", "diff screenshot --baseline a.png", ("console", "opened"), "errors",
    "clipboard write copied", ("clipboard read", "copied"), "profiler start", "reload",
    "profiler stop profile.json", "cookies set drink cocoa", ("cookies get", "cocoa"),
    "storage local set food cake", ("storage local", "cake"), "storage session",
    "state save s.json", "cookies clear", "state load s.json", ("cookies get", "cocoa"),
    "open {site}", "network route **/mocked --body '\"pretend\"'",
    ("eval \"fetch('/mocked').then(answer => answer.text())\"", "pretend"), "network unroute",
    ("network requests", "shop.js"), "set viewport 900 600", ("eval innerWidth", "900"),
    "set device 'iPhone 14'", "set geo 50 8", "set media dark", "set offline on",
    ("eval navigator.onLine", "false"), "set offline off", "set headers '{{\"X-A\": \"b\"}}'",
    "set credentials ada secret", "pushstate /pushed", "back", "forward", "tab new {site}other",
    ("tab list", "/other"), "tab close", "window new", "open {site}", ("vitals", "ttfb"), "a11y",
    "webmcp list", "stream status", "record start a.webm", "reload", "record stop",
    "diff url {site} {site}other", ("batch 'open {site}' 'get title'", "Shop"),
]


def test_agent_browser(server, environment, shop, note):
    with agent_browser(server, environment, POLICY) as run, \
            BridgedCdp(run("get cdp-url")) as other:
        # Otherwise Chromium asks on the screen, as it does wherever it has a window.
        other.call("Browser.grantPermissions",
                   permissions=["clipboardReadWrite", "clipboardSanitizedWrite"])
        for step in AGENT_BROWSER_TOUR:
            line, expected = step if isinstance(step, tuple) else (step, "")
            assert expected in run(line.format(site=shop.https(), note=note)), line
    for name, start in {"a.png": b"\x89PNG", "a.pdf": b"%PDF", "trace.json": b"{", "a.har": b"{",
                        "a.webm": b"\x1aE"}.items():
        assert (note.parent / name).read_bytes().startswith(start)
