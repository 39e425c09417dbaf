"""What a worker loads and compiles for its tenants' accounts."""

import pytest
from django.core.exceptions import ValidationError
from mcp.client.oauth import StoreKey

from routerapp.catalog.listing import Listing, ServerStatus
from routerapp.control.access.keys import add_key, revoke_key
from routerapp.control.actor import Actor
from routerapp.control.servers.changes import save_server
from routerapp.store.credentials import CredentialStore
from routerapp.store.specs import spec_of
from routerapp.store.states import record_failure, record_listing
from routerapp.upstream.errors import UpstreamError
from tenants.models import Key, Server, Tenant
from tests.harness.loading import catch_up, live_tenant

OPERATOR = Actor("operator", "cli")


@pytest.fixture
def server(db):
    tenant = Tenant.objects.create(slug="acme")
    server = Server.objects.create(tenant=tenant, name="crm", url="https://crm.example/mcp", isolation="key")
    for name, tool in (("ann", "read"), ("bob", "read"), ("cy", "write")):
        add_key(OPERATOR, tenant, {"name": name})
        record(server, name, tool)
    return server


def principal_id(name):
    return str(Key.objects.get(name=name).pk)


def record(server, name, tool):
    record_listing(spec_of(server), Listing([{"name": tool}]), "stateless", "http", principal_id(name))


def catalogs(live):
    return [live.catalog_for(live.principals.with_secret(key.digest)) for key in Key.objects.order_by("pk")]


def test_a_new_worker_finds_each_accounts_listing_and_status(server):
    record_failure(spec_of(server), UpstreamError("It is down."), principal_id("cy"))

    found = catalogs(live_tenant())

    assert [(*each.entries[0].all_tools, each.entries[0].status, *each.unlisted) for each in found] == [
        ("read", ServerStatus.OK),
        ("read", ServerStatus.OK),
        ("write", ServerStatus.UNAVAILABLE),
    ]


def test_equal_listings_are_stored_and_compiled_once(server):
    live = live_tenant()
    ann, bob, cy = catalogs(live)

    assert server.listings.count() == 2
    assert ann.view is bob.view is not cy.view

    record(server, "cy", "read")
    catch_up(live)

    assert server.listings.count() == 1
    assert all(each.view is ann.view for each in catalogs(live))


def test_a_change_to_one_account_reloads_no_other_and_not_the_tenant(server):
    live = live_tenant()
    ann, *_ = catalogs(live)

    record(server, "ann", "read")
    record(server, "bob", "delete")
    snapshot, roster = catch_up(live)

    assert (snapshot, list(roster.accounts)) == (None, [(server.pk, principal_id("bob"))])
    assert catalogs(live)[0] is ann
    assert list(catalogs(live)[1].entries[0].all_tools) == ["delete"]


def test_a_revoked_key_loses_its_account_and_a_late_report_does_not_bring_it_back(server):
    revoke_key(OPERATOR, Key.objects.get(name="cy"))
    record(server, "cy", "write")

    assert ([str(each) for each in server.accounts.all()], server.listings.count()) == (["ann", "bob"], 1)


def test_ending_key_isolation_forgets_what_the_accounts_learned(server):
    save_server(OPERATOR, server, {"isolation": "tenant"})

    assert (server.accounts.worst_first().count(), server.listings.count()) == (0, 0)


def test_a_key_cannot_be_given_a_server_that_its_tenant_lacks(server):
    with pytest.raises(ValidationError, match="has no server 'crm'"):
        add_key(OPERATOR, Tenant.objects.create(slug="globex"), {"name": "spy", "servers": ["crm"]})


@pytest.mark.django_db(transaction=True)
@pytest.mark.anyio
async def test_an_account_reads_only_its_own_credentials(stores):
    key = StoreKey(kind="pending_authorization", id="state")
    for number, store in enumerate(stores):
        assert await store.compare_and_set(key, None, str(number), None)

    assert [await store.get(key) for store in stores] == ["0", "1", "2", "3"]


@pytest.fixture
def stores(server):
    return [CredentialStore(server.pk, pk) for pk in (None, *server.accounts.values_list("pk", flat=True))]


def test_the_servers_page_shows_the_failing_account_first_and_its_reason_as_text(server, admin_client):
    record_failure(spec_of(server), UpstreamError("<b>down</b>"), principal_id("cy"))

    page = admin_client.get(f"/admin/tenants/server/{server.pk}/change/").content.decode()

    assert page.index("Accounts (3)") < page.index("&lt;b&gt;down") < page.index("<strong>ann</strong>")
