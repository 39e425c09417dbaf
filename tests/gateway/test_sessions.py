"""Whose a session is."""

from dataclasses import replace

import pytest

from routerapp.core.tasks import Background
from routerapp.gateway.bus import Bus
from routerapp.gateway.sessions.sessions import Client, Sessions
from routerapp.store.snapshots import Principal

pytestmark = pytest.mark.anyio

AGENT = Principal("7", "agent", generation="a digest")
CLIENT = Client.from_handshake({"protocolVersion": "2025-11-25"})


@pytest.fixture
async def sessions():
    background = Background()
    yield Sessions(Bus(background, 1), None, None, background, set(), None)
    await background.cancel()


async def test_a_session_belongs_to_one_generation_of_one_principal(sessions):
    session_id = sessions.id_for(AGENT, CLIENT)

    assert sessions.resume(replace(AGENT, name="renamed", expires_at=2e9), session_id) == CLIENT
    assert sessions.resume(replace(AGENT, id="8"), session_id) is None
    assert sessions.resume(replace(AGENT, generation="rotated"), session_id) is None
