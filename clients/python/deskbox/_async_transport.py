"""Sends requests, and tries them again."""

import abc
import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Any, Generic, Self, cast

import httpx

from ._error import Unreachable
from ._request import FAILURES, Own, Request, Settings, T, Tries, items_of, json_of
from .types import NewSession


class AsyncTransport(Generic[Own], abc.ABC):
    def __init__(
        self, url: str | None = None, token: str | None = None, *, project: str | None = None,
        ca_file: str | None = None, retries: int = 4, timeout: float | None = None,
    ) -> None:
        """The first four default to DESKBOX_URL, DESKBOX_TOKEN, DESKBOX_PROJECT, DESKBOX_CA_FILE.

        timeout: the seconds that one try may be silent. A call may wait for a person, so by default
            there is no limit.
        """
        self._settings = Settings(url, token, project, ca_file, retries, timeout)
        self._http = httpx.AsyncClient(**self._settings.for_httpx())

    async def close(self) -> None:
        """Closes the connections. Sessions run on."""
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()

    @abc.abstractmethod
    def _own(self, info: NewSession) -> Own:
        ...

    async def _send(self, request: Request[Any], stream: bool = False) -> httpx.Response:
        tries = Tries(request, self._settings)
        while True:
            try:
                message = self._http.build_request(**request.for_httpx())
                response = await self._http.send(message, stream=stream)
                if response.is_success:
                    return response
                await response.aread()
                pause = tries.on_refusal(response)
            except FAILURES as cause:
                pause = tries.on_failure(cause)
            await asyncio.sleep(pause)

    @contextlib.asynccontextmanager
    async def _stream(self, request: Request[Any]) -> AsyncIterator[httpx.Response]:
        response = await self._send(request, stream=True)
        try:
            yield response
        except FAILURES as cause:
            raise Unreachable(f"the answer was cut short: {cause}") from cause
        finally:
            await response.aclose()

    async def _json(self, request: Request[T]) -> T:
        return cast(T, json_of(await self._send(request)))

    async def _bytes(self, request: Request[bytes]) -> bytes:
        response = await self._send(request)
        return response.content

    async def _page(self, request: Request[T]) -> AsyncIterator[T]:
        while True:
            page = json_of(await self._send(request))
            for item in items_of(page):
                yield item
            if page["next"] is None:
                return
            request = request.after(page)

    async def _session(self, request: Request[NewSession]) -> Own:
        return self._own(await self._json(request))

    async def _sessions(self, request: Request[Any]) -> list[Own]:
        answer = await self._json(request)
        return [self._own(info) for info in answer["items"]]
