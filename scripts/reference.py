#!/usr/bin/python3
"""Prints docs/reference.md, from the OpenAPI document of the server at DESKBOX_URL."""

import json
import os
import urllib.request
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

INTRODUCTION = """# Reference

`scripts/reference.py` makes this page from the server's own tables. [api.md](api.md) gives the
rules. A field in bold is required."""


def kind(schema: Json) -> str:
    if "anyOf" in schema:
        return " or ".join(map(kind, schema["anyOf"]))
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if "maximum" in schema:
        return f"{schema['minimum']:,} to {schema['maximum']:,}"
    return "object" if "$ref" in schema else str(schema["type"])


def body(operation: Json) -> Json:
    content = operation.get("requestBody", {}).get("content", {})
    schema = dict(content.get("application/json", {}).get("schema", {}))
    # A body that no table of fields declares has a page of its own, as a policy does.
    return schema if schema.get("additionalProperties") is False else {}


def fields(operation: Json) -> Iterator[str]:
    schema = body(operation)
    if not schema.get("properties"):
        return
    yield "\n| Field | Takes | Meaning |\n|---|---|---|"
    for name, field in schema["properties"].items():
        shown = f"**`{name}`**" if name in schema["required"] else f"`{name}`"
        yield f"| {shown} | {kind(field)} | {field['description']} |"


def amount(name: str, value: int) -> str:
    for unit, size in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if name.endswith("_bytes") and value % size == 0:
            return f"{value // size:,} {unit}"
    return f"{value:,}"


def limits(document: Json) -> Iterator[str]:
    yield "\n## Limits\n\n| Name | Default | Least | Most | Bounds |\n|---|---|---|---|---|"
    for name, limit in document["x-limits"].items():
        figures = (amount(name, limit[key]) for key in ("default", "minimum", "maximum"))
        yield f"| `{name}` | {' | '.join(figures)} | {limit['description']} |"


def page(document: Json) -> Iterator[str]:
    operations = [(verb.upper(), path, operation) for path, verbs in document["paths"].items()
                  for verb, operation in verbs.items()]
    routes = [entry for entry in operations if "x-method" not in entry[2]]

    yield INTRODUCTION
    yield "\n## Routes\n\n| Route | Roles | Does |\n|---|---|---|"
    for verb, path, operation in routes:
        verb = "WebSocket" if "101" in operation["responses"] else verb
        yield f"| {verb} `{path}` | {operation['x-roles'] or 'no token'} | {operation['summary']} |"
    for verb, path, operation in routes:
        if body(operation).get("properties"):
            yield f"\n### {verb} `{path}`"
            yield from fields(operation)

    yield "\n## Methods"
    for _, _, operation in operations:
        if "x-method" in operation:
            yield f"\n### `{operation['x-method']}`\n"
            yield f"{operation['summary']}. For: {operation['x-roles']}."
            yield from fields(operation)
    yield from limits(document)


def main() -> None:
    url = os.environ.get("DESKBOX_URL", "http://127.0.0.1:7700")
    request = urllib.request.Request(
        f"{url}/openapi.json", headers={"Authorization": f"Bearer {os.environ['DESKBOX_TOKEN']}"})
    with urllib.request.urlopen(request) as response:
        print("\n".join(page(json.load(response))))


if __name__ == "__main__":
    main()
