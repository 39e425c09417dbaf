"""How a call ended, as its audit row says."""

from enum import StrEnum


class CallStatus(StrEnum):
    RUNNING = "running"
    OK = "ok"
    TOOL_ERROR = "tool_error"
    DENIED = "denied"
    INVALID = "invalid"
    RATE_LIMITED = "rate_limited"
    NEEDS_APPROVAL = "needs_approval"
    NEEDS_ACCOUNT = "needs_account"
    FAILED = "failed"
    TIMEOUT = "timeout"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"


_WAITS_FOR_A_PERSON = (CallStatus.NEEDS_APPROVAL, CallStatus.NEEDS_ACCOUNT)
# The gateway refused the call, so it says nothing about the tool's use or speed.
REFUSED = (CallStatus.DENIED, CallStatus.INVALID, CallStatus.RATE_LIMITED, *_WAITS_FOR_A_PERSON)
_NOT_ERRORS = (CallStatus.RUNNING, CallStatus.OK, CallStatus.CANCELLED, *_WAITS_FOR_A_PERSON)
ERRORS = tuple(status for status in CallStatus if status not in _NOT_ERRORS)
# In a filter, this stands for all of `ERRORS`.
ANY_ERROR = "error"
