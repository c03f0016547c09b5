"""The examples, with the vendors' own SDKs talking to a scripted model on loopback."""

import base64
import sys

import pytest
from harness.packages import node_project, python_package, run  # noqa: F401
from harness.scripted import scripted
from harness.server import ROOT, decode

GREEN, BLUE = (0, 160, 80), (0, 0, 255)
FORM = f"""<!doctype html><title>Form</title><body style="margin: 0; background: rgb{GREEN}">
<form method=post action=/sent><input name=text style="width: 600px; height: 300px"></form>"""
SENT = '<!doctype html><title>Sent</title><body style="background: blue">'
TEXT = "Grüße"


def anthropic():
    def turn(*blocks):
        return {"type": "message", "role": "assistant", "content": blocks,
                "stop_reason": "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"}

    def use(name, **fields):
        return {"type": "tool_use", "id": name, "toolset_name": "computer", "name": name,
                "input": fields}

    def call(name, **fields):
        return {"type": "tool_use", "id": name, "name": name, "input": fields}

    def image(body):
        return body["messages"][-1]["content"][-1]["content"][-1]["source"]["data"]

    return image, [
        turn({"type": "text", "text": "Looking"},
             call("str_replace_based_edit_tool", command="create", path="note", file_text="quiet"),
             call("bash", command="tr a-z A-Z < note"), use("screenshot")),
        turn(use("left_click", coordinate=[300, 300]), use("type", text=TEXT),
             use("key", text="Return")),
        turn({"type": "text", "text": "Done"})]


def openai():
    def turn(*items):
        return {"id": "response", "object": "response", "status": "completed", "output": items}

    def call(kind, **fields):
        return {"type": f"{kind}_call", "id": kind, "call_id": kind, **fields}

    def act(*actions):
        return call("computer", actions=actions, pending_safety_checks=[])

    def image(body):
        assert body["previous_response_id"] == "response"
        return body["input"][-1]["output"]["image_url"].partition(",")[2]

    return image, [
        turn({"type": "message", "content": [{"type": "output_text", "text": "Looking"}]},
             call("apply_patch",
                  operation={"type": "create_file", "path": "note", "diff": "+quiet"}),
             call("shell", action={"commands": ["tr a-z A-Z < note"]}),
             act({"type": "screenshot"})),
        turn(act({"type": "click", "x": 300, "y": 300, "button": "left"},
                 {"type": "type", "text": TEXT}, {"type": "keypress", "keys": ["ENTER"]})),
        turn({"type": "message", "content": [{"type": "output_text", "text": "Done"}]})]


def gemini():
    def turn(*parts):
        return {"candidates": [{"content": {"role": "model", "parts": parts},
                                "finishReason": "STOP"}]}

    def call(name, **args):
        return {"functionCall": {"name": name, "args": args}}

    def image(body):
        response = body["contents"][-1]["parts"][-1]["functionResponse"]
        return response["parts"][0]["inlineData"]["data"]

    return image, [
        turn({"text": "Looking"}, call("take_screenshot")),
        turn(call("click", x=200, y=330), call("type", text=TEXT, press_enter=True)),
        turn({"text": "Done"})]


def settings_for(model):
    return {**{f"{name}_BASE_URL": model.url for name in ("ANTHROPIC", "OPENAI", "GOOGLE_GEMINI")},
            **{f"{name}_API_KEY": "none" for name in ("ANTHROPIC", "OPENAI", "GEMINI")}}


@pytest.fixture
def form(sites):
    return sites.add("form.test", {"/": FORM, "/sent": SENT})


@pytest.fixture
def example(server, tmp_path):
    """Runs one with an agent's token, and checks that it ended its session."""
    def run_example(*command, **settings):
        agent = server.admin.mint("agent")
        output = run(*command, cwd=tmp_path, DESKBOX_URL=server.url, DESKBOX_TOKEN=agent.token,
                     **settings)
        assert [session["state"] for session in agent.items("/v1/sessions")] == ["ended"]
        return output
    return run_example


@pytest.mark.parametrize("vendor", [anthropic, openai, gemini])
def test_an_agent_loop(vendor, example, form, node_project):  # noqa: F811
    image, turns = vendor()
    with scripted(*turns) as model:
        output = example(
            "node", node_project / f"dist/{vendor.__name__}.js", "Send a greeting", form.url(),
            **settings_for(model))
    assert output == "Looking\nDone\n"
    assert form.wait_for("/sent").form == {"text": TEXT}
    assert "Send a greeting" in str(model.heard[0].body)
    assert all("/home/user/Downloads" in str(heard.body) for heard in model.heard)
    assert vendor is gemini or "QUIET" in str(model.heard[1].body)
    assert [decode(base64.b64decode(image(heard.body))).getpixel((900, 600))
            for heard in model.heard[1:]] == [GREEN, BLUE]


@pytest.mark.parametrize("vendor, turns, saying", [
    ("anthropic", [{"content": [], "stop_reason": reason} for reason in ("pause_turn", "refusal")],
     "refusal"),
    ("anthropic", [{"content": [], "stop_reason": "max_tokens"}], "max_tokens"),
    ("openai", [{"object": "response", "output": [], "status": "incomplete",
                 "incomplete_details": {"reason": "max_output_tokens"}}], "max_output_tokens"),
    ("gemini", [{"candidates": [{"finishReason": reason}]}
                for reason in ("MALFORMED_FUNCTION_CALL", "MAX_TOKENS")], "MAX_TOKENS"),
])
def test_a_loop_goes_on_or_fails_when_its_model_stops_early(
        vendor, turns, saying, example, form, node_project):  # noqa: F811
    with scripted(*turns) as model, pytest.raises(AssertionError, match=saying):
        example("node", node_project / f"dist/{vendor}.js", "Greet", form.url(),
                **settings_for(model))


def test_playwright(example, form, node_project, tmp_path):  # noqa: F811
    assert example("node", node_project / "dist/playwright.js", TEXT, form.url()) == "Sent\n"
    assert form.wait_for("/sent").form == {"text": TEXT}
    assert decode((tmp_path / "desktop.png").read_bytes()).size == (1280, 800)


def test_a_first_session(example, form, python_package, tmp_path):  # noqa: F811
    assert example(sys.executable, ROOT / "clients/examples/first_session.py", form.url(),
                   PYTHONPATH=python_package) == "Form\nuser\n"
    assert decode((tmp_path / "desktop.png").read_bytes()).getpixel((900, 600)) == GREEN
