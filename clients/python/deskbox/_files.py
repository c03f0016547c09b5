"""Files on the caller's side."""

import asyncio
import contextlib
import os
import pathlib
from collections.abc import AsyncIterator, Iterator
from typing import BinaryIO

from ._request import CHUNK, new_key

LocalPath = str | os.PathLike[str]


def chunks_of(source: LocalPath) -> Iterator[bytes]:
    with open(source, "rb") as file:
        while chunk := file.read(CHUNK):
            yield chunk


async def async_chunks_of(source: LocalPath) -> AsyncIterator[bytes]:
    with open(source, "rb") as file:
        while chunk := await asyncio.to_thread(file.read, CHUNK):
            yield chunk


@contextlib.contextmanager
def replacing(destination: LocalPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `destination` only once it is whole."""
    partial = pathlib.Path(destination).with_name(f".deskbox-{new_key()}")
    try:
        with partial.open("xb") as file:
            yield file
        os.replace(partial, destination)
    finally:
        partial.unlink(missing_ok=True)
