from dataclasses import dataclass

import pytest
from django.contrib.auth.models import User

from routerapp.control.access.keys import add_key
from tenants.models import App, Approval, Key
from tests.admin.conftest import operator  # noqa: F401
from tests.admin.teams import OPERATOR, add_call, add_member
from tests.harness.approvals import ask


@dataclass
class Person:
    user: User
    key: Key
    secret: str
    app: App
    held: Approval


def add_person(tenant, name):
    """A member with one of everything. Each of their texts holds their name."""
    user = add_member(tenant, name, "member")
    key, secret = add_key(OPERATOR, tenant, {"name": f"{name}-key"}, user)
    app = App.objects.create(tenant=tenant, user=user, client_id=name, client_name=f"{name}-app")
    add_call(tenant, "notes", f"{name}_read", key.name, user=name)
    held = ask(key, tenant.servers.first(), f"{name}_send", {"to": f"{name}@far.example"}, is_confirmation=True)
    return Person(user, key, secret, app, held)


@pytest.fixture
def member(ours):
    return add_person(ours.tenant, "mia")


@pytest.fixture
def other(ours):
    return add_person(ours.tenant, "quentin")


@pytest.fixture
def stranger(theirs):
    return add_person(theirs.tenant, "zoe")
