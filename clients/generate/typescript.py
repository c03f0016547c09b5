"""The generated modules of the TypeScript client."""

import json
import re
from collections.abc import Iterator

from .model import NOTICE, Api, Field, Function, Json, members, named, pascal

PLAIN = {"string": "string", "integer": "number", "number": "number", "boolean": "boolean",
         "null": "null"}


def annotation(schema: Json, given: bool = False, module: str = "") -> str:
    def inner(part: Json) -> str:
        return annotation(part, given, module)

    if name := named(schema):
        return module + name
    if "anyOf" in schema:
        return " | ".join(map(inner, schema["anyOf"]))
    if "const" in schema or "enum" in schema:
        return " | ".join(map(json.dumps, schema.get("enum") or [schema["const"]]))
    if schema.get("type") == "array":
        return f"{'Readonly' * given}Array<{inner(schema['items'])}>"
    if schema.get("type") == "object":
        return f"Record<string, {inner(schema.get('additionalProperties') or {})}>"
    return PLAIN.get(schema.get("type", ""), "any")


def interface(name: str, fields: list[Field], given: bool = False) -> Iterator[str]:
    yield f"\nexport interface {name} {{"
    for field in fields:
        yield from [f"  /** {field.about} */"] * bool(field.about)
        yield f"  {field.name}{'' if field.required else '?'}: {annotation(field.schema, given)};"
    yield "}"


def params_name(function: Function) -> str:
    return f"{pascal(function.id)}Params"


def types(api: Api) -> Iterator[str]:
    yield f"// The API's objects. {NOTICE}\n\nexport type ErrorCode ="
    yield "\n".join(f'  | "{code}"' for code in api.codes) + ";"
    for name, schema in api.schemas.items():
        if "anyOf" in schema:
            yield f"\nexport type {name} ="
            yield "\n".join(f"  | {annotation(form)}" for form in schema["anyOf"]) + ";"
        else:
            yield from interface(name, members(schema))
    for function in api.functions:
        if function.fields:
            yield from interface(params_name(function), function.fields, given=True)


def method(function: Function) -> Iterator[str]:
    result = annotation(function.result, module="t.")
    result = {"json": f"Promise<{result}>", "bytes": "Promise<Buffer>", "session": "Promise<Own>",
              "sessions": "Promise<Own[]>", "page": f"AsyncGenerator<{result}>"}[function.gives]
    default = "" if any(field.required for field in function.fields) else " = {}"
    declared = [f"{part}: string" for part in function.parts]
    declared += [f"params: t.{params_name(function)}{default}"] * bool(function.fields)
    declared += [f"options: {'Keyed' * function.keyed}Options = {{}}"]
    name = pascal(function.name)
    yield f"\n  /** {function.summary}. */"
    yield f"  {name[0].lower()}{name[1:]}({', '.join(declared)}): {result} {{"

    path = re.sub(r"\{(\w+)\}", r"${part(\1)}", function.path)
    values = ", ".join(["...params", *(f"{name}: true" for name in function.fixed)])
    request = [f'verb: "{function.verb}"', f"path: `{'${this.path}' * function.of_session}{path}`"]
    if function.fields:
        place = "body" if function.has_body else "query"
        request += [f"{place}: {{ {values} }}" if function.fixed else f"{place}: params"]
    request += ["safe: true"] * function.safe + ["keyed: true"] * function.keyed
    yield f"    return this.transport.{function.gives}({{ {', '.join(request)} }}, options);"
    yield "  }"


def functions(api: Api) -> Iterator[str]:
    yield f"// A function for each route and method. {NOTICE}\n"
    yield 'import { type KeyedOptions, type Options, type Transport, part } from "./transport.js";'
    yield 'import type * as t from "./types.js";'
    for name, of_session in [("ClientApi", False), ("SessionApi", True)]:
        yield f"\nexport abstract class {name}<Own> {{"
        yield "  protected abstract readonly transport: Transport<Own>;"
        yield from ["  protected abstract readonly path: string;"] * of_session
        for function in api.functions:
            yield from method(function) if function.of_session == of_session else []
        yield "}"


def files(api: Api) -> dict[str, Iterator[str]]:
    return {"typescript/src/types.ts": types(api), "typescript/src/api.ts": functions(api)}
