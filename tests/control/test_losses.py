"""An edit erases nothing that a person cannot type again, and says first what it must drop."""

import os
import pty

import pytest
from django.core.exceptions import ValidationError

from routerapp.control.actor import Actor
from routerapp.control.library import save_entry
from routerapp.control.maintenance.rotation import rotate_secrets
from routerapp.control.servers import accounts
from routerapp.control.servers.changes import Loss, save_server
from routerapp.core.masking import MASK
from routerapp.core.personal import home_name
from routerapp.store.specs import spec_of
from tenants import keyring
from tenants.homes import homes_of
from tenants.models import LibraryEntry, Server, Tenant
from tests.admin.teams import OPERATOR, add_member
from tests.api.conftest import sealed, upstream, world  # noqa: F401
from tests.api.world import ACME, everything_stored

ENV = {"KEY": "${personal:TOKEN}"}


@pytest.fixture
def acme(transactional_db, settings, tmp_path):
    settings.TOOLCRIB_HOME = tmp_path
    return Tenant.objects.create(slug="acme")


@pytest.fixture
def mia(acme):
    return add_member(acme, "mia", "member")


def add(tenant, **settings):
    server = Server(tenant=tenant)
    save_server(OPERATOR, server, {"name": "p", "enabled": False, **settings})
    return server


def file_in(server, home):
    file = homes_of(server) / home / "notes"
    file.parent.mkdir(parents=True)
    file.write_text("mine")
    return file


def connect(server, user, token):
    accounts.save_values(Actor.of(user, "web"), server, user, {"TOKEN": token})


@pytest.fixture
def personal(acme, mia):
    server = add(acme, command="true", env=ENV, host_access=True)
    connect(server, mia, "shown-once")
    account = server.accounts.get()
    return server, file_in(server, home_name(account.principal_id, account.pk))


def test_a_new_log_level_disconnects_nobody(personal):
    server, file = personal
    assert save_server(OPERATOR, server, {"env": ENV | {"LOG_LEVEL": "debug"}}) == []
    assert server.accounts.connected().exists()
    assert file.read_text() == "mine"


@pytest.mark.parametrize(
    "change",
    [{"env": ENV | {"API_URL": "http://127.0.0.1:1"}}, {"args": ["v2"]}, {"env": {"KEY": "${personl:TOKEN}"}}],
    ids=["variable", "argument", "mistyped"],
)
def test_people_who_are_disconnected_by_an_edit_keep_their_values_and_homes(personal, mia, change):
    server, file = personal
    (warning,) = save_server(OPERATOR, server, change)
    assert isinstance(warning, Loss)
    assert not server.accounts.connected().exists()

    save_server(OPERATOR, server, {"env": ENV})
    assert not server.accounts.connected().exists()
    connect(server, mia, MASK)

    account = server.accounts.connected().get()
    assert account.values == {"TOKEN": "shown-once"}
    assert (homes_of(server) / home_name(account.principal_id, account.pk) / file.name).read_text() == "mine"


def test_a_person_can_erase_what_an_edit_has_kept(personal, mia):
    server, file = personal
    save_server(OPERATOR, server, {"args": ["v2"]})
    accounts.disconnect(Actor.of(mia, "web"), server, mia)
    assert (server.accounts.get().values, file.exists()) == ({}, False)


def test_homes_survive_a_change_of_isolation(acme, mia):
    server = add(acme, command="true", host_access=True, isolation="person")
    account = server.accounts.create(tenant=acme, principal_id=f"user:{mia.pk}", user=mia)
    file = file_in(server, home_name(account.principal_id))
    save_server(OPERATOR, server, {"isolation": "tenant"})
    assert file.read_text() == "mine"


def test_a_lost_key_costs_no_home_and_no_command_runs_without_its_arguments(personal, acme):
    server, file = personal
    narrow = add(acme, name="narrow", command="true", args=["--read-only"], host_access=True, enabled=True)
    keyring.key_file().unlink()

    assert rotate_secrets(OPERATOR, discard_unreadable=True).disabled == ["acme/narrow"]

    narrow.refresh_from_db()
    assert (narrow.enabled, server.accounts.connected().exists(), file.read_text()) == (False, False, "mine")


@pytest.mark.parametrize(
    "mistake",
    [
        {"env": {"TOKEN": "${input:TOKN}", "TEAM": "${input:TEEM}"}},
        {"inputs": {"TOKEN": {"secret": False}, "TEAM": {"help": "Which team.", "secret": False}}},
    ],
    ids=["mistyped", "no longer secret"],
)
def test_tenants_values_come_back_when_a_change_to_the_entry_is_undone(acme, mistake):
    entry, env = LibraryEntry(), {"TOKEN": "${input:TOKEN}", "TEAM": "${input:TEAM}"}
    inputs = {"TEAM": {"help": "Which team.", "secret": False}}
    save_entry(OPERATOR, entry, {"name": "notes", "command": "true", "env": env, "inputs": inputs})
    declared = entry.inputs
    server = add(acme, library_entry="notes", inputs={"TOKEN": "shown-once", "TEAM": "red"})

    save_entry(OPERATOR, entry, mistake)
    assert "shown-once" not in Server.objects.get().inputs.values()
    save_server(OPERATOR, server, {"description": "Edited meanwhile."})
    save_entry(OPERATOR, entry, {"env": env} if "env" in mistake else {"inputs": declared})

    assert spec_of(Server.objects.get()).inputs == {"TEAM": "red", "TOKEN": "shown-once"}
    assert entry.inputs == declared


@pytest.mark.parametrize("change", [{"headers": {"x-key": " "}}, {"client_secret": " "}])
def test_a_space_does_not_replace_a_secret(acme, change):
    server = add(acme, url="http://127.0.0.1:1/mcp", headers={"X-Key": "works"}, client_secret="works")
    with pytest.raises(ValidationError, match="only spaces"):
        save_server(OPERATOR, server, change)


def test_the_api_tells_what_a_change_would_drop(sealed):  # noqa: F811
    before = everything_stored()
    reply = sealed.admin.ok("PATCH", f"{ACME}/servers/wiki?dry_run=true", {"url": "https://moved.invalid/mcp"})
    assert "drops these secrets: headers." in reply["warnings"][0]
    assert everything_stored() == before


def test_at_a_terminal_a_new_origin_asks_before_it_drops_a_secret(installation):
    installation.cli("add", "crm", "-H", "X-Key: shown-once", "http://127.0.0.1:1/mcp")
    moving = ["set", "crm", "http://127.0.0.1:2/mcp"]
    assert "headers.X-Key" in installation.attempt(*moving, "--dry-run").stderr
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"n\n")

    done = installation.run(*moving, stdin=terminal, forked=False)

    os.close(keyboard)
    os.close(terminal)
    assert (done.returncode, "headers.X-Key" in done.stderr) == (1, True)
    assert installation.json("get", "crm", "--reveal")["headers"] == {"X-Key": "shown-once"}
