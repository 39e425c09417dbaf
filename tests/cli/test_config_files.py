import json

FILE = json.dumps({"mcpServers": {"notes": {"command": "notes-server", "env": {"TOKEN": "hunter2"}}}})


def test_import_reports_on_stdout_and_a_dry_run_changes_nothing(tenant, attempt, tmp_path):
    file = tmp_path / "mcp.json"
    file.write_text(FILE)
    tenant.add_sample("old")

    dry = attempt("import", file, "--prune", "--dry-run")
    assert dry.stdout.split() == ["added", "notes", "removed", "old"]
    assert [server["name"] for server in tenant.json("list")] == ["old"]

    assert attempt("import", file, "--prune").stdout == dry.stdout
    assert [server["name"] for server in tenant.json("list")] == ["notes"]
    assert tenant.json("import", file)["unchanged"] == ["notes"]


def test_an_export_has_no_secret_and_imports_into_another_tenant_with_set(tenant, gateway):
    tenant.cli("import", "-", input=FILE)
    exported = tenant.cli("export")
    placeholder = json.loads(exported)["mcpServers"]["notes"]["env"]["TOKEN"]
    other = gateway.new_tenant()

    other.cli("import", "-", "--set", f"{placeholder.removeprefix('${input:')[:-1]}=hunter2", input=exported)

    assert "hunter2" not in exported
    assert other.json("get", "notes", "--reveal") == tenant.json("get", "notes", "--reveal")


def test_a_file_that_cannot_be_read_is_named_and_changes_nothing(refused):
    assert "missing.json: No such file" in refused(1, "import", "missing.json")
    assert "line 2" in refused(1, "import", "-", input='{"mcpServers":\n]')
    assert "NAME=VALUE" in refused(2, "import", "-", "--set", "TOKEN", input=FILE)


def test_check_shows_drift_without_secrets_and_changes_nothing(tenant, attempt, refused):
    tenant.cli("import", "-", input=FILE)
    clean = attempt("import", "-", "--check", "--prune", input=tenant.cli("export"))
    assert (clean.returncode, clean.stdout) == (0, "")
    tenant.cli("set", "notes", "-e", "TOKEN=hunter3", "--", "notes-server", "--token", "hunter4")
    tenant.add_sample("extra")
    history = tenant.json("history")

    drift = attempt("import", "-", "--check", "--prune", input=FILE)
    as_json = attempt("import", "-", "--check", "--json", input=FILE)

    assert (drift.returncode, as_json.returncode) == (1, 1)
    assert [" ".join(line.split()) for line in drift.stdout.splitlines()] == [
        'change server notes args: ["--token","********"] -> []',
        "change server notes env.TOKEN: ******** -> ********",
        "remove server extra",
    ]
    assert list(json.loads(as_json.stdout)["changed"]["notes"]) == ["env.TOKEN"]
    assert "The stored args stay" in as_json.stderr
    assert "hunter" not in as_json.stdout + as_json.stderr
    assert tenant.json("history") == history
    assert "line 2" in refused(2, "import", "-", "--check", input='{"mcpServers":\n]')
