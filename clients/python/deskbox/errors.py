"""A class for each error code.

Made from /openapi.json by `make clients`. Do not edit.
"""

from ._error import DeskboxError

__all__ = [
    "Internal", "BadRequest", "Unauthorized", "Forbidden", "PolicyDenied", "NotFound",
    "HumanInControl", "WrongState", "Conflict", "LengthRequired", "TooLarge", "Unsupported",
    "RateLimited", "Cancelled", "GuestFailed", "AtCapacity", "Timeout", "RecordingFailed",
    "Unavailable",
]


class Internal(DeskboxError):
    code = "internal"


class BadRequest(DeskboxError):
    code = "bad_request"


class Unauthorized(DeskboxError):
    code = "unauthorized"


class Forbidden(DeskboxError):
    code = "forbidden"


class PolicyDenied(DeskboxError):
    code = "policy_denied"


class NotFound(DeskboxError):
    code = "not_found"


class HumanInControl(DeskboxError):
    code = "human_in_control"


class WrongState(DeskboxError):
    code = "wrong_state"


class Conflict(DeskboxError):
    code = "conflict"


class LengthRequired(DeskboxError):
    code = "length_required"


class TooLarge(DeskboxError):
    code = "too_large"


class Unsupported(DeskboxError):
    code = "unsupported"


class RateLimited(DeskboxError):
    code = "rate_limited"


class Cancelled(DeskboxError):
    code = "cancelled"


class GuestFailed(DeskboxError):
    code = "guest_failed"


class AtCapacity(DeskboxError):
    code = "at_capacity"


class Timeout(DeskboxError):
    code = "timeout"


class RecordingFailed(DeskboxError):
    code = "recording_failed"


class Unavailable(DeskboxError):
    code = "unavailable"
