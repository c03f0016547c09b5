"""The model vendors' calls drive a real page, and our answers have the types of their SDKs."""

import base64
import concurrent.futures
import io
import json
import random
import re
import subprocess

import PIL.Image
import pytest
from harness.mcp import Http
from harness.probe import Page
from harness.server import ROOT, decode, refused
from harness.sites import Response

GREEN = (0, 255, 0)
TYPES = {
    "anthropic": "Anthropic.Beta.BetaToolResultBlockParam & Anthropic.ToolResultBlockParam",
    "openai": "OpenAI.Responses.ResponseInputItem.ComputerCallOutput",
    "gemini": "Part",
    "interactions": "Interactions.FunctionResultStep",
}


def tool(verb, **fields):
    return {"type": "tool_use", "id": f"toolu_{verb}", "name": "computer",
            "input": {"action": verb, **fields}}


def toolset(verb, **fields):
    return {"type": "tool_use", "id": f"toolu_{verb}", "toolset_name": "computer", "name": verb,
            "input": fields}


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


def compile_as(blocks, folder):
    """What tsc says of the blocks as literals of their types, which may have no extra field."""
    lines = ['import type Anthropic from "@anthropic-ai/sdk";', 'import type OpenAI from "openai";',
             'import type { Interactions, Part } from "@google/genai";']
    for name, (kind, values) in blocks.items():
        text = re.sub(r"[A-Za-z0-9+/=]{200,}", "AAAA", json.dumps(values))
        lines.append(f"export const {name}: ({TYPES[kind]})[] = {text};")
    (folder / "blocks.mts").write_text("\n".join(lines))
    (folder / "node_modules").symlink_to(ROOT / "tests/node_modules")
    return subprocess.run(
        ["node", "node_modules/typescript/bin/tsc", "--noEmit", "--strict", "--skipLibCheck",
         "--module", "nodenext", "--target", "es2022", "--types", "node", "blocks.mts"],
        cwd=folder, text=True, capture_output=True, timeout=300).stdout


def test_our_blocks_have_the_types_of_the_vendors_packages(server, session, tmp_path):
    def results(vendor, *calls):
        blocks = session.call(vendor, calls=calls)["results"]
        assert len(blocks) == len(calls)
        return blocks

    def step(name):
        return {"type": "function_call", "id": "fc_1", "name": name, "arguments": {}}

    blocks = {
        "anthropic": results("anthropic", tool("screenshot"), toolset("cursor_position"),
                             toolset("fly"), toolset("screenshot")),
        "openai": results("openai", computer_call({"type": "fly"}), computer_call()) +
        decided(server, session, "openai", "allow")["results"],
        "gemini": results("gemini", {"functionCall": {"id": "1", "name": "take_screenshot"}},
                          function("fly"), function("wait")),
        "interactions": results("gemini", step("take_screenshot"), step("fly")),
    }
    named = {kind: (kind, values) for kind, values in blocks.items()}
    # One wrong block shows that the compiler is looking.
    named["wrong"] = ("gemini", [{"functionResponse": {"colour": "red"}}])
    [complaint] = compile_as(named, tmp_path).splitlines()
    assert "colour" in complaint
