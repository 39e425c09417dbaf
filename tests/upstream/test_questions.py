import asyncio
import json

import pytest

from routerapp.core.errors import RpcError
from routerapp.upstream.errors import UpstreamTimeoutError
from routerapp.upstream.spec import AccountSpec
from tests.servers.launch import text_of
from tests.upstream.rig import HANDSHAKE_KINDS, MAIN_KINDS, Client, until

pytestmark = pytest.mark.anyio
on_a_shared_channel = pytest.mark.parametrize("kind", ["stdio-handshake", "sse-handshake"])


@pytest.mark.parametrize("kind", HANDSHAKE_KINDS)
async def test_a_handshake_servers_questions_reach_the_caller_and_the_answers_come_back(rig, kind):
    spec, caller = rig.server(kind, isolation="key"), Client(answer={"novel": 1})

    for tool in ("elicit", "sample", "roots"):
        assert await rig.text(spec, tool, caller, owner="key:1") == '{"novel": 1}'

    assert [method for method, _ in caller.asked] == ["elicitation/create", "sampling/createMessage", "roots/list"]
    assert await rig.text(spec, "ping") == "{}"


async def test_a_question_that_the_caller_cannot_answer_is_refused_at_once(rig):
    spec, mute, forms_only = rig.server(), Client(capabilities={}), Client()

    assert "does not support sampling" in await rig.text(spec, "sample", mute)
    assert "does not support url elicitation" in await rig.text(spec, "elicit", forms_only, mode="url")
    assert "cannot tell which client" in await rig.text(spec, "roots", None)
    assert mute.asked == forms_only.asked == []


async def test_the_callers_refusal_reaches_the_server(rig):
    refusal = await rig.text(rig.server(), "sample", Client(answer=RpcError(-1, "User rejected")))

    assert json.loads(refusal) == {"code": -1, "message": "User rejected"}


async def test_over_http_questions_are_matched_by_stream_however_many_calls_overlap(rig):
    spec = rig.server("json-handshake")
    callers = [Client(answer={"number": number}) for number in range(5)]

    results = await asyncio.gather(
        *(rig.text(spec, "elicit", caller, message=str(number), delay=0.05) for number, caller in enumerate(callers))
    )

    for number, caller in enumerate(callers):
        assert [params["message"] for _, params in caller.asked] == [str(number)]
        assert json.loads(results[number]) == {"number": number}


@on_a_shared_channel
async def test_with_two_calls_on_one_channel_a_question_is_refused_and_a_log_dropped(rig, kind):
    spec, first, second = rig.server(kind), Client(log_level="debug"), Client(log_level="debug")
    sleeping = await rig.started(spec, "sleep", first, seconds=600)

    assert "cannot tell which client" in await rig.text(spec, "elicit", second)
    await rig.call(spec, "log", second)

    assert first.asked == second.asked == first.heard == second.heard == []
    sleeping.cancel()


async def test_a_cancelled_calls_question_never_reaches_another_key(rig):
    spec, bystander = rig.server("stdio-handshake", "--fault", "ignore-cancel"), Client()
    cancelled = await rig.started(spec, "elicit", Client(answer=asyncio.Future()), owner="a", delay=0.5)
    cancelled.cancel()
    sleeping = await rig.started(spec, "sleep", bystander, owner="b", seconds=600)

    [answer] = await until(lambda: [message for message in rig.received(spec) if "method" not in message])

    assert ("error" in answer, bystander.asked) == (True, [])
    sleeping.cancel()


@on_a_shared_channel
async def test_what_a_finished_calls_job_asks_or_logs_never_reaches_another_caller(rig, kind):
    spec, bystander = rig.server(kind), Client(log_level="debug")
    await rig.call(spec, "echo", Client(), owner="a", text="This call may have started a job.")

    # On the wire, these are the same as messages from that job during the other's call.
    assert "--isolation key" in await rig.text(spec, "elicit", bystander, owner="b")
    await rig.call(spec, "log", bystander, owner="b")

    assert bystander.asked == bystander.heard == []


async def test_a_key_that_cancelled_a_call_can_still_be_asked(rig):
    spec = rig.server()
    cancelled = await rig.started(spec, "sleep", Client(), owner="a", seconds=600)
    cancelled.cancel()
    await asyncio.wait([cancelled])

    assert "Ada" in await rig.text(spec, "elicit", Client(), owner="a")


@on_a_shared_channel
async def test_a_question_asked_at_start_up_belongs_to_no_caller(rig, kind):
    spec, caller = rig.server(kind, "--fault", "roots-at-start"), Client()

    await rig.call(spec, "sleep", caller, seconds=0.1)

    [answer] = await until(lambda: [message for message in rig.received(spec) if message.get("id") == "roots-at-start"])
    assert ("error" in answer, caller.asked) == (True, [])


@pytest.mark.parametrize("kind", HANDSHAKE_KINDS)
async def test_the_call_timeout_ends_a_parked_question(rig, kind):
    caller = Client(answer=asyncio.Future())

    with pytest.raises(UpstreamTimeoutError):
        await rig.call(rig.server(kind, call_timeout=1), "elicit", caller)

    await until(lambda: caller.answer.cancelled() or not caller.asked)


@pytest.mark.parametrize("kind", ["stdio-stateless", "json-stateless"])
async def test_a_stateless_servers_input_required_is_returned_as_it_is(rig, kind):
    spec, caller = rig.server(kind), Client()

    asked = await rig.call(spec, "elicit", caller)
    answers = {"inputResponses": {"question": {"action": "decline"}}, "requestState": asked["requestState"]}
    result = await rig.pool.request(AccountSpec(spec), "tools/call", {"name": "elicit", **answers}, caller)

    assert (asked["resultType"], caller.asked) == ("input_required", [])
    assert text_of(result) == '{"action": "decline"}'


@pytest.mark.parametrize("kind", MAIN_KINDS)
async def test_log_messages_reach_a_caller_at_or_above_its_level(rig, kind):
    spec, interested, silent = rig.server(kind), Client(log_level="warning"), Client()

    for level in ("info", "warning", "error"):
        await rig.call(spec, "log", interested, level=level)
    await rig.call(spec, "log", silent, level="error")

    assert [params["level"] for _, params in interested.heard] == ["warning", "error"]
    assert silent.heard == []
    assert len(rig.received(spec, "logging/setLevel")) == kind.endswith("handshake")
