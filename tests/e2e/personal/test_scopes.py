"""A personal server that takes a person's token, and wants more scopes for one tool."""

from tests.e2e.personal.team import Team, open_desk
from tests.e2e.personal.upstream import Provider
from tests.harness.people import PASSWORD, Browser
from tests.servers.authorization_resource import ProtectedServer
from tests.servers.launch import text_of


def test_the_person_is_told_of_the_missing_scope_until_they_grant_it(gateway, tenant):
    name, page = tenant.slug, f"/me/accounts/{tenant.slug}/crm/"
    gateway.installation.cli("user", "add", name, "--password-stdin", input=PASSWORD)
    with Provider() as provider, ProtectedServer(provider) as upstream, Browser(gateway.url) as browser:
        team = Team(tenant, open_desk(gateway.installation), upstream, "oauth")
        team.join(name)
        team.add_server()
        team.connect(name)
        tenant.catch_up()
        browser.log_in(name)
        client = team.client(name)

        refusal = text_of(client.invoke("purge", server="crm"))
        assert ("needs more permissions" in refusal, page in refusal) == (True, True)
        assert not client.invoke("whoami", server="crm").get("isError")
        for text in (browser.get("/me/").text, browser.get(page).text):
            assert ("needs more permissions" in text, "not connected" in text) == (True, False)

        team.connect(name)
        tenant.catch_up()
        assert "admin" in text_of(client.invoke("purge", server="crm"))
        assert "needs more permissions" not in browser.get(page).text
