"""Asks the principal's view what a tool request means, and does that."""

from dataclasses import replace

from routerapp.catalog import apps, quirks
from routerapp.catalog.tools import NeedsPersonError
from routerapp.catalog.views.outcomes import Invocation, Outcome, Refusal, Search
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INVALID_PARAMS
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, is_small, sized_like
from routerapp.gateway.calls import rounds
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.calls.pipeline import Pipeline
from routerapp.gateway.metrics import Usage
from routerapp.gateway.sessions.sessions import Exchange
from routerapp.gateway.tenants.listings import Listings


class Tools:
    def __init__(self, pipeline: Pipeline, listings: Listings, usage: Usage) -> None:
        self._pipeline = pipeline
        self._recorder = pipeline.recorder
        self._listings = listings
        self._usage = usage

    async def list_tools(self, exchange: Exchange) -> Json:
        await self._listings.await_new(exchange.tenant, exchange.principal)
        view = exchange.catalog.view
        self._usage.count_listing(exchange.tenant.snapshot.id, view.saved_characters)
        return {"tools": view.tools + view.app_tools if apps.is_host(exchange.client.capabilities) else view.tools}

    async def call_tool(self, call: Call) -> Json:
        outcome = await self._resolve(call)
        if call.span and not call.script_row and not isinstance(outcome, Refusal):
            call.span.name_target(call.params["name"])
        is_gemini = not call.script_row and call.client.name.startswith(quirks.GEMINI_CLI)
        if is_gemini and isinstance(outcome, Invocation) and quirks.WAIT_FOR_PREVIOUS not in outcome.tool.parameters:
            outcome = replace(outcome, arguments=quirks.without_wait_for_previous(outcome.arguments))
        if isinstance(outcome, Invocation) and outcome.tool.override.fixed:
            outcome = await call.tenant.work(_with_fixed, outcome, call.catalog.who.user, on=call.params)
        if isinstance(outcome, Invocation):
            result = await self._pipeline.run(_as_invoked(call, outcome))
        elif isinstance(outcome, Refusal):
            result = await self._refuse(_as_refused(call, outcome), outcome)
        else:
            result = await call.tenant.work(outcome.answer) if isinstance(outcome, Search) else outcome.result
            self._usage.count_lookup(call.tenant.snapshot.id, result)
        if is_gemini:
            return sized_like(result, await call.tenant.work(quirks.result_for_gemini, result, on=result))
        return result

    async def _refuse(self, call: Call, refusal: Refusal) -> Json:
        if refusal.status == CallStatus.NEEDS_ACCOUNT:
            return await self._recorder.refuse(call, await rounds.account_needed(call))
        with self._recorder.recording_cancellation(call):
            answer = await call.tenant.work(refusal.answer) if refusal.suggest else refusal.result
        return await self._recorder.refuse(call, CallError(refusal.status, refusal.reason, answer))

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
            with self._recorder.recording_cancellation(_as_refused(call, outcome)):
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
        with self._recorder.recording_cancellation(_as_invoked(call, outcome)):
            await self._listings.await_server(call.tenant, call.principal, tool.server)
        return await _ask_view(call, name)


async def _ask_view(call: Call, name: str) -> Outcome:
    arguments = call.params.get("arguments")
    if is_small(call.params) and not call.catalog.compiled.has_many_tools:
        return call.view.resolve(name, arguments)
    return await call.tenant.work(call.view.resolve, name, arguments)


def _may_change_by_connecting(outcome: Outcome, unconnected: frozenset[str]) -> bool:
    if isinstance(outcome, Invocation):
        return outcome.tool.server in unconnected
    return not isinstance(outcome, Refusal) or not outcome.server or outcome.server in unconnected


def _with_fixed(invocation: Invocation, user: str) -> Outcome:
    """Before the pipeline, so that the audit row and every stage see the fixed values."""
    tool, given = invocation.tool, invocation.arguments
    try:
        return replace(invocation, arguments=tool.with_fixed(given, user))
    except NeedsPersonError as error:
        return Refusal(tool.server, tool.name, given, CallStatus.DENIED, str(error), error_result(str(error)))


def _as_invoked(call: Call, invocation: Invocation) -> Call:
    tool, headers = invocation.tool, call.headers if invocation.is_direct else None
    return call._replace(server=tool.server, name=tool.name, tool=tool, arguments=invocation.arguments, headers=headers)


def _as_refused(call: Call, refusal: Refusal) -> Call:
    return call._replace(server=refusal.server, name=refusal.tool, arguments=refusal.arguments)
