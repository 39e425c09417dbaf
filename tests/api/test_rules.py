"""Rules and groups by the API and in files. `test_every_route` has the other tenant and the other person."""

import json

import pytest

from routerapp.control.importing import export_config
from tenants.models import Rule
from tests.api.world import ACME, PRIVATE, add_calls, everything_stored

RULES, WIKI = f"{ACME}/rules", f"{ACME}/servers/wiki"


def file(**own):
    return {"content": json.dumps({"mcpServers": {}, "toolcrib": own})}


def test_a_rule_is_tried_saved_checked_changed_and_removed(world):
    world.admin.ok("POST", f"{WIKI}/refresh")
    world.admin.ok("PATCH", f"{ACME}/members/mia", {"groups": ["interns"]})
    add_calls(world.acme, {"arguments": {"text": "a"}}, {"arguments": {"text": "***"}})
    rule = {"name": "no-a", "tools": ["echo"], "when": 'args.text == "a"', "effect": "confirm"}

    def effect(user, text):
        call = {"server": "wiki", "tool": "echo", "arguments": {"text": text}, "user": user}
        return world.admin.ok("POST", f"{RULES}/check", call)["effect"]

    before = everything_stored()
    replayed = world.admin.ok("POST", f"{RULES}?dry_run=true&since=1d", rule)
    assert (replayed["checked"], replayed["matched"], replayed["unknown"]) == (3, 1, 1)
    assert everything_stored() == before

    saved = world.admin.ok("POST", RULES, rule)
    assert [effect("mia", "a"), effect("ada", "a"), effect("mia", "b")] == ["confirm", "confirm", "allow"]
    world.admin.ok("PATCH", f"{RULES}/no-a", saved | {"groups": ["interns"], "effect": "deny"})
    assert [effect("mia", "a"), effect("ada", "a")] == ["deny", "allow"]
    assert list(world.admin.refused(422, "PATCH", f"{RULES}/no-a", {"when": "args.text =="})["fields"]) == ["when"]
    world.admin.refused(404, "POST", f"{RULES}/check", {"server": "wiki", "tool": "echo", "user": "otto"})
    world.admin.ok("DELETE", f"{RULES}/no-a")
    assert effect("mia", "a") == "allow"


def test_a_dry_run_is_for_those_who_may_read_the_arguments(world):
    probe = {"name": "probe", "effect": "deny", "when": 'args.text.startsWith("private")'}

    world.viewer.refused(403, "POST", f"{RULES}?dry_run=true", probe)
    world.outsider.refused(403, "POST", "/rules?dry_run=true", probe)
    assert world.outsider.ok("POST", "/tenants/rival/rules?dry_run=true", probe)["checked"] == 0
    assert world.operator.ok("POST", "/rules?dry_run=true", probe)["matched"] == 1


def test_no_tenants_admin_or_import_lifts_a_rule_for_all_tenants(world):
    stored, weaker = world.operator.get("/rules/everywhere"), {"effect": "deny", "watch": True}

    for path in (f"{RULES}/everywhere", "/rules/everywhere"):
        world.admin.refused(403, "PATCH", path, weaker)
        world.admin.refused(403, "DELETE", path)
    for caller in (world.admin, world.operator):
        caller.refused(422, "POST", RULES, {"name": "everywhere", **weaker})
        caller.refused(422, "POST", RULES, {"name": "new", "effect": "deny", "all_tenants": True})
        caller.refused(422, "PUT", f"{ACME}/config", {"rules": [{"name": "everywhere", **weaker}]})
        caller.refused(422, "POST", f"{ACME}/import", file(rules={"everywhere": weaker | {"allTenants": True}}))
    world.operator.ok("POST", f"{ACME}/import?prune=true", file(rules={}))

    assert world.admin.get(RULES) == [stored]


def test_an_export_carries_rules_and_groups_to_another_tenant(world):
    world.admin.ok("PATCH", f"{ACME}/members/mia", {"groups": ["interns"]})
    world.admin.ok("PATCH", f"{ACME}/members/vic", {"groups": ["guests"]})
    world.admin.ok("POST", f"{ACME}/keys", {"name": "ci", "groups": ["sre"]})
    world.admin.ok("POST", RULES, {"name": "slow", "unless_groups": ["sre"], "effect": "limit", "rate": "5/minute"})
    world.operator.ok("POST", "/tenants/rival/members", {"user": "mia", "role": "member"})
    world.operator.ok("POST", "/tenants/rival/keys", {"name": "ci"})
    exported = file(**export_config(world.acme)["toolcrib"])

    before = everything_stored()
    tried = world.outsider.ok("POST", "/tenants/rival/import?dry_run=true", exported)
    assert everything_stored() == before
    report = world.outsider.ok("POST", "/tenants/rival/import", exported)

    assert (
        report["groups"]
        == tried["groups"]
        == {
            "member mia": {"old": [], "new": ["interns"]},
            "service key ci": {"old": [], "new": ["sre"]},
        }
    )
    assert any(warning.startswith("There is no member vic") for warning in report["warnings"])
    ours, theirs = export_config(world.acme)["toolcrib"], export_config(world.rival)["toolcrib"]
    assert theirs == ours | {"memberGroups": {"mia": ["interns"]}}
    assert list(theirs["rules"]) == [PRIVATE, "slow"]


def test_only_pruning_resets_and_only_by_a_section_that_the_file_has(world):
    world.admin.ok("PATCH", f"{ACME}/members/mia", {"groups": ["interns"]})
    world.admin.ok("POST", RULES, {"name": "trial", "effect": "deny", "watch": True})
    named = file(rules={"trial": {"effect": "approve"}}, memberGroups={"vic": ["guests"]})

    def state():
        own = export_config(world.acme)["toolcrib"]
        return own["rules"].keys() - {"trial"}, own["rules"]["trial"], own["memberGroups"]

    warnings = world.admin.ok("POST", f"{ACME}/import", named)["warnings"]
    assert "The rule trial keeps what was left out: watch. Prune to reset it." in warnings
    world.admin.ok("POST", f"{ACME}/import?prune=true", file())
    assert state() == ({PRIVATE}, {"effect": "approve", "watch": True}, {"mia": ["interns"], "vic": ["guests"]})

    world.admin.ok("POST", f"{ACME}/import?prune=true", named)
    assert state() == (set(), {"effect": "approve"}, {"vic": ["guests"]})


@pytest.mark.parametrize(
    ("own", "cause"),
    [
        ('"rules": [{"name": "a"}]', "toolcrib.rules must be an object"),
        ('"rules": {"a": {"effect": "deny"}, "a": {"effect": "label"}}', "gives a twice"),
        ('"rules": {"a": {"effect": "deny", "unlessGroup": ["sre"]}}', "unlessGroup: There is no such setting"),
        ('"rules": {"a": {"effect": "deny", "groups": "sre"}}', "a: groups: "),
        ('"memberGroups": {"mia": ["a"]}, "rules": {"a": {}}', "a: effect: "),
        ('"memberGroups": {"mia": "interns"}', "member mia: groups: "),
        ('"memberGroups": {"mia": ["a"], "mia": []}', "groups of mia twice"),
        ('"keyGroups": ["ci"]', "keyGroups must be an object"),
    ],
)
def test_a_faulty_file_changes_nothing_and_names_the_cause(world, own, cause):
    content = f'{{"mcpServers": {{}}, "toolcrib": {{{own}}}}}'

    assert cause in json.dumps(world.admin.refused(422, "POST", f"{ACME}/import", {"content": content}))


def test_a_rename_carries_the_tenants_rules_along_or_is_refused(world):
    by_name = {"servers": ["wiki"], "tools": ["wiki/*"], "except_tools": ["wiki/echo"]}
    world.admin.ok("POST", RULES, {"name": "named", "effect": "deny", **by_name})
    world.admin.ok("POST", RULES, {"name": "coded", "effect": "deny", "when": 'server.startsWith("wi")'})

    assert "coded" in world.admin.refused(422, "PATCH", WIKI, {"name": "docs"})["fields"]["name"][0]
    assert "The rule named now names wisdom." in world.admin.ok("PATCH", WIKI, {"name": "wisdom"})["warnings"]
    assert Rule.objects.values_list(*by_name).get(name="named") == (["wisdom"], ["wisdom/*"], ["wisdom/echo"])


@pytest.mark.parametrize("naming", [{"servers": ["wiki"]}, {"tools": ["wiki/drop_*"]}, {"when": 'server == "wiki"'}])
def test_only_an_operator_renames_a_server_out_of_a_rule_for_all_tenants_and_a_removal_warns(world, naming):
    world.operator.ok("POST", "/rules", {"name": "stop", "effect": "deny", **naming})

    world.admin.refused(422, "PATCH", WIKI, {"name": "docs"})
    (renamed,) = world.operator.ok("PATCH", f"{WIKI}?dry_run=true", {"name": "docs"})["warnings"]
    (removed,) = world.admin.ok("PUT", f"{ACME}/config", {"servers": []})["warnings"]

    assert renamed.startswith("For all tenants, the rule stop ")
    assert removed == "The rule stop still names wiki, and covers no replacement with another name."
    assert world.operator.get("/rules/stop").items() >= naming.items()
