"""A new command is sandboxed, with the files and folders that it names."""

import json
import random
from pathlib import Path

import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from routerapp.control.actor import Actor
from routerapp.control.importing import export_config, import_config, read_config
from routerapp.control.library import save_entry
from routerapp.control.mirroring import mirror_file
from routerapp.control.servers.changes import save_server
from routerapp.control.servers.named_paths import NamedPaths
from routerapp.control.tenant_config import apply_config, config_of
from routerapp.store.specs import spec_of
from routerapp.upstream.spec import ServerSpec
from tenants.models import LibraryEntry, Server, Tenant
from tests.admin.teams import OPERATOR, add_member

FILES = (
    *("notes/a.txt", "a,b c/x", "data/app.db", "app/package.json", "app/src/main.js", "key.pem"),
    *("me/loose.py", "me/.config/x", "me/Documents/plans/x", "me/Downloads/loose.py"),
)


@pytest.fixture
def root(tmp_path, monkeypatch):
    for name in FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    monkeypatch.setenv("HOME", str(tmp_path / "me"))
    monkeypatch.setenv("NOTES", str(tmp_path / "notes"))
    return tmp_path


@pytest.fixture
def acme(db):
    return Tenant.objects.create(slug="acme")


def add(tenant, name="one", **settings):
    server = Server(tenant=tenant)
    made = {} if "library_entry" in settings else {"command": "serve", "host_access": True}
    save_server(OPERATOR, server, {"name": name, **made, **settings})
    return server


def paths(server, root):
    return json.loads(json.dumps([server.read_paths, server.write_paths]).replace(str(root), "@"))


@pytest.mark.parametrize(
    ("settings", "read", "write"),
    [
        ({"args": ["-y", "@/notes", "--port=80", "/api/v1", "https://x.invalid/tmp"]}, [], ["@/notes"]),
        ({"args": ["--dirs=@/notes,@/data"]}, [], ["@/notes", "@/data"]),
        ({"args": ["@/a,b c"]}, [], ["@/a,b c"]),
        ({"args": ["${NOTES}"]}, [], ["${NOTES}"]),
        ({"args": ["-c", "exec serve '@/notes'"]}, [], ["@/notes"]),
        ({"args": ["--db", "@/data/app.db"]}, [], ["@/data"]),
        ({"env": {"URL": "sqlite:///@/data/new.db", "PATH": "@/notes"}}, [], ["@/data"]),
        ({"env": {"CERT": "@/key.pem", "PYTHONPATH": "@/notes:@/data"}}, ["@/key.pem", "@/notes", "@/data"], []),
        ({"args": ["@/app/src/main.js", "@/notes"]}, ["@/app"], ["@/notes"]),
        ({"args": ["src/main.js"], "cwd": "@/app"}, ["@/app"], []),
        ({"args": ["@/me/loose.py"]}, ["@/me/loose.py"], []),
        ({"args": ["loose.py"], "cwd": "@/me"}, ["@/me/loose.py"], []),
        ({"args": ["plans"], "cwd": "@/me/Documents"}, [], ["@/me/Documents/plans"]),
        ({"args": ["."], "cwd": "@/me/Documents"}, [], ["@/me/Documents"]),
        ({"args": ["bin"], "cwd": "/"}, [], []),
        ({"args": ["@/me/Downloads/loose.py"]}, ["@/me/Downloads/loose.py"], []),
        ({"args": ["@/me/.config/new.json", "/srv/new.db", "/home/new.db"]}, [], []),
        ({"args": ["start"], "cwd": "@/notes"}, [], ["@/notes"]),
        ({"args": ["/"]}, ["/"], []),
        ({"args": ["@/me", "@/me/new.db"]}, ["@/me"], []),
        ({"args": ["/usr/bin/env", "/run/docker.sock", "/proc/1", "/server-home/x.db"]}, [], []),
        ({"args": ["@/notes/a.txt"], "read_paths": ["@/notes"]}, ["@/notes"], []),
        ({"args": ["@/notes"], "sandbox": False}, [], []),
    ],
)
def test_what_a_new_command_names_is_granted(acme, root, settings, read, write):
    server = add(acme, **json.loads(json.dumps(settings).replace("@", str(root))))
    assert server.sandbox == settings.get("sandbox", True)
    assert paths(server, root) == [read, write]


def test_the_gateways_home_is_never_granted_and_a_tilde_means_the_users(acme, root, settings):
    (root / "me/docs").mkdir()
    server = add(acme, args=[f"{settings.TOOLCRIB_HOME}/encryption.keys", "~/docs"])
    assert (server.args[1], paths(server, root)) == (f"{root}/me/docs", [[], ["@/me/docs"]])


def test_no_text_breaks_the_search_or_gains_a_path_outside_what_it_names(root):
    rng, parts = random.Random(7), [f"{root}/notes", "x", ".db", "=", ",", " ", "${", "}", "~no", "\n", "y" * 300, "'"]
    for _ in range(300):
        text = "".join(rng.choices(parts, k=rng.randint(1, 5)))
        grants = NamedPaths("serve", [text], {"A": text}, "").grants
        assert all(grant.path.is_relative_to(root) for grant in grants), text


@pytest.mark.parametrize("setting", ["command", "cwd", "tenant_folder"])
def test_a_path_with_a_nul_is_refused(acme, setting):
    with pytest.raises(ValidationError, match="NUL"):
        add(acme, args=["/srv"], **{setting: "/a\0"})


def test_an_edit_grants_a_new_path_and_one_that_was_taken_away_stays_away(acme, root):
    server = add(acme, args=[f"{root}/notes"])
    save_server(OPERATOR, server, {"args": [f"{root}/data"]})
    assert paths(server, root) == [[], ["@/data"]]
    save_server(OPERATOR, server, {"write_paths": []})
    save_server(OPERATOR, server, {"args": ["-v", f"{root}/data"]})
    assert paths(server, root) == [[], []]

    exported = read_config(json.dumps(export_config(acme)))
    assert import_config(OPERATOR, acme, exported, prune=True).unchanged == ["one"]
    admin = Actor.of(add_member(acme, "ada", "admin"), "api")
    shown = {name: value for name, value in config_of(acme)["servers"][0].items() if not name.endswith("_paths")}
    assert apply_config(admin, acme, {"servers": [shown]}, prune=True).unchanged == ["one"]


def test_a_path_goes_with_the_argument_that_named_it_and_the_operators_own_stay(acme, root):
    server = add(acme, args=[f"{root}/app", f"{root}/app/src", f"{root}/data"], read_paths=[f"{root}/notes"])
    save_server(OPERATOR, server, {"args": [f"{root}/app/src", f"{root}/data"]})
    assert paths(server, root) == [["@/notes"], ["@/data", "@/app/src"]]
    save_server(OPERATOR, server, {"args": [], "write_paths": [f"{root}/data"]})
    assert paths(server, root) == [["@/notes"], ["@/data"]]


def test_a_path_that_the_locale_cannot_encode_is_refused_and_a_stored_one_breaks_nothing(installation, tmp_path):
    file, ascii_only = tmp_path / "mcp.json", {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    file.write_text(json.dumps({"mcpServers": {"one": {"command": "cat", "args": ["/srv/café"], "sandbox": False}}}))
    refused = installation.run("import", file, forked=False, env=installation.env | ascii_only)
    assert (refused.returncode, "PYTHONUTF8=1" in refused.stderr, "Traceback" in refused.stderr) == (1, True, False)
    installation.cli("import", file)
    assert "Traceback" not in installation.run("doctor", forked=False, env=installation.env | ascii_only).stderr


def test_turning_the_sandbox_on_grants_the_paths_and_a_url_that_becomes_a_command_is_sandboxed(acme, root):
    stored = add(acme, args=[f"{root}/notes"], sandbox=False)
    save_server(OPERATOR, stored, {"sandbox": True})
    remote = add(acme, "two", command="", url="http://127.0.0.1:1/mcp", sandbox=False)
    save_server(OPERATOR, remote, {"transport": "stdio", "command": "serve", "url": ""})
    assert (paths(stored, root), remote.sandbox) == ([[], ["@/notes"]], True)


@pytest.mark.parametrize("words", [["docker", "run", "image"], ["/bin/sh", "-c", "exec podman run image"]])
def test_a_command_that_cannot_work_in_a_sandbox_is_refused(acme, words):
    settings = {"command": words[0], "args": words[1:]}
    with pytest.raises(ValidationError, match=r"cannot work in a sandbox.*--no-sandbox"):
        add(acme, **settings)
    with pytest.raises(ValidationError, match="cannot work in a sandbox"):
        save_entry(OPERATOR, LibraryEntry(), {"name": "entry", **settings})
    assert not add(acme, sandbox=False, **settings).sandbox


def test_each_kind_of_file_keeps_its_meaning(acme, root):
    entry = {"command": "serve", "args": [f"{root}/notes"]}
    file = {"mcpServers": {"one": entry}}

    def read(**more):
        return read_config(json.dumps(file | more))

    def state(tenant):
        server = tenant.servers.get(name="one")
        return server.sandbox, server.isolation, server.has_host_network, paths(server, root)

    assert f"It may change {root}/notes." in import_config(OPERATOR, acme, read()).warnings[0]
    assert import_config(OPERATOR, acme, read(), prune=True).unchanged == ["one"]
    assert state(acme) == (True, "auto", False, [[], ["@/notes"]])

    earlier, old = Tenant.objects.create(slug="earlier"), {"toolcrib": {"version": 1}}
    import_config(OPERATOR, earlier, read(**old))
    assert import_config(OPERATOR, earlier, read(), prune=True).unchanged == ["one"]
    assert state(earlier) == state(mirror_file(OPERATOR, Path("a"), read())[0]) == (False, "tenant", False, [[], []])

    entry["sandbox"] = True
    import_config(OPERATOR, earlier, read(**old), prune=True)
    assert state(earlier) == state(mirror_file(OPERATOR, Path("a"), read())[0]) == (True, "tenant", True, [[], []])


@pytest.mark.parametrize(
    ("transport", "era", "person", "principal_id"),
    [
        ("stdio", "stateless", "user:1", "user:1"),
        ("http", "handshake", "user:1", "user:1"),
        ("http", None, "user:1", "user:1"),
        ("http", "stateless", "user:1", ""),
        ("stdio", "handshake", "", ""),
    ],
)
def test_with_auto_people_share_only_a_connection_that_keeps_nothing(transport, era, person, principal_id):
    spec = ServerSpec(1, "acme", "one", "r", transport, isolation="auto", detected_era=era)
    assert spec.principal_id_for("7", person) == principal_id


def test_a_tenants_admin_may_only_narrow_a_library_servers_isolation(acme):
    entry, admin = LibraryEntry(), Actor.of(add_member(acme, "ada", "admin"), "api")
    save_entry(OPERATOR, entry, {"name": "memory", "command": "serve"})
    chosen, following = (add(acme, name, library_entry="memory") for name in ("chosen", "following"))
    with pytest.raises(PermissionDenied, match="no wider isolation"):
        save_server(admin, chosen, {"isolation": "tenant"})
    save_server(admin, chosen, {"isolation": "person"})
    assert len(import_config(OPERATOR, acme, read_config(json.dumps(export_config(acme))), prune=True).unchanged) == 2

    for isolation, expected in (("tenant", ["person", "tenant"]), ("key", ["key", "key"])):
        save_entry(OPERATOR, entry, {"isolation": isolation})
        assert [spec_of(server).isolation for server in Server.objects.filter(pk__lte=following.pk)] == expected


def test_an_input_cannot_lead_to_another_tenants_part_of_a_path_that_all_are_given(acme, root):
    settings = {"command": "serve", "args": [f"{root}/notes/${{input:TEAM}}"], "read_paths": [f"{root}/notes"]}
    save_entry(OPERATOR, LibraryEntry(), {"name": "files", **settings})
    add(acme, library_entry="files", inputs={"TEAM": "red"})
    rival = Tenant.objects.create(slug="rival")
    for value in ("red", "red/plans", "./red/", ".", "..", "blue/../red"):
        with pytest.raises(ValidationError, match=r"another tenant|'\.\.'"):
            add(rival, library_entry="files", inputs={"TEAM": value})
    assert add(rival, library_entry="files", inputs={"TEAM": "blue"}).pk
