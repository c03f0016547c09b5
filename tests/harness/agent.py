"""A scripted agent that works as a model does: it looks once, and then asks for some actions.

    agent = Agent(session, "openai")
    agent.do("search", Click("textbox", "Search"), Type("tea"), Key("Enter"))
    agent.sees("heading", "Results")

It never sleeps, polls or tries again, so it fails if a step returns before its effect shows.
"""

import dataclasses
import itertools
import re

VENDORS = ("anthropic", "openai")
PIXELS_PER_NOTCH = 100


@dataclasses.dataclass
class Click:
    """Clicks the centre of an item. `name` is the item's whole name, or a pattern found in it."""

    role: str
    name: object
    index: int = 0  # among the items that match
    button: str = "left"

    def anthropic(self, find):
        return {"action": f"{self.button}_click", "coordinate": self._centre(find)}

    def openai(self, find):
        x, y = self._centre(find)
        return {"type": "click", "button": self.button, "x": x, "y": y}

    def _centre(self, find):
        x, y, width, height = find(self.role, self.name, self.index)["rect"]
        return [x + width // 2, y + height // 2]


@dataclasses.dataclass
class Type:
    text: str

    def anthropic(self, find):
        return {"action": "type", "text": self.text}

    def openai(self, find):
        return {"type": "type", "text": self.text}


@dataclasses.dataclass
class Key:
    chord: str

    def anthropic(self, find):
        return {"action": "key", "text": self.chord.replace("Enter", "Return")}

    def openai(self, find):
        return {"type": "keypress", "keys": self.chord.upper().split("+")}


@dataclasses.dataclass
class Scroll:
    """Turns the wheel, downwards if `notches` is positive."""

    notches: int
    x: int = 640
    y: int = 500

    def anthropic(self, find):
        return {"action": "scroll", "coordinate": [self.x, self.y],
                "scroll_direction": "down" if self.notches > 0 else "up",
                "scroll_amount": abs(self.notches)}

    def openai(self, find):
        return {"type": "scroll", "x": self.x, "y": self.y, "scroll_x": 0,
                "scroll_y": self.notches * PIXELS_PER_NOTCH}


def containing(text):
    """A name for Click or `sees` that matches any with this text in it."""
    return re.compile(re.escape(text))


def _is_named(item, name):
    # Icon fonts put characters of the private use area into names.
    text = " ".join(re.sub("[\ue000-\uf8ff]", "", item["name"]).split())
    return name.search(text) if isinstance(name, re.Pattern) else text == name


class Agent:
    """`steps` holds the labels of the steps so far, and `result` the answer to the last."""

    def __init__(self, session, vendor):
        self.session, self.vendor = session, vendor
        self.steps, self.result = [], None
        self._ids = itertools.count(1)
        self._items = None

    def step(self, label, request):
        """Sends one request to the vendor's method, and returns its result. All steps pass here."""
        return self.session.call(self.vendor, **request)

    def do(self, label, *actions):
        """Takes one step. All that its actions aim at must be in view before the first of them."""
        request = self._request([getattr(each, self.vendor)(self.sees) for each in actions])
        self.steps.append(label)
        self._items = None
        self.result = self.step(label, request)
        assert "error" not in self.result, f"{label}: {self.result['error']}"

    def sees(self, role, name, index=0):
        """An item that must be in view. One `accessibility` call serves until the next step."""
        if self._items is None:
            self._items = self.session.call("accessibility")["items"]
        found = [item for item in self._items if item["role"] == role and _is_named(item, name)]
        assert -len(found) <= index < len(found), (
            f"after {self.steps[-1:]}, no {role} {name!r} is in view, only "
            + ", ".join(f"{item['role']} {item['name'][:60]!r}" for item in self._items))
        return found[index]

    def open(self, url):
        self.do("open the address", Key("ctrl+l"), Type(url), Key("Enter"))

    def choose_file(self, path):
        """Answers the file dialog that the last step opened."""
        focused = [each["title"] for each in self.session.call("windows")["items"]
                   if each["focused"]]
        assert focused in (["Open File"], ["Open Files"]), f"{focused} has the focus, not a dialog"
        self.do("choose the file", Type(path), Key("Enter"))

    def _request(self, actions):
        if self.vendor == "openai":
            return {"type": "computer_call", "call_id": f"call_{next(self._ids)}",
                    "actions": actions}
        calls = [{"type": "tool_use", "id": f"toolu_{next(self._ids)}", "name": "computer",
                  "input": action} for action in actions]
        return {"calls": calls, "observe": True}
