"""An agent framework's back end for E2B, with only E2B's three variables set."""

import json
import pathlib
import subprocess

from harness.connect import ended
from harness.e2b import variables

SCRIPT = pathlib.Path(__file__).with_name("e2b_framework.mjs")


def test_openais_agents_sdk_fixes_a_program(server, environment):
    agent = server.admin.mint("agent", subject="fixer")
    done = subprocess.run(["node", SCRIPT], capture_output=True, text=True, timeout=300,
                          env=environment | variables(server, agent.token))
    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    before, _, after, in_terminal = printed["tools"]
    assert "1200" in before and "1234" in after and "terminal-1234" in in_terminal, printed
    assert printed["answer"] == "The total is fixed."

    [session] = agent.items("/v1/sessions")
    assert session["labels"] == {"task": "total"}
    assert ended(server, session["id"])["state"] == "ended"
    events = server.admin.items(f"/v1/replays/{session['id']}/events", limit=1000)
    [call] = [event for event in events
              if event["type"] == "call" and "tee total.txt" in json.dumps(event["data"])]
    assert call["actor"]["token_id"] == agent.token_id
