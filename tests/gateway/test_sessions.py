"""Whose a session is."""

from dataclasses import astuple, replace

import pytest
from django.core import signing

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
    yield Sessions(Bus(background), None, None, background, set(), None)
    await background.cancel()


async def test_a_session_belongs_to_one_generation_of_one_principal(sessions):
    session_id = sessions.id_for(AGENT, CLIENT)

    assert sessions.resume(replace(AGENT, name="renamed", expires_at=2e9), session_id) == CLIENT
    assert sessions.resume(replace(AGENT, id="8"), session_id) is None
    assert sessions.resume(replace(AGENT, generation="rotated"), session_id) is None


async def test_a_session_of_the_first_release_resumes_until_its_key_is_rotated(sessions):
    session_id = signing.Signer(salt="toolcrib.session.a digest", sep=".").sign_object(astuple(CLIENT))

    assert sessions.resume(AGENT, session_id) == CLIENT
    assert sessions.resume(replace(AGENT, generation="rotated"), session_id) is None
