"""Writes the generated parts of the clients from the OpenAPI document on stdin.

With --check it changes nothing, names the files that differ, and fails if there are any.
"""

import json
import pathlib
import sys

from . import python, typescript
from .model import Api

CLIENTS = pathlib.Path(__file__).resolve().parents[1]


def main() -> int:
    api = Api(json.load(sys.stdin))
    stale = False
    for name, lines in {**python.files(api), **typescript.files(api)}.items():
        path, text = CLIENTS / name, "\n".join(lines) + "\n"
        if "--check" not in sys.argv:
            path.write_text(text)
        elif path.read_text() != text:
            print(f"clients/{name} is out of date; run `make clients`", file=sys.stderr)
            stale = True
    return int(stale)


if __name__ == "__main__":
    sys.exit(main())
