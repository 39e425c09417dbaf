import re
import secrets

import pytest


@pytest.fixture
def name(tenant):
    """For a new user, who is gone after the test."""
    unused = f"user-{secrets.token_hex(4)}"
    yield unused
    tenant.installation.attempt("user", "remove", unused)


def me(tenant, token):
    return tenant.gateway.http.get("/api/v1/me", headers={"Authorization": f"Bearer {token}"})


def has_password(tenant, name, password):
    code = f"from django.contrib.auth.models import User; user = User.objects.get(username={name!r})"
    code += f"; print(user.check_password({password!r}))"
    return tenant.cli("manage", "shell", "--no-imports", "-c", code) == "True"


def test_a_generated_password_is_all_that_is_printed(tenant, name):
    password = tenant.cli("user", "add", name, "--role", "viewer")

    assert has_password(tenant, name, password)
    expected = {"name": name, "superuser": False, "active": True, "tenants": {tenant.slug: "viewer"}}
    assert expected | {"suspended": False, "second_factor": False} in tenant.json("user", "list")


def test_a_password_from_stdin_keeps_its_spaces_and_is_not_printed(tenant, attempt, name):
    done = attempt("user", "add", name, "--superuser", "--password-stdin", input=" correct horse \r\n")

    assert (done.returncode, done.stdout, done.stderr) == (0, "", f"Added {name}.\n")
    assert has_password(tenant, name, " correct horse ")


def test_a_token_follows_its_users_rights_until_it_is_revoked(tenant, name):
    tenant.cli("user", "add", name, "--role", "viewer")
    token = tenant.cli("token", "add", name)
    assert re.fullmatch(r"tct_\S+", token)

    for role, tenants in (("admin", {tenant.slug: "admin"}), ("none", {})):
        tenant.cli("user", "set", name, "--role", role)
        assert me(tenant, token).json()["tenants"] == tenants

    (listed,) = [each for each in tenant.json("token", "list") if each["user"] == name]
    assert token not in str(listed)
    tenant.cli("token", "revoke", listed["id"])
    assert me(tenant, token).status_code == 401


def test_a_token_for_an_inactive_user_comes_with_a_warning(tenant, attempt, name):
    tenant.cli("user", "add", name)
    tenant.cli("user", "set", name, "--inactive")

    done = attempt("token", "add", name)

    assert "is inactive" in done.stderr
    assert me(tenant, done.stdout.strip()).status_code == 401


@pytest.mark.parametrize(
    ("status", "command", "words"),
    [
        (1, "user add new --password-stdin", "too short"),
        (1, "user add new --role admin -t nobody", "no tenant 'nobody'"),
        (1, "user remove nobody", "no user 'nobody'"),
        (1, "token add nobody", "no user 'nobody'"),
        (1, "token revoke tct_0", "No token has that ID"),
        (2, "user add new --superuser --role admin", "not both"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(refused, status, command, words):
    assert words in refused(status, *command.split(), input="short\n")


def test_djangos_own_commands_for_users_are_in_the_history(tenant, name):
    tenant.cli("manage", "createsuperuser", "--noinput", "--username", name, "--email", "a@example.com")
    # Without a terminal of its own, the command reads the password from stdin.
    typed = "long enough, and rare\n" * 2
    done = tenant.installation.run("manage", "changepassword", name, input=typed, start_new_session=True)

    assert done.returncode == 0, done.stderr
    changed, added = (each for each in tenant.json("history", "--all-tenants") if each["name"] == name)
    assert (added["action"], added["details"]["is_superuser"]["new"]) == ("add", True)
    assert (changed["action"], changed["details"]) == ("change", {"password": {"old": "********", "new": "********"}})


def test_a_new_password_ends_tokens_and_offers_to_end_keys(tenant, attempt, name):
    tenant.cli("user", "add", name, "--role", "member")
    token = tenant.cli("token", "add", name)
    tenant.add_key("laptop", "--user", name)

    done = attempt("user", "set", name, "--password-stdin", input="long enough, and rare\n")

    assert me(tenant, token).status_code == 401
    assert f"toolcrib user set {name} --revoke-keys" in done.stderr
    tenant.cli("user", "set", name, "--revoke-keys")
    assert [key["status"] for key in tenant.json("key", "list", "--user", name)] == ["revoked"]


def test_a_user_whom_a_tenants_admin_invited_gets_rights_only_with_confirm(tenant, attempt, name):
    tenant.cli("user", "add", f"{name}-inviter", "--role", "admin")
    headers = {"Authorization": f"Bearer {tenant.cli('token', 'add', f'{name}-inviter')}"}
    invited = tenant.gateway.http.post(
        f"/api/v1/tenants/{tenant.slug}/invitations", json={"user": name}, headers=headers
    )
    assert invited.is_success
    tenant.cli("token", "add", name)  # now the user is in use
    tenant.cli("user", "remove", f"{name}-inviter")
    tenant.cli("user", "set", name, "--role", "none")

    for options in (["add", name, "--role", "member"], ["set", name, "--superuser"]):
        assert f"--confirm: The user {name} was invited by {name}-inviter" in attempt("user", *options).stderr
    tenant.cli("user", "set", name, "--role", "member", "--confirm")
