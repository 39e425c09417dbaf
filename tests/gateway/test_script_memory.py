import gc
import weakref
from types import SimpleNamespace

import pytest

from routerapp.core.statuses import CallStatus
from routerapp.gateway.calls.call import Call, Trail
from routerapp.gateway.scripts.interpreter import Interpreter
from routerapp.gateway.scripts.script import Script
from routerapp.gateway.sessions.sessions import Client

pytestmark = pytest.mark.anyio


class Result(dict):
    """Unlike a plain dict, it can be watched by a weak reference."""


async def test_the_gateway_keeps_no_result_of_a_call_that_has_ended():
    results, kept = [], []

    async def work(job, *arguments, on=None):
        return job(*arguments)

    async def call_tool(call):
        gc.collect()
        kept.append(sum(result() is not None for result in results))
        call.trail.entry = SimpleNamespace(status=CallStatus.OK)
        result = Result(content=[{"type": "text", "text": "large"}])
        results.append(weakref.ref(result))
        return result

    tenant = SimpleNamespace(snapshot=SimpleNamespace(id=1), work=work, current=lambda principal: principal)
    code = {"code": "for _ in range(6):\n  await invoke('s', 't')"}
    call = Call(
        tenant=tenant, principal="agent", client=Client(), method="tools/call", params={}, arguments=code, trail=Trail()
    )
    call.trail.entry = SimpleNamespace(id=1)
    interpreter = Interpreter()
    try:
        await Script(call, interpreter, call_tool).run()
    finally:
        await interpreter.close()

    assert len(kept) == 6
    assert max(kept) <= 1
