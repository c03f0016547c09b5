# Made from _async_transport.py by `make clients`. Do not edit.
"""Sends requests, and tries them again."""

import abc
import time
import contextlib
from collections.abc import Iterator
from typing import Any, Generic, Self, cast

import httpx

from ._error import Unreachable
from ._request import FAILURES, Own, Request, Settings, T, Tries, items_of, json_of
from .types import NewSession


class Transport(Generic[Own], abc.ABC):
    def __init__(
        self, url: str | None = None, token: str | None = None, *, project: str | None = None,
        ca_file: str | None = None, retries: int = 4, timeout: float | None = None,
    ) -> None:
        """The first four default to DESKBOX_URL, DESKBOX_TOKEN, DESKBOX_PROJECT, DESKBOX_CA_FILE.

        timeout: the seconds that one try may be silent. A call may wait for a person, so by default
            there is no limit.
        """
        self._settings = Settings(url, token, project, ca_file, retries, timeout)
        self._http = httpx.Client(**self._settings.for_httpx())

    def close(self) -> None:
        """Closes the connections. Sessions run on."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @abc.abstractmethod
    def _own(self, info: NewSession) -> Own:
        ...

    def _send(self, request: Request[Any], stream: bool = False) -> httpx.Response:
        tries = Tries(request, self._settings)
        while True:
            try:
                message = self._http.build_request(**request.for_httpx())
                response = self._http.send(message, stream=stream)
                if response.is_success:
                    return response
                response.read()
                pause = tries.on_refusal(response)
            except FAILURES as cause:
                pause = tries.on_failure(cause)
            time.sleep(pause)

    @contextlib.contextmanager
    def _stream(self, request: Request[Any]) -> Iterator[httpx.Response]:
        response = self._send(request, stream=True)
        try:
            yield response
        except FAILURES as cause:
            raise Unreachable(f"the answer was cut short: {cause}") from cause
        finally:
            response.close()

    def _json(self, request: Request[T]) -> T:
        return cast(T, json_of(self._send(request)))

    def _bytes(self, request: Request[bytes]) -> bytes:
        response = self._send(request)
        return response.content

    def _page(self, request: Request[T]) -> Iterator[T]:
        while True:
            page = json_of(self._send(request))
            for item in items_of(page):
                yield item
            if page["next"] is None:
                return
            request = request.after(page)

    def _session(self, request: Request[NewSession]) -> Own:
        return self._own(self._json(request))

    def _sessions(self, request: Request[Any]) -> list[Own]:
        answer = self._json(request)
        return [self._own(info) for info in answer["items"]]
