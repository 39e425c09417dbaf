import pytest

from tests.e2e.data.office import add_person, set_up_office


@pytest.fixture(scope="package")
def office(gateway):
    """Tests share it, each with keys of its own."""
    tenant = set_up_office(gateway.new_tenant())
    yield tenant
    gateway.installation.cli("tenant", "remove", tenant.slug, "--yes")


@pytest.fixture(scope="package")
def ann(office):
    return add_person(office)
