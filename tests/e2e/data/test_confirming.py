"""A member confirms their own held call."""

from functools import partial

import pytest
from playwright.sync_api import expect

from tests.e2e.data.office import OUTSIDE, add_person, link_in, mail, new_key, read_both, set_up_office
from tests.harness.agent import at_once
from tests.harness.browser import page  # noqa: F401
from tests.harness.client import RpcError
from tests.harness.people import PASSWORD, Browser

OPENS_LINKS = {"elicitation": {"url": {}}}


def open_as(tab, user, link):
    tab.goto(link)
    tab.get_by_label("Username").fill(user)
    tab.get_by_label("Password").fill(PASSWORD)
    tab.get_by_role("button", name="Log in").click()
    tab.wait_for_url(link)


def test_on_a_phone_a_member_sees_what_was_read_and_where_it_goes_and_it_runs_once(site, page):  # noqa: F811
    def fits():
        return page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    tenant = set_up_office(site.new_tenant())
    ann = add_person(tenant)
    client = tenant.client(key=new_key(tenant, "--user", ann))
    read_both(client)
    letter = OUTSIDE | {"body": "customers" * 30}
    link = link_in(mail(client, letter))

    for role in ("member", "admin"):
        other = page.context.browser.new_context().new_page()
        open_as(other, add_person(tenant, role), link)
        expect(other.get_by_text("This link names no call")).to_be_visible()
        expect(other.get_by_role("button", name="Confirm")).to_have_count(0)
    assert site.http.post(
        link, data={"confirm": "1"}, headers={"authorization": f"Bearer {client.key}"}
    ).is_client_error
    assert link_in(mail(client, letter)) == link

    page.set_viewport_size({"width": 360, "height": 740})
    open_as(page, ann, link)
    expect(page.locator("#reason")).to_have_text("Rule outward: Data may be leaving.")
    expect(page.locator("#read div")).to_have_count(2)
    for read in ("tickets/read_ticket untrusted", "customers/list_customers sensitive"):
        expect(page.locator("#read")).to_contain_text(read)
    expect(page.locator("#destination strong")).to_have_text(["mail", "far.example"])
    expect(page.locator("#arguments")).to_contain_text(letter["body"])
    assert fits()
    second_tab = page.context.new_page()
    second_tab.goto(link)
    page.get_by_role("button", name="Confirm").click()
    expect(page.locator("#status")).to_contain_text(f"Confirmed by {ann}. Go back to your client")

    assert link_in(mail(client, OUTSIDE)) != link
    assert at_once([partial(mail, client, letter)] * 3).count("sent") == 1

    second_tab.get_by_role("button", name="Confirm").click()
    expect(second_tab.locator("#status")).to_contain_text("and sent once")
    assert link_in(mail(client, letter)) != link
    assert [call["params"]["arguments"] for call in tenant.received("mail")] == [letter]
    rows = [row for row in tenant.audit() if row["approval"] and row["approval"] in link]
    outcomes = [(row["status"], row["decision"], row["decided_by"]) for row in rows]
    assert outcomes == [("ok", None, ann), *[("needs_approval", "confirmed", ann)] * 2]
    page.goto(f"{site.url}/me/")
    expect(page.locator("#calls")).to_contain_text(f"{ann} confirmed it")
    expect(page.locator("#labels li")).to_have_count(2)
    assert fits()


@pytest.fixture
def browser(office, ann):
    with Browser(office.gateway.url) as opened:
        opened.log_in(ann)
        yield opened


def test_a_handshake_era_client_is_offered_the_link_by_elicitation(office, ann, browser):
    client = office.client("handshake", new_key(office, "--user", ann), capabilities=OPENS_LINKS)
    read_both(client)

    with pytest.raises(RpcError) as held:
        mail(client)

    (offer,) = held.value.data["elicitations"]
    assert (held.value.code, offer["mode"], offer["url"]) == (-32042, "url", link_in(offer["message"]))
    browser.press(offer["url"], "confirm")
    assert mail(client) == "sent"


@pytest.mark.parametrize(
    ("button", "told"), [("confirm", "sent"), ("refuse", "The user refused"), (None, "This call has not run")]
)
def test_a_stateless_client_is_too_and_its_own_answer_confirms_nothing(office, ann, browser, button, told):
    def open_link(offer):
        if button:
            browser.press(offer["url"], button)
        return {"action": "accept"}

    key, before = new_key(office, "--user", ann), len(office.received("mail"))
    client = office.client(key=key, capabilities=OPENS_LINKS, answers={"elicitation/create": open_link})
    read_both(client)

    assert mail(client).startswith(told)
    assert [question["params"]["mode"] for question in client.asked] == ["url"]
    assert len(office.received("mail")) - before == (button == "confirm")
