"""The model vendors' calls drive a real page, and our answers have the types of their SDKs."""

import base64
import concurrent.futures
import io
import json
import random

import PIL.Image
import pytest
from harness.approvals import decide_next
from harness.mcp import Http
from harness.probe import Page
from harness.server import decode, refused
from harness.sites import Response
from harness.vendor_types import check_types

GREEN = (0, 255, 0)


def tool(verb, **fields):
    return {"type": "tool_use", "id": f"toolu_{verb}", "name": "computer",
            "input": {"action": verb, **fields}}


def toolset(verb, **fields):
    return {"type": "tool_use", "id": f"toolu_{verb}", "toolset_name": "computer", "name": verb,
            "input": fields}


def bash(**fields):
    return {"type": "tool_use", "id": "toolu_bash", "name": "bash", "input": fields}


def editor(command, path, name="str_replace_based_edit_tool", **fields):
    return {"type": "tool_use", "id": f"toolu_{command}", "name": name,
            "input": {"command": command, "path": path, **fields}}


def item(kind, **fields):
    return {"type": kind, "id": "item_1", "call_id": f"call_{kind}", "status": "completed",
            **fields}


def shell_call(*commands, timeout_ms=None, max_output_length=None):
    return item("shell_call", environment=None, action={
        "commands": commands, "timeout_ms": timeout_ms, "max_output_length": max_output_length})


def local_shell_call(*command, **fields):
    return item("local_shell_call",
                action={"type": "exec", "command": command, "env": {}, **fields})


def patch_call(operation, path, **fields):
    return item("apply_patch_call", operation={"type": operation, "path": path, **fields})


def computer_call(*actions, checks=()):
    return {"type": "computer_call", "id": "cu_1", "call_id": "call_1", "status": "completed",
            "pending_safety_checks": list(checks), "actions": list(actions)}


def function(name, **args):
    return {"name": name, "args": args}


def on_grid(page, name, x="x", y="y"):
    at = page.at(name)
    return {x: at["x"] * 1000 // 1280, y: at["y"] * 1000 // 800}


def turn(session, vendor, *calls):
    answer = session.call(vendor, calls=calls)
    assert "error" not in answer, answer["error"]
    assert len(answer["results"]) == len(calls)
    return answer["results"]


def picture(data):
    return decode(base64.b64decode(data))


@pytest.mark.parametrize("call", [tool, toolset])
def test_anthropic(page, call):
    x, y = page.pair("pad")
    *_, cursor, screenshot, zoom = turn(
        page.session, "anthropic",
        call("left_click", coordinate=page.pair("area")),
        call("type", text="wrong"),
        call("triple_click"),
        call("type", text="Ünï 😀xx"),
        call("key", text="BackSpace", repeat=2),
        call("hold_key", text="shift", duration=0.05),
        call("left_click_drag", start_coordinate=page.pair("source"),
             coordinate=page.pair("target")),
        call("scroll", coordinate=page.pair("pane"), scroll_direction="right", scroll_amount=2),
        call("right_click", coordinate=[x, y], text="ctrl"),
        call("cursor_position"),
        call("screenshot"),
        call("zoom", region=[x - 40, y - 25, x + 40, y + 25]))

    page.expect("[area.value, dropped, pane.scrollLeft]", ["Ünï 😀", "parcel", 240])
    assert ["mousedown", "ctrl+2"] in page.evaluate("events")
    assert cursor["content"] == [{"type": "text", "text": f"X={x},Y={y}"}]
    assert cursor.get("toolset_name") == call("wait").get("toolset_name")
    assert picture(screenshot["content"][0]["source"]["data"]).getpixel((x, y)) == GREEN
    assert picture(zoom["content"][0]["source"]["data"]).getcolors() == [(1280 * 800, GREEN)]


def test_anthropic_on_a_screen_over_its_image_limit(new_session, sites):
    with Page(new_session(width=1920, height=1080), sites) as page:
        answer = page.call("anthropic", **tool("screenshot"))
        image = picture(answer["results"][0]["content"][0]["source"]["data"])
        assert image.size == (1456, 819) == tuple(answer["display"].values())

        # Aim as a model would: by the picture, and near a corner.
        green = [at for at, colour in enumerate(image.getdata()) if colour == GREEN]
        page.evaluate("pad.onclick = () => pad.remove()")
        page.call("anthropic", **tool("left_click", coordinate=divmod(green[-1], 1456)[::-1]))
        page.expect("document.getElementById('pad')", None)


def test_anthropic_stops_at_a_failure(page):
    answer = page.call("anthropic", calls=[
        toolset("left_click", coordinate=page.pair("area")), toolset("key", text="banana"),
        toolset("type", text="never")])
    done, failed, skipped = answer["results"]
    assert (answer["failed_index"], answer["error"]["code"]) == (1, "bad_request")
    assert "is_error" not in done and failed["is_error"] and skipped["is_error"]
    assert "banana" in failed["content"][0]["text"]
    assert skipped["content"][0]["text"] == (
        "Not executed: an earlier computer action in this turn failed.")
    page.call("type", text="after")
    page.expect("area.value", "after")
    with refused("bad_request", "tool_use"):
        page.call("anthropic", action="screenshot")


def test_anthropics_bash_and_editor_among_computer_calls(page):
    content = [
        {"type": "thinking", "thinking": "Hm", "signature": "s"}, {"type": "text", "text": "Now"},
        editor("create", "/home/user/work/greet.py", file_text="print('helo')\n"),
        editor("str_replace", "work/greet.py", old_str="helo", new_str="hello"),
        editor("insert", "work/greet.py", insert_line=0, insert_text="import sys\n"),
        editor("insert", "work/greet.py", "str_replace_editor", insert_line=2, new_str="oops"),
        editor("undo_edit", "work/greet.py", "str_replace_editor"),
        bash(command="cd work"),
        editor("view", "work/missing"),
        toolset("left_click", coordinate=page.pair("area")),
        bash(command="python3 greet.py; echo worry >&2; false"),
        {"type": "tool_use", "id": "toolu_own", "name": "weather", "input": {}},
        toolset("type", text="typed"), toolset("key", text="banana"), toolset("type", text="never"),
        editor("view", "work/greet.py", view_range=[2, -1]), editor("view", "work"),
        bash(command="seq 1000; exit")]
    answer = page.call("anthropic", role="assistant", content=content, max_characters=100)
    texts = [block["content"][0]["text"] for block in answer["results"]]
    assert [index for index, block in enumerate(answer["results"]) if block.get("is_error")] == [
        6, 10, 11]
    assert (answer["failed_index"], answer["unanswered"]) == (8, [11])
    assert texts[0] == "/home/user/work/greet.py was created."
    assert texts[2].endswith("\n     1\timport sys\n     2\tprint('hello')\n")
    assert (texts[5], texts[8]) == ("(no output)", "hello\nworry\nExit code 1")
    assert texts[12] == "     2\tprint('hello')\n" and texts[13].endswith("\ngreet.py\n")
    assert all(part in texts[14] for part in ("1\n2\n", "left out", "1000\n", "shell has ended"))
    page.expect("area.value", "typed")

    stopped, restarted = page.call("anthropic", timeout_ms=100, calls=[
        bash(command="sleep 1000"), bash(restart=True)])["results"]
    assert stopped["is_error"] and "0.1 s" in stopped["content"][0]["text"]
    assert "restarted" in restarted["content"][0]["text"]


def test_openais_shells_and_patches_among_computer_calls(page):
    answer = page.call("openai", output=[
        {"type": "reasoning", "id": "rs_1", "summary": []},
        patch_call("create_file", "site/a.txt", diff="+one\n+two\n"),
        patch_call("update_file", "site/a.txt", diff="@@\n-three\n+3\n"),
        computer_call({"type": "click", **page.at("area")}, {"type": "type", "text": "typed"},
                      {"type": "fly"}),
        patch_call("update_file", "site/a.txt", diff="@@\n one\n-two\n+2\n"),
        local_shell_call("apply_patch", "*** Begin Patch\n*** Add File: b.txt\n+b\n*** End Patch",
                         working_directory="site"),
        local_shell_call("sh", "-c", "cat *; echo $X; exit 2", env={"X": "x"},
                         working_directory="site"),
        patch_call("delete_file", "site/b.txt"),
        {**shell_call("touch site/hosted"),
         "environment": {"type": "container_reference", "container_id": "c"}},
        shell_call("cd site; exit 3", "ls site", "seq 1000 >&2", max_output_length=100),
        shell_call("sleep 1000", timeout_ms=100),
        item("function_call", name="weather", arguments="{}"),
        computer_call({"type": "type", "text": "never"})])
    created, missed, _, updated, _, local, deleted, shell, slow, skipped = answer["results"]
    assert [block["status"] for block in (created, missed, updated, deleted)] == [
        "completed", "failed", "completed", "completed"]
    assert "three" in missed["output"] and skipped["type"] == "computer_call_output"
    assert json.loads(local["output"]) == {"output": "one\n2\nb\nx\n", "metadata": {"exit_code": 2}}
    first, second, third = shell["output"]
    assert (first["outcome"], second["stdout"]) == ({"type": "exit", "exit_code": 3}, "a.txt\n")
    assert len(third["stderr"]) <= 100 == shell["max_output_length"]
    assert third["stderr"].endswith("1000\n")
    assert slow["output"][0]["outcome"] == {"type": "timeout"}
    # Only the computer's block cannot hold its own error.
    assert (answer["failed_index"], answer["failed_action"], answer["unanswered"]) == (3, 2, [11])
    page.expect("area.value", "typed")


def test_the_vendors_shells_and_editors_pass_the_gate(server, session):
    def refusals():
        blocks = session.call("anthropic", calls=[
            bash(command="touch ran"), editor("create", "ran", file_text="")])["results"]
        blocks += session.call("openai", calls=[
            shell_call("touch ran"), local_shell_call("touch", "ran"),
            patch_call("create_file", "ran", diff="+x")])["results"]
        assert len(blocks) == 5
        return [json.dumps(block) for block in blocks]

    policy = server.admin.get(f"{session.path}/policy")
    server.admin.put(f"{session.path}/policy", {"shell": False})
    assert all("policy has" in block for block in refusals())

    server.admin.put(f"{session.path}/policy", {"confirm": ["exec"]})
    with concurrent.futures.ThreadPoolExecutor() as pool:
        blocks, denied = pool.submit(refusals), set()
        for _ in range(5):
            approval = decide_next(server, session, denied, "deny", note="Not today")
            assert "ran" in json.dumps(approval["params"])
        assert all("Not today" in block for block in blocks.result())
    server.admin.put(f"{session.path}/policy", policy)
    session.run("[ ! -e ran ]")


def test_openai(page):
    answer = page.call("openai", **computer_call(
        {"type": "click", "button": "left", **page.at("area")},
        {"type": "type", "text": "wrong"},
        {"type": "keypress", "keys": ["CTRL", "A"]},
        {"type": "type", "text": "日本"},
        {"type": "keypress", "keys": ["ENTER"]},
        {"type": "drag", "path": [page.at("source"), page.at("target")]},
        {"type": "scroll", **page.at("pane"), "scroll_x": 0, "scroll_y": 300},
        {"type": "click", "button": "wheel", **page.at("pad"), "keys": ["SHIFT"]},
        {"type": "click", "button": "left", "x": 5000, "y": 5},
        {"type": "type", "text": "never"}))

    page.expect("[area.value, dropped, pane.scrollTop]", ["日本\n", "parcel", 360])
    assert page.evaluate("events.filter(event => event[0] == 'mousedown').pop()[1]") == "shift+1"
    assert answer["failed_action"] == 8 and "5000" in answer["error"]["message"]
    [output] = answer["results"]
    assert output["call_id"] == "call_1"
    data = output["output"]["image_url"].removeprefix("data:image/png;base64,")
    assert picture(data).getpixel(tuple(page.pair("pad"))) == GREEN


def test_gemini(server, page):
    results = turn(
        page.session, "gemini",
        function("click", **on_grid(page, "area"), intent="Focus the note"),
        function("type", text="wrong", press_enter=True),
        function("type_text_at", **on_grid(page, "area"), text="Ωmega", press_enter=False),
        function("drag_and_drop", **on_grid(page, "source", "start_x", "start_y"),
                 **on_grid(page, "target", "end_x", "end_y")),
        function("scroll_at", **on_grid(page, "pane"), direction="down", magnitude=250))
    page.expect("[area.value, dropped, pane.scrollTop]", ["Ωmega", "parcel", 240])
    assert picture(results[0]["functionResponse"]["parts"][0]["inlineData"]["data"]).width == 1280
    assert "Focus the note" in json.dumps(server.events(page.session))

    results = turn(page.session, "gemini", function("navigate", url=page.site.url("/other")),
                   function("go_back"))
    assert [result["functionResponse"]["response"]["url"] for result in results] == [
        page.site.url("/other"), page.site.url("/")]


CHECK = {"id": "sc_1", "code": "malicious_instructions", "message": "The page gives orders"}
FLAGGED = {
    "openai": computer_call({"type": "type", "text": "paid"}, checks=[CHECK]),
    "gemini": function("type", text="paid", safety_decision={
        "decision": "require_confirmation", "explanation": CHECK["message"]}),
}


def decided(server, session, vendor, decision):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        answer = pool.submit(session.call, vendor, **FLAGGED[vendor])
        [approval] = server.pending(session)
        server.decide(approval, decision)
        assert CHECK["message"] in json.dumps(approval)
        return answer.result()


@pytest.mark.parametrize("vendor", FLAGGED)
def test_a_safety_check_waits_for_a_person(server, page, vendor):
    page.call("click", **page.at("area"))
    denied = decided(server, page.session, vendor, "deny")
    assert denied["error"]["code"] == "policy_denied" and "ends here" in denied["error"]["message"]
    assert denied["conversation_ends"] and denied["results"] == []
    allowed = decided(server, page.session, vendor, "allow")
    assert "error" not in allowed and "acknowledge" in json.dumps(allowed)
    page.expect("area.value", "paid")


def test_an_action_that_gemini_has_blocked_is_put_to_nobody(server, session):
    answer = session.call("gemini", calls=[function(
        "click", x=1, y=1, safety_decision={"decision": "blocked", "explanation": "A purchase"})])
    assert answer["conversation_ends"] and "nobody can allow it" in answer["error"]["message"]
    assert server.operator.items("/v1/approvals", session=session.id, state="pending") == []


def test_photographs_fit_the_vendors_requests_and_mcps_results(session, sites):
    photo = io.BytesIO()
    PIL.Image.frombytes("RGB", (640, 400), random.Random(1).randbytes(768_000)).save(photo, "PNG")
    site = sites.add("shop.test", {"/": "<img src=/photo width=100%>",
                                   "/photo": Response(photo.getvalue(), type="image/png")})
    session.call("navigate", url=site.url())
    assert len(session.call("screenshot")["image"]) > 1 << 20
    result, = turn(session, "anthropic", tool("screenshot"))
    source = result["content"][-1]["source"]
    assert 100 * len(json.dumps(result)) < 32_000_000 and source["media_type"] == "image/jpeg"
    assert picture(source["data"]).size == (1280, 800)
    assert len(json.dumps(Http(session.client).call("screenshot"))) < 1 << 20


def test_our_blocks_have_the_types_of_the_vendors_packages(server, session, tmp_path):
    def results(vendor, *calls):
        blocks = session.call(vendor, calls=calls)["results"]
        assert len(blocks) == len(calls)
        return blocks

    def step(name):
        return {"type": "function_call", "id": "fc_1", "name": name, "arguments": {}}

    session.write("red.png", base64.b64decode(session.call("screenshot", max_edge=64)["image"]))
    anthropic = [tool("screenshot"), toolset("cursor_position"), toolset("fly"),
                 toolset("screenshot"), bash(command="echo a"), bash(), bash(restart=True),
                 editor("view", "red.png"), editor("view", "."),
                 editor("create", "t", file_text=""), editor("view", "t"), editor("fly", "t"),
                 {**toolset("list_tabs"), "toolset_name": "browser"}]
    openai = [{**shell_call("echo a", max_output_length=9), "caller": {"type": "direct"}},
              shell_call("sleep 1000", timeout_ms=1), shell_call(), local_shell_call("true"),
              local_shell_call("missing"), patch_call("delete_file", "t"),
              patch_call("delete_file", "t")]
    blocks = results("anthropic", *anthropic)
    assert picture(blocks[7]["content"][0]["source"]["data"]).width == 64
    check_types(
        tmp_path, anthropic_calls=anthropic, anthropic=blocks, openai_calls=openai,
        openai=results("openai", *openai, computer_call({"type": "fly"}), computer_call()) +
        decided(server, session, "openai", "allow")["results"],
        gemini=results("gemini", {"functionCall": {"id": "1", "name": "take_screenshot"}},
                       function("fly"), function("wait")),
        interactions=results("gemini", step("take_screenshot"), step("fly")))
