"""Single sign-on in a browser: whose name is whose, and what happens to an operator who stays away."""

from playwright.sync_api import expect

from tests.harness.browser import page  # noqa: F401
from tests.harness.sso import identity_provider  # noqa: F401

# The re-check is put off, or it could ask the provider and renew her rights before the test has looked.
LET_TIME_PASS = (
    "from datetime import timedelta; from django.utils import timezone; from tenants.models import Identity; "
    "identity = Identity.objects.get(subject='olga'); "
    "identity.recheck_after = timezone.now() + timedelta(1); "
    "identity.vouched_at = timezone.now() - timedelta(400); identity.save()"
)


def test_people_get_their_own_names_and_an_operators_rights_lapse(installation, identity_provider, page):  # noqa: F811
    gateway = installation.serve(**identity_provider.settings, OIDC_OPERATOR_GROUP="platform")
    installation.cli("tenant", "set", "default", "--sso-group", "eng=member")
    installation.cli("tenant", "add", "rival")
    installation.cli("-t", "rival", "user", "invite", "carol", "--role", "admin")

    def log_in(subject, **claims):
        identity_provider.set_person(subject, **{"groups": ["eng"]} | claims)
        page.context.clear_cookies()
        page.goto(f"{gateway.url}/me/")
        identity_provider.log_in_on(page, subject)
        page.wait_for_url("**/me/")
        return page.get_by_role("heading", level=1)

    expect(log_in("carol")).to_have_text("carol")
    expect(page.get_by_text("rival")).to_have_count(0)
    address = {"preferred_username": "", "email": "ceo@example.com"}
    expect(log_in("stranger", **address, email_verified=False)).to_have_text("stranger")
    expect(log_in("owner", **address, email_verified=True)).to_have_text("ceo@example.com")

    log_in("olga", groups=["platform"])
    assert page.request.get(f"{gateway.url}/admin/auth/user/").status == 200
    installation.cli("manage", "shell", "--no-imports", "-c", LET_TIME_PASS)
    page.reload()
    expect(page.get_by_text("Your rights as an operator have lapsed")).to_be_visible()
    assert page.request.get(f"{gateway.url}/admin/auth/user/").status == 403
    log_in("olga", groups=["platform"])
    assert page.request.get(f"{gateway.url}/admin/auth/user/").status == 200
