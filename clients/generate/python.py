"""The generated modules of the Python client."""

import json
import keyword
import pathlib
import re
import textwrap
from collections.abc import Iterator

from .model import NOTICE, Api, Field, Function, Json, members, named, pascal

PACKAGE = pathlib.Path(__file__).resolve().parents[1] / "python/deskbox"
WIDTH = 100
# The blocking client is the asynchronous one with these replaced.
BLOCKING = {r"\basyncio\b": "time", r"\b(async|await) |async_?|Async": "",
            r"\b(__)?a(enter|exit|close|read|iter_)": r"\1\2"}
PLAIN = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
# Optional fields that read well without their names: click(10, 20), navigate(url).
POSITIONAL = {"x", "y", "text", "url", "command", "process", "q", "calls", "patch"}


def annotation(schema: Json, given: bool = False, module: str = "") -> str:
    """What a caller gives may be any sequence or mapping."""
    def inner(part: Json) -> str:
        return annotation(part, given, module)

    if name := named(schema):
        return module + name
    if "anyOf" in schema:
        return " | ".join(map(inner, schema["anyOf"]))
    if "const" in schema or "enum" in schema:
        return f"Literal{json.dumps(schema.get('enum') or [schema['const']])}"
    if schema.get("type") == "array":
        return f"{'Sequence' if given else 'list'}[{inner(schema['items'])}]"
    if schema.get("type") == "object":
        values = inner(schema.get("additionalProperties") or {})
        return f"{'Mapping' if given else 'dict'}[str, {values}]"
    return PLAIN.get(schema.get("type", ""), "Any")


def wrapped(text: str, indent: str, hanging: str = "") -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=indent, subsequent_indent=indent + hanging,
                         break_on_hyphens=False)


def packed(items: list[str], indent: str) -> list[str]:
    """With commas between, as many on a line as fit. Only one that fits on no line is split."""
    text = " ".join((item.replace(" ", "\0") if len(indent + item) < WIDTH else item) + ","
                    for item in items)
    return [line.replace("\0", " ") for line in wrapped(text, indent)]


def typed_dict(name: str, fields: list[Field]) -> Iterator[str]:
    def marked(field: Field, text: str) -> str:
        return text if field.required else f"NotRequired[{text}]"

    if any(keyword.iskeyword(field.name) for field in fields):
        yield f'{name} = TypedDict("{name}", {{'
        for field in fields:
            yield f'    "{field.name}": {marked(field, json.dumps(annotation(field.schema)))},'
        yield "})"
        return
    yield f"class {name}(TypedDict):"
    yield from [f"    {field.name}: {marked(field, annotation(field.schema))}"
                for field in fields] or ["    pass"]


def types(api: Api) -> Iterator[str]:
    yield f'"""The API\'s objects, which are plain dictionaries.\n\n{NOTICE}\n"""\n'
    yield "from __future__ import annotations\n"
    yield "from typing import Any, Literal, NotRequired, TypedDict, Union"
    for name, schema in api.schemas.items():
        yield "\n"
        if "anyOf" in schema:
            yield f"{name} = Union["
            yield from packed([annotation(form) for form in schema["anyOf"]], "    ")
            yield "]"
        else:
            yield from typed_dict(name, members(schema))


def errors(api: Api) -> Iterator[str]:
    yield f'"""A class for each error code.\n\n{NOTICE}\n"""\n'
    yield "from ._error import DeskboxError\n\n__all__ = ["
    yield from packed([f'"{pascal(code)}"' for code in api.codes], "    ")
    yield "]"
    for code in api.codes:
        yield f'\n\nclass {pascal(code)}(DeskboxError):\n    code = "{code}"'


def variable(field: Field) -> str:
    return field.name + "_" * keyword.iskeyword(field.name)


def parameters(function: Function) -> list[str]:
    def declared(field: Field) -> str:
        optional = "" if field.required else " | None = None"
        return f"{variable(field)}: {annotation(field.schema, True, 't.')}{optional}"

    leading = [field for field in function.fields if field.required]
    for field in function.fields:
        if field.name not in POSITIONAL:
            break
        leading += [] if field.required else [field]
    others = [declared(field) for field in function.fields if field not in leading]
    others += ["idempotency_key: str | None = None"] * function.keyed
    return ["self", *(f"{part}: str" for part in function.parts), *map(declared, leading),
            *["*"] * bool(others), *others]


def docstring(function: Function, indent: str) -> Iterator[str]:
    yield from wrapped(f'"""{function.summary}.', indent)
    described = [field for field in function.fields if field.about]
    yield from [""] * bool(described)
    for field in described:
        yield from wrapped(f"{variable(field)}: {field.about}", indent, "    ")
    yield f'{indent}"""'


def method(function: Function) -> Iterator[str]:
    result = annotation(function.result, module="t.")
    result = {"json": result, "bytes": "bytes", "session": "Own", "sessions": "list[Own]",
              "page": f"AsyncIterator[{result}]"}[function.gives]
    awaited = function.gives != "page"
    yield f"\n    {'async ' * awaited}def {function.name}("
    yield from packed(parameters(function), " " * 8)
    yield f"    ) -> {result}:"
    yield from docstring(function, " " * 8)

    path = "{self._path}" * function.of_session + re.sub(r"\{(\w+)\}", r"{part(\1)}", function.path)
    head = [f'"{function.verb}"', f'{"f" * ("{" in path)}"{path}"']
    head += ["safe=True"] * function.safe + ["key=idempotency_key or new_key()"] * function.keyed
    values = [f'"{field.name}": {variable(field)}' for field in function.fields]
    values += [f'"{name}": True' for name in function.fixed]
    owner = "self._client" if function.of_session else "self"
    yield f"        return {'await ' * awaited}{owner}._{function.gives}(Request("
    yield from packed(head, " " * 12)
    if values:
        yield f"            {'body' if function.has_body else 'query'}={{"
        yield from packed(values, " " * 16)
        yield "            },"
    yield "        ))"


def functions(api: Api) -> Iterator[str]:
    yield f'"""A function for each route and method.\n\n{NOTICE}\n"""\n'
    yield "from collections.abc import AsyncIterator, Mapping, Sequence"
    yield "from typing import Any, Generic, Literal\n"
    yield "from . import types as t"
    yield "from ._async_transport import AsyncTransport"
    yield "from ._request import Own, Request, new_key, part"
    yield "\n\nclass AsyncClientApi(AsyncTransport[Own]):"
    yield '    """What is not about one session."""'
    for function in api.functions:
        yield from [] if function.of_session else method(function)
    yield "\n\nclass AsyncSessionApi(Generic[Own]):"
    yield "    _client: AsyncTransport[Own]\n    _path: str"
    for function in api.functions:
        yield from method(function) if function.of_session else []


def blocking(name: str, text: str) -> Iterator[str]:
    for pattern, replacement in BLOCKING.items():
        text = re.sub(pattern, replacement, text)
    yield f"# Made from {name} by `make clients`. Do not edit."
    yield text.rstrip()


def files(api: Api) -> dict[str, Iterator[str]]:
    made = {"types.py": types(api), "errors.py": errors(api), "_async_api.py": functions(api),
            "_api.py": blocking("_async_api.py", "\n".join(functions(api)))}
    for name in ["_async_client.py", "_async_transport.py"]:
        made[name.replace("_async", "")] = blocking(name, (PACKAGE / name).read_text())
    return {f"python/deskbox/{name}": lines for name, lines in made.items()}
