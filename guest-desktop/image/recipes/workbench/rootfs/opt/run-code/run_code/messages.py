"""What a cell's run prints: one JSON object on each line, as E2B's code interpreter sends them."""

import json
import time

START = b'{"type":"start_of_execution"}\n'
END = b'{"type":"end_of_execution"}\n'


def line(value: object) -> bytes:
    # Without \u escapes, a secret's value keeps a spelling that the worker masks.
    text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    return text.encode(errors="replace") + b"\n"


def count(cells: int) -> bytes:
    return line({"type": "number_of_executions", "execution_count": cells})


def output(stream: str, text: str) -> bytes:
    return line({"type": stream, "text": text, "timestamp": time.time_ns()})


def error(name: str, value: str, traceback: str = "") -> bytes:
    return line({"type": "error", "name": name, "value": value, "traceback": traceback})
