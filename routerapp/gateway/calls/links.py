"""Error -32042, with which a handshake-era server refuses a call until the person has opened some links."""

from mcp_types.jsonrpc import INTERNAL_ERROR

from routerapp.core.errors import RpcError
from routerapp.core.protocol import URL_ELICITATION_REQUIRED
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_list, as_object, as_text
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.calls.round_state import RoundState
from routerapp.upstream.session.questions import refusal_of

_ELICIT = "elicitation/create"


def links_in(error: RpcError) -> list[Json]:
    """Each as the params of a stateless URL elicitation. Any other error has none."""
    if error.code != URL_ELICITATION_REQUIRED:
        return []
    return [
        {"mode": "url", "url": link["url"], "message": as_text(link.get("message")) or error.message}
        for link in map(as_object, as_list(as_object(error.data).get("elicitations")))
        if as_text(link.get("url"))
    ]


def ask_to_open(call: Call, links: list[Json]) -> Json:
    """The stateless era's form of the error. A client that cannot open links gets them as text."""
    exchange = call.exchange
    if refusal_of(_ELICIT, links[0], exchange):
        text = "This call has not run. Ask the user to open these links, and then repeat it:\n" + "\n".join(
            f"{link['url']} ({link['message']})" for link in links
        )
        answer = error_result(text) if exchange.method == "tools/call" else RpcError(INTERNAL_ERROR, text)
        # A link may hold a secret, so the audit row has none.
        raise CallError(CallStatus.FAILED, "The server needs the user to open a link first.", answer)
    return {
        "resultType": "input_required",
        "inputRequests": {f"link{n}": {"method": _ELICIT, "params": link} for n, link in enumerate(links, 1)},
        "requestState": RoundState(approval=call.approval, rounds=call.rounds, links=True).seal(exchange),
    }


def require_opened(answers: object) -> None:
    """The server would only refuse again, and the person be asked without end."""
    if any(as_object(answer).get("action") != "accept" for answer in as_object(answers).values()):
        raise CallError(CallStatus.FAILED, "This call has not run: the user declined to open the server's link.")
