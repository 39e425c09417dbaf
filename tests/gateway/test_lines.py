"""Lines between two workers, on a layer that loses what the test chooses."""

import asyncio
from types import SimpleNamespace

import pytest

from routerapp.core.tasks import Background
from routerapp.gateway.forwarding import lines
from routerapp.gateway.forwarding.lines import LineEndedError, Lines

pytestmark = pytest.mark.anyio

MESSAGES = [{"text": "a"}, {"text": "\ud800" * 100_000, "number": 2**70}, {"text": "c"}]


@pytest.mark.parametrize(("lost", "whole"), [(None, 3), (1, 0), (3, 1), (5, 2)])
async def test_a_line_delivers_in_order_until_a_frame_is_lost_and_then_ends(monkeypatch, lost, whole):
    monkeypatch.setattr(lines, "_ACKNOWLEDGEMENT_SECONDS", 60)
    monkeypatch.setattr(lines, "_BEAT_SECONDS", 60)
    handlers, background, answered = {}, Background(), asyncio.Future()

    def bus_of(worker):
        async def send(to, event, /, **fields):
            if event != "frame" or fields["number"] != lost:
                handlers[to, event](**fields)
            return True

        return SimpleNamespace(worker=worker, send=send, on=lambda event, do: handlers.update({(worker, event): do}))

    async def answer(line):
        answered.set_result(line)

    ends = [Lines(bus_of(worker), background, answer) for worker in (1, 2)]
    near = ends[0].open(2, "team", {"opens": True})
    for message in MESSAGES:
        await near.send(message)
    far = await answered

    assert [await far.receive() for _ in range(whole + 1)] == [{"opens": True}, *MESSAGES[:whole]]
    for _ in range(20):
        for end in ends:
            await end._beat()
        await asyncio.sleep(0)
    if lost is None:
        await near.send({"still": "open"})
        assert await far.receive() == {"still": "open"}
        near.close()
    with pytest.raises(LineEndedError):
        await far.receive()
    await background.cancel()
