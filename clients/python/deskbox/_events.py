"""Events, from a WebSocket."""

import asyncio
import concurrent.futures
import contextlib
import json
import threading
import urllib.parse
import weakref
from collections.abc import Callable, Coroutine
from typing import Any, Generic, Self, TypeVar, cast

import websockets.exceptions
import websockets.version

from ._error import DeskboxError, Unreachable
from ._request import CHUNK, Settings, T, backoff, error_of

E = TypeVar("E")

HEADERS = "extra_headers" if int(websockets.version.version.split(".")[0]) < 14 else (
    "additional_headers")
HANDSHAKE_CODES = {400: "bad_request", 401: "unauthorized", 403: "forbidden", 404: "not_found",
                   409: "wrong_state", 429: "rate_limited"}


def error_from(cause: Any) -> DeskboxError:
    closing = getattr(cause, "rcvd", None)
    if closing and closing.code >= 4000:
        code, _, message = closing.reason.partition(": ")
        return error_of(code, message, closing.code - 4000)
    status = getattr(getattr(cause, "response", cause), "status_code", None)
    if status in HANDSHAKE_CODES:
        return error_of(HANDSHAKE_CODES[status], "the server refused to send events", status)
    return Unreachable(f"the events broke off: {str(cause) or type(cause).__name__}")


class AsyncEvents(Generic[E]):
    """`async with` connects at once, and `async for` alone at its first step.

    An event of a type that is newer than this client comes like any other. With a `timeout`, that
    many seconds without an event raise TimeoutError.
    """

    def __init__(self, settings: Settings, path: str, after: int | None,
                 timeout: float | None) -> None:
        self._settings, self._path, self._after, self._timeout = settings, path, after, timeout
        self._socket: Any = None
        self._over = asyncio.Event()

    async def _connect(self) -> None:
        settings = self._settings
        query = settings.query | ({} if self._after is None else {"after": str(self._after)})
        options: dict[str, Any] = {HEADERS: settings.headers, "max_size": 16 * CHUNK}
        if settings.url.startswith("https:"):
            options["ssl"] = settings.tls
        url = f"ws{settings.url.removeprefix('http')}{self._path}?{urllib.parse.urlencode(query)}"
        self._socket = self._socket or await getattr(websockets, "connect")(url, **options)
        if self._over.is_set():
            await self.close()

    async def _receive(self) -> Any:
        await self._connect()
        message = json.loads(await self._socket.recv())
        return message if self._after is None else message["params"]

    async def _persist(self, step: Callable[[], Coroutine[Any, Any, T]]) -> T | None:
        """Gives None once it is closed, which another task may do at any time."""
        failures = 0
        while not self._over.is_set():
            try:
                return await step()
            except (OSError, EOFError, websockets.exceptions.WebSocketException) as cause:
                self._socket, error = None, error_from(cause)
                if self._over.is_set():
                    break
                passing = (error.status or 500) >= 429
                # Only a session's events can resume. Elsewhere a new socket would hide a gap.
                if self._after is None or not passing or failures >= self._settings.retries:
                    self._over.set()
                    raise error from cause
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._over.wait(), backoff(failures))
            failures += 1
        return None

    async def close(self) -> None:
        self._over.set()
        if self._socket:
            # A polite close would wait behind the events that nobody has read.
            self._socket.transport.abort()
            await self._socket.wait_closed()

    async def __aenter__(self) -> Self:
        await self._persist(self._connect)
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> E:
        async with asyncio.timeout(self._timeout):
            event = await self._persist(self._receive)
        if event is None or self._over.is_set():
            raise StopAsyncIteration
        if self._after is not None:
            self._after = event["seq"]
            if event["type"] == "session.ended":
                await self.close()
        return cast(E, event)


Started = concurrent.futures.Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]]


async def keep(events: AsyncEvents[Any], started: Started) -> None:
    stop = asyncio.Event()
    started.set_result((asyncio.get_running_loop(), stop))
    await stop.wait()
    await events.close()


class Events(Generic[E]):
    """An iterator that is connected already. A thread of its own answers the server's pings.

    An event of a type that is newer than this client comes like any other. With a `timeout`, that
    many seconds without an event raise TimeoutError.
    """

    def __init__(self, settings: Settings, path: str, after: int | None,
                 timeout: float | None) -> None:
        self._events = AsyncEvents[E](settings, path, after, timeout)
        started = Started()
        threading.Thread(target=asyncio.run, args=[keep(self._events, started)],
                         daemon=True).start()
        self._loop, stop = started.result()
        self._stop = weakref.finalize(self, self._loop.call_soon_threadsafe, stop.set)
        self._wait(self._events.__aenter__())

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()

    def close(self) -> None:
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> E:
        if self._stop.alive:
            with contextlib.suppress(StopAsyncIteration, concurrent.futures.CancelledError):
                return self._wait(self._events.__anext__())
        self.close()
        raise StopIteration
