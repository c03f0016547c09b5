from collections.abc import Sequence

from .types import Notice


class DeskboxError(Exception):
    """`deskbox.errors` has a subclass for each code. A code that is newer comes as this class.

    `performed` says whether the call took effect: "no", "partly" or "unknown".
    """

    code = ""

    def __init__(self, message: str, status: int | None = None, performed: str = "no",
                 notices: Sequence[Notice] = (), retry_after: float | None = None) -> None:
        super().__init__(message)
        self.message, self.status, self.performed = message, status, performed
        self.notices, self.retry_after = notices, retry_after

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class Unreachable(DeskboxError):
    """No answer came from Deskbox: the connection failed, or something else answered."""

    code = "unreachable"
