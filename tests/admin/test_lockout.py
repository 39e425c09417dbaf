import re
from datetime import timedelta
from ipaddress import ip_network

import pytest
from axes.models import AccessAttempt
from django.db.models import F

from routerapp.admin.lockout import client_address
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
