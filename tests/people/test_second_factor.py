import base64
import hashlib
import re
from datetime import timedelta

import pytest
import segno
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP
from django.contrib.sessions.models import Session
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import connection
from django.test import Client
from django.utils import timezone
from django.utils.html import escape

from routerapp.admin.base import page_url
from routerapp.cli.hosting.welcome import welcome
from routerapp.control.access import second_factor
from routerapp.control.access.invitations import invite
from routerapp.control.access.members import save_member
from routerapp.control.access.tokens import add_token
from routerapp.control.access.users import add_user, save_user, unlock_user
from routerapp.control.actor import Actor
from routerapp.control.maintenance.rotation import rotate_secrets
from routerapp.control.tenants import save_tenant
from tenants.models import Change, SecondFactor
from tests.admin.access.test_roles import edits
from tests.admin.forms import fields_of
from tests.admin.teams import OPERATOR, logged_in
from tests.admin.walk import autocomplete_urls, other_urls_about
from tests.harness.people import PASSWORD
from tests.people.test_every_url import stored


def code_of(secret, steps_ahead=0):
    """From another library than the gateway's."""
    app = TOTP(base64.b32decode(secret), 6, SHA1(), 30)
    return app.generate(timezone.now().timestamp() + 30 * steps_ahead).decode()


def shown(response, element):
    return re.search(f'id="{element}">([^<]+)<', response.text)[1]


def give_password(client, name="ann", path="/login/", **fields):
    return client.post(path, {"username": name, "password": PASSWORD, **fields}, follow=True)


def give_code(client, code):
    return client.post("/login/code/", {"code": code}, follow=True)


def is_in(client):
    return client.get("/me/").status_code == 200


def logins():
    rows = Change.objects.filter(kind="login").order_by("pk")
    return [(row.action, row.name, *(fact["new"] for fact in row.details.values())) for row in rows]


@pytest.fixture
def ann(db):
    return add_user(OPERATOR, {"username": "ann", "password": PASSWORD, "is_superuser": True})


@pytest.fixture
def enrolled(ann):
    ann.secret = second_factor.new_secret()
    ann.codes = second_factor.enrol(Actor.of(ann, "web"), ann, ann.secret, 0)
    return ann


def test_between_the_password_and_the_code_every_url_answers_as_to_a_stranger(operator, ours, member, enrolled):
    save_tenant(OPERATOR, ours.tenant, {"oauth": True})
    urls = [*autocomplete_urls(), *other_urls_about(member, ours.tenant), "/api/v1/me", "/api/v1/tenants"]
    forms = edits(operator, ours) | {url: {"name": "new", "confirm": "1", "allow": "1"} for url in urls}
    waiting, stranger = Client(), Client()
    give_password(waiting)
    before, differing = stored(), set()
    for url, form in forms.items():
        if url.startswith(("/login/?", "/admin/login/")):
            continue
        for method in ("get", "post"):
            ours_got, theirs_got = (
                getattr(each, method)(url, form if method == "post" else None) for each in (waiting, stranger)
            )
            if (ours_got.status_code, ours_got.get("Location")) != (theirs_got.status_code, theirs_got.get("Location")):
                differing.add(url.partition("?")[0])
    assert differing == {"/login/code/"}
    assert stored() | {Change: None} == before | {Change: None}
    assert give_code(waiting, code_of(enrolled.secret)).request["PATH_INFO"] == "/admin/"


@pytest.mark.parametrize("path", ["/login/", "/admin/login/"])
def test_each_code_works_once_and_the_log_in_goes_on_to_where_it_was_wanted(enrolled, path):
    for code in (code_of(enrolled.secret), f" {enrolled.codes[0].upper()}\n"):
        first, second = Client(), Client()
        [(asked_at, _)] = give_password(first, path=path, next="/oauth/authorize?a=b&c=d").redirect_chain
        waiting_key = first.session.session_key
        assert first.post(asked_at, {"code": code}).url == "/oauth/authorize?a=b&c=d"
        assert first.session.session_key != waiting_key
        assert first.session.get_expiry_age() > 86400
        give_password(second)
        assert "has been used" in give_code(second, code).text
        assert (is_in(first), is_in(second)) == (True, False)


def test_guesses_wait_longer_each_time_in_any_session_until_an_operator_unlocks(client, enrolled):
    give_password(client)
    for guess in (code_of(enrolled.secret, -3), code_of(enrolled.secret, 3), "١٢٣٤٥٦"):
        assert "This code is wrong" in give_code(client, guess).text
    SecondFactor.objects.update(throttling_failure_count=10)
    other = Client()
    give_password(other)
    assert re.search(r"Try again in 5\d\d seconds", give_code(other, enrolled.codes[0]).text)
    assert unlock_user(OPERATOR, enrolled)
    assert "Recovery codes left: 9" in give_code(other, enrolled.codes[0]).text


@pytest.mark.parametrize("change", [{"password": "another long password"}, {"is_active": False}, None])
def test_a_log_in_that_waits_for_its_code_ends(client, enrolled, operator, monkeypatch, change):
    if change is None:
        monkeypatch.setattr("routerapp.people.sessions._SECONDS_FOR_CODE", -1)
    give_password(client)
    save_user(OPERATOR, enrolled, change or {})
    assert give_code(client, enrolled.codes[0]).request["PATH_INFO"] == "/login/"
    assert not is_in(client)


def test_the_qr_code_holds_the_key_that_the_page_shows(client, settings, db):
    settings.TOOLCRIB_SECOND_FACTOR, settings.TOOLCRIB_PUBLIC_URL = "all", "https://tools.example.com:8443"
    add_user(OPERATOR, {"username": "zoë+1@example.com", "password": PASSWORD})
    page, issuer = give_password(client, "zoë+1@example.com"), "toolcrib%20tools.example.com"
    uri = f"otpauth://totp/{issuer}:zo%C3%AB%2B1%40example.com?secret={shown(page, 'secret')}&issuer={issuer}"
    assert f'src="{escape(segno.make(uri).svg_data_uri(scale=5, light="white"))}"' in page.text


def test_a_password_reset_still_asks_for_the_code(client, enrolled):
    saved = client.post(invite(OPERATOR, "ann").url, {"new_password1": "a new phrase", "new_password2": "a new phrase"})
    assert not is_in(client)
    assert client.post(saved.url, {"code": code_of(enrolled.secret)}).url == "/me/"
    assert is_in(client)


@pytest.mark.parametrize(
    ("policy", "asked"), [("optional", []), ("admins", ["viewer", "admin"]), ("all", ["member", "viewer", "admin"])]
)
def test_the_setting_says_who_must_enrol_on_accepting_an_invitation(settings, ours, policy, asked):
    settings.TOOLCRIB_SECOND_FACTOR = policy
    for role in ("member", "viewer", "admin"):
        client, form = Client(), {"new_password1": PASSWORD, "new_password2": PASSWORD}
        page = client.post(invite(OPERATOR, role, ours.tenant, role).url, form, follow=True)
        if role in asked:
            assert "not the code" in give_code(client, code_of(second_factor.new_secret())).text
            assert not is_in(client)
            assert len(shown(give_code(client, code_of(shown(page, "secret"))), "recovery-codes").split()) == 10
        assert is_in(client)


def test_a_session_without_a_code_ends_when_one_becomes_due(client, settings, ours):
    bob = add_user(OPERATOR, {"username": "bob", "password": PASSWORD})
    settings.TOOLCRIB_SECOND_FACTOR = "admins"
    give_password(client, "bob")
    assert is_in(client)
    save_member(OPERATOR, ours.tenant, bob, "admin")
    assert not is_in(client)


def test_beside_single_sign_on_an_old_password_enrols_only_after_a_reset(client, settings, ann):
    settings.TOOLCRIB_OIDC_ISSUER, settings.TOOLCRIB_SECOND_FACTOR = "http://127.0.0.1:1", "all"
    assert shown(give_password(Client()), "secret") != shown(give_password(Client()), "secret")
    Change.objects.update(time=timezone.now() - timedelta(hours=25))
    assert give_password(client).status_code == 403
    assert client.get("/login/code/").url == "/login/"
    save_user(OPERATOR, ann, {"reset_second_factor": True})
    give_code(client, code_of(shown(give_password(client), "secret")))
    assert is_in(client)


def test_a_person_enrols_moves_renews_and_turns_off_with_a_code_each_time(client, settings, ann):
    new, own, elsewhere = "/me/second-factor/new/", "/me/second-factor/", Client()
    give_password(client), give_password(elsewhere)
    first = shown(client.get(own, follow=True), "secret")
    old_codes = shown(client.post(new, {"code": code_of(first)}), "recovery-codes").split()
    assert (is_in(client), is_in(elsewhere)) == (True, False)

    second = shown(client.get(new), "secret")
    for form in ({"code": code_of(second)}, {"code": code_of(second), "old_code": "x"}, {"old_code": old_codes[0]}):
        assert client.post(new, form).context["form"].errors
    codes = shown(client.post(new, {"code": code_of(second), "old_code": old_codes[0]}), "recovery-codes").split()
    assert "is wrong" in client.post(own, {"code": old_codes[1], "turn_off": ""}).text
    renewed = shown(client.post(own, {"code": code_of(second, 1)}), "recovery-codes").split()
    assert "is wrong" in client.post(own, {"code": codes[0]}).text

    settings.TOOLCRIB_SECOND_FACTOR = "all"
    assert "must have" in client.post(own, {"code": renewed[0], "turn_off": ""}).text
    settings.TOOLCRIB_SECOND_FACTOR = "optional"
    client.post(own, {"code": renewed[1], "turn_off": ""})
    actions = Change.objects.filter(kind="second factor").values_list("action", flat=True)
    assert (list(actions), SecondFactor.objects.count()) == (["remove", "rotate", "change", "add"], 0)


@pytest.mark.parametrize("via", ["admin", "api"])
def test_only_an_operator_resets_a_second_factor(client, operator, ours, enrolled, via):
    def reset(user):
        if via == "admin":
            form = fields_of(operator.get(page_url(enrolled))) | {"reset_second_factor": "on"}
            return logged_in(user).post(page_url(enrolled), form)
        headers = {"Authorization": f"Bearer {add_token(OPERATOR, user, {})[1]}"}
        return Client().patch("/api/v1/users/ann", {"reset_second_factor": True}, "application/json", headers=headers)

    give_password(client), give_code(client, enrolled.codes[0])
    with pytest.raises(PermissionDenied):
        second_factor.reset_second_factor(Actor.of(ours.admin, via), enrolled)
    assert reset(ours.admin).status_code in (403, 404)
    assert (SecondFactor.objects.count(), is_in(client)) == (1, True)
    reset(add_user(OPERATOR, {"username": "olga", "is_superuser": True}))
    assert (SecondFactor.objects.count(), is_in(client)) == (0, False)
    assert Change.objects.filter(action="reset", actor="olga", via=via, name="ann").exists()


def test_nothing_stored_shows_a_secret_and_it_outlives_its_key(client, settings, tmp_path, ann):
    settings.TOOLCRIB_HOME, settings.TOOLCRIB_SECOND_FACTOR = tmp_path, "all"
    secret = shown(give_password(client), "secret")
    assert secret not in str([session.get_decoded() for session in Session.objects.all()])
    codes = shown(give_code(client, code_of(secret)), "recovery-codes").split()
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM tenants_secondfactor")
        row = str(cursor.fetchall())
    assert [each for each in (secret, codes[0], codes[0].replace("-", "")) if each in row] == []

    assert rotate_secrets(OPERATOR).rewritten == 1
    assert second_factor.use_code(ann, code_of(secret, 1)) == "code"

    settings.TOOLCRIB_ENCRYPTION_KEYS = [base64.urlsafe_b64encode(hashlib.sha256(b"another").digest()).decode()]
    with pytest.raises(ValidationError, match="only a recovery code"):
        second_factor.use_code(ann, "123456")
    assert second_factor.use_code(ann, codes[0]) == "recovery code"
    rotate_secrets(OPERATOR, discard_unreadable=True)
    SecondFactor.objects.update(last_step=0)
    with pytest.raises(ValidationError, match="is wrong"):
        second_factor.use_code(ann, code_of(base64.b32encode(bytes(20))))  # HMAC pads an empty key with zeros


def test_with_passwords_off_only_a_link_from_the_command_line_logs_in(client, settings, ours, enrolled):
    earlier, by_an_admin = Client(), invite(Actor.of(ours.admin, "admin"), "new", ours.tenant).url
    give_password(earlier), give_code(earlier, enrolled.codes[0])
    settings.TOOLCRIB_PASSWORD_LOGIN = False
    assert not is_in(earlier)
    assert 'type="password"' not in client.get("/login/").text
    assert [give_password(client, path=path).status_code for path in ("/login/", "/admin/login/")] == [403, 403]
    assert client.post(by_an_admin).status_code == 404

    link = invite(OPERATOR, "ann").url
    assert 'type="password"' not in client.get(link).text
    client.post(link)
    assert (is_in(client), Client().post(link).status_code) == (False, 404)
    assert give_code(client, enrolled.codes[1]).request["PATH_INFO"] == "/admin/"
    form = {"tenant": ours.tenant.pk, "user": "newer", "role": "member"}
    assert "Passwords are turned off" in client.post("/admin/tenants/membership/invite/", form).text


def test_with_passwords_off_the_first_start_prints_a_link(client, settings, transactional_db):
    settings.TOOLCRIB_PASSWORD_LOGIN = False
    said = welcome(settings.TOOLCRIB_PUBLIC_URL, demo=False)
    assert "Password" not in said
    assert client.post(re.search(r"/invite/\S+", said)[0]).url == "/admin/"


def test_log_ins_reach_the_history_for_operators_and_no_typed_password_does(operator, ours, enrolled):
    client = Client(REMOTE_ADDR="203.0.113.7")
    give_password(client, "typed-in-the-wrong-box"), give_password(client, password="a wrong guess")
    give_password(client), give_code(client, "a wrong guess"), give_code(client, enrolled.codes[0])
    facts = ("203.0.113.7", "password")
    assert logins() == [
        ("refuse", "", *facts),
        ("refuse", "ann", *facts),
        ("challenge", "ann", *facts),
        ("refuse", "ann", *facts, "wrong code"),
        ("accept", "ann", *facts, "recovery code"),
    ]
    assert "wrong-box" not in str(list(Change.objects.values()))
    history = ["/admin/tenants/change/", page_url(Change.objects.first())]
    assert [facts[0] in operator.get(url).text for url in history] == [True, True]
    assert [facts[0] in logged_in(ours.admin).get(url, follow=True).text for url in history] == [False, False]


def test_a_flood_of_refusals_is_cut_short_and_hides_no_other_users(client, ann):
    for number in range(12):
        give_password(client, f"nobody-{number}")
    give_password(client, password="wrong")
    assert [name for _, name, *_ in logins()] == [""] * 10 + ["ann"]
