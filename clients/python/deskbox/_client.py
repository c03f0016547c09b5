# Made from _async_client.py by `make clients`. Do not edit.
"""The client and its sessions."""

import os
from collections.abc import Callable, Mapping
from typing import Any, Self

import httpx

from . import errors
from . import types as t
from ._api import ClientApi, SessionApi
from ._events import Events
from ._files import LocalPath, chunks_of, replacing
from ._request import Request, is_folder, json_of, new_key, part


def _save(response: httpx.Response, destination: LocalPath) -> None:
    with replacing(destination) as file:
        for chunk in response.iter_bytes():
            file.write(chunk)


class Client(ClientApi["OwnSession"]):
    def session(self, id: str) -> "Session":
        """A session that exists already. This sends nothing."""
        return Session(self, id)

    def events(self, *, timeout: float | None = None) -> Events[t.Event | t.FleetEvent]:
        """Those of every session that the token may see, from now on."""
        return Events(self._settings, "/v1/events", None, timeout)

    def request(
        self, verb: str, route: str, /, body: Mapping[str, Any] | None = None, **query: Any,
    ) -> Any:
        """For a route that is newer than this client."""
        return self._json(Request[Any](verb, route, query, body, safe=verb == "GET"))

    def save(self, route: str, destination: LocalPath, /, **query: Any) -> None:
        """Streams the answer of a GET, such as a replay's export, to a file."""
        with self._stream(Request("GET", route, query, safe=True)) as response:
            _save(response, destination)

    def _own(self, info: t.NewSession) -> "OwnSession":
        return OwnSession(self, info)


class Session(SessionApi["OwnSession"]):
    """One desktop. Paths in it start from /home/user."""

    _client: Client

    def __init__(self, client: Client, id: str) -> None:
        self._client, self.id, self._path = client, id, f"/v1/sessions/{part(id)}"

    def call(self, method: str, /, **params: Any) -> Any:
        """For a method or a field that is newer than this client."""
        return self._client._json(
            Request[Any]("POST", f"{self._path}/{part(method)}", body=params, key=new_key()))

    def events(self, *, after: int = 0, timeout: float | None = None) -> Events[t.Event]:
        """Those after that `seq`, until the session ends. They resume if the connection breaks."""
        return Events(self._client._settings, f"{self._path}/control", after, timeout)

    def read_file(self, path: str) -> bytes:
        response = self._client._send(self._get(path))
        if is_folder(response):
            raise errors.BadRequest(f"{path} is not a file")
        return response.content

    def list_folder(self, path: str = ".") -> t.Folder:
        with self._client._stream(self._get(path)) as response:
            if not is_folder(response):
                raise errors.BadRequest(f"{path} is not a folder")
            response.read()
        folder: t.Folder = json_of(response)
        return folder

    def download_file(self, path: str, destination: LocalPath) -> None:
        """Streams a file to this machine. `destination` changes only once it is whole."""
        with self._client._stream(self._get(path)) as response:
            if is_folder(response):
                raise errors.BadRequest(f"{path} is not a file")
            _save(response, destination)

    def write_file(
        self, path: str, data: bytes | str, *, mode: str | None = None,
    ) -> t.WrittenFile:
        """All or nothing. `mode` is octal, such as "0755"."""
        content = data.encode() if isinstance(data, str) else data
        return self._put(path, mode, lambda: content, len(content))

    def upload_file(
        self, path: str, source: LocalPath, *, mode: str | None = None,
    ) -> t.WrittenFile:
        """The same, streamed from a file on this machine."""
        size = os.path.getsize(source)
        return self._put(path, mode, lambda: chunks_of(source), size)

    def _get(self, path: str) -> Request[Any]:
        return Request("GET", f"{self._path}/files", {"path": path}, safe=True)

    def _put(
        self, path: str, mode: str | None, content: Callable[[], Any], length: int,
    ) -> t.WrittenFile:
        return self._client._json(Request(
            "PUT", f"{self._path}/files", {"path": path, "mode": mode}, content=content,
            length=length))


class OwnSession(Session):
    """A session that this client made. As a context manager, it ends with its block."""

    def __init__(self, client: Client, info: t.NewSession) -> None:
        super().__init__(client, info["id"])
        self.info = info
        self.view_url, self.cdp_url = info["view_url"], info["cdp_url"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        """Nobody sees the ended session's description, so a volume that was not saved raises."""
        lost = [f'the volume "{mount["name"]}" was not saved: {save.get("error")}'
                for mount in (self.end()).get("volumes") or []
                if (save := mount["save"]) and not save["saved"]]
        if lost:
            raise errors.Internal("; ".join(lost), performed="partly")
