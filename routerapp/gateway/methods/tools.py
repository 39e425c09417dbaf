"""Asks the principal's view what a tool request means, and does that."""

from dataclasses import replace

from routerapp.catalog import apps, quirks
from routerapp.catalog.views.outcomes import Invocation, Outcome, Refusal, Search
from routerapp.catalog.views.run_code import RUN_CODE
from routerapp.core import wire
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS
from routerapp.core.statuses import CallStatus
from routerapp.core.tasks import off_loop
from routerapp.core.wire import Json
from routerapp.gateway.calls import rounds
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.calls.invoke import Invoker
from routerapp.gateway.metrics import Usage
from routerapp.gateway.scripts.interpreter import Interpreter
from routerapp.gateway.scripts.script import Script
from routerapp.gateway.sessions.sessions import Exchange
from routerapp.gateway.tenants.listings import Listings


class Tools:
    def __init__(self, invoker: Invoker, listings: Listings, usage: Usage, interpreter: Interpreter) -> None:
        self._invoker = invoker
        self._listings = listings
        self._usage = usage
        self._interpreter = interpreter

    async def list_tools(self, exchange: Exchange) -> Json:
        await self._listings.await_new(exchange.tenant, exchange.principal)
        tenant = exchange.tenant.snapshot
        self._usage.count_listing(tenant.id, exchange.principal.view or tenant.options.view)
        view = exchange.catalog.view
        return {"tools": view.tools + view.app_tools if apps.is_host(exchange.client.capabilities) else view.tools}

    async def call_tool(self, call: Call) -> Json:
        outcome = await self._resolve(call)
        if call.span and not call.step and not isinstance(outcome, Refusal):
            call.span.name_target(call.params["name"])
        if call.step or not call.client.name.startswith(quirks.GEMINI_CLI):
            return await self._carry_out(call, outcome)
        if isinstance(outcome, Invocation):
            quirks.drop_wait_for_previous(outcome.tool, outcome.arguments)
        result = await self._carry_out(call, outcome)
        return await wire.fairly(call.tenant.snapshot.slug, result, lambda: quirks.result_for_gemini(result))

    async def _carry_out(self, call: Call, outcome: Outcome) -> Json:
        if isinstance(outcome, Invocation):
            tool = call.tool = outcome.tool
            call.server, call.name, call.arguments = tool.server, tool.name, outcome.arguments
            if tool is RUN_CODE:
                return await self._invoker.run_script(call, Script(call, self._interpreter, self.call_tool).run)
            return await self._invoker.invoke(call)
        if isinstance(outcome, Refusal):
            refused = _as_refused(call, outcome)
            if outcome.status == CallStatus.NEEDS_ACCOUNT:
                return await self._invoker.refuse(refused, rounds.account_needed(refused))
            return await self._invoker.refuse(refused, CallError(outcome.status, outcome.reason, outcome.result))
        result = (
            await off_loop(call.tenant.snapshot.slug, outcome.answer) if isinstance(outcome, Search) else outcome.result
        )
        self._usage.count_lookup(call.tenant.snapshot.id, result)
        return result

    async def _resolve(self, call: Call) -> Outcome:
        name, arguments = call.params.get("name"), call.params.get("arguments")
        if not isinstance(name, str):
            error = RpcError(INVALID_PARAMS, 'Invalid params: "name" must be a string.')
            return Refusal("", "", arguments, CallStatus.INVALID, error.message, error)
        catalog = call.catalog
        outcome = await _ask_view(call, name)
        if catalog.unconnected and _may_change_by_connecting(outcome, catalog.unconnected):
            await self._listings.find_accounts(call.tenant, call.principal)
            catalog = call.catalog
            outcome = await _ask_view(call, name)
        if isinstance(outcome, Invocation) and outcome.tool.server in catalog.unlisted:
            return await self._from_own_listing(call, name, outcome)
        if isinstance(outcome, Invocation) or not catalog.unlisted:
            return outcome
        # The answer may depend on a server that has not been listed yet.
        if isinstance(outcome, Refusal):
            with self._invoker.recording_cancellation(_as_refused(call, outcome)):
                if outcome.server in catalog.unlisted:
                    await self._listings.await_server(call.tenant, call.principal, outcome.server)
                elif not outcome.server:
                    await self._listings.await_new(call.tenant, call.principal)
        else:
            await self._listings.await_new(call.tenant, call.principal)
        return await _ask_view(call, name)

    async def _from_own_listing(self, call: Call, name: str, outcome: Invocation) -> Outcome:
        """A personal server's tool may be known only from the sample, and differ for this person."""
        tool = outcome.tool
        if not call.tenant.snapshot.specs[tool.server].is_personal:
            return outcome
        waiting = replace(call, server=tool.server, name=tool.name, arguments=outcome.arguments)
        with self._invoker.recording_cancellation(waiting):
            await self._listings.await_server(call.tenant, call.principal, tool.server)
        return await _ask_view(call, name)


async def _ask_view(call: Call, name: str) -> Outcome:
    arguments, view = call.params.get("arguments"), call.view
    if not (call.is_large or call.catalog.compiled.has_many_tools):
        return view.resolve(name, arguments)
    outcome = await off_loop(call.tenant.snapshot.slug, view.resolve, name, arguments)
    # A filter may have changed while the call waited for its turn.
    is_current = not isinstance(outcome, Invocation) or view is call.view
    return outcome if is_current else await _ask_view(call, name)


def _may_change_by_connecting(outcome: Outcome, unconnected: frozenset[str]) -> bool:
    if isinstance(outcome, Invocation):
        return outcome.tool.server in unconnected
    return not isinstance(outcome, Refusal) or not outcome.server or outcome.server in unconnected


def _as_refused(call: Call, refusal: Refusal) -> Call:
    return replace(call, server=refusal.server, name=refusal.tool, arguments=refusal.arguments)
