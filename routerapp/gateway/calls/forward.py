"""Sends an admitted call upstream, and carries a stateless upstream's questions to a client of either era."""

import asyncio
import secrets
from collections.abc import Mapping

from mcp_types import CLIENT_CAPABILITIES_META_KEY, CLIENT_INFO_META_KEY, LOG_LEVEL_META_KEY, PROTOCOL_VERSION_META_KEY

from routerapp.catalog.views.health import sign_in_advice, starting_advice
from routerapp.core.errors import RpcError
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.text import quoted
from routerapp.core.wire import Json, as_object, as_text
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.calls.links import ask_to_open, links_in, require_opened
from routerapp.gateway.calls.round_state import RoundState
from routerapp.gateway.sessions.exchange import Exchange
from routerapp.upstream.errors import (
    NeverRanError,
    RedefinedError,
    SignInNeededError,
    StillStartingError,
    UnreachableError,
    UpstreamError,
    UpstreamTimeoutError,
)
from routerapp.upstream.parties import Caller
from routerapp.upstream.session.questions import refusal_of

_ENVELOPE = {PROTOCOL_VERSION_META_KEY, CLIENT_INFO_META_KEY, CLIENT_CAPABILITIES_META_KEY, LOG_LEVEL_META_KEY}
_MAX_ROUNDS = 32


async def forward(call: Call, caller: Caller) -> Json:
    exchange, spec = call.exchange, call.spec
    try:
        if call.approval:  # a server that will not start must not use it up
            await exchange.gateway.pool.connect(call.account)
        if exchange.client.stateless:
            result = await _one_round(call, caller)
        else:
            result = await _all_rounds(call, caller)
    except RpcError as error:
        # A person at a terminal or an admin page would see only the error's message.
        if (exchange.client.stateless or exchange.principal.whole_results) and (links := links_in(error)):
            return ask_to_open(call, links)
        raise CallError(CallStatus.FAILED, _describe(error, exchange), error) from None
    except RedefinedError as error:
        reason = f"The call was not made, because {spec.name} has changed this tool. An admin must accept the change."
        raise CallError(CallStatus.DENIED, str(error), error_result(reason)) from None
    except UpstreamTimeoutError as error:
        raise CallError(CallStatus.TIMEOUT, f"Server {spec.name} timed out. {error}") from None
    except StillStartingError:
        raise CallError(CallStatus.FAILED, starting_advice(spec.name)) from None
    except SignInNeededError as error:
        raise CallError(CallStatus.FAILED, f"{sign_in_advice(spec.name)} {error}") from None
    except UpstreamError as error:
        raise CallError(CallStatus.FAILED, f"Server {spec.name} failed. {error}") from None
    return exchange.catalog.namespace.expose_links(spec.name, result)


def passed_on(exchange: Exchange) -> Json:
    """The client's `_meta`, such as its progress token and trace context, without what describes this hop."""
    meta = {name: value for name, value in exchange.meta.items() if name not in _ENVELOPE}
    return {"_meta": meta} if meta else {}


async def _one_round(call: Call, caller: Caller) -> Json:
    """A stateless client answers questions itself, by repeating its request."""
    answers = call.exchange.params.get("inputResponses")
    if call.state and call.state.links:
        require_opened(answers)
        answers = None
    result = await _request(call, caller, _round_params(answers, call.state and call.state.upstream))
    if result.get("resultType") != "input_required":
        return result
    state = RoundState(upstream=result.get("requestState"), approval=call.approval, rounds=call.rounds)
    return result | {"requestState": state.seal(call.exchange)}


async def _all_rounds(call: Call, caller: Caller) -> Json:
    """A handshake-era client is asked on its stream, and we repeat the request for it."""
    extra: Json = {}
    for _ in range(_MAX_ROUNDS):
        result = await _request(call, caller, extra)
        if result.get("resultType") != "input_required":
            return result
        answers = await _ask_all(as_object(result.get("inputRequests")), caller, call.spec.call_timeout)
        extra = _round_params(answers or None, result.get("requestState"))
    raise UpstreamError(f"It was still asking for input after {_MAX_ROUNDS} rounds.")


async def _ask_all(questions: Mapping[str, object], caller: Caller, seconds: float) -> Json:
    try:
        async with asyncio.timeout(seconds):
            return {name: await _ask(as_object(question), caller) for name, question in questions.items()}
    except TimeoutError:
        raise UpstreamTimeoutError(f"Its question was not answered within {seconds:g} s.") from None


async def _ask(question: Json, caller: Caller) -> Json:
    method, params = as_text(question.get("method")), as_object(question.get("params"))
    if refusal := refusal_of(method, params, caller):
        raise UpstreamError(f"It asked for {quoted(method)}. {refusal.message}")
    if params.get("mode") == "url":
        # Required in the handshake era, and gone from the stateless one.
        params = {"elicitationId": secrets.token_hex(8), **params}
    try:
        return await caller.ask(method, params)
    except RpcError as error:
        # The stateless era has no way to hand a server an error in place of an answer.
        raise UpstreamError(f"The client refused its {method} request: {error.message}") from None


def _round_params(answers: object, state: object) -> Json:
    return {name: value for name, value in (("inputResponses", answers), ("requestState", state)) if value is not None}


async def _request(call: Call, caller: Caller, extra: Json) -> Json:
    # Looked up for each round, since the server may have been edited or disabled while its question was open.
    exchange, account = call.exchange, call.account
    params: Json = {"uri" if exchange.method == "resources/read" else "name": call.name}
    if call.arguments is not None:
        params["arguments"] = call.arguments
    ran_before, call.may_have_run = call.may_have_run, True
    try:
        return await exchange.gateway.pool.request(
            account,
            exchange.method,
            params | passed_on(exchange) | extra,
            caller,
            principal_id=exchange.principal.id,
            input_schema=call.tool.input_schema if call.tool else None,
            pinned=call.tool.definition if call.tool and call.tool.pinned else None,
        )
    except (NeverRanError, RedefinedError, SignInNeededError, StillStartingError, UnreachableError):
        call.may_have_run = ran_before
        raise


def _describe(error: RpcError, exchange: Exchange) -> str:
    # A server's message often quotes the arguments.
    detail = f": {error.message}" if exchange.tenant.snapshot.log_arguments else "."
    return f"The server answered with error {error.code}{detail}"
