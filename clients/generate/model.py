"""The OpenAPI document, as the functions that a client needs."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

NOTICE = "Made from /openapi.json by `make clients`. Do not edit."
SESSION_PATH = "/v1/sessions/{id}"


def pascal(name: str) -> str:
    return name.title().replace("_", "")


def named(schema: Json) -> str | None:
    return str(schema["$ref"]).rpartition("/")[2] if "$ref" in schema else None


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    schema: Json
    required: bool

    @property
    def about(self) -> str:
        return str(self.schema.get("description", ""))


def members(schema: Json) -> list[Field]:
    return [Field(name, member, name in schema.get("required", ()))
            for name, member in schema.get("properties", {}).items()]


@dataclasses.dataclass(frozen=True)
class Function:
    id: str
    summary: str
    verb: str
    path: str  # within the session, for a session's function
    of_session: bool
    has_body: bool  # else its fields are the query
    fields: list[Field]
    fixed: list[str]  # fields that it always sends as true
    safe: bool
    keyed: bool
    gives: str  # json, page, bytes, session or sessions
    result: Json  # of a page, one item's

    @property
    def name(self) -> str:
        return self.id.replace("_session", "") if self.of_session else self.id

    @property
    def parts(self) -> list[str]:
        return re.findall(r"\{(\w+)\}", self.path)


class Api:
    def __init__(self, document: Json) -> None:
        self.schemas: dict[str, Json] = document["components"]["schemas"]
        self.codes: list[str] = list(document["components"]["responses"]["Error"]["x-codes"])
        self.functions = [
            function for path, verbs in document["paths"].items()
            for verb, operation in verbs.items() if "operationId" in operation
            for function in self._functions(verb.upper(), path, operation)]

    def _body(self, operation: Json) -> list[Field]:
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        schema = schema.get("anyOf", [schema])[0]
        return members(self.schemas.get(named(schema) or "", schema))

    def _functions(self, verb: str, path: str, operation: Json) -> Iterator[Function]:
        of_session, has_body = path.startswith(SESSION_PATH), "requestBody" in operation
        parameters = operation["parameters"]
        fields = self._body(operation) if has_body else [
            Field(each["name"], each["schema"], each["required"])
            for each in parameters if each["in"] == "query"]
        content = next(response["content"] for status, response in operation["responses"].items()
                       if status.startswith("2"))
        result = content.get("application/json", {}).get("schema")
        gives = {"NewSession": "session", "Forks": "sessions"}.get(
            named(result or {}) or "", "json" if result else "bytes")
        if result and "next" in result.get("properties", ()):
            gives, result = "page", result["properties"]["items"]["items"]
            fields = [field for field in fields if field.name != "cursor"]
        name, safe = operation["operationId"], operation["x-safe"]
        function = Function(
            name, operation["summary"], verb,
            path.removeprefix(SESSION_PATH) if of_session else path, of_session, has_body, fields,
            [], safe, not safe and any(each["name"] == "Idempotency-Key" for each in parameters),
            gives, result or {})
        switch = function.result.get("x-when")
        if not switch:
            yield function
            return
        # A field that changes the answer's type becomes a function of its own.
        usual, other = function.result["anyOf"]
        function = dataclasses.replace(
            function, fields=[field for field in fields if field.name != switch])
        yield dataclasses.replace(function, result=usual)
        yield dataclasses.replace(function, id=f"{name}_{switch}", fixed=[switch], result=other,
                                  summary=f"`{name}` with `{switch}`")
