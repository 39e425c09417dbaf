"""An import without `prune` changes only what its file names."""

import json
import random

import pytest
from django.db import transaction

from routerapp.control.actor import Actor
from routerapp.control.importing import ConfigError, export_config, import_config, read_config
from routerapp.control.importing.document import Dialect
from routerapp.control.importing.merging import stored_entry_settings, stored_settings
from routerapp.control.library import save_entry
from routerapp.control.representation import tenant_settings
from routerapp.control.servers.changes import save_server
from routerapp.control.tenants import save_tenant
from tenants.models import LibraryEntry, Server, Tenant
from tenants.setting import settings_of
from tests.control.importing.samples import read
from tests.control.importing.settings import change_at_random

OPERATOR = Actor.cli()
URL = "https://example.com/mcp"
ADDRESSES = {"url": URL, "command": "uvx"}
# What an entry may say beside its address, and the settings that it then names.
SAYINGS = {
    "url": [({}, {}), ({"description": "a"}, {"description": "a"}), ({"oauth": {"clientId": "a"}}, {"client_id": "a"})],
    "command": [({}, {}), ({"cwd": "/a"}, {"cwd": "/a"}), ({"env": {"A": "a"}}, {"env": {"Kept": "stored", "A": "a"}})],
}


def toml(entry):
    pairs = (f"{key} = {json.dumps(value, separators=(',', '='))}" for key, value in entry.items())
    return "\n".join(["[mcp_servers.one]", *pairs])


def goose(entry):
    keys = {"url": "uri", "command": "cmd", "env": "envs"}
    kind = "streamable_http" if "url" in entry else "stdio"
    return {"extensions": {"one": {"type": kind} | {keys.get(key, key): value for key, value in entry.items()}}}


def server_json(entry):
    if "url" in entry:
        return {"name": "io.example/one", "description": entry.get("description"), "remotes": [{"url": entry["url"]}]}
    variables = [{"name": name, "value": value} for name, value in entry.get("env", {}).items()]
    package = {"registryType": "pypi", "identifier": "one", "environmentVariables": variables}
    return {"name": "io.example/one", "packages": [package]}


FILES = {
    Dialect.CONTINUE: lambda entry: {"mcpServers": [{"name": "one", **entry}]},
    Dialect.GOOSE: goose,
    Dialect.REGISTRY: server_json,
    Dialect.COMMON: lambda entry: {"mcpServers": {"one": entry}},
    Dialect.CLINE: lambda entry: {"mcpServers": {"one": entry | {"autoApprove": []}}},
    Dialect.CODEX: toml,
    Dialect.COMPRESS_ROUTER: lambda entry: {"mcpServers": {"one": entry, "marked": {"url": URL, "allowedTools": []}}},
    Dialect.GEMINI: lambda entry: {"mcpServers": {"one": entry | {"trust": False}}},
    Dialect.MCPICO: lambda entry: {"servers": [{"name": "one", **entry}]},
    Dialect.OPENCODE: lambda entry: {"mcp": {"one": entry}},
    Dialect.TOOLCRIB: lambda entry: {"mcpServers": {"one": entry}, "toolcrib": {"version": 1}},
    Dialect.VSCODE: lambda entry: {"servers": {"one": entry}},
    Dialect.ZED: lambda entry: {"context_servers": {"one": entry}},
}


def add(tenant, **settings):
    server = Server(tenant=tenant)
    save_server(OPERATOR, server, {"name": "one", "host_access": True, **settings})
    return server


def run(tenant, entry, **options):
    return import_config(OPERATOR, tenant, read({"mcpServers": {"one": entry}}), **options)


def stored(tenant):
    return stored_settings(tenant.servers.get(name="one"))


@pytest.mark.parametrize("dialect", Dialect)
@pytest.mark.parametrize("kind", ADDRESSES)
def test_no_dialect_resets_a_setting_that_its_file_does_not_name(team, dialect, kind):
    chance = random.Random(f"{dialect} {kind}")
    mapping = "headers" if kind == "url" else "env"
    server = add(team, **{kind: ADDRESSES[kind], mapping: {"Kept": "stored"}})
    change_at_random(server, save_server, chance, leave=("name", "url", "command", "transport"))
    change_at_random(team, save_tenant, chance, leave=("slug",))
    before, tenant_before = stored(team), tenant_settings(team)

    for said, named in SAYINGS[kind]:
        if dialect is Dialect.REGISTRY and said.keys() & {"oauth", "cwd"}:
            continue  # it cannot say these
        file = FILES[dialect]({kind: ADDRESSES[kind], **said})
        parsed = read_config(file if isinstance(file, str) else json.dumps(file))
        import_config(OPERATOR, team, parsed)

        if dialect is Dialect.REGISTRY and kind == "command":
            before["args"] = ["one"]
        if "cwd" in named and before["sandbox"]:  # a granted path goes with the folder that named it
            before["write_paths"] = [path for path in before["write_paths"] if path != before["cwd"]]
        before |= named
        assert parsed.dialect is dialect
        assert stored(team) == before
        assert tenant_settings(Tenant.objects.get(pk=team.pk)) == tenant_before


@pytest.mark.parametrize("kind", ADDRESSES)
def test_an_older_export_resets_no_setting_of_a_server_or_an_entry(team, kind):
    server, entry = add(team, **{kind: ADDRESSES[kind]}), LibraryEntry()
    save_entry(OPERATOR, entry, {"name": "shared", "host_access": True, kind: ADDRESSES[kind]})
    exported = read(export_config(team))
    for row, save in ((server, save_server), (entry, save_entry)):
        change_at_random(row, save, random.Random(kind), leave=("name", "url", "command", "transport"))

    report = import_config(OPERATOR, team, exported, library=True)

    assert report.is_empty


def test_every_setting_is_one_that_the_property_changes(team):
    changed = change_at_random(team, save_tenant, random.Random(0), leave=("slug",))
    assert changed == settings_of(Tenant).keys() - {"slug"}
    changed = {"name", "url", "command", "transport"}
    for seed in range(2):
        for kind, address in ADDRESSES.items():
            with transaction.atomic():
                server = add(team, **{kind: address})
                changed |= change_at_random(server, save_server, random.Random(seed), leave=changed)
                transaction.set_rollback(True)
    assert changed == settings_of(Server).keys()


def test_guard_rails_that_were_set_after_an_export_stay_unless_it_prunes(team):
    server = add(team, command="serve", sandbox=False)
    exported = export_config(team)
    exported["mcpServers"]["one"].pop("sandbox", None)
    guards = {"disabled_tools": ["x"], "approval_tools": ["y"], "pin_tools": True, "sandbox": True}
    save_server(OPERATOR, server, guards)

    import_config(OPERATOR, team, read(exported))
    assert stored(team).items() >= guards.items()

    import_config(OPERATOR, team, read(exported), prune=True)
    assert [stored(team)[name] for name in ("disabled_tools", "approval_tools", "pin_tools")] == [[], [], False]


def test_an_export_of_the_first_format_widens_no_stored_sandbox(team):
    add(team, command="serve", sandbox=True, host_network=False)
    exported = {"mcpServers": {"one": {"command": "serve", "sandbox": True}}, "toolcrib": {"version": 1}}

    assert import_config(OPERATOR, team, read(exported)).is_empty


def test_headers_are_replaced_one_by_one_whatever_their_case(team):
    add(team, url=URL, headers={"X-Team": "old", "X-Key": "stored"})

    report = run(team, {"url": URL, "headers": {"x-team": "new"}})

    assert stored(team)["headers"] == {"X-Key": "stored", "x-team": "new"}
    assert report.warnings == ["one: The stored headers.X-Key stay, since the file does not name them."]


def test_a_server_that_moves_stays_personal_and_takes_no_secret_to_another_origin(team):
    add(team, url=URL, personal=True, client_id="app", client_secret="stored", headers={"X-Key": "stored"})

    run(team, {"url": f"{URL}/v2"})
    assert [stored(team)[name] for name in ("personal", "client_secret")] == [True, "stored"]

    run(team, {"url": "https://elsewhere.example.com/mcp"})
    assert [stored(team)[name] for name in ("personal", "client_secret", "headers")] == [True, "", {}]


def test_a_new_origins_secret_never_goes_to_the_former_token_url(team):
    add(team, url=URL, client_id="app", token_url="https://example.com/token")

    with pytest.raises(ConfigError, match="one: It moves to another origin, and the stored tokenUrl"):
        run(team, {"url": "https://elsewhere.example.com/mcp", "oauth": {"clientId": "new", "clientSecret": "new"}})


def test_what_a_client_would_assume_holds_only_for_a_new_address(team):
    add(team, url=URL, transport="sse")
    run(team, {"url": URL})
    assert stored(team)["transport"] == "sse"

    run(team, {"command": "serve", "args": ["--read-only"]})
    run(team, {"command": "serve"})
    assert stored(team)["args"] == ["--read-only"]

    run(team, {"command": "other"})
    assert stored(team)["args"] == []


@pytest.fixture
def narrowed(team):
    """An export from before the entry was narrowed, and another entry added."""
    entry = LibraryEntry()
    inputs = {"url": URL, "headers": {"X-Key": "${input:KEY}", "X-Team": "${input:TEAM}"}}
    save_entry(OPERATOR, entry, {"name": "wiki", "allowed_tools": ["*"], **inputs})
    save_server(
        OPERATOR, Server(tenant=team), {"name": "one", "library_entry": "wiki", "inputs": {"KEY": "k", "TEAM": "t"}}
    )
    exported = export_config(team)
    save_entry(OPERATOR, entry, {"allowed_tools": ["read"], "inputs": {"KEY": {"help": "Ask us."}}})
    save_entry(OPERATOR, LibraryEntry(), {"name": "later", "url": URL})
    return exported


def library():
    return {entry.name: stored_entry_settings(entry) | {"inputs": entry.inputs} for entry in LibraryEntry.objects.all()}


@pytest.mark.parametrize("prune", [False, True])
def test_a_tenants_export_changes_only_that_tenant(team, narrowed, prune):
    before = library()
    narrowed["mcpServers"]["one"]["description"] = "Ours"

    report = import_config(OPERATOR, team, read(narrowed), prune=prune)

    assert (library(), list(report.changed), report.library.skipped) == (before, ["one"], ["wiki"])
    assert "The library's wiki differs from the file, and stays" in report.warnings[0]


def test_with_library_an_import_changes_what_the_file_names_in_an_entry(team, narrowed):
    expected = library()
    expected["wiki"]["allowed_tools"] = ["*"]

    import_config(OPERATOR, team, read(narrowed), library=True)

    assert library() == expected


def test_an_input_that_the_file_does_not_name_keeps_its_value(team, narrowed):
    run(team, {"libraryEntry": "wiki", "inputs": {"TEAM": "new"}})

    assert stored(team)["inputs"] == {"KEY": "k", "TEAM": "new"}
