"""A scripted Claude with the browser toolset. Each result is held to the rules that the SDK's types
state only in their comments.

    claude = Claude(session)
    claude.do("navigate", url=site.url())
    claude.do("left_click", target=claude.find("button", "Save"))
"""

import itertools
import re

from .server import decode

STATE_ONLY = {"list_tabs", "new_tab", "switch_tab", "close_tab"}


def at(x, y):
    return {"type": "coordinate", "x": x, "y": y}


def text_of(block):
    return "\n".join(part["text"] for part in block["content"] if part["type"] == "text")


def picture_of(block):
    [image] = [part for part in block["content"] if part["type"] == "image"]
    return decode({"image": image["source"]["data"]})


def state_of(block):
    [state] = [part for part in block["content"] if part["type"] == "browser_state"]
    return state


def active_of(block):
    [tab] = [tab for tab in state_of(block)["tabs"] if tab["active"]]
    return tab


def changes_of(block):
    return state_of(block).get("state_changes", [])


def check(call, block):
    assert (block["tool_use_id"], block["toolset_name"]) == (call["id"], "browser")
    kinds = [part["type"] for part in block["content"]]
    assert all(part["text"].strip() for part in block["content"] if part["type"] == "text")
    if block.get("is_error"):
        assert set(kinds) == {"text"}
        return
    assert (kinds == ["browser_state"]) == (call["name"] in STATE_ONLY)
    assert state_of(block).get("state_changes") != []
    opened = [change["tab_id"] for change in changes_of(block) if change["type"] == "tab_opened"]
    assert {*opened, active_of(block)["tab_id"]} <= {
        tab["tab_id"] for tab in state_of(block)["tabs"]}
    assert call["name"] != "new_tab" or opened == [active_of(block)["tab_id"]]


class Claude:
    """`options` go with each turn. `exchanges` holds each call so far with its result."""

    def __init__(self, session, **options):
        self.session, self.options = session, options
        self.exchanges = []
        self._ids = itertools.count(1)

    def call(self, name, toolset="browser", **given):
        return {"type": "tool_use", "id": f"toolu_{next(self._ids)}", "name": name, "input": given,
                **({"toolset_name": toolset} if toolset else {})}

    def turn(self, *calls):
        blocks = self.session.call("anthropic", calls=calls, **self.options)["results"]
        for call, block in zip(calls, blocks, strict=True):
            self.exchanges.append((call, block))
            if call.get("toolset_name") == "browser":
                check(call, block)
        return blocks

    def do(self, name, **given):
        [block] = self.turn(self.call(name, **given))
        assert not block.get("is_error"), text_of(block)
        return block

    def fails(self, name, **given):
        """Returns the error's text."""
        [block] = self.turn(self.call(name, **given))
        assert block.get("is_error"), block
        return text_of(block)

    def find(self, role, name=""):
        """The target for the first line of the whole page's tree with that role and name."""
        tree = text_of(self.do("read_page", filter="all"))
        named = f'"{re.escape(name)}.*' if name else ""
        found = re.search(rf"^\s*{role} {named}\[(ref_\d+)\]", tree, re.M)
        assert found, tree
        return {"type": "ref", "ref": found[1]}
