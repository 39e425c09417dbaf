"""The last step of a call to an upstream: send it on the account's connection, and say what a failure means."""

from functools import partial

from routerapp.catalog.views.health import scope_advice, sign_in_advice, starting_advice
from routerapp.core import mcp_tasks, wire
from routerapp.core.errors import RpcError
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json, as_list, as_object
from routerapp.gateway.calls import rounds, task_waiting
from routerapp.gateway.calls.call import Call, CallError
from routerapp.gateway.tenants.listings import Listings
from routerapp.upstream.errors import (
    NeverRanError,
    RedefinedError,
    RejectedError,
    ScopeNeededError,
    SessionLostError,
    SignInNeededError,
    StillStartingError,
    UnreachableError,
    UpstreamError,
    UpstreamTimeoutError,
)
from routerapp.upstream.pool.pool import Pool

_FEW_BLOCKS = 1000


async def send(pool: Pool, listings: Listings, call: Call) -> Json:
    account = call.account
    try:
        if call.state.approval:  # a server that will not start must not use it up
            await pool.connect(account)
        try:
            result = await _send_rounds(pool, call)
        except RpcError as error:
            # A stateless client can declare the extension itself, and must be told to.
            if call.client.stateless or not (call.tool and mcp_tasks.is_required_by(error)):
                raise
            result = await _await_task(pool, call._replace(caller=task_waiting.TakingTasks(call.caller)))
    except RpcError as error:
        # A person at a terminal or an admin page would see only the error's message.
        if (call.client.stateless or call.takes_whole_results) and (links := rounds.links_in(error)):
            return await rounds.ask_to_open(call, links)
        raise refusal_by_server(error) from None
    except SignInNeededError as error:
        # A person who connects again repeats the call at once, perhaps before this worker has the new credentials.
        if account.spec.owner and not call.trail.may_have_run:
            await listings.load_accounts(call.tenant)
            if call.account.spec.generation != account.spec.generation:
                return await send(pool, listings, call)
        raise await failure_of(call, error) from None
    except UpstreamError as error:
        raise await failure_of(call, error) from None
    return await with_links_exposed(call, result)


async def send_about_task(pool: Pool, call: Call, method: str, params: Json) -> Json:
    call.trail.may_have_run = True
    try:
        return await _about_task(pool, call, method, params)
    except RpcError as error:
        raise refusal_by_server(error) from None
    except UpstreamError as error:
        raise await failure_of(call, error) from None


def refusal_by_server(error: RpcError) -> CallError:
    reason = f"The server answered with error {error.code}: {error.message}"
    return CallError(CallStatus.FAILED, reason, error, quotes_arguments=True)


async def with_links_exposed(call: Call, result: Json) -> Json:
    if call.tool and _is_only_text(result):
        return result
    namespace = (await call.tenant.listed_for(call.principal)).namespace
    return wire.sized_like(result, await call.tenant.work(namespace.expose_links, call.server, result, on=result))


async def failure_of(call: Call, error: UpstreamError) -> CallError:
    server = call.server
    match error:
        case ScopeNeededError() if call.account.spec.is_personal:
            return await rounds.account_needed(call, scope_advice)
        case SignInNeededError() if call.account.spec.is_personal:
            return await rounds.account_needed(call)
        case SignInNeededError():
            return CallError(CallStatus.FAILED, f"{sign_in_advice(server)} {error}")
        case RedefinedError():
            reason = f"The call was not made, because {server} has changed this tool. An admin must accept the change."
            return CallError(CallStatus.DENIED, str(error), error_result(reason))
        case UpstreamTimeoutError():
            return CallError(CallStatus.TIMEOUT, f"Server {server} timed out. {error}")
        case StillStartingError():
            return CallError(CallStatus.FAILED, starting_advice(server))
    is_servers_text = isinstance(error, RejectedError | SessionLostError)
    return CallError(CallStatus.FAILED, f"Server {server} failed. {error}", quotes_arguments=is_servers_text)


async def _send_rounds(pool: Pool, call: Call) -> Json:
    result = await _send_round(pool, call, rounds.answers_in(call))
    if result.get("resultType") == "input_required":
        result = await rounds.get_input(call, result, partial(_send_round, pool, call))
    if mcp_tasks.is_task(result):
        is_expected = call.tool and mcp_tasks.is_declared(call.caller.capabilities)
        if not (is_expected and isinstance(result.get("taskId"), str)):
            raise UpstreamError("It answered with a task that has no ID, or that the client cannot take.")
    return result


async def _await_task(pool: Pool, call: Call) -> Json:
    result = await _send_rounds(pool, call)
    if not mcp_tasks.is_task(result):
        return result
    return await task_waiting.result_of(call, result["taskId"], partial(_about_task, pool, call))


async def _about_task(pool: Pool, call: Call, method: str, params: Json) -> Json:
    return await pool.request(call.account, method, params, call.caller, caller_id=call.principal.caller_id)


async def _send_round(pool: Pool, call: Call, answers: Json) -> Json:
    account, tool, trail = call.account, call.tool, call.trail
    params: Json = {"uri" if call.method == "resources/read" else "name": call.name}
    if call.arguments is not None:
        params["arguments"] = call.arguments
    params |= call.passed_on | answers
    ran_before = trail.may_have_run
    trail.may_have_run = True
    try:
        return await pool.request(
            account,
            call.method,
            params if answers else wire.sized_like(call.params, params),
            call.caller,
            caller_id=call.principal.caller_id,
            input_schema=tool.original_schema if tool else None,
            pinned=tool.original if tool and tool.pinned else None,
        )
    except (NeverRanError, RedefinedError, SignInNeededError, StillStartingError, UnreachableError):
        trail.may_have_run = ran_before
        raise


def _is_only_text(result: Json) -> bool:
    blocks = as_list(result.get("content"))
    return len(blocks) < _FEW_BLOCKS and all(as_object(block).get("type") == "text" for block in blocks)
