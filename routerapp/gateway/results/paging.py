"""Replaces a long result with its start and a handle, and answers `read_result`. None of the work is on the loop."""

import asyncio
import json
import logging
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from routerapp.core import wire
from routerapp.core.errors import ToolcribError
from routerapp.core.results import error_result
from routerapp.core.statuses import CallStatus
from routerapp.core.wire import Json
from routerapp.gateway.calls.call import Call, CallError, Handler
from routerapp.gateway.results import query
from routerapp.gateway.results.excerpts import CHARACTERS_PER_TOKEN, LongResult, page
from routerapp.store import results
from routerapp.store.results import Excerpt
from routerapp.store.thread import StoreThread

logger = logging.getLogger(__name__)

_QUERIES_AT_ONCE = 4
# Only for a query that gets no processor: its own limit on processor time ends a costly one.
_QUERY_SECONDS = 60


class LargeResults:
    def __init__(self, thread: StoreThread) -> None:
        self._thread = thread
        self._queries = ThreadPoolExecutor(_QUERIES_AT_ONCE, thread_name_prefix="query")
        # A tenant's queries run one at a time, so that it cannot take every thread.
        self._locks: defaultdict[int, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def page(self, call: Call, call_next: Handler) -> Json:
        result = await call_next(call)
        limit = call.tenant.snapshot.options.max_result_tokens
        # A token is a byte at least, so most results need no counting.
        if limit is None or wire.size_of(result) <= limit or not _can_be_paged(call, result):
            return result
        if (long := await call.tenant.work(LongResult.of, result, limit)) is None:
            return result
        try:
            handle = await self._thread.run(results.keep, call.tenant.snapshot.id, call.principal.id, long.text)
        except ToolcribError as error:
            # The call has run, and may not be safe to repeat.
            logger.warning("A long result could not be stored, and was passed on whole. %s", error)
            return result
        return wire.sized_like(result, await call.tenant.work(long.stand_in, handle))

    async def read(self, call: Call) -> Json:
        if (limit := call.tenant.snapshot.options.max_result_tokens) is None:
            raise CallError(CallStatus.FAILED, "Results are no longer cut short. Call the tool again.")
        request = wire.as_object(call.arguments)
        offset, length = int(request.get("offset", 0)), limit * CHARACTERS_PER_TOKEN
        if request.get("query") or request.get("search"):
            async with self._locks[call.tenant.snapshot.id]:
                whole = await self._stored(call, request["handle"], 0, None)
                wanted = request | {"offset": offset, "length": length}
                excerpt = await asyncio.wrap_future(self._queries.submit(_run_query, whole.text, wanted))
        else:
            excerpt = await self._stored(call, request["handle"], offset, length)
        if offset > excerpt.total:
            raise CallError(CallStatus.INVALID, f"The offset is past the end, which is at {excerpt.total}.")
        return await call.tenant.work(page, excerpt.text, offset, excerpt.total, limit)

    async def _stored(self, call: Call, handle: str, start: int, length: int | None) -> Excerpt:
        tenant_id, owner = call.tenant.snapshot.id, call.principal.id
        try:
            excerpt = await self._thread.run(results.read, tenant_id, owner, wire.storable(handle), start, length)
        except ToolcribError as error:
            logger.warning("A stored result could not be read. %s", error)
            raise CallError(CallStatus.FAILED, "The gateway cannot read stored results. Try again shortly.") from None
        if excerpt is None:
            reason = "No result of this key has that handle. Results expire: call the tool again for a new one."
            raise CallError(CallStatus.INVALID, reason)
        return excerpt


def _can_be_paged(call: Call, result: Json) -> bool:
    if call.takes_whole_results or not (call.tool and call.tool.for_model):  # an MCP App cannot page
        return False
    return result.get("isError") is not True and result.get("resultType") != "input_required"


def _run_query(text: str, request: Json) -> Excerpt:
    given = wire.encode(request) + b"\n" + text.encode("utf-8", "surrogatepass")
    command = [sys.executable, "-P", query.__file__]
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=_QUERY_SECONDS, check=True)
    except subprocess.SubprocessError:
        reason = f"The query or search passed its limit of {query.CPU_SECONDS} seconds, or of memory. Simplify it."
        raise CallError(CallStatus.TIMEOUT, reason) from None
    answer = json.loads(done.stdout)
    if "error" in answer:
        # The reason may quote the result, which does not belong in the audit log.
        raise CallError(CallStatus.INVALID, "The query or search failed.", error_result(answer["error"]))
    return Excerpt(**answer)
