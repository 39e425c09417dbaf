import json

import pytest

from tenants.models import Change, LibraryEntry
from tests.api.world import ACME, PRIVATE, everything_stored

CONFIG = f"{ACME}/config"
NOTHING = {"dry_run": False, "tenant": {}, "added": [], "changed": {}, "removed": [], "unchanged": [], "warnings": []}
NOTHING |= {"rules": {"added": [], "changed": {}, "removed": [], "unchanged": []}}
SAME_RULES = NOTHING | {"rules": NOTHING["rules"] | {"unchanged": [PRIVATE]}}


@pytest.fixture
def edited(world, upstream):
    """A config that changes the tenant, changes wiki, adds docs and leaves out old."""
    config = world.admin.get(CONFIG)
    world.admin.ok("POST", f"{ACME}/servers", {"name": "old", "url": upstream.url})
    config["servers"][0]["disabled_tools"] = ["crash"]
    config["servers"].append({"name": "docs", "url": upstream.url})
    return config | {"view": "flat"}


def test_a_config_that_is_sent_back_changes_nothing(world):
    config, before = world.admin.get(CONFIG), everything_stored()
    assert world.admin.ok("PUT", CONFIG, config) == SAME_RULES | {"unchanged": ["wiki"]}
    assert everything_stored() == before


def test_a_dry_run_returns_the_difference_that_the_real_run_then_makes(world, edited):
    expected = SAME_RULES | {
        "tenant": {"view": {"old": "router", "new": "flat"}},
        "added": ["docs"],
        "changed": {"wiki": {"disabled_tools": {"old": [], "new": ["crash"]}}},
        "removed": ["old"],
    }
    before = everything_stored()
    assert world.admin.ok("PUT", f"{CONFIG}?dry_run=true", edited) == expected | {"dry_run": True}
    assert everything_stored() == before

    assert world.admin.ok("PUT", CONFIG, edited) == expected
    assert [server["name"] for server in world.admin.get(CONFIG)["servers"]] == ["wiki", "docs"]
    recorded = Change.objects.filter(actor="ada", via="api").values_list("action", "name")[:4]
    assert set(recorded) == {("change", "acme"), ("change", "wiki"), ("add", "docs"), ("remove", "old")}
    assert world.admin.ok("PUT", CONFIG, edited) == SAME_RULES | {"unchanged": ["wiki", "docs"]}


def test_one_bad_server_stops_the_whole_config_and_every_fault_is_named(world, edited):
    edited["servers"] += [{"name": "a", "url": "nowhere"}, {"name": "b", "allowed_tools": ["[x"]}, {"url": "nowhere"}]
    fields = world.admin.refused(422, "PUT", CONFIG, edited)["fields"]
    assert set(fields) == {"servers.a.url", "servers.b.allowed_tools", "servers.4.name", "servers.4.url"}


def test_a_name_that_is_listed_twice_is_refused(world, edited):
    edited["servers"].append(edited["servers"][1])
    assert list(world.admin.refused(422, "PUT", CONFIG, edited)["fields"]) == ["servers.docs.name"]


@pytest.mark.parametrize("query", ["dryrun=true", "dry-run=true", "dry_run=maybe"])
def test_a_misspelt_dry_run_applies_nothing(world, edited, query):
    assert list(world.admin.refused(422, "PUT", f"{CONFIG}?{query}", edited)["fields"]) == [query.partition("=")[0]]


@pytest.mark.parametrize(("query", "body"), [("", {}), ("", {"servers": None}), ("?prune=false", {"servers": []})])
def test_only_a_list_of_servers_removes_any(world, query, body):
    assert world.admin.ok("PUT", CONFIG + query, body) == NOTHING
    assert world.acme.servers.count() == 1


def test_what_a_server_leaves_out_is_reset_and_what_the_tenant_leaves_out_stays(world, upstream):
    world.admin.ok("PATCH", ACME, {"view": "groups"})
    world.admin.ok("PUT", CONFIG, {"servers": [{"name": "wiki", "url": upstream.url}]})
    config = world.admin.get(CONFIG)
    assert (config["view"], config["servers"][0]["description"], config["servers"][0]["headers"]) == ("groups", "", {})


def test_without_prune_what_a_server_leaves_out_stays(world):
    before = world.admin.ok("PATCH", f"{ACME}/servers/wiki", {"approval_tools": ["pay"]})
    report = world.admin.ok("PUT", f"{CONFIG}?prune=false", {"servers": [{"name": "wiki", "description": "New"}]})
    after = world.admin.get(f"{ACME}/servers/wiki")
    assert list(report["changed"]["wiki"]) == ["description"]
    assert (after["approval_tools"], after["url"], after["headers"]) == (["pay"], before["url"], before["headers"])


def test_a_file_is_imported_with_its_values_and_a_bad_one_is_refused(world, upstream):
    entry = {"url": upstream.url, "headers": {"X-Key": "${input:key}"}}
    body = {"content": json.dumps({"mcpServers": {"docs": entry}}), "values": {"key": "given"}}
    assert world.admin.ok("POST", f"{ACME}/import", body)["added"] == ["docs"]
    assert world.acme.servers.get(name="docs").headers.get().value == "given"
    assert "line 1" in world.admin.refused(422, "POST", f"{ACME}/import", {"content": "{"})["fields"]["content"][0]


def test_only_an_operator_who_asks_for_it_changes_the_library_by_an_import(world):
    entry = LibraryEntry.objects.get(name="notes")
    named = {"command": entry.command} if entry.command else {"url": entry.url}
    body = {"content": json.dumps({"library": {"notes": {**named, "description": "New"}}})}
    world.admin.refused(403, "POST", f"{ACME}/import?library=true", body)
    assert world.operator.ok("POST", f"{ACME}/import", body)["library"]["skipped"] == ["notes"]
    assert LibraryEntry.objects.get(name="notes").description == entry.description
    world.operator.ok("POST", f"{ACME}/import?library=true", body)
    assert LibraryEntry.objects.get(name="notes").description == "New"
