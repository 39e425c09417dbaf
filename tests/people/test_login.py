from datetime import timedelta

import pytest
from axes.models import AccessAttempt
from django.contrib.sessions.models import Session
from django.utils import timezone

from routerapp.control.access.members import save_member
from tests.admin.teams import OPERATOR


@pytest.fixture
def ann(django_user_model):
    return django_user_model.objects.create_user("ann", password="right")


def log_in(client, path="/login/", **fields):
    return client.post(path, {"username": "ann", "password": "right", **fields}, follow=True)


@pytest.mark.parametrize("path", ["/login/", "/admin/login/"])
@pytest.mark.parametrize("wanted", ["", "/admin/", "https://example.com/", "//example.com/"])
def test_a_log_in_leads_only_to_a_page_here_that_the_person_may_open(client, ann, path, wanted):
    assert log_in(client, path, next=wanted).redirect_chain == [("/me/", 302)]


@pytest.mark.parametrize("wanted", ["logout", "http", "https-help"])
def test_a_bare_word_is_no_place_to_return_to(client, ann, wanted):
    log_in(client)
    assert client.get("/login/", {"next": wanted}).url == "/me/"


def test_a_log_out_ends_the_session(client, ann):
    log_in(client)
    assert client.get("/").url == "/me/"
    assert client.post("/logout/").url == client.get("/").url == "/login/"
    assert client.get("/me/").url == "/login/?next=/me/"


@pytest.mark.parametrize(("role", "home"), [("member", "/me/"), ("viewer", "/admin/"), ("admin", "/admin/")])
def test_each_role_is_led_to_its_place(client, ann, ours, role, home):
    save_member(OPERATOR, ours.tenant, ann, role)
    assert log_in(client).request["PATH_INFO"] == home
    assert {client.get(path, follow=True).request["PATH_INFO"] for path in ("/", "/login/", "/admin/")} == {home}


def test_a_log_in_returns_to_the_page_that_asked_for_it(client, ann):
    assert log_in(client, next="/me/password/?a=b").redirect_chain == [("/me/password/?a=b", 302)]


def test_both_login_pages_count_towards_one_lock_out(client, ann):
    statuses = [log_in(client, path, password="wrong").status_code for path in ["/login/", "/admin/login/"] * 2]
    assert [*statuses, log_in(client, password="wrong").status_code] == [200, 200, 200, 200, 429]
    assert "locked out" in log_in(client).text


def test_an_address_that_tries_many_names_waits_a_minute_and_stores_no_more(client, ann):
    assert [log_in(client, username=f"u{n}").status_code for n in range(32)] == [200] * 30 + [429] * 2
    assert AccessAttempt.objects.count() == 30
    assert client.post("/login/", {"username": "ann", "password": "right"}, REMOTE_ADDR="203.0.113.1").url == "/me/"
    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(seconds=61))
    assert log_in(client, username="other").status_code == 200


def test_a_log_in_prunes_old_failures_and_sessions(client, ann):
    log_in(client, username="other")
    AccessAttempt.objects.update(attempt_time=timezone.now() - timedelta(minutes=16))
    Session.objects.create(session_key="old", expire_date=timezone.now())
    log_in(client)
    assert (AccessAttempt.objects.count(), Session.objects.count()) == (0, 1)
