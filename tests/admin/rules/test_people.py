"""Groups, and what a person's page says that they can use."""

from routerapp.admin.base import page_url
from routerapp.control.access.keys import add_key
from routerapp.control.access.users import add_user
from routerapp.control.servers.changes import save_server
from tenants.models import Identity
from tests.admin.forms import submit
from tests.admin.teams import OPERATOR, add_rule, set_tools, tool


def verdicts(client, member, **query):
    return {row.name: row.verdict for row in client.get(page_url(member), query).context["rights"]["rows"]}


def test_groups_are_given_by_hand_and_the_providers_stand_beside_them(admin, ivy):
    Identity.objects.create(user=ivy.user, issuer="here", subject="ivy", groups=["from-provider"])
    page = submit(admin, ivy, groups="sre\r\non call\r\n")
    assert ivy.groups == ["sre", "on call"]
    assert "<code>from-provider</code>" in page.text


def test_a_new_member_gets_their_groups(admin, tenant):
    add_user(OPERATOR, {"username": "sam"})
    url = "/admin/tenants/membership/add/"
    submit(admin, url, user="sam", role="member", groups="sre")
    assert tenant.memberships.get(user__username="sam").groups == ["sre"]


def test_only_a_service_key_has_groups_of_its_own(admin, ours, ivy):
    Identity.objects.create(user=ours.admin, issuer="here", subject="admin", groups=["from-provider"])
    submit(admin, "/admin/tenants/key/add/", name="bot", groups="bots")
    service, (personal, _) = ours.tenant.keys.get(name="bot"), add_key(OPERATOR, ours.tenant, {"name": "k"}, ivy.user)
    assert service.groups == ["bots"]
    assert "from-provider" in admin.get(page_url(service)).text
    shown = admin.get(page_url(personal)).text
    assert 'name="groups"' not in shown
    assert page_url(ivy) in shown


def test_the_page_gives_each_tools_verdict_and_the_rule_behind_it(admin, tenant, ivy):
    denying = add_rule(tenant, "no-tickets", groups=["interns"], servers=["tickets"], writes=True, effect="deny")
    add_rule(tenant, "ask", tools=["send"], effect="confirm")
    add_rule(None, "select", tools=["query"], unless='reads_only(args.sql, "sqlite")', effect="deny")
    add_rule(tenant, "later", tools=["read_ticket"], effect="deny", watch=True)
    add_rule(tenant, "others", unless_groups=["interns"], effect="deny")
    save_server(OPERATOR, tenant.servers.get(name="mail"), {"disabled_tools": ["save_*"]})
    save_server(OPERATOR, tenant.servers.get(name="customers"), {"approval_tools": ["export"]})

    assert list(verdicts(admin, ivy).items()) == [
        ("tickets/close_ticket", "denied"),
        ("customers/export", "needs_approval"),
        ("mail/send", "needs_confirmation"),
        ("customers/query", "depends_on_the_call"),
        ("mail/save_draft", "hidden"),
        ("tickets/read_ticket", "allowed"),
    ]
    text = admin.get(page_url(ivy)).text
    assert f'<a href="{page_url(denying)}">no-tickets</a> refuses it.' in text
    assert "later</a> only watches." in text
    assert "disabled by save_*" in text


def test_a_viewer_can_use_nothing(admin, ours):
    assert "Nothing. heron-viewer is not an active member" in admin.get(page_url(ours.viewer.memberships.get())).text


def test_of_thousands_of_tools_it_shows_200_and_searches_all(admin, tenant, ivy):
    set_tools(tenant.servers.get(name="mail"), [tool(f"t{number}") for number in range(3000)])
    assert len(verdicts(admin, ivy)) == 200
    assert verdicts(admin, ivy, q="MAIL 2999") == {"mail/t2999": "allowed"}
