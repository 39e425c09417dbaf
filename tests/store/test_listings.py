import pytest

from routerapp.catalog.listing import Listing
from routerapp.store.specs import listing_of, listings_of, spec_of
from routerapp.store.states import record_listing
from tenants.models import Server, Tenant

pytestmark = pytest.mark.django_db


@pytest.fixture
def deferred():
    tenant = Tenant.objects.create(slug="acme")
    for name in "abc":
        server = tenant.servers.create(name=name, transport="http", url="https://example.com/mcp")
        record_listing(spec_of(server), Listing([{"name": f"deferred_{name}"}]), "stateless", "http")
    return list(tenant.servers.select_related("state").defer("state__listing").order_by("name"))


def test_listings_that_are_not_in_memory_take_one_query(deferred, django_assert_num_queries):
    with django_assert_num_queries(1):
        assert [each.tools[0]["name"] for each in listings_of(deferred)] == ["deferred_a", "deferred_b", "deferred_c"]


def test_a_server_that_is_removed_while_its_tenant_loads_has_an_empty_listing(deferred):
    Server.objects.filter(name="a").delete()

    assert listing_of(deferred[0]) == Listing()
