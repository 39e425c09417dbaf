"""Which servers are personal, and what a pasted value can and cannot do."""

from contextlib import suppress

import pytest
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.catalog.listing import Listing
from routerapp.control.actor import Actor
from routerapp.control.servers.changes import save_server
from routerapp.core.errors import ToolcribError
from routerapp.core.personal import checked_values
from routerapp.store.accounts import principal_id_of, save_account, spec_for
from routerapp.store.specs import spec_of
from routerapp.store.states import record_failure, record_listing
from routerapp.upstream.errors import AccountNeededError, SignInNeededError
from routerapp.upstream.spec import Host, Owner, ServerSpec
from routerapp.upstream.variables import expand
from tenants.models import Server, Tenant
from tests.harness.loading import catch_up, live_tenant

PIECES = ["${HOME}", "$${HOME}", "${personal:A}", "${personal:B}", "$", "{", "}", "\\1", "\r\n", "\0", "X: y", " ", "é"]
STDIO = {"transport": "stdio", "command": "run", "host_access": True}


def add(**changes):
    server = Server(tenant=Tenant.objects.get_or_create(slug="acme")[0])
    pasted = {"name": "crm", "url": "https://crm.example/mcp", "headers": {"X-Key": "${personal:TOKEN}"}}
    save_server(Actor("operator", "cli"), server, pasted | changes)
    return server


def member(server, name):
    return server.tenant.memberships.create(user=User.objects.create(username=name), role="member").user


@settings(derandomize=True, database=None, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=6).map("".join), st.booleans())
def test_a_pasted_value_is_refused_or_arrives_as_one_line_of_the_same_text(text, host_access):
    values = None
    with suppress(ToolcribError):
        values = checked_values(["A", "B"], {"A": text, "B": "other"})
    if values is None:
        assert not (text.strip() and text.strip().isprintable())
        return
    template = {"X": "<${personal:A}> $${personal:A}"}
    personal = {"is_personal": True, "personal_names": ("A", "B"), "owner": Owner(1, "1", values)}
    spec = ServerSpec(
        1, "acme", "crm", "1", "http", headers=template, env=template, host_access=host_access, **personal
    )

    expanded = expand(spec, Host())

    assert expanded.headers == expanded.env == {"X": f"<{text.strip()}> ${{personal:A}}"}
    assert len(expanded.headers["X"].splitlines()) == 1
    assert values["A"] in expanded.secrets


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"url": "https://crm.example/${personal:TOKEN}"}, "only in the value of a header"),
        ({**STDIO, "args": ["--key=${personal:TOKEN}"]}, "only in the value of a header"),
        ({"headers": {"X-Key": "${personal:my token}"}}, "letters, digits"),
        ({"headers": {"host": "${personal:SITE}"}}, "what is run or reached"),
        ({**STDIO, "env": {"NODE_OPTIONS": "${personal:FLAGS}"}}, "what is run or reached"),
        ({**STDIO, "personal": True}, "Only an HTTP server"),
        ({"personal": True, "client_id": "ours", "oauth_grant": "client_credentials"}, "nobody signs in"),
    ],
)
def test_what_cannot_be_personal_is_refused(db, changes, reason):
    with pytest.raises(ValidationError, match=reason):
        add(**changes)


def test_nothing_connects_without_a_persons_account_and_the_tenants_sign_in_is_not_used(db):
    server = add(oauth_grant="authorization_code")

    assert (server.is_personal, server.personal_names, spec_of(server).oauth) == (True, ("TOKEN",), None)
    for spec in (spec_of(server), spec_for(server, member(server, "ann"))):
        with pytest.raises(AccountNeededError):
            expand(spec, Host())


def test_someone_outside_the_tenant_has_no_account(db):
    with pytest.raises(ToolcribError, match="may not call"):
        save_account(add(), User.objects.create(username="eve"), {"TOKEN": "secret"})


def test_connecting_loads_one_account_and_a_late_report_of_the_old_token_is_ignored(db):
    server = add()
    ann, bob = member(server, "ann"), member(server, "bob")
    for user in (ann, bob):
        save_account(server, user, {"TOKEN": "old"})
    old, live = spec_for(server, ann), live_tenant()

    save_account(server, ann, {"TOKEN": "new"})
    record_failure(old, SignInNeededError("Rejected."), principal_id_of(ann))

    snapshot, roster = catch_up(live)
    (state,) = roster.accounts.values()
    assert (state.owner.values, state.status) == ({"TOKEN": "new"}, "unknown")
    assert snapshot is None


def test_the_sample_keeps_only_tools(db):
    server = add()
    mine = Listing([{"name": "read"}], [{"name": "mine"}], [{"uri": "notes://mine"}], instructions="Hello Ann.")

    record_listing(spec_of(server), mine, "stateless", "http")

    assert Listing(**Server.objects.get().state.listing) == Listing([{"name": "read"}])
