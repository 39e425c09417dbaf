import re

import pytest


def is_let_in(tenant, key):
    tenant.catch_up()
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    return tenant.gateway.http.post(tenant.url, json=ping, headers={"Authorization": f"Bearer {key}"}).is_success


def test_the_first_command_creates_the_default_tenant(never_run):
    done = never_run.run("list")

    assert (done.returncode, done.stdout) == (0, "")
    assert "No servers yet" in done.stderr
    assert [each["slug"] for each in never_run.json("tenant", "list")] == ["default"]


def test_each_option_of_a_tenant_is_stored_and_can_be_unset(tenant):
    settings = {"view": "groups", "catalog_budget": 0, "schema_style": "signature", "group_by": "server"}
    settings |= {"separator": ".", "rate_limit": "600/minute", "max_result_tokens": 2000}
    before = tenant.json("tenant", "get", tenant.slug)

    tenant.set(*(f"--{name.replace('_', '-')}={value}" for name, value in settings.items()))
    assert tenant.json("tenant", "get", tenant.slug) == before | settings

    tenant.set(*(f"--unset={name}" for name in settings))
    assert tenant.json("tenant", "get", tenant.slug) == before


def test_groups_join_the_stored_ones_and_go_one_by_one(tenant):
    tenant.set("--group", "read=get, find", "--group", "write=put")
    tenant.set("--group", "admin=drop", "--unset", "group.write")

    assert tenant.json("tenant", "get", tenant.slug)["groups"] == {"read": ["get", "find"], "admin": ["drop"]}


def test_the_tenant_option_goes_before_between_or_after_the_commands(tenant):
    for words in ("-t {} key list", "key -t {} list", "key list --tenant {}"):
        assert [key["name"] for key in tenant.installation.json(*words.format(tenant.slug).split())] == ["agent"]


def test_a_removed_tenant_keeps_its_log(gateway):
    gone = gateway.new_tenant()
    gone.client().invoke("echo")

    gone.cli("tenant", "remove", gone.slug)

    assert gone.slug not in gone.cli("tenant", "list")
    assert gone.last_call()["tool"] == "echo"
    assert gone.json("history")[0]["action"] == "remove"


def test_key_add_prints_only_a_key_that_works_and_is_never_shown_again(tenant, attempt):
    done = attempt("key", "add", "ci", "--view=flat", "--read-only", "--expires=2999-01-31", "--rate-limit=60/minute")

    assert re.fullmatch(r"tck_\S+\n", done.stdout)
    assert done.stderr == ""
    assert is_let_in(tenant, done.stdout.strip())
    assert done.stdout.strip() not in tenant.cli("key", "list", "--json") + tenant.cli("history")
    expected = {"view": "flat", "read_only": True, "expires_at": "2999-01-31T00:00:00.000Z", "rate_limit": "60/minute"}
    assert expected.items() <= tenant.json("key", "get", "ci").items()


def test_a_rotated_or_revoked_key_stops_working(tenant):
    rotated = tenant.cli("key", "rotate", "agent")
    assert (is_let_in(tenant, tenant.key), is_let_in(tenant, rotated)) == (False, True)

    tenant.cli("key", "revoke", "agent")
    assert not is_let_in(tenant, rotated)
    assert tenant.json("key", "get", "agent")["status"] == "revoked"


def test_a_key_that_has_expired_comes_with_a_warning_and_can_be_renewed(tenant, attempt):
    done = attempt("key", "add", "old", "--expires", "2001-01-01")
    assert "already expired" in done.stderr
    assert not is_let_in(tenant, done.stdout.strip())

    tenant.cli("key", "set", "old", "--expires", "30d")
    assert is_let_in(tenant, done.stdout.strip())


@pytest.mark.parametrize(
    ("status", "command", "words"),
    [
        (1, "tenant add default", "slug: It is taken"),
        (1, "tenant add Capital", "slug: Use lower-case"),
        (1, "tenant add new --rate-limit fast", "600/minute"),
        (1, "tenant remove nobody", "no tenant 'nobody'"),
        (1, "key list -t nobody", "no tenant 'nobody'"),
        (1, "key add agent", "already has a key"),
        (1, "key revoke agent -t default", "default has no key"),
        (2, "tenant add new --view wide", "'router', 'groups', 'flat'"),
        (2, "key add new --expires soon", "Give a date"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(refused, status, command, words):
    assert words in refused(status, *command.split())
