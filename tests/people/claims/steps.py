"""A log-in with given claims, and what it leaves."""

from routerapp.control.access.claims import Claims
from routerapp.control.access.keys import add_key
from routerapp.control.access.sso import sign_on
from tenants.models import Membership
from tests.admin.teams import OPERATOR


def log_in(*groups, userinfo=None, **claims):
    usual = {"iss": "https://id.example.com", "sub": "1", "preferred_username": "ann"}
    return sign_on(Claims(usual | ({"groups": [*groups]} if groups else {}) | claims, userinfo or {}))


def roles():
    return list(Membership.objects.values_list("role", flat=True))


def key_of(user, tenant):
    return add_key(OPERATOR, tenant, {"name": "laptop"}, user)[0]


def is_revoked(key):
    key.refresh_from_db()
    return key.revoked_at is not None
