from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user
from tenants.models import Key, Token
from tests.admin.forms import errors_of, submit
from tests.admin.teams import OPERATOR
from tests.api.world import Caller
from tests.harness.browser import log_in


def test_a_date_alone_is_an_expiry_and_a_past_one_is_not_called_ready(served, ours, page):
    served.installation.cli("user", "add", "root", "--superuser", "--password-stdin", input="a long password")
    log_in(page, served.url, "root", "a long password")

    for model in (Key, Token):
        for year, verdict in ((2099, "is ready"), (2001, "does not work")):
            page.goto(f"{served.url}/admin/tenants/{model.__name__.lower()}/add/?tenant={ours.tenant.pk}")
            page.locator("#id_name").fill(f"until-{year}")
            page.get_by_label("Expires").press_sequentially(f"{year}-01-02")
            page.get_by_label("Expires").press("Enter")

            expect(page.get_by_role("heading", name=f"until-{year} {verdict}")).to_be_visible()
            assert model.objects.get(name=f"until-{year}").expires_at == datetime(year, 1, 2, tzinfo=UTC)
        expect(page.get_by_text("has already expired")).to_be_visible()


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
