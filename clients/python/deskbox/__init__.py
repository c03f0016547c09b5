"""A client of Deskbox, which gives an AI agent a disposable computer.

    with deskbox.Client() as client, client.create_session(url="https://example.com") as session:
        session.click(640, 400)
"""

from . import errors, types
from ._async_client import AsyncClient, AsyncOwnSession, AsyncSession
from ._client import Client, OwnSession, Session
from ._error import DeskboxError, Unreachable
from ._events import AsyncEvents, Events

__all__ = ["AsyncClient", "AsyncEvents", "AsyncOwnSession", "AsyncSession", "Client",
           "DeskboxError", "Events", "OwnSession", "Session", "Unreachable", "errors", "types"]
