"""Under key isolation, each key has a listing and a status of its own."""

import json
import sys
from pathlib import Path

import pytest

from tests.harness.agent import VIEWS, Agent
from tests.harness.waiting import eventually

SERVER = Path(__file__).parents[2] / "servers" / "word_server.py"
WORDS = {"tiger", "apple", "berry"}


@pytest.fixture
def word(tenant, tmp_path):
    """The file that decides what the server's next process lists. It has listed `tiger` for the tenant."""
    file = tmp_path / "word"
    file.write_text("tiger")
    tenant.cli("add", "sample", "--isolation", "key", "--", sys.executable, SERVER, file)
    tenant.cli("tools", "sample")
    tenant.set("--group-by", "server")
    return file


def listed_for(tenant, word, name, *options, view="router"):
    """An agent with a new key, whose own process lists the key's name."""
    agent = Agent(tenant, view, tenant.add_key(name, "--view", view, *options))
    word.write_text(name)
    eventually(lambda: name in json.dumps(agent.client.request("prompts/list")))
    return agent


def words_shown(agent):
    lists = [agent.client.request(f"{name}/list") for name in ("prompts", "resources", "resources/templates")]
    shown = agent.everything_shown("find") + json.dumps(lists) + agent.says("find_")
    return {word for word in WORDS if word in shown}


def statuses(tenant):
    return {account["name"]: account["status"] for account in tenant.json("get", "sample")["accounts"]}


@pytest.mark.parametrize("view", VIEWS)
def test_each_key_sees_only_what_was_listed_for_it(tenant, word, view):
    apple, berry = (listed_for(tenant, word, name, view=view) for name in ("apple", "berry"))

    assert (words_shown(apple), words_shown(berry)) == ({"apple"}, {"berry"})
    assert (apple.says("find_apple"), berry.says("find_berry")) == ("apple", "berry")
    assert apple.use("find_berry")["isError"]


def test_a_keys_new_tool_or_crash_reaches_no_other_key(tenant, word):
    apple, berry = (listed_for(tenant, word, name, view="flat") for name in ("apple", "berry"))
    before = berry.client.tools()

    with apple.client.listening() as apples, berry.client.listening() as berries:
        apple.use("add_tool")
        assert next(apples)["method"] == "notifications/tools/list_changed"
        assert apple.says("added_apple") == "apple"
        assert apple.use("crash")["isError"]
        eventually(lambda: statuses(tenant) == {"apple": "unavailable", "berry": "ok"})
        assert berry.client.tools() == before
        tenant.cli("key", "revoke", "berry")
        assert list(berries) == []

    assert tenant.json("get", "sample")["status"] == "ok"
    assert statuses(tenant).keys() == {"apple"}


def test_a_keys_listing_cannot_bypass_pins_or_filters(tenant, word):
    tenant.change("set", "sample", "--pin-tools", "--disabled-tools", "crash")
    apple, berry = (listed_for(tenant, word, name) for name in ("apple", "berry"))

    assert not any(each in apple.everything_shown("find") for each in ("find_apple", "about apple", "tiger", "crash"))
    assert apple.use("find_apple")["isError"]
    assert "pinning" in tenant.last_call()["error"]
    assert {change["tool"] for change in tenant.json("pins", "list")} == {None, "find_apple", "find_berry"}

    tenant.change("pins", "accept", "sample", "--all")

    assert (apple.says("find_apple"), words_shown(apple), words_shown(berry)) == ("apple", {"apple"}, {"berry"})
    assert apple.use("crash")["isError"]
    assert tenant.last_call()["status"] == "denied"


def test_an_admins_test_shows_no_key_its_listing_and_renews_a_commands_own(tenant, word):
    apple = listed_for(tenant, word, "apple")
    assert "apple" in tenant.cli("call", "sample", "find_apple")
    word.write_text("berry")

    assert "find_berry" in tenant.change("tools", "sample")

    assert "berry" in tenant.cli("call", "sample", "find_berry")
    assert words_shown(apple) == {"apple"}
