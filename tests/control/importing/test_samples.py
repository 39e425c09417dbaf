"""Each client's file, through the database and the expansion of variables, against `expected.json`."""

import json

import pytest

from routerapp.control.actor import Actor
from routerapp.control.importing import export_config, import_config, read_config
from routerapp.control.importing.merging import stored_settings
from routerapp.control.importing.placeholders import label, texts_of
from routerapp.store.specs import spec_of
from routerapp.upstream.spec import Host
from routerapp.upstream.variables import expand
from tenants.models import Change, Tenant
from tests.control.importing.samples import EXPECTED, FOLDER, read_sample

every_sample = pytest.mark.parametrize("name", EXPECTED["files"])
OPERATOR = Actor.cli()


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    for name in ("TICKETS_BASE", "PYTHON_BIN", "WIKI_AUTH", "REPO_DIR"):
        monkeypatch.delenv(name, raising=False)
    for name, value in EXPECTED["variables"]["env"].items():
        monkeypatch.setenv(name, value)


def described(server, typed_name):
    spec = expand(spec_of(server), Host())
    return {
        "name": typed_name,
        "transport": spec.transport,
        "command": spec.command or None,
        "args": list(spec.args),
        "env": spec.env,
        "url": spec.url or None,
        "headers": spec.headers,
        "enabled": server.enabled,
    }


def extras(server):
    oauth = expand(spec_of(server), Host()).oauth
    found = {
        "description": server.description,
        "cwd": server.cwd,
        "deny": server.disabled_tools,
        "compression": server.compression_level,
        "startup_timeout_s": server.connect_timeout != 30 and server.connect_timeout,
        "call_timeout_s": server.call_timeout != 300 and server.call_timeout,
    }
    if oauth:
        names = ("grant", "client_id", "client_secret", "token_url")
        found["oauth"] = {name: getattr(oauth, name) for name in names if getattr(oauth, name)}
        found["oauth"]["scopes"] = oauth.scope.split()
    allowed = {} if server.allowed_tools is None else {"allow": server.allowed_tools}
    return {key: value for key, value in found.items() if value} | allowed


def everything(tenant):
    return [stored_settings(server) for server in tenant.servers.all()], export_config(tenant)["toolcrib"]


@every_sample
def test_a_sample_imports_as_expected(team, name):
    report = import_config(OPERATOR, team, read_sample(name))

    typed = {new: old for old, new in report.renamed.items()}
    servers = {typed.get(server.name, server.name): server for server in team.servers.all()}
    assert [described(server, name) for name, server in servers.items()] == EXPECTED["files"][name]["servers"]
    for typed_name, server in servers.items():
        expected = dict(EXPECTED["files"][name]["extras"].get(typed_name, {}))
        expected.pop("transport_guessed", None)
        if path := expected.pop("env_file_not_read", None):
            assert f"{typed_name}: The envFile {path} was not read" in "\n".join(report.warnings)
        if expected.get("startup_timeout_s") == server.connect_timeout == 30:
            del expected["startup_timeout_s"]
        assert extras(server) == {key: value for key, value in expected.items() if value is not False}


@every_sample
def test_importing_again_changes_nothing(team, name):
    import_config(OPERATOR, team, read_sample(name))
    revisions, changes = list(team.servers.values_list("revision")), Change.objects.count()

    report = import_config(OPERATOR, team, read_sample(name), prune=True)

    assert len(report.unchanged) == len(revisions)
    assert (list(team.servers.values_list("revision")), Change.objects.count()) == (revisions, changes)


@every_sample
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: f"\n\n{text.rstrip()}",
        lambda text: text.replace("\n", " \t\n"),
        lambda text: f"```json\n{text}\n```\n",
    ],
    ids=["crlf", "bom", "blank lines", "trailing space", "code fence"],
)
def test_the_way_a_file_was_saved_does_not_matter(name, resave):
    text = (FOLDER / name).read_text(encoding="utf-8-sig")

    assert read_config(resave(text).encode()) == read_config(text)


@every_sample
def test_an_export_holds_no_secret_and_changes_nothing_in_its_own_tenant(team, name):
    import_config(OPERATOR, team, read_sample(name))
    before, exported = everything(team), json.dumps(export_config(team))

    report = import_config(OPERATOR, team, read_config(exported), prune=True)

    assert "dummy" not in exported.replace("dummy-client", "")
    assert "dummy-client-secret" not in exported
    assert (everything(team), report.changed, report.warnings) == (before, {}, [])


@every_sample
def test_an_export_and_its_secrets_rebuild_the_tenant_elsewhere(team, name):
    import_config(OPERATOR, team, read_sample(name))
    secrets = {
        f"{server.name}.{label(place)}": text
        for server in team.servers.all()
        for place, text in texts_of(stored_settings(server)).items()
    }
    other = Tenant.objects.create(slug="other")

    import_config(OPERATOR, other, read_config(json.dumps(export_config(team)), secrets))

    assert export_config(other) == export_config(team)
    assert [described(s, s.name)["env"] for s in other.servers.all()] == [
        described(s, s.name)["env"] for s in team.servers.all()
    ]


def test_references_are_stored_as_references(team):
    import_config(OPERATOR, team, read_sample("claude-code.mcp.json"))

    tickets = stored_settings(team.servers.get(name="tickets"))
    assert tickets["url"] == "${TICKETS_BASE:-https://tickets.example.com}/mcp"
    assert tickets["headers"] == {"Authorization": "Bearer ${TICKETS_TOKEN}"}


def test_an_mcpico_file_brings_its_view_groups_and_listen_block(team):
    parsed = read_sample("mcpico.json")

    import_config(OPERATOR, team, parsed)

    assert (team.view, team.groups) == ("groups", {"lookup": ["find_contact", "list_invoices"]})
    assert (parsed.listen.host, parsed.listen.port, parsed.listen.token) == ("127.0.0.1", 8112, None)
