"""One stage redacts all that a server sends, and another keeps the markers from being written back."""

from collections.abc import Callable
from typing import TypeVar

from routerapp.catalog.rules import Effect, redactor_for
from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.masking.redaction import Redactor, has_marker
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json
from routerapp.gateway.calls.call import Call, CallError, Handler
from routerapp.gateway.calls.screen import Screen
from routerapp.upstream.errors import UpstreamError

T = TypeVar("T")

# About 4 KB. Text that is all near matches takes 5 ms a kilobyte, which the event loop cannot spare for more.
_QUICK_VALUES = 300
_WOULD_OVERWRITE = (
    "This call was not made, because its arguments hold a [redacted …] marker and the tool writes. The marker stands "
    "for a value that you were not shown, which the call would destroy. Change only the parts that have no marker."
)


async def refuse_markers(call: Call, call_next: Handler) -> Json:
    if await call.tenant.work(has_marker, call.arguments, on=call.params):
        raise CallError(CallStatus.DENIED, _WOULD_OVERWRITE)
    return await call_next(call)


async def redact(call: Call, call_next: Handler) -> Json:
    """The innermost stage, so that paging, a script and the audit row get only what it lets through."""
    if not (rules := call.decision.rules_to(Effect.REDACT)):
        return await call_next(call)
    redacting = _Redacting(call, redactor_for(rules))
    screen = Screen(call.caller, redacting.message)
    try:
        result = await screen.around(call_next(call._replace(caller=screen)))
        return wire.sized_like(result, await redacting.message(result))
    except CallError as error:
        raise await redacting.failure(error) from None
    except RpcError as error:
        raise await redacting.error(error) from None
    except UpstreamError as error:  # a completion or a subscription raises it as it is
        raise error.reworded(await redacting.text(str(error)), error.stderr_tail) from None
    finally:
        if call.trail.is_audited:
            call.trail.entry.redactions = redacting.count


class _Redacting:
    """Redacts for one call, and counts what it takes out."""

    def __init__(self, call: Call, redactor: Redactor) -> None:
        self._tenant, self._redactor = call.tenant, redactor
        self.count = 0

    async def message(self, message: Json) -> Json:
        return await self._redacted(self._redactor.message, message)

    async def text(self, text: str) -> str:
        return await self._redacted(self._redactor.text, text)

    async def error(self, error: RpcError) -> RpcError:
        return RpcError(**await self.message(error.as_json()))

    async def failure(self, error: CallError) -> CallError:
        answer = error.own_answer
        if not answer:
            return CallError(error.status, await self.text(str(error)), quotes_arguments=error.quotes_arguments)
        answer = await (self.error(answer) if isinstance(answer, RpcError) else self.message(answer))
        # It repeats the answer, so it is not counted.
        reason, _ = await self._tenant.work(self._redactor.text, str(error))
        return CallError(error.status, reason, answer, quotes_arguments=error.quotes_arguments)

    async def _redacted(self, redact: Callable[[T], tuple[T, int]], value: T) -> T:
        is_quick = self._redactor.is_quick and wire.is_small(value, _QUICK_VALUES)
        redacted, count = redact(value) if is_quick else await self._tenant.work(redact, value)
        self.count += count
        return redacted
