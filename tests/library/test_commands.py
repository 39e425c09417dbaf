"""The library in the CLI, and in `export` and `import`."""

import json

import pytest

from routerapp.core.masking import MASK
from tests.harness.installation import Installation
from tests.sandbox.shell import need_bubblewrap

LICENCE, TOKEN = "operators-licence-7c1", "tenants-token-9d4"
FILES = [
    *("--input", "LABEL=Any word.", "--default", "LABEL=main", "--secret-input", "TOKEN=The team's."),
    *("-e", f"LICENCE={LICENCE}", "-e", "AUTH=Bearer ${input:TOKEN}", "--no-network", "--disabled-tools", "erase"),
    *("--", "true", "--label=${input:LABEL}"),
]


@pytest.fixture
def shop(installation):
    need_bubblewrap()
    installation.cli("library", "add", "files", *FILES)
    installation.cli("add", "docs", "--from", "files", "--set", f"TOKEN={TOKEN}", "--set", "LABEL=${HOME}")
    return installation


@pytest.fixture
def other(tmp_path):
    with Installation(tmp_path / "other") as fresh:
        yield fresh


def running(installation, name="docs"):
    shown = installation.json("get", name, "--reveal")
    return shown["args"], shown["env"], shown["sandbox"], shown["network"]


def test_an_entry_is_published_used_changed_and_removed(shop):
    env = {"LICENCE": LICENCE, "AUTH": f"Bearer {TOKEN}"}
    assert running(shop) == (["--label=${HOME}"], env, True, False)
    entry = shop.json("library", "get", "files")
    assert entry["inputs"] == {
        "LABEL": {"help": "Any word.", "secret": False, "default": "main"},
        "TOKEN": {"help": "The team's.", "secret": True, "default": None},
    }
    assert (entry["env"]["LICENCE"], entry["servers"]) == (MASK, ["default/docs"])
    assert shop.cli("library", "list").split()[-6:] == [
        "files",
        "stdio",
        "LABEL,TOKEN",
        "1",
        "true",
        "'--label=${input:LABEL}'",
    ]

    shop.cli("set", "docs", "--unset", "input.LABEL")
    dry = shop.attempt("library", "set", "files", "--network", "--dry-run")
    assert "reaches default/docs" in dry.stderr
    assert running(shop) == (["--label=main"], env, True, False)
    shop.cli("library", "set", "files", "--network", "--default", "LABEL=other", "--unset", "env.LICENCE")
    assert running(shop) == (["--label=other"], {"AUTH": env["AUTH"]}, True, True)

    assert "default/docs" in shop.attempt("library", "remove", "files").stderr
    shop.cli("remove", "docs")
    shop.cli("library", "remove", "files")
    assert shop.json("library", "list") == []


def test_mistakes_are_named(shop):
    for words, said in [
        (["add", "more"], "or --from ENTRY"),
        (["add", "more", "--from", "files", "--", "true"], "or --from ENTRY"),
        (["add", "more", "--from", "file"], "no entry 'file'"),
        (["add", "more", "--from", "files"], "TOKEN: Give a value."),
        (["add", "more", "--set", "A=b", "--", "true"], "Only a server that is made from the library"),
        (["set", "docs", "--no-sandbox"], "Change the entry instead"),
        (["library", "add", "files", "--", "true"], "already exists"),
        (["library", "add", "open", "--no-sandbox", "--", "true", "${input:A}"], "only if the entry is sandboxed"),
        (["library", "set", "files", "--input", "OTHER"], "Nothing in the entry uses"),
    ]:
        done = shop.attempt(*words)
        assert done.returncode
        assert said in done.stderr.replace('"', "'"), words


def test_an_export_carries_the_library_to_another_installation(shop, other):
    exported = shop.cli("export")
    assert LICENCE not in exported
    assert TOKEN not in exported
    assert shop.attempt("import", "-", "--check", "--prune", input=exported).returncode == 0

    assert "inputs.TOKEN needs a value" in other.attempt("import", "-", input=exported).stderr
    assert other.json("library", "list") == []
    values = ["--set", f"docs.inputs.TOKEN={TOKEN}", "--set", f"library.files.env.LICENCE={LICENCE}"]
    drift = other.attempt("import", "-", "--check", *values, input=exported)
    assert (drift.returncode, drift.stdout.split()) == (
        1,
        ["add", "library", "entry", "files", "add", "server", "docs"],
    )
    other.cli("import", "-", *values, input=exported)
    assert running(other) == running(shop)
    assert other.cli("export") == exported


def test_check_shows_the_librarys_drift_and_prune_ends_it(shop):
    exported = shop.cli("export")
    shop.cli("library", "set", "files", "--network")
    shop.cli("library", "add", "extra", "--", "true")
    shop.cli("add", "extra", "--from", "extra")

    drift = shop.attempt("import", "-", "--check", "--prune", "--library", input=exported)
    assert [" ".join(line.split()) for line in drift.stdout.splitlines()][:2] == [
        "change library entry files network: true -> false",
        "remove library entry extra",
    ]
    only_library = json.dumps({"library": json.loads(exported)["library"]})
    assert "default/extra" in shop.attempt("import", "-", "--prune", "--library", input=only_library).stderr
    assert "add --library" in shop.attempt("import", "-", input=exported).stderr
    shop.cli("import", "-", "--prune", "--library", input=exported)
    assert shop.cli("export") == exported
    assert running(shop)[1] == {"LICENCE": LICENCE, "AUTH": f"Bearer {TOKEN}"}


def test_the_starter_file_imports_cleanly_and_touches_no_server(shop):
    (shop.home / ".env").write_text("SHARED_FILES=/usr/share")
    done = shop.attempt("import", "-", input=shop.cli("library", "starter"))
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    commands = [each for each in shop.json("library", "list") if each["command"] in ("npx", "uvx")]
    assert len(commands) == 5
    assert all(each["sandbox"] and any("@2" in argument for argument in each["args"]) for each in commands)
    assert [server["name"] for server in shop.json("list")] == ["docs"]


def test_a_file_that_is_served_in_place_leaves_the_library_alone(shop):
    file = shop.folder / "mcp.json"
    file.write_text(json.dumps({"mcpServers": {}, "library": {"other": {"command": "true"}}}))
    assert "The library was left out" in shop.run("-c", file, "list", check=True).stderr
    assert [each["name"] for each in shop.json("library", "list")] == ["files"]
