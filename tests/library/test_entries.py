"""Entries, and the servers made from them, through the REST API."""

import json

import pytest
from django.contrib.auth.models import User

from routerapp.control.actor import Actor
from routerapp.control.maintenance.rotation import rotate_secrets
from routerapp.core.masking import MASK
from routerapp.store.accounts import save_account
from routerapp.store.snapshots import entry_of
from routerapp.store.specs import spec_of, this_host
from routerapp.upstream.variables import expand
from tenants import keyring
from tenants.fields import encrypted_columns
from tenants.models import Change, Server, Tenant
from tenants.setting import names_of
from tests.api.conftest import sealed, upstream, world  # noqa: F401
from tests.api.world import ACME, SECRET, everything_stored, text_of

TOKEN = "tenant-token-51e0"
FILES = {
    "name": "files",
    "description": "Reads files.",
    "command": "serve-files",
    "args": ["--label", "${input:LABEL}", "--token", "${input:TOKEN}"],
    "env": {"LICENCE": SECRET, "TOKEN": "${input:TOKEN}"},
    "read_paths": ["/srv/files"],
    "allowed_tools": ["read_*", "write_*"],
    "disabled_tools": ["write_all"],
    "approval_tools": ["write_*"],
    "pin_tools": True,
    "inputs": {"LABEL": {"help": "Any word.", "secret": False, "default": "main"}},
}
DOCS = f"{ACME}/servers/docs"


@pytest.fixture
def shop(sealed):  # noqa: F811
    """With the entry `files`, from which acme's admin has made `docs`."""
    sealed.operator.ok("POST", "/library", FILES)
    sealed.admin.ok("POST", f"{ACME}/servers", {"name": "docs", "library_entry": "files", "inputs": {"TOKEN": TOKEN}})
    return sealed


def docs():
    return Server.objects.get(tenant__slug="acme", name="docs")


def running():
    return expand(spec_of(docs()), this_host())


def test_an_admin_with_no_host_access_makes_a_sandboxed_server(shop):
    spec = running()
    assert (spec.command, spec.args) == ("serve-files", ("--label", "main", "--token", TOKEN))
    assert (spec.sandbox, spec.read_paths, spec.env) == (True, ("/srv/files",), {"LICENCE": SECRET, "TOKEN": TOKEN})
    assert spec.known_secrets({})(f"{TOKEN} {SECRET}") == "*** ***"
    entry = shop.admin.get("/library/files")
    assert entry["inputs"]["TOKEN"] == {"help": "", "secret": True, "default": None}
    assert (entry["args"], entry["servers"]) == (FILES["args"], ["acme/docs"])
    assert shop.outsider.get("/library/files")["servers"] == []


def test_no_secret_is_shown_or_stored_plain(shop):
    shop.admin.ok("PATCH", DOCS, {"inputs": {"TOKEN": MASK, "LABEL": "blue"}})
    assert shop.viewer.get(DOCS)["inputs"] == {"TOKEN": MASK, "LABEL": "blue"}
    paths = ("/library", DOCS, f"{ACME}/config", f"{ACME}/history")
    shown = "".join(text_of(shop.admin.send("GET", path)) for path in paths)
    stored = [text for column in encrypted_columns() for _, text in column.rows()]
    everything = shown + json.dumps([*stored, *Change.objects.values_list("details")])
    assert SECRET not in everything
    assert TOKEN not in everything


@pytest.mark.parametrize(
    ("inputs", "said"),
    [
        ({}, "TOKEN: Give a value."),
        ({"TOKEN": " "}, "TOKEN: Give a value."),
        ({"TOKEN": MASK}, "TOKEN: Give a value."),
        ({"TOKEN": "x", "TOKN": "x"}, "It asks for: LABEL, TOKEN."),
        ({"TOKEN": "--help"}, "makes it an option"),
        ({"TOKEN": "a\nb"}, "line break"),
    ],
)
def test_a_bad_input_is_refused_by_name(shop, inputs, said):
    body = {"name": "more", "library_entry": "files", "inputs": inputs}
    assert said in shop.admin.refused(422, "POST", f"{ACME}/servers", body)["message"]


def test_a_new_server_is_as_unconfined_as_its_entry(shop):
    shop.operator.ok("POST", "/library", {"name": "boxes", "command": "docker", "sandbox": False})

    assert shop.admin.ok("POST", f"{ACME}/servers", {"name": "boxes", "library_entry": "boxes"})["sandbox"] is False


def test_nobody_changes_the_connection_of_one_server_or_its_entry(shop):
    texts = {
        "command",
        "cwd",
        "tenant_folder",
        "person_folder",
        "url",
        "client_id",
        "client_secret",
        "scope",
        "token_url",
        "issuer",
        "resource",
    }
    texts |= {"redirect_uri", "ca_cert", "client_cert", "client_key", "openapi"}
    shown = shop.admin.get(DOCS)
    tries = {
        **dict.fromkeys(texts, "/other"),
        **{name: ["/"] for name in ("args", "roots", "read_paths", "write_paths")},
        **{name: {"LICENCE": SECRET, "TOKEN": MASK} for name in ("env", "headers", "auth_params")},
        **{name: not value for name, value in shown.items() if isinstance(value, bool) and name != "enabled"},
        **dict.fromkeys(("connect_timeout", "call_timeout", "callback_port"), 7),
        **{"transport": "http", "protocol": "stateless", "isolation": "tenant", "client_features": ["roots"]},
        **{"memory_limit": "1G", "disk_limit": "1G", "allow_hosts": ["db.invalid"]},
        **{"oauth_grant": "client_credentials", "client_auth": "client_secret_post"},
    }
    assert set(tries) >= set(names_of(Server, connection=True))
    for name, value in tries.items():
        assert name in shop.admin.refused(403, "PATCH", DOCS, {name: value})["message"]
    new = {"name": "more", "library_entry": "files", "inputs": {"TOKEN": "x"}, "sandbox": False}
    shop.admin.refused(403, "POST", f"{ACME}/servers", new)
    shop.admin.refused(403, "PUT", f"{ACME}/config", {"servers": [{**new, "name": "docs"}]})
    assert "Change the entry" in shop.operator.refused(422, "PATCH", DOCS, {"sandbox": False})["message"]
    for caller in (shop.admin, shop.operator):
        caller.refused(422, "PATCH", DOCS, {"library_entry": None})
        caller.refused(422, "PATCH", DOCS, {"library_entry": "notes"})
        caller.refused(422, "PATCH", f"{ACME}/servers/wiki", {"library_entry": "notes"})
        caller.refused(422, "PUT", f"{ACME}/config", {"servers": [{"name": "docs", "command": "serve-files"}]})


def test_what_was_read_can_be_sent_back(shop):
    before = everything_stored()
    shop.admin.ok("PATCH", DOCS, shop.admin.get(DOCS))
    assert shop.admin.ok("PUT", f"{ACME}/config", shop.admin.get(f"{ACME}/config"))["unchanged"] == ["wiki", "docs"]
    assert shop.operator.ok("PATCH", "/library/files", shop.operator.get("/library/files"))["servers"] == []
    assert everything_stored() == before


def test_a_tenant_only_narrows(shop):
    own = {"allowed_tools": ["*_file", "write_all"], "disabled_tools": ["read_file"], "approval_tools": ["read_*"]}
    shop.admin.ok("PATCH", DOCS, own)
    entry = entry_of(docs())
    names = ("read_file", "read_dir", "write_file", "write_all", "move_file")
    assert [name for name in names if entry.filter.exposes(name)] == ["write_file"]
    assert entry.filter.rule("write_all") == "disabled by write_all in the library"
    assert (entry.approval_tools, entry.pinned, entry.description) == (("write_*", "read_*"), True, "Reads files.")


def test_a_change_is_previewed_and_then_reaches_every_server(shop):
    other = {"name": "theirs", "library_entry": "files", "inputs": {"TOKEN": "x"}}
    shop.outsider.ok("POST", "/tenants/rival/servers", other)
    change = {"command": "serve-files-2", "env": {"LICENCE": "renewed", "TOKEN": MASK}}
    before, revision = everything_stored(), docs().revision
    preview = shop.operator.ok("PATCH", "/library/files?dry_run=true", change)
    assert (preview["servers"], everything_stored()) == (["acme/docs", "rival/theirs"], before)
    assert shop.operator.ok("PATCH", "/library/files", change) == {**preview, "dry_run": False}
    assert (running().command, running().env) == ("serve-files-2", {"LICENCE": "renewed", "TOKEN": TOKEN})
    assert docs().revision != revision
    assert "rival" not in text_of(shop.admin.send("GET", f"{ACME}/history"))


def test_a_new_filter_reloads_the_tenant_and_keeps_the_connection(shop):
    tenant, server = Tenant.objects.get(slug="acme").revision, docs().revision
    shop.operator.ok("PATCH", "/library/files", {"disabled_tools": ["read_*"]})
    assert not entry_of(docs()).filter.exposes("read_file")
    assert (Tenant.objects.get(slug="acme").revision != tenant, docs().revision) == (True, server)
    assert "library_entry.disabled_tools" in Change.objects.filter(tenant=shop.acme).first().details


def test_a_new_required_input_is_named_until_it_is_given(shop):
    reply = shop.operator.ok("PATCH", "/library/files", {"env": {"TEAM": "${input:TEAM}"}})
    assert reply["warnings"] == ["acme/docs cannot connect until its admin gives a value for TEAM."]
    shown = shop.admin.ok("PATCH", DOCS, {"description": "Still ours.", "inputs": {"TOKEN": MASK}})
    assert (shown["status"], shown["missing_inputs"]) == ("unavailable", ["TEAM"])
    assert "the input TEAM" in shown["status_reason"]
    assert shop.admin.ok("POST", f"{DOCS}/test")["error"] == shown["status_reason"]
    revision = docs().revision
    shown = shop.admin.ok("PATCH", DOCS, {"inputs": {"TOKEN": MASK, "TEAM": "red"}})
    assert (shown["status"], running().env) == ("unknown", {"TEAM": "red"})
    assert docs().revision != revision


def test_a_secret_is_set_aside_rather_than_shown_when_its_input_stops_being_secret(shop):
    shop.operator.ok("PATCH", "/library/files", {"inputs": {**FILES["inputs"], "TOKEN": {"secret": False}}})
    assert (docs().inputs, docs().missing_inputs) == ({}, ["TOKEN"])


def test_another_input_disconnects_the_people_of_a_personal_server(shop):
    shop.operator.ok("PATCH", "/library/files", {"env": {"OWN": "${personal:OWN}"}})
    save_account(docs(), User.objects.get(username="mia"), {"OWN": "hers"})
    (warning,) = shop.admin.ok("PATCH", DOCS, {"inputs": {"TOKEN": MASK, "LABEL": "other"}})["warnings"]
    assert "disconnects 1 person" in warning
    assert not docs().accounts.connected().exists()


def test_an_entry_in_use_is_not_removed(shop):
    assert "acme/docs" in shop.operator.refused(409, "DELETE", "/library/files")["message"]
    shop.admin.ok("DELETE", DOCS)
    shop.operator.ok("DELETE", "/library/files")
    assert list(Change.objects.filter(tenant=None, name="files").values_list("action", flat=True)) == ["remove", "add"]


def test_an_entrys_secrets_do_not_follow_it_to_another_origin(sealed):  # noqa: F811
    headers = {"X-Key": MASK, "Authorization": "Bearer ${input:TOKEN}"}
    sealed.operator.ok("PATCH", "/library/notes", {"headers": headers})
    sealed.admin.ok("POST", f"{ACME}/servers", {"name": "docs", "library_entry": "notes", "inputs": {"TOKEN": TOKEN}})
    assert sealed.admin.ok("POST", f"{DOCS}/test")["ok"]
    sealed.admin.refused(403, "POST", f"{DOCS}/sign-in")
    moving = {"url": "https://moved.invalid/mcp"}
    sealed.operator.refused(409, "PATCH", "/library/notes", moving)
    warnings = sealed.operator.ok("PATCH", "/library/notes?confirm=true", moving)["warnings"]
    assert "headers.X-Key" in warnings[0]
    assert "inputs that tenants gave" in warnings[1]
    assert (running().headers, docs().client_secret) == ({"Authorization": f"Bearer {TOKEN}"}, "")


def test_a_rotation_covers_entries_and_inputs(db, settings, tmp_path, request):
    settings.TOOLCRIB_HOME = tmp_path
    shop = request.getfixturevalue("shop")
    rotate_secrets(Actor.cli())
    keyring.key_file().write_text(keyring.key_file().read_text().split()[0])
    shop.entry.refresh_from_db()
    assert (docs().inputs, docs().library_entry.env) == ({"TOKEN": TOKEN}, FILES["env"])
    assert shop.entry.headers == {"X-Key": SECRET}
