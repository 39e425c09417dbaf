from urllib.parse import urlencode

from tests.harness.browser import page  # noqa: F401
from tests.harness.people import PASSWORD
from tests.oauth.flow import CHALLENGE
from tests.servers.authorization_site import Reply, Site


class WebClient(Site):
    def answer(self, request):
        return Reply(200, '<link rel="icon" href="data:,">')


def test_a_web_client_keeps_its_pop_up_through_the_log_in_and_consent(site, page):  # noqa: F811
    tenant = site.new_tenant("--oauth")
    user = f"mia-{tenant.slug}"
    tenant.cli("user", "add", user, "--role", "member", "--password-stdin", input=PASSWORD)
    with WebClient() as client:
        redirect = f"{client.origin}/callback"
        client_id = site.http.post("/oauth/register", json={"redirect_uris": [redirect]}).json()["client_id"]
        asked = {"client_id": client_id, "redirect_uri": redirect, "resource": tenant.url, "response_type": "code"}
        asked |= {"code_challenge": CHALLENGE, "code_challenge_method": "S256"}
        page.goto(client.origin)
        with page.expect_popup() as opened:
            page.evaluate("url => { window.popup = open(url) }", f"{site.url}/oauth/authorize?{urlencode(asked)}")
        popup = opened.value
        popup.get_by_label("Username").fill(user)
        popup.get_by_label("Password").fill(PASSWORD)
        popup.get_by_role("button", name="Log in").click()
        popup.get_by_role("button", name="Allow").click()
        popup.wait_for_url(f"{redirect}?*")

        assert page.evaluate("!popup.closed && new URL(popup.location).searchParams.has('code')")
    assert site.http.get("/admin/").headers["cross-origin-opener-policy"] == "same-origin"
