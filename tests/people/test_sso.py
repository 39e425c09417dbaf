"""A real gateway, and a mock OpenID provider. What groups give is in claims/test_roles.py."""

from urllib.parse import parse_qs, urlsplit

import httpx
import pytest

from tests.harness.installation import Installation
from tests.harness.sso import identity_provider  # noqa: F401
from tests.harness.waiting import PATIENCE_SECONDS


@pytest.fixture(scope="module")
def provider(identity_provider):  # noqa: F811
    return identity_provider


@pytest.fixture(scope="module")
def served(tmp_path_factory, provider):
    """Only the gateway has the settings, so each command acts as an installation with single sign-on off."""
    with Installation(tmp_path_factory.mktemp("sso")) as installation:
        running = installation.serve(**provider.settings, OIDC_OPERATOR_GROUP="platform")
        installation.cli("tenant", "set", "default", "--sso-group", "engineering=member")
        yield running
    assert "Traceback" not in running.log, running.log
    assert provider.settings["OIDC_CLIENT_SECRET"] not in running.log


@pytest.fixture
def http(served):
    with httpx.Client(base_url=served.url, timeout=PATIENCE_SECONDS, trust_env=False) as client:
        yield client


def last_login(served):
    row = next(row for row in served.installation.json("history", "--all-tenants") if row["kind"] == "login")
    return row["action"], row["name"], row["details"]["address"]["new"], row["details"]["method"]["new"]


def is_logged_in(http):
    return http.get("/me/").status_code == 200


@pytest.mark.parametrize(
    ("wanted", "reached"), [("/me/?a=b", "/me/?a=b"), ("//example.com/", "/me/"), ("/admin/", "/me/")]
)
def test_someone_in_a_mapped_group_logs_in_uninvited(served, provider, http, wanted, reached):
    provider.set_person("ann", groups=["engineering"])
    assert "Use single sign-on" in http.get("/login/").text
    assert provider.log_in(http, "ann", wanted).headers["location"] == reached
    assert f"{served.url}/t/default/mcp" in http.get("/me/").text
    assert last_login(served) == ("accept", "ann", "127.0.0.1", "sso")


def test_the_request_has_pkce_and_the_public_callback(served, provider, http):
    query = parse_qs(urlsplit(provider.begin(http).headers["location"]).query)
    assert query["code_challenge_method"] == ["S256"]
    assert query["redirect_uri"] == [f"{served.url}/login/sso/callback"]


def test_an_answer_counts_only_in_the_browser_that_began_and_only_once(served, provider, http):
    provider.set_person("ann", groups=["engineering"])
    callback = provider.answer(provider.begin(http), sub="ann")
    assert "did not begin" in served.http.get(callback).text
    assert not is_logged_in(served.http)
    assert http.get(callback).is_redirect
    assert "did not begin" in http.get(callback).text


def test_a_provider_that_refuses_offline_access_is_asked_again_without_it(provider, http):
    provider.set_person("ann", groups=["engineering"])
    first = parse_qs(urlsplit(provider.begin(http, "/me/?a=b").headers["location"]).query)
    again = http.get("/login/sso/callback", params={"state": first["state"][0], "error": "invalid_scope"})
    assert (first["access_type"], "offline" in again.headers["location"]) == (["offline"], False)
    assert again.headers["cross-origin-opener-policy"] == "unsafe-none"
    assert http.get(provider.answer(again, sub="ann")).headers["location"] == "/me/?a=b"


def test_an_id_token_from_another_log_in_is_refused(provider, http):
    provider.set_person("ann", groups=["engineering"])
    begun = provider.begin(http)
    begun.headers["location"] = begun.headers["location"].replace("nonce=", "nonce=other")
    assert http.get(provider.answer(begun, sub="ann")).status_code == 502
    assert not is_logged_in(http)


def test_a_denial_and_a_bad_code_are_explained(provider, http):
    state = parse_qs(urlsplit(provider.begin(http).headers["location"]).query)["state"][0]
    assert "(access_denied)" in http.get("/login/sso/callback", params={"state": state, "error": "access_denied"}).text
    callback = provider.answer(provider.begin(http), sub="ann").replace("code=", "code=x")
    assert "(invalid_grant)" in http.get(callback).text
    assert not is_logged_in(http)


@pytest.mark.parametrize(
    ("claims", "told"),
    [
        ({"groups": ["sales"]}, "none of your groups"),
        ({"groups": ["platform"], "preferred_username": "admin"}, "never takes"),
    ],
)
def test_a_refused_person_is_told_why_and_is_not_logged_in(served, provider, http, claims, told):
    provider.set_person("eve", **claims)
    response = provider.log_in(http, "eve")
    assert (response.status_code, told in response.text) == (403, True)
    assert not is_logged_in(http)
    assert last_login(served) == ("refuse", "", "127.0.0.1", "sso")


def test_each_refusal_keeps_the_waiting_request_for_the_next_try(provider, http):
    wanted, link = "/oauth/authorize?a=b&c=d", 'href="/login/?next=/oauth/authorize%3Fa%3Db%26c%3Dd"'
    provider.set_person("eve", groups=["sales"])
    assert link in provider.log_in(http, "eve", wanted).text
    assert link in http.get(provider.answer(provider.begin(http, wanted), sub="eve").replace("code=", "code=x")).text
    state = parse_qs(urlsplit(provider.begin(http, wanted).headers["location"]).query)["state"][0]
    assert link in http.get("/login/sso/callback", params={"state": state, "error": "access_denied"}).text


def test_the_button_on_a_second_tab_goes_on_once_the_first_has_logged_in(provider, http):
    second_tab = {"csrfmiddlewaretoken": http.get("/login/").cookies["toolcrib_csrf"], "next": "/me/?a=b"}
    provider.set_person("ann", groups=["engineering"])
    provider.log_in(http, "ann")
    assert http.post("/login/sso/", data=second_tab).headers["location"] == "/me/?a=b"


def test_an_operator_gets_the_admin(provider, http):
    provider.set_person("olga", groups=["platform"])
    assert provider.log_in(http, "olga").headers["location"] == "/admin/"
    assert http.get("/admin/auth/").status_code == 200


def test_with_single_sign_on_off_again_its_users_can_be_removed(served, provider, http):
    provider.set_person("leo", groups=["engineering"])
    provider.log_in(http, "leo")
    assert is_logged_in(http)
    served.installation.cli("user", "remove", "leo")
    assert not is_logged_in(http)


def test_unless_it_is_configured_nothing_of_it_is_served(client):
    assert "single sign-on" not in client.get("/login/").text
    assert client.post("/login/sso/").status_code == 404
