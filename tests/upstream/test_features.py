"""`--root` and `--client-features`."""

import json

import pytest

from routerapp.core.errors import ToolcribError
from routerapp.upstream.session.features import Features
from routerapp.upstream.spec import AccountSpec
from tests.upstream.rig import HANDSHAKE_KINDS, MAIN_KINDS, Client, until

pytestmark = pytest.mark.anyio
FOLDERS = ("/srv/my notes#1",)
ROOTS = {"roots": [{"uri": "file:///srv/my%20notes%231", "name": "my notes#1"}]}
THEIRS = {"roots": [{"uri": "file:///theirs"}]}


@pytest.mark.parametrize("kind", MAIN_KINDS)
async def test_fixed_roots_are_the_answer_whoever_calls(rig, kind):
    spec, with_roots = rig.server(kind, roots=FOLDERS), Client(answer=THEIRS)

    for caller in (with_roots, Client(capabilities={}), None):
        assert json.loads(await rig.text(spec, "roots", caller)) == ROOTS

    assert with_roots.asked == []


async def test_fixed_roots_answer_a_question_that_belongs_to_no_call(rig):
    spec = rig.server("stdio-handshake", "--fault", "roots-at-start", roots=FOLDERS)

    await rig.pool.listing(AccountSpec(spec))

    [answer] = await until(lambda: [message for message in rig.received(spec) if message.get("id") == "roots-at-start"])
    assert answer["result"] == ROOTS


async def test_a_stateless_client_cannot_put_its_own_roots_in_their_place(rig):
    spec = rig.server("stdio-stateless", roots=FOLDERS)
    params = {"name": "roots", "inputResponses": {"question": THEIRS}, "requestState": "sample-state"}

    await rig.pool.request(AccountSpec(spec), "tools/call", params, Client())

    assert rig.received(spec, "tools/call")[0]["params"]["inputResponses"] == {"question": ROOTS}


@pytest.mark.parametrize("state", [{}, {"requestState": "its own"}])
async def test_of_several_questions_the_client_gets_all_but_the_roots(rig, state):
    features, form = Features(rig.server(roots=FOLDERS), None), {"method": "elicitation/create"}

    asked = features.without_own_questions({"inputRequests": {"a": {"method": "roots/list"}, "b": form}, **state})
    sent = features.with_own_answers({"inputResponses": {"b": {}}, "requestState": asked["requestState"]})

    assert asked["inputRequests"] == {"b": form}
    assert sent == {"inputResponses": {"a": ROOTS, "b": {}}, **state}


@pytest.mark.parametrize("kind", HANDSHAKE_KINDS)
async def test_a_shared_server_gets_no_remote_clients_roots(rig, kind):
    caller = Client(answer=THEIRS)

    assert "--root or --isolation key" in await rig.text(rig.server(kind), "roots", caller)
    assert caller.asked == []


@pytest.mark.parametrize("features", [(), ("sampling",)])
async def test_a_handshake_server_is_told_only_of_its_features_and_may_ask_nothing_else(rig, features):
    spec, caller = rig.server(client_features=features, roots=FOLDERS), Client()

    assert "leave out elicitation" in await rig.text(spec, "elicit", caller)
    assert "leave out roots" in await rig.text(spec, "roots", caller)
    assert tuple(rig.received(spec, "initialize")[0]["params"]["capabilities"]) == features
    assert caller.asked == []


async def test_a_stateless_server_is_told_only_of_its_features(rig):
    spec = rig.server("stdio-stateless", client_features=("sampling",))

    with pytest.raises(ToolcribError, match="lacks elicitation"):
        await rig.call(spec, "elicit", Client())

    assert (await rig.call(spec, "sample", Client()))["resultType"] == "input_required"
