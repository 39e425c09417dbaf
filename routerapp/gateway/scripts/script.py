"""One run of `run_code`: the script's calls, its limits, and the reply."""

import asyncio
from collections import Counter
from dataclasses import dataclass

from routerapp.core import limits, wire
from routerapp.core.errors import RpcError
from routerapp.core.results import error_result, reason_of, text_result
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import Tasks
from routerapp.core.text import clip, counted, label, well_formed
from routerapp.core.wire import Json, as_object
from routerapp.gateway.calls.call import Call, CallError, Handler, Trail
from routerapp.gateway.scripts.adapting import adapted
from routerapp.gateway.scripts.awaiting import ADVICE, line_never_awaited, shows_pending_call
from routerapp.gateway.scripts.interpreter import Interpreter, LimitError, ScriptError, ShapeError
from routerapp.gateway.scripts.values import as_json, glimpse_of, output_of, value_of
from routerapp.gateway.sessions.sessions import Client

# After a failure, a call that was already sent may finish, so that the reply can say whether it ran.
_GRACE_SECONDS = 10
_ARGUMENTS_SHOWN = 120
_PRINTED_SHOWN = 2000
_RESULTS_SHOWN = 3
_ALREADY_RAN = "These calls already ran, so do not repeat them blindly:"
_OUTCOMES = {CallStatus.OK: "ok", CallStatus.TOOL_ERROR: "returned an error"}
_WAITING = (CallStatus.NEEDS_APPROVAL, CallStatus.NEEDS_ACCOUNT)


@dataclass
class _Made:
    """What the reply may have to say of a call. It holds neither the arguments nor the result, which may be large."""

    trail: Trail
    arguments_shown: str
    # Set if it waits for a person: its reason, with the link.
    waits: str = ""


class Script:
    def __init__(self, call: Call, interpreter: Interpreter, call_tool: Handler) -> None:
        self._call = call
        self._interpreter = interpreter
        self._call_tool = call_tool
        self._running = Tasks()
        self._asked = 0
        self._places = asyncio.Semaphore(limits.MAX_SCRIPT_CALLS_AT_ONCE)
        self._made: list[_Made] = []
        # The start of each tool's last result, with the latest last.
        self._glimpses: dict[str, str] = {}
        self._printed: list[str] = []
        self._printed_length = 0
        self._deadline = asyncio.timeout(limits.MAX_SCRIPT_SECONDS)
        self._passed_limit = ""
        self._has_ended = False

    async def run(self) -> Json:
        """A failure is a `CallError`, whose answer names the calls that ran."""
        code = as_object(self._call.arguments)["code"]
        if len(code.encode(errors="replace")) > limits.MAX_SCRIPT_BYTES:
            raise CallError(CallStatus.INVALID, str(LimitError(f"{limits.MAX_SCRIPT_BYTES // 1024} KiB of code")))
        try:
            text, media = await self._evaluate(well_formed(code))
        except ScriptError as error:
            await self._settle()
            raise self._failure(error) from None
        else:
            await self._settle()
        finally:
            await self._running.cancel()
        output = "".join(self._printed) + text
        notes = [*caught, self._ran()] if (caught := self._waits_for_people()) else []
        said = text_result("\n\n".join(filter(None, [output, *notes])) or "No output.")
        result = {"content": said["content"] + media}
        return wire.sized(result, await self._call.tenant.work(wire.size_of, result, on=result))

    async def _evaluate(self, code: str) -> tuple[str, list[Json]]:
        tenant = self._call.tenant.snapshot
        if line := await self._call.tenant.work(line_never_awaited, code):
            raise ScriptError("A call is never awaited", ADVICE, line)
        script = await self._call.tenant.work(adapted, code)
        try:
            async with self._deadline:
                value = await self._interpreter.run(tenant.id, script, self._invoke, self._print)
        except TimeoutError:
            raise LimitError(self._passed_limit or f"{limits.MAX_SCRIPT_SECONDS} seconds") from None
        except ScriptError as error:
            raise (LimitError(self._passed_limit, error.line) if self._passed_limit else error) from None
        finally:
            self._has_ended = True
        if self._passed_limit:
            raise LimitError(self._passed_limit)
        if shows_pending_call("".join(self._printed)):
            raise ScriptError("It printed a call that was never awaited", ADVICE)
        try:
            return await self._call.tenant.work(output_of, value)
        except ValueError as error:
            raise ScriptError("The last expression cannot be returned", str(error)) from None

    async def _invoke(self, server: object, tool: object, arguments: object = None, *, blocks: bool = False) -> object:
        self._asked += 1
        if self._asked > limits.MAX_SCRIPT_CALLS:
            if self._passed_limit:  # the script has caught the first refusal, or has not waited for it
                self._stop()
            self._passed_limit = self._passed_limit or f"{limits.MAX_SCRIPT_CALLS} calls"
            raise RuntimeError(str(LimitError(self._passed_limit)))
        async with self._places:
            request = await self._call.tenant.work(as_json, {"server": server, "tool": tool, "arguments": arguments})
            if self._has_ended or self._passed_limit:
                raise RuntimeError("The script has ended.")
            result = await asyncio.shield(self._start(as_object(request)))
        if result.get("isError") is True:
            raise RuntimeError(well_formed(clip(reason_of(result), limits.MAX_SCRIPT_BYTES)))
        value = await self._call.tenant.work(value_of, result, blocks)
        name, glimpse = label(f"{server}/{tool}"), await self._call.tenant.work(glimpse_of, value)
        self._glimpses.pop(name, None)
        self._glimpses[name] = glimpse
        return value

    def _start(self, request: Json) -> "asyncio.Task[Json]":
        script = self._call
        call = Call(
            tenant=script.tenant,
            principal=script.tenant.current(script.principal) or script.principal,
            client=Client(name=script.client.name),
            method="tools/call",
            params={"name": "invoke_tool", "arguments": request},
            trail=Trail(),
            address=script.address,
            span=script.span,
            script_row=script.trail.entry.id,
        )
        made = _Made(call.trail, _start_of(request["arguments"] or {}))
        self._made.append(made)
        return self._running.start(self._answer(call, made))

    async def _answer(self, call: Call, made: _Made) -> Json:
        try:
            result = await self._call_tool(call)
        except RpcError as error:
            return error_result(error.message)
        if call.trail.entry.status in _WAITING:
            made.waits = reason_of(result)
        return result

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

    async def _settle(self) -> None:
        """Cancels the calls that are still running after the grace, and waits for their audit rows' outcomes."""
        await self._running.wait(_GRACE_SECONDS)
        await self._running.cancel()

    def _failure(self, error: ScriptError) -> CallError:
        printed = "".join(self._printed)[-_PRINTED_SHOWN:].rstrip()
        waits = [text for text in self._waits_for_people() if text not in str(error)]
        returned = [f"{name} returned {glimpse}" for name, glimpse in self._glimpses.items()][-_RESULTS_SHOWN:]
        parts = [
            f"The script failed. {error}",
            "\n".join(returned) if isinstance(error, ShapeError) else "",
            *waits,
            self._ran(),
            printed and f"The end of what it printed:\n{printed}",
        ]
        status = next((made.trail.entry.status for made in self._made if made.waits), CallStatus.TOOL_ERROR)
        return CallError(status, error.summary, error_result("\n\n".join(filter(None, parts))))

    def _waits_for_people(self) -> list[str]:
        """With their links, which must reach the user even if the script caught the error."""
        return list(dict.fromkeys(made.waits for made in self._made if made.waits))

    def _ran(self) -> str:
        lines, reads = [], Counter[str]()
        for made in (made for made in self._made if made.trail.may_have_run):
            entry = made.trail.entry
            name = f"{entry.server}/{label(entry.tool)}"
            tool = self._call.view.catalog.find(entry.server, entry.tool)
            if tool and tool.read_only:
                reads[name] += 1
            else:
                outcome = _OUTCOMES.get(entry.status, f"{entry.status}, may have had effect")
                lines.append(f"{name} {made.arguments_shown}: {outcome}")
        lines += [f"{name}: read-only, {counted(count, 'call')}" for name, count in reads.items()]
        return "\n".join([_ALREADY_RAN, *lines]) if lines else "No call ran."


def _start_of(arguments: object) -> str:
    return clip(wire.compact(arguments), _ARGUMENTS_SHOWN) if wire.is_small(arguments) else "{…}"
