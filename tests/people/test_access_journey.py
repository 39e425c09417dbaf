"""In a browser: what people are asked, offered and refused when access is given and taken."""

import re

from playwright.sync_api import expect

from routerapp.admin.base import page_url
from routerapp.control.access.tokens import add_token, user_of_token
from routerapp.control.access.users import add_user
from tenants.models import Key, Membership
from tests.admin.conftest import served  # noqa: F401
from tests.admin.library.test_library_journey import become
from tests.admin.teams import OPERATOR
from tests.harness.approvals import ask
from tests.harness.browser import page  # noqa: F401
from tests.harness.people import PASSWORD
from tests.people.test_members import key_of, opens


def save(page):  # noqa: F811
    page.get_by_role("button", name="Save", exact=True).click()


def test_an_admin_with_a_second_name_and_the_operator_who_ends_its_access(served, page, ours, theirs):  # noqa: F811
    root = add_user(OPERATOR, {"username": "root", "is_superuser": True})
    other = page.context.browser.new_context().new_page()
    become(other, served, theirs.admin)

    # The admin cannot approve the call of a service key that they made.
    other.goto(f"{served.url}/admin/tenants/key/add/")
    other.get_by_label("Name").fill("robot")
    save(other)
    expect(other.get_by_role("heading", level=1)).to_contain_text("is ready")
    other.goto(served.url + page_url(ask(Key.objects.get(name="robot"), theirs.local, "zebra_delete", {})))
    expect(other.get_by_text("You were given this key's secret")).to_be_visible()
    expect(other.get_by_role("button", name="Approve")).to_have_count(0)

    # They accept their own invitation for dave, whom the operator then gives a role elsewhere.
    other.goto(f"{served.url}/admin/tenants/membership/invite/")
    other.get_by_label("User name").fill("dave")
    other.get_by_role("button", name="Make the link").click()
    other.goto(re.search(r"http\S+/invite/[\w-]+/", other.locator("#link").inner_text())[0])
    for box in other.locator("input[type=password]").all():
        box.fill(PASSWORD)
    other.get_by_role("button", name="Save and log in").click()
    other.wait_for_url("**/me/")
    become(page, served, root)
    page.goto(f"{served.url}/admin/tenants/membership/add/?user=dave&role=member&tenant={ours.tenant.pk}")
    save(page)
    expect(page.get_by_text("dave was invited by zebra-admin")).to_be_visible()
    assert not ours.tenant.memberships.filter(user__username="dave").exists()
    save(page)
    expect(page.get_by_text("Saved the member dave")).to_be_visible()
    dave = Membership.objects.get(tenant=ours.tenant, user__username="dave").user

    # Dave is deactivated and activated again.
    key, token = key_of(dave, ours.tenant), add_token(OPERATOR, dave, {})[1]
    page.goto(served.url + page_url(dave))
    page.get_by_label("Active").uncheck()
    save(page)
    expect(page.get_by_text("Saved the user dave")).to_be_visible()
    page.get_by_label("Active").check()
    with page.expect_navigation():
        save(page)
    other.reload()
    expect(other.get_by_role("heading", name="Log in")).to_be_visible()
    assert (user_of_token(token), opens(key)) == (None, False)

    # His password is reset, with the box ticked.
    key, token = key_of(dave, ours.tenant), add_token(OPERATOR, dave, {})[1]
    assert (user_of_token(token), opens(key)) == (dave, True)
    page.get_by_label("Password").fill("another long password")
    page.get_by_label("Revoke this user's keys").check()
    with page.expect_navigation():
        save(page)
    assert (user_of_token(token), opens(key)) == (None, False)
