from datetime import UTC, datetime

import pytest

from routerapp.control.tokens import add_token
from routerapp.control.users import add_user
from tenants.models import Key
from tests.admin.forms import errors_of, submit
from tests.admin.teams import OPERATOR
from tests.api.world import Caller


def test_an_expiry_that_cannot_be_read_is_refused(operator, ours):
    assert "Give a date" in str(errors_of(submit(operator, ours.key, expires_at="1/2")))


def test_saving_another_field_keeps_the_exact_expiry(operator, ours):
    exact = datetime(2099, 1, 2, 3, 4, 5, 678, tzinfo=UTC)
    Key.objects.update(expires_at=exact)

    submit(operator, ours.key, name="renamed")

    assert (ours.key.name, ours.key.expires_at) == ("renamed", exact)


@pytest.mark.parametrize(("expiry", "warned"), [("2001-01-01", True), ("30d", False)])
def test_the_api_warns_of_a_secret_that_has_expired(ours, expiry, warned):
    root = Caller(add_token(OPERATOR, add_user(OPERATOR, {"username": "root", "is_superuser": True}), {})[1])
    body, keys = {"name": "brief", "expires_at": expiry}, f"/tenants/{ours.slug}/keys"

    replies = [
        root.ok("POST", keys, body),
        root.ok("POST", f"{keys}/brief/rotate"),
        root.ok("POST", "/users/root/tokens", body),
    ]

    assert ["already expired" in str(reply["warnings"]) for reply in replies] == [warned] * 3
