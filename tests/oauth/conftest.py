import pytest
from django.contrib.auth.models import User
from django.core.cache import cache

from routerapp.oauth.urls import registrations
from tenants.models import Membership, Tenant
from tests.oauth.flow import Flow


@pytest.fixture(autouse=True)
def _forget_counts():
    cache.clear()
    registrations.storage.reset()


@pytest.fixture
def person(db):
    """A member of acme and of beta, but not of other. All three have OAuth on."""
    user = User.objects.create(username="ann")
    for slug in ("acme", "beta"):
        Membership.objects.create(tenant=Tenant.objects.create(slug=slug, oauth=True), user=user, role="member")
    Tenant.objects.create(slug="other", oauth=True)
    return user


@pytest.fixture
def flow(person):
    return Flow(person).register()
