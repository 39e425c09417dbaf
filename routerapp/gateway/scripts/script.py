"""One run of `run_code`: the script's calls, its limits, and the reply."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from routerapp.core import limits, wire
from routerapp.core.errors import RpcError
from routerapp.core.results import error_result, reason_of, text_result
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import off_loop
from routerapp.core.text import clip, counted, label, well_formed
from routerapp.core.wire import Json, as_object
from routerapp.gateway.calls.call import Call, CallError, Step
from routerapp.gateway.scripts.interpreter import Interpreter, LimitError, ScriptError
from routerapp.gateway.scripts.values import as_json, value_of
from routerapp.gateway.sessions.sessions import Client

T = TypeVar("T")

# After a failure, a call that was already sent may finish, so that the reply can say whether it ran.
_GRACE_SECONDS = 10
_ARGUMENTS_SHOWN = 120
_PRINTED_SHOWN = 2000
_WAITING = (CallStatus.NEEDS_APPROVAL, CallStatus.NEEDS_ACCOUNT)


@dataclass
class _Made:
    call: Call
    step: Step
    task: "asyncio.Task[Json]"


class Script:
    def __init__(self, call: Call, interpreter: Interpreter, call_tool: Callable[[Call], Awaitable[Json]]) -> None:
        self._call = call
        self._interpreter = interpreter
        self._call_tool = call_tool
        self._row: int | None = None
        self._asked = 0
        self._places = asyncio.Semaphore(limits.MAX_SCRIPT_CALLS_AT_ONCE)
        self._made: list[_Made] = []
        self._printed: list[str] = []
        self._printed_length = 0
        self._deadline = asyncio.timeout(limits.MAX_SCRIPT_SECONDS)
        self._passed_limit = ""
        self._has_ended = False

    async def run(self, row: int | None) -> Json:
        """`row` is the id of its audit row. A failure is a `CallError`, whose answer names the calls that ran."""
        self._row = row
        code = as_object(self._call.arguments)["code"]
        if len(code.encode(errors="replace")) > limits.MAX_SCRIPT_BYTES:
            raise CallError(CallStatus.INVALID, str(LimitError(f"{limits.MAX_SCRIPT_BYTES // 1024} KiB of code")))
        try:
            try:
                value = await self._evaluate(well_formed(code))
            except ScriptError as error:
                await self._settle(_GRACE_SECONDS)
                raise self._failure(error) from None
            await self._settle(_GRACE_SECONDS)
        finally:
            await self._settle(0)
        output = "".join(self._printed) + value
        notes = [*caught, self._ran()] if (caught := self._waits_for_people()) else []
        return text_result("\n\n".join(filter(None, [output, *notes])) or "No output.")

    async def _evaluate(self, code: str) -> str:
        tenant = self._call.tenant.snapshot
        try:
            async with self._deadline:
                value = await self._interpreter.run(tenant.id, code, self._invoke, self._print)
        except TimeoutError:
            raise LimitError(self._passed_limit or f"{limits.MAX_SCRIPT_SECONDS} seconds") from None
        except ScriptError as error:
            raise (LimitError(self._passed_limit, error.line) if self._passed_limit else error) from None
        finally:
            self._has_ended = True
        if self._passed_limit:
            raise LimitError(self._passed_limit)
        try:
            return await self._converted(_as_text, value)
        except ValueError as error:
            raise ScriptError("The last expression cannot be returned", str(error)) from None

    async def _invoke(self, server: object, tool: object, arguments: object = None) -> object:
        self._asked += 1
        if self._asked > limits.MAX_SCRIPT_CALLS:
            if self._passed_limit:  # the script has caught the first refusal, or has not waited for it
                self._stop()
            self._passed_limit = self._passed_limit or f"{limits.MAX_SCRIPT_CALLS} calls"
            raise RuntimeError(str(LimitError(self._passed_limit)))
        async with self._places:
            request = await self._converted(as_json, {"server": server, "tool": tool, "arguments": arguments})
            if self._has_ended or self._passed_limit:
                raise RuntimeError("The script has ended.")
            result = await asyncio.shield(self._start(request))
        if result.get("isError") is True:
            raise RuntimeError(well_formed(clip(reason_of(result), limits.MAX_SCRIPT_BYTES)))
        return await self._converted(value_of, result)

    def _start(self, request: object) -> "asyncio.Task[Json]":
        script, step = self._call, Step(self._row)
        principal = script.tenant.current(script.principal) or script.principal
        params = {"name": "invoke_tool", "arguments": request}
        call = Call(
            script.tenant, principal, Client(name=script.client.name), "tools/call", params, step=step, span=script.span
        )
        self._made.append(_Made(call, step, asyncio.create_task(self._answer(call))))
        return self._made[-1].task

    async def _answer(self, call: Call) -> Json:
        try:
            return await self._call_tool(call)
        except RpcError as error:
            return error_result(error.message)

    async def _converted(self, convert: Callable[[Any], T], value: object) -> T:
        return await off_loop(self._call.tenant.snapshot.slug, convert, value)

    def _print(self, stream: str, text: str) -> None:
        self._printed_length += len(text)
        if self._printed_length <= limits.MAX_SCRIPT_PRINTED:
            self._printed.append(text)
        else:
            self._passed_limit = self._passed_limit or f"{limits.MAX_SCRIPT_PRINTED // limits.MIB} MiB of printed text"
            self._stop()

    def _stop(self) -> None:
        if not (self._has_ended or self._deadline.expired()):
            self._deadline.reschedule(0)

    async def _settle(self, seconds: float) -> None:
        """Cancels the calls that are still running after this long, and waits for their audit rows' outcomes."""
        if seconds and (running := self._running()):
            await asyncio.wait(running, timeout=seconds)
        if running := self._running():
            for task in running:
                task.cancel()
            await asyncio.wait(running)

    def _running(self) -> "list[asyncio.Task[Json]]":
        return [made.task for made in self._made if not made.task.done()]

    def _failure(self, error: ScriptError) -> CallError:
        printed = "".join(self._printed)[-_PRINTED_SHOWN:].rstrip()
        waits = [text for text in self._waits_for_people() if text not in str(error)]
        parts = [
            f"The script failed. {error}",
            *waits,
            self._ran(),
            printed and f"The end of what it printed:\n{printed}",
        ]
        status = next((made.step.status for made in self._made if made.step.status in _WAITING), CallStatus.TOOL_ERROR)
        return CallError(status, error.summary, error_result("\n\n".join(filter(None, parts))))

    def _waits_for_people(self) -> list[str]:
        """With their links, which must reach the user even if the script caught the error."""
        waiting = (made.task for made in self._made if made.step.status in _WAITING and not made.task.cancelled())
        return list(dict.fromkeys(reason_of(task.result()) for task in waiting))

    def _ran(self) -> str:
        ran = [made for made in self._made if made.call.may_have_run]
        reads = Counter(_name(made.call) for made in ran if _is_read(made.call))
        lines = [
            f"{_name(made.call)} {_start_of(made.call.arguments)}: {_outcome(made.step.status)}"
            for made in ran
            if not _is_read(made.call)
        ]
        lines += [f"{name}: read-only, {counted(count, 'call')}" for name, count in reads.items()]
        return "\n".join(["These calls already ran, so do not repeat them blindly:", *lines]) if ran else "No call ran."


def _as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else wire.compact(as_json(value))


def _name(call: Call) -> str:
    return f"{call.server}/{label(call.name)}"


def _is_read(call: Call) -> bool:
    return call.tool is not None and call.tool.read_only


def _start_of(arguments: object) -> str:
    return clip(wire.compact(arguments), _ARGUMENTS_SHOWN) if wire.is_small(arguments) else "{…}"


def _outcome(status: CallStatus) -> str:
    return {CallStatus.OK: "ok", CallStatus.TOOL_ERROR: "returned an error"}.get(
        status, f"{status}, may have had effect"
    )
