"""Calls that take more than one round, because the server asks questions or needs the person to open links."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Mapping

from mcp_types.methods import INPUT_REQUIRED_METHODS

from routerapp.catalog.views.health import account_advice
from routerapp.core.errors import RpcError
from routerapp.core.protocol import INTERNAL_ERROR, URL_ELICITATION_REQUIRED
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.text import quoted
from routerapp.core.wire import Json, as_list, as_object, as_text
from routerapp.gateway.calls.call import FIRST_ROUND, Call, CallError, RoundState
from routerapp.gateway.calls.request_state import seal
from routerapp.upstream.errors import UpstreamError, UpstreamTimeoutError
from routerapp.upstream.parties import Caller
from routerapp.upstream.session.questions import refusal_of

_ELICIT = "elicitation/create"
_MAX_ROUNDS = 32


def answers_in(call: Call) -> Json:
    """What a stateless client, which answers by repeating its request, adds to the upstream's params."""
    if not call.client.stateless:
        return {}
    answers = call.params.get("inputResponses")
    if call.state.links:
        _require_opened(answers)
        answers = None
    return _round_params(answers, call.state.upstream)


async def get_input(call: Call, result: Json, send: Callable[[Json], Awaitable[Json]]) -> Json:
    """Takes an `input_required` result. A handshake-era client is asked on its stream, and we repeat the request."""
    if call.client.stateless:
        state = RoundState(upstream=result.get("requestState"), approval=call.state.approval, rounds=call.state.rounds)
        return result | {"requestState": await seal(call, state)}
    for _ in range(_MAX_ROUNDS - 1):
        answers = await ask_all(as_object(result.get("inputRequests")), call.caller, call.account.spec.call_timeout)
        result = await send(_round_params(answers or None, result.get("requestState")))
        if result.get("resultType") != "input_required":
            return result
    raise UpstreamError(f"It was still asking for input after {_MAX_ROUNDS} rounds.")


def links_in(error: RpcError) -> list[Json]:
    """The links in a handshake-era server's error -32042, each as the params of a stateless URL elicitation."""
    if error.code != URL_ELICITATION_REQUIRED:
        return []
    return [
        {"mode": "url", "url": link["url"], "message": as_text(link.get("message")) or error.message}
        for link in map(as_object, as_list(as_object(error.data).get("elicitations")))
        if as_text(link.get("url"))
    ]


async def ask_to_open(call: Call, links: list[Json]) -> Json:
    """The stateless era's form of the error. A client that cannot open links gets them as text."""
    if refusal_of(_ELICIT, links[0], call.caller):
        text = "This call has not run. Ask the user to open these links, and then repeat it:\n" + "\n".join(
            f"{link['url']} ({link['message']})" for link in links
        )
        answer = error_result(text) if call.method == "tools/call" else RpcError(INTERNAL_ERROR, text)
        # A link may hold a secret, so the audit row has none.
        raise CallError(CallStatus.FAILED, "The server needs the user to open a link first.", answer)
    state = RoundState(approval=call.state.approval, rounds=call.state.rounds, links=True)
    return {
        "resultType": "input_required",
        "inputRequests": {f"link{n}": {"method": _ELICIT, "params": link} for n, link in enumerate(links, 1)},
        "requestState": await seal(call, state),
    }


async def account_needed(call: Call, advice: Callable[[str, str], str] = account_advice) -> CallError:
    link = call.tenant.account_link(call.principal, call.server)
    return await link_needed(call, CallStatus.NEEDS_ACCOUNT, advice(call.server, link), link)


async def link_needed(call: Call, status: CallStatus, text: str, link: str) -> CallError:
    """The link is in the text, and is a URL elicitation too for a client that takes those."""
    question = {"mode": "url", "url": link, "message": text}
    answer: Json | RpcError | None = None
    # A client that has been asked repeats the call at once, and asking again would never end.
    may_ask = link and call.method in INPUT_REQUIRED_METHODS and "inputResponses" not in call.params
    if may_ask and not refusal_of(_ELICIT, question, call.caller):
        if call.client.stateless:
            answer = await ask_to_open(call._replace(state=FIRST_ROUND), [question])
        else:
            question["elicitationId"] = secrets.token_hex(8)
            answer = RpcError(URL_ELICITATION_REQUIRED, text, {"elicitations": [question]})
    return CallError(status, text, answer)


def _require_opened(answers: object) -> None:
    """The server would only refuse again, and the person be asked without end."""
    if any(as_object(answer).get("action") != "accept" for answer in as_object(answers).values()):
        raise CallError(CallStatus.FAILED, "This call has not run: the user declined to open the server's link.")


async def ask_all(questions: Mapping[str, object], caller: Caller, seconds: float) -> Json:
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
