"""`export --all-tenants`, and `import` of what it writes."""

import json
import re

import pytest

from routerapp.control.importing import ConfigError, read_config
from routerapp.control.importing.installation import export_installation, import_installation, read_installation
from routerapp.control.servers.changes import save_server
from tenants.models import Server, Tenant
from tests.admin.teams import OPERATOR
from tests.harness.installation import Installation

URL = "http://127.0.0.1:9/mcp"
FILE = {
    "toolcrib": {"version": 2, "rules": {"no-writes": {"groups": ["interns"], "writes": True, "effect": "deny"}}},
    "library": {"wiki": {"url": URL, "headers": {"X-Token": "${input:TOKEN}"}}},
    "tenants": {
        "acme": {
            "mcpServers": {"crm": {"url": URL, "headers": {"X-Token": "${input:tenants.acme.crm.headers.X-Token}"}}},
            "toolcrib": {"name": "Acme", "oauth": True, "ssoGroups": {"eng": "member"}},
        },
        "beta": {
            "mcpServers": {"wiki": {"libraryEntry": "wiki", "inputs": {"TOKEN": "hunter3"}}},
            "toolcrib": {"rules": {"slow": {"effect": "limit", "rate": "5/minute"}}},
        },
    },
}
LIBRARY = {
    "wiki": {
        "url": URL,
        "headers": {"X-Token": "hunter3", "X-Space": "${input:SPACE}"},
        "inputs": {"SPACE": {"secret": False}},
    }
}
SECRET = ("--set", "tenants.acme.crm.headers.X-Token=hunter2")


def test_ci_creates_an_installation_and_finds_each_drift(installation, tmp_path):
    def run(*options, file=FILE, on=installation):
        return on.attempt("import", "-", *options, input=json.dumps(file))

    planned = run("--check", "--json", *SECRET)
    assert (planned.returncode, json.loads(planned.stdout)["added"]) == (1, ["acme", "beta"]), planned.stderr
    broken = FILE | {"tenants": FILE["tenants"] | {"gamma": {"toolcrib": {"ssoGroups": {"eng": "king"}}}}}
    assert "gamma: sso_groups" in run(*SECRET, file=broken).stderr
    assert [tenant["slug"] for tenant in installation.json("tenant", "list")] == ["default"]

    done = run(*SECRET)
    assert done.returncode == 0, done.stderr
    assert "No server uses" not in done.stderr
    assert run("--check").returncode == 0
    assert run("--check", "--prune").returncode == 1  # it leaves out the tenant default
    assert run("--prune").returncode == 0
    assert len(installation.json("tenant", "list")) == 3

    exported = installation.json("export", "--all-tenants")
    assert "hunter" not in json.dumps(exported)
    assert exported["tenants"]["acme"]["toolcrib"].items() >= FILE["tenants"]["acme"]["toolcrib"].items()
    with Installation(tmp_path / "other") as other:
        assert run(*SECRET, "--set", "tenants.beta.wiki.inputs.TOKEN=hunter3", file=exported, on=other).returncode == 0
        assert other.json("export", "--all-tenants") == exported
        assert other.json("-t", "acme", "get", "crm", "--reveal")["headers"] == {"X-Token": "hunter2"}

    installation.cli("-t", "acme", "key", "add", "ci", "--group", "interns")
    exported = installation.json("export", "--all-tenants")
    installation.cli("-t", "acme", "key", "set", "ci", "--group", "staff")
    installation.cli("tenant", "set", "acme", "--no-oauth")
    installation.cli("library", "set", "wiki", "--description", "Changed")
    installation.cli("rule", "add", "extra", "--effect", "approve", "--all-tenants")
    drift = run("--check", "--prune", file=exported)
    assert drift.returncode == 1
    for named in ("service key ci", "oauth", "library entry wiki", "rule extra"):
        assert named in drift.stdout
    assert run("--prune", file=exported).returncode == 0
    assert installation.json("export", "--all-tenants") == exported

    assert "teants is not read" in run(file=FILE | {"teants": {}}).stderr
    assert "cannot be imported into one" in run("-t", "acme").stderr


def test_a_secret_that_is_given_for_one_part_of_an_export_reaches_no_other(db):
    def add(slug, **settings):
        tenant = Tenant.objects.get_or_create(slug=slug)[0]
        save_server(OPERATOR, Server(tenant=tenant), {"host_access": False, **settings})

    import_installation(OPERATOR, read_installation({"library": LIBRARY, "tenants": {}}, {}, None))
    add("acme", name="crm", url=URL, headers={"X-Token": "hunter2"})
    asked = re.findall(r"\$\{input:([^}]*X-Token)\}", json.dumps(export_installation()))
    references = "".join(f"${{input:{name}}}" for name in asked)
    add("beta", name="typed", url=f"{URL}/{references}")
    save_server(
        OPERATOR,
        Server(tenant=Tenant.objects.get(slug="beta")),
        {"name": "linked", "library_entry": "wiki", "inputs": {"SPACE": references}},
    )
    add("library", name="wiki", url=URL, headers={"X-Token": "its own"})

    parsed = read_installation(export_installation(), dict.fromkeys(asked, "rotated"), None)
    report = import_installation(OPERATOR, parsed)

    assert (list(report.library.changed), list(report.tenants["acme"].changed)) == (["wiki"], ["crm"])
    assert (report.tenants["beta"].changed, report.tenants["library"].changed) == ({}, {})


def test_a_tenants_own_import_refuses_it():
    with pytest.raises(ConfigError, match="for all tenants"):
        read_config(json.dumps(FILE))
