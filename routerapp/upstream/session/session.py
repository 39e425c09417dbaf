"""One conversation with a server: requests in its era's form, their timeouts, and their cancellation."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from routerapp.catalog import apps
from routerapp.core import mcp_tasks, protocol, wire
from routerapp.core.errors import RpcError
from routerapp.core.masking.known import KnownSecrets
from routerapp.core.protocol import severity
from routerapp.core.tasks import Tasks
from routerapp.core.wire import Json, as_object
from routerapp.upstream.errors import NeverRanError, UpstreamError, UpstreamTimeoutError
from routerapp.upstream.parties import Caller
from routerapp.upstream.session.features import Features
from routerapp.upstream.session.inbox import Inbox, Request
from routerapp.upstream.spec import Era
from routerapp.upstream.transports.link import Link

_SEND_SECONDS = 10
_CANCELLATION_SECONDS = 0.5
_MAX_ROOTS_ROUNDS = 8


class Session:
    def __init__(self, tenant: str, make_link: Callable[[Inbox], Link], mask: KnownSecrets, features: Features) -> None:
        self.tasks = Tasks()
        self.features = features
        self.inbox = Inbox(tenant, self.send, self.tasks, features, mask, self._hold_calls_for)
        self.link = make_link(self.inbox)
        self.mask = mask
        self.era: Era = "handshake"
        self.capabilities: Json = {}
        self.server_info: Json = {}
        self.instructions = ""
        self._cancellations = Tasks()
        self._log_levels: set[str] = set()  # those that the server has been asked to send

    async def relay(
        self,
        method: str,
        params: Json,
        caller: Caller | None,
        caller_id: str,
        input_schema: Json | None,
        timeout: float,
    ) -> Json:
        """A client's request, as opposed to one of the gateway's own."""
        deadline = asyncio.timeout(timeout)
        try:
            async with deadline:
                if caller and (level := caller.log_level) and level not in self._log_levels:
                    await self._lower_log_level(level)
                if self.era == "stateless":
                    return await self._relay_stateless(method, params, caller, caller_id, input_schema)
                if self.features.owes_roots or self.features.roots_updates:
                    await self._settle_roots(caller)
                return await self.exchange(Request(False, caller, caller_id, input_schema), method, params)
        except TimeoutError:
            message = f"The server did not answer within its call timeout of {timeout:g} s."
            raise UpstreamTimeoutError(message, self.link.stderr_tail()) from None

    def announce_roots(self) -> None:
        if self.era == "handshake" and self.features.follows_local_roots:
            notice = {"jsonrpc": "2.0", "method": "notifications/roots/list_changed"}
            self._hold_calls_for(self.tasks.start(self.send(notice)))

    async def request(self, method: str, params: Json) -> Json:
        return await self.exchange(Request(self.era == "stateless"), method, params)

    async def exchange(self, request: Request, method: str, params: Json) -> Json:
        if failure := self.inbox.failure:
            raise self.masked(NeverRanError(str(failure), failure.stderr_tail))
        self.inbox.requests.add(request)
        try:
            message = wire.request(request.id, method, _with_meta(request, params, self.features))
            await self.link.deliver(request, wire.sized_like(params, message))
            reply = await request.reply
        except asyncio.CancelledError:
            if method not in ("initialize", "server/discover"):
                self._cancel(request)
            raise
        except UpstreamError as error:
            raise self.masked(error) from None
        finally:
            self.inbox.requests.remove(request)
        if isinstance(reply, UpstreamError):
            raise self.masked(reply)
        if isinstance(result := reply.get("result"), dict):
            return result
        raise await wire.fairly(self.inbox.tenant, reply, lambda: self._error_in(reply))

    async def send(self, message: Json) -> None:
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                await self.link.send(message)
        except TimeoutError:
            raise UpstreamError(f"The server did not accept a message within {_SEND_SECONDS} s.") from None

    async def close(self) -> None:
        self.inbox.listener = None
        self.inbox.fail(UpstreamError("The gateway closed its connection to the server."))
        try:
            await self.tasks.cancel()
            await self._cancellations.wait(_CANCELLATION_SECONDS)
            await self._cancellations.cancel()
        finally:
            await self.link.close()

    def masked(self, error: UpstreamError) -> UpstreamError:
        return error.reworded(self.mask(str(error)), error.stderr_tail or self.link.stderr_tail())

    async def _relay_stateless(
        self, method: str, params: Json, caller: Caller | None, caller_id: str, input_schema: Json | None
    ) -> Json:
        """Questions that the server's fixed roots answer never reach the client."""
        for round_number in range(_MAX_ROOTS_ROUNDS):
            request = Request(True, caller, caller_id, input_schema)
            if self.features.fixed_roots:
                params = self.features.with_own_answers(params)
            try:
                result = await self.exchange(request, method, params)
            except NeverRanError as error:
                # Only this round did not run, so the request must not start again from its first.
                raise (UpstreamError(str(error), error.stderr_tail) if round_number else error) from None
            if method == mcp_tasks.GET and result.get("status") == "input_required":
                return await self._answer_own_questions(params, result, caller, caller_id)
            if result.get("resultType") != "input_required":
                return result
            rest = self.features.without_own_questions(result)
            if rest is None or rest["inputRequests"]:
                return rest or result
            params = params | {"inputResponses": {}, "requestState": rest["requestState"]}
        raise UpstreamError(f"It was still asking for roots after {_MAX_ROOTS_ROUNDS} rounds.")

    async def _answer_own_questions(self, params: Json, task: Json, caller: Caller | None, caller_id: str) -> Json:
        if (rest := self.features.without_own_questions(task)) is None:
            return task
        answers = self.features.with_own_answers({"taskId": params["taskId"], "requestState": rest.pop("requestState")})
        await self.exchange(Request(True, caller, caller_id), mcp_tasks.UPDATE, answers)
        if not rest["inputRequests"]:
            del rest["inputRequests"]
            rest["status"] = "working"
        return rest

    def _hold_calls_for(self, roots_update: asyncio.Task[None]) -> None:
        async def until_read() -> None:
            await roots_update
            # Any answer to a ping shows that the server has read the update, however busy the machine is.
            with suppress(TimeoutError):
                async with asyncio.timeout(_SEND_SECONDS):
                    await self.request("ping", {})

        self.features.hold_calls_for(self.tasks.start(until_read()))

    async def _settle_roots(self, caller: Caller | None) -> None:
        await self.features.roots_applied()
        if await self.features.learn_roots(caller):
            self.announce_roots()
            await self.features.roots_applied()

    def _error_in(self, reply: Json) -> RpcError | UpstreamError:
        if not reply.get("error"):
            return UpstreamError("The server's reply has a result that is not an object.")
        error = as_object(reply.get("error")) or {"message": reply["error"]}
        code = error["code"] if isinstance(error.get("code"), int) else protocol.INTERNAL_ERROR
        return RpcError(code, self.mask(str(error.get("message", "The server gave no reason."))), error.get("data"))

    def _cancel(self, request: Request) -> None:
        was_answered = request.reply.done() and not request.reply.cancelled()
        # Over stateless HTTP, closing the stream is the cancellation.
        if was_answered or self.inbox.failure or (request.stateless and self.link.transport == "http"):
            return
        notice = wire.notification("notifications/cancelled", {"requestId": request.id})
        self._cancellations.start(self.send(notice))

    async def _lower_log_level(self, level: str) -> None:
        """A handshake-era server has one level for everyone, so it is the lowest asked for, and the inbox filters."""
        self._log_levels = {level, *protocol.LOG_LEVELS[severity(level) :]}
        if self.era == "handshake" and "logging" in self.capabilities:
            with suppress(RpcError, TimeoutError):
                async with asyncio.timeout(2):
                    await self.request("logging/setLevel", {"level": level})


def _with_meta(request: Request, params: Json, features: Features) -> Json:
    given = as_object(params.get("_meta"))
    request.progress_token = given.get("progressToken")
    if not request.stateless and request.progress_token is None:
        return params
    meta = dict(given)
    if request.progress_token is not None:
        meta["progressToken"] = request.id
    if request.stateless:
        meta[protocol.VERSION_KEY] = protocol.STATELESS_VERSION
        meta[protocol.CLIENT_INFO_KEY] = protocol.CLIENT_INFO
        capabilities = request.caller.capabilities if request.caller else apps.CAPABILITY
        declared = {name: modes for name, modes in capabilities.items() if name in features.names}
        if mcp_tasks.is_declared(capabilities):
            declared = mcp_tasks.declaring(declared)
        meta[protocol.CAPABILITIES_KEY] = declared | {"roots": {}} if features.fixed_roots else declared
        if request.caller and (level := request.caller.log_level):
            meta[protocol.LOG_LEVEL_KEY] = level
    return params | {"_meta": meta}
