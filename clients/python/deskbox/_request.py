"""What the blocking and the asynchronous client share: requests, errors and when to try again."""

import dataclasses
import os
import random
import ssl
import urllib.parse
import uuid
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import httpx

from . import errors
from ._error import DeskboxError, Unreachable

T = TypeVar("T")
Own = TypeVar("Own")

CONNECT_TIMEOUT_S = 10
FIRST_PAUSE_S = 0.25
LONGEST_PAUSE_S = 60
CHUNK = 1024 * 1024
# Older versions of httpx let some of TLS's errors through.
FAILURES = (httpx.TransportError, ssl.SSLError)
UNSENT = (httpx.ConnectError, httpx.ConnectTimeout, ssl.SSLCertVerificationError)
CLASSES: dict[str, type[DeskboxError]] = {
    getattr(errors, name).code: getattr(errors, name) for name in errors.__all__}


def part(text: str) -> str:
    """One segment of a path. An empty one, or dots, would name another route."""
    if not text.strip("."):
        raise ValueError(f"{text!r} is not an id or a name")
    return urllib.parse.quote(text, safe="")


def new_key() -> str:
    return str(uuid.uuid4())


def error_of(code: str, message: str, status: int | None = None) -> DeskboxError:
    error = CLASSES.get(code, DeskboxError)(message, status)
    error.code = code
    return error


def backoff(failures: int) -> float:
    return min(FIRST_PAUSE_S * 2.0 ** min(failures, 10), LONGEST_PAUSE_S) * random.uniform(0.5, 1)


class Settings:
    def __init__(self, url: str | None, token: str | None, project: str | None,
                 ca_file: str | None, retries: int, timeout: float | None) -> None:
        self.url = (url or os.environ.get("DESKBOX_URL") or "http://127.0.0.1:7700").rstrip("/")
        token = (token or os.environ.get("DESKBOX_TOKEN") or "").strip()
        if not token:
            raise ValueError("give a token, or set DESKBOX_TOKEN")
        if not self.url.startswith(("http://", "https://")):
            raise ValueError(f"the URL {self.url!r} must start with http:// or https://")
        project = project or os.environ.get("DESKBOX_PROJECT")
        self.query = {"project": project} if project else {}
        self.headers = {"Authorization": f"Bearer {token}"}
        self.tls = ssl.create_default_context(
            cafile=ca_file or os.environ.get("DESKBOX_CA_FILE") or None)
        self.retries, self.timeout = retries, timeout

    def for_httpx(self) -> dict[str, Any]:
        return {"base_url": self.url, "headers": self.headers, "params": self.query,
                "verify": self.tls, "limits": httpx.Limits(max_connections=None),
                "timeout": httpx.Timeout(self.timeout, connect=CONNECT_TIMEOUT_S)}


def _query_value(value: Any) -> Any:
    """Numbers go with commas between, and the name of a list of strings repeats."""
    numbers = isinstance(value, (list, tuple)) and value and isinstance(value[0], int)
    return ",".join(map(str, value)) if numbers else value


@dataclasses.dataclass
class Request(Generic[T]):
    """`T` is the type of its answer. Members of `query` and `body` that are None are left out."""

    verb: str
    path: str
    query: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    body: Mapping[str, Any] | None = None
    safe: bool = False  # to repeat
    key: str | None = None
    content: Callable[[], Any] | None = None  # gives the bytes afresh for each try
    length: int = 0

    @property
    def only_reads(self) -> bool:
        return self.safe and self.verb not in ("PUT", "DELETE")

    def for_httpx(self) -> dict[str, Any]:
        headers = {"Idempotency-Key": self.key} if self.key else {}
        if self.content:
            headers["Content-Length"] = str(self.length)
        return {
            "method": self.verb, "url": self.path, "headers": headers,
            "params": {name: _query_value(value) for name, value in self.query.items()
                       if value is not None},
            "json": None if self.body is None else {
                name: dict(value) if isinstance(value, Mapping) else value
                for name, value in self.body.items() if value is not None},
            "content": self.content and self.content()}

    def after(self, page: Mapping[str, Any]) -> "Request[T]":
        return dataclasses.replace(self, query={**self.query, "cursor": page["next"]})


def json_of(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        raise Unreachable(f"{response.url.copy_with(query=None)} did not answer with JSON",
                          response.status_code, "unknown") from None


def items_of(page: Mapping[str, Any]) -> list[Any]:
    if page.get("missing_nodes"):
        warnings.warn(f"the list lacks the nodes {', '.join(page['missing_nodes'])}", stacklevel=3)
    if page.get("warning"):
        warnings.warn(page["warning"], stacklevel=3)
    return list(page["items"])


def is_folder(response: httpx.Response) -> bool:
    return bool(response.headers.get("content-type") == "application/json")


class Tries:
    """The failures of one request. Each method gives the pause before the next try, or raises."""

    def __init__(self, request: Request[Any], settings: Settings) -> None:
        self.request, self.settings = request, settings
        self.failures = 0
        self.doubtful = False  # some try may have taken effect

    def on_refusal(self, response: httpx.Response) -> float:
        status = response.status_code
        try:
            failure = response.json()["error"]
            error = error_of(failure["code"], failure["message"], status)
        except (ValueError, LookupError, TypeError):
            failure = {}
            error = Unreachable(f"{self.settings.url} answered {status}, and not as Deskbox does",
                                status)
        wait = response.headers.get("retry-after", "")
        error.retry_after = float(wait) if wait.isdecimal() else None
        error.notices = failure.get("notices", ())
        busy = status in (429, 503) and bool(failure)
        this_try = failure.get("performed", "unknown" if status >= 500 and not busy else "no")
        self.doubtful |= this_try != "no" and not self.request.only_reads
        error.performed = failure.get("performed", "no")
        if self.doubtful and error.performed == "no":
            error.performed = "unknown"
        by_proxy = not failure and status in (429, 502, 503, 504)
        return self._pause(error, (busy and this_try == "no")
                           or ((busy or by_proxy) and self._repeatable()))

    def on_failure(self, cause: Exception) -> float:
        unsent = isinstance(cause, UNSENT)
        self.doubtful |= not unsent and not self.request.only_reads
        error = Unreachable(f"{self.settings.url}: {str(cause) or type(cause).__name__}",
                            performed="unknown" if self.doubtful else "no")
        return self._pause(error, unsent or self._repeatable())

    def _repeatable(self) -> bool:
        return self.request.safe or bool(self.request.key)

    def _pause(self, error: DeskboxError, again: bool) -> float:
        asked = error.retry_after or 0
        if not again or self.failures >= self.settings.retries or asked > LONGEST_PAUSE_S:
            raise error
        self.failures += 1
        return asked + backoff(0 if asked else self.failures - 1)
