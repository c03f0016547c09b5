"""The client and its sessions."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Self

import httpx

from . import errors
from . import types as t
from ._async_api import AsyncClientApi, AsyncSessionApi
from ._events import AsyncEvents
from ._files import LocalPath, async_chunks_of, replacing
from ._request import Request, is_folder, json_of, new_key, part


async def _save(response: httpx.Response, destination: LocalPath) -> None:
    with replacing(destination) as file:
        async for chunk in response.aiter_bytes():
            file.write(chunk)


class AsyncClient(AsyncClientApi["AsyncOwnSession"]):
    def session(self, id: str) -> "AsyncSession":
        """A session that exists already. This sends nothing."""
        return AsyncSession(self, id)

    def events(self, *, timeout: float | None = None) -> AsyncEvents[t.Event | t.FleetEvent]:
        """Those of every session that the token may see, from now on."""
        return AsyncEvents(self._settings, "/v1/events", None, timeout)

    async def request(
        self, verb: str, route: str, /, body: Mapping[str, Any] | None = None, **query: Any,
    ) -> Any:
        """For a route that is newer than this client."""
        return await self._json(Request[Any](verb, route, query, body, safe=verb == "GET"))

    async def save(self, route: str, destination: LocalPath, /, **query: Any) -> None:
        """Streams the answer of a GET, such as a replay's export, to a file."""
        async with self._stream(Request("GET", route, query, safe=True)) as response:
            await _save(response, destination)

    def _own(self, info: t.NewSession) -> "AsyncOwnSession":
        return AsyncOwnSession(self, info)


class AsyncSession(AsyncSessionApi["AsyncOwnSession"]):
    """One desktop. Paths in it start from /home/user."""

    _client: AsyncClient

    def __init__(self, client: AsyncClient, id: str) -> None:
        self._client, self.id, self._path = client, id, f"/v1/sessions/{part(id)}"

    async def call(self, method: str, /, **params: Any) -> Any:
        """For a method or a field that is newer than this client."""
        return await self._client._json(
            Request[Any]("POST", f"{self._path}/{part(method)}", body=params, key=new_key()))

    def events(self, *, after: int = 0, timeout: float | None = None) -> AsyncEvents[t.Event]:
        """Those after that `seq`, until the session ends. They resume if the connection breaks."""
        return AsyncEvents(self._client._settings, f"{self._path}/control", after, timeout)

    async def read_file(self, path: str) -> bytes:
        response = await self._client._send(self._get(path))
        if is_folder(response):
            raise errors.BadRequest(f"{path} is not a file")
        return response.content

    async def list_folder(self, path: str = ".") -> t.Folder:
        async with self._client._stream(self._get(path)) as response:
            if not is_folder(response):
                raise errors.BadRequest(f"{path} is not a folder")
            await response.aread()
        folder: t.Folder = json_of(response)
        return folder

    async def download_file(self, path: str, destination: LocalPath) -> None:
        """Streams a file to this machine. `destination` changes only once it is whole."""
        async with self._client._stream(self._get(path)) as response:
            if is_folder(response):
                raise errors.BadRequest(f"{path} is not a file")
            await _save(response, destination)

    async def write_file(
        self, path: str, data: bytes | str, *, mode: str | None = None,
    ) -> t.WrittenFile:
        """All or nothing. `mode` is octal, such as "0755"."""
        content = data.encode() if isinstance(data, str) else data
        return await self._put(path, mode, lambda: content, len(content))

    async def upload_file(
        self, path: str, source: LocalPath, *, mode: str | None = None,
    ) -> t.WrittenFile:
        """The same, streamed from a file on this machine."""
        size = os.path.getsize(source)
        return await self._put(path, mode, lambda: async_chunks_of(source), size)

    def _get(self, path: str) -> Request[Any]:
        return Request("GET", f"{self._path}/files", {"path": path}, safe=True)

    async def _put(
        self, path: str, mode: str | None, content: Callable[[], Any], length: int,
    ) -> t.WrittenFile:
        return await self._client._json(Request(
            "PUT", f"{self._path}/files", {"path": path, "mode": mode}, content=content,
            length=length))


class AsyncOwnSession(AsyncSession):
    """A session that this client made. As a context manager, it ends with its block."""

    def __init__(self, client: AsyncClient, info: t.NewSession) -> None:
        super().__init__(client, info["id"])
        self.info = info
        self.view_url, self.cdp_url = info["view_url"], info["cdp_url"]

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        """Nobody sees the ended session's description, so a volume that was not saved raises."""
        lost = [f'the volume "{mount["name"]}" was not saved: {save.get("error")}'
                for mount in (await self.end()).get("volumes") or []
                if (save := mount["save"]) and not save["saved"]]
        if lost:
            raise errors.Internal("; ".join(lost), performed="partly")
