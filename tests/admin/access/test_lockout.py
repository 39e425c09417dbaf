import re
from datetime import timedelta
from ipaddress import ip_network

import pytest
from axes.models import AccessAttempt
from django.db.models import F
from playwright.sync_api import expect

from routerapp.control.access.tokens import add_token
from routerapp.web.refusals import client_address
from tenants.models import Change
from tests.admin.teams import OPERATOR
from tests.api.world import Caller
from tests.harness import browser
from tests.harness.installation import ROOT


@pytest.fixture(autouse=True)
def _behind_a_proxy(settings, django_user_model):
    settings.TOOLCRIB_TRUSTED_PROXIES = [ip_network("127.0.0.0/8"), ip_network("10.0.0.0/8")]
    for name in ("ann", "bob"):
        django_user_model.objects.create_user(name, password="right", is_staff=True)


def log_in(client, name, password, address="203.0.113.1"):
    form = {"username": name, "password": password, "next": "/admin/"}
    return client.post("/admin/login/", form, headers={"X-Forwarded-For": address}).status_code


def lock_out(client):
    assert [log_in(client, "ann", "wrong") for _ in range(5)] == [200, 200, 200, 200, 429]


def test_five_failures_lock_out_even_the_right_password_for_a_while(client):
    lock_out(client)
    assert log_in(client, "ann", "right") == 429
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=16))
    assert log_in(client, "ann", "right") == 302


@pytest.mark.parametrize(("name", "address"), [("ann", "203.0.113.2"), ("bob", "203.0.113.1")])
def test_a_lock_out_spares_other_addresses_and_other_users(client, name, address):
    lock_out(client)
    assert log_in(client, name, "right", address) == 302


def test_a_locked_out_user_is_told_until_when(client):
    lock_out(client)
    AccessAttempt.objects.update(attempt_time=F("attempt_time") - timedelta(minutes=10))
    until = AccessAttempt.objects.get().attempt_time + timedelta(minutes=15)

    form = {"username": "ann", "password": "right"}
    response = client.post("/admin/login/", form, headers={"X-Forwarded-For": "203.0.113.1"})

    assert f"until {until:%H:%M:%S} UTC, for 5 more minutes" in response.text
    assert 240 < int(response["Retry-After"]) <= 300


@pytest.mark.parametrize(("password", "told"), [("right", True), ("wrong", False)])
def test_a_deactivated_user_who_knows_the_password_is_told_why(client, django_user_model, password, told):
    django_user_model.objects.update(is_active=False)

    assert ("deactivated" in client.post("/admin/login/", {"username": "ann", "password": password}).text) == told


def test_an_operator_sees_and_lifts_a_lock_through_the_api(client, django_user_model):
    root = Caller(add_token(OPERATOR, django_user_model.objects.create_superuser("root"), {})[1])
    lock_out(client)
    log_in(client, "ann", "wrong", "203.0.113.2")
    assert [lock["address"] for lock in root.get("/users/ann/locks")] == ["203.0.113.1"]
    assert root.get("/users/bob/locks") == []

    root.ok("DELETE", "/users/ann/locks")

    assert log_in(client, "ann", "right") == 302
    assert Change.objects.filter(kind="user").values_list("actor", "action", "name")[0] == ("root", "unlock", "ann")


def test_a_lock_is_explained_in_the_browser_and_lifted_there_or_by_command(served, page):
    def fail_five_times():
        page.context.clear_cookies()
        page.goto(f"{served.url}/admin/login/")
        for _ in range(5):
            page.get_by_label("Username").fill("ann")
            page.get_by_label("Password").fill("wrong")
            with page.expect_navigation():
                page.get_by_role("button", name="Log in").click()
        expect(page.get_by_text("locked out from your address until")).to_be_visible()
        page.errors[:] = [error for error in page.errors if "429" not in error]

    cli = served.installation.cli
    cli("user", "add", "root", "--superuser", "--password-stdin", input="a long password")
    fail_five_times()
    browser.log_in(page, served.url, "root", "a long password")
    page.goto(f"{served.url}/admin/auth/user/")
    page.get_by_role("row").filter(has_text="locked out").get_by_role("link", name="ann").click()
    page.get_by_role("button", name="Unlock").click()
    expect(page.get_by_text("ann can log in again")).to_be_visible()

    fail_five_times()
    assert "ann" in cli("user", "locks")
    cli("user", "unlock", "ann")
    assert cli("user", "locks", "--json") == "[]"
    assert [change.via for change in Change.objects.filter(action="unlock")] == ["cli", "admin"]


def test_behind_the_compose_files_network_visitors_keep_their_own_addresses(rf, settings):
    compose = (ROOT / "compose.yaml").read_text()
    settings.TOOLCRIB_TRUSTED_PROXIES = [ip_network(re.search(r"TOOLCRIB_TRUSTED_PROXIES:-(\S+)}", compose)[1])]
    docker_gateway = ip_network(re.search(r"subnet: (\S+)}", compose)[1])[1]

    request = rf.get("/", REMOTE_ADDR=str(docker_gateway), headers={"X-Forwarded-For": "203.0.113.1"})

    assert client_address(request) == "203.0.113.1"


def test_a_tried_password_is_not_stored(client):
    log_in(client, "ann", "nearly-right")
    assert "nearly-right" not in str(AccessAttempt.objects.values().get())


@pytest.mark.parametrize(
    ("peer", "header", "expected"),
    [
        ("127.0.0.1", "", "127.0.0.1"),
        ("127.0.0.1", "198.51.100.7, 203.0.113.1", "203.0.113.1"),
        ("127.0.0.1", "203.0.113.1, 10.0.0.2", "203.0.113.1"),
        ("::ffff:127.0.0.1", "203.0.113.1", "203.0.113.1"),
        ("127.0.0.1", "203.0.113.1, nonsense", "127.0.0.1"),
        ("198.51.100.7", "203.0.113.1", "198.51.100.7"),
        ("127.0.0.1", "2001:db8:0:1:aaaa::1", "2001:db8:0:1::"),
        ("", "203.0.113.1", None),
    ],
)
def test_only_a_trusted_proxy_may_name_the_client(rf, peer, header, expected):
    assert client_address(rf.get("/", REMOTE_ADDR=peer, HTTP_X_FORWARDED_FOR=header)) == expected
