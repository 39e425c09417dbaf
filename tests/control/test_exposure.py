"""The warning for a local server that is pointed at the gateway's home folder."""

import json

import pytest

from routerapp.control.servers.exposure import home_warning
from tenants.models import Server


@pytest.fixture
def warning(settings, tmp_path, monkeypatch):
    """For a person whose folder holds the gateway's home, a link to it, and some notes."""
    settings.TOOLCRIB_HOME = tmp_path / "data/toolcrib"
    settings.TOOLCRIB_HOME.mkdir(parents=True)
    (tmp_path / "notes").mkdir()
    (tmp_path / "link").symlink_to(settings.TOOLCRIB_HOME)
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda **given: home_warning(
        Server(name="files", transport="stdio", command="serve", sandbox=False, **given)
    )


@pytest.mark.parametrize(
    "argument",
    [
        *("~", "/", "${HOME}", "${NO_SUCH_FOLDER:-/}", "~/data/toolcrib", "~/data/toolcrib/secret.key", "~/link"),
        *("--dir=~/data", "~/notes/..", "~/notes,~/data", "${HOME}:/data:ro", "sqlite:///${HOME}/link/a.sqlite3"),
    ],
)
def test_an_argument_that_reaches_the_home_is_named(warning, argument):
    assert f"through its argument {argument}." in warning(args=["-y", "${NO_SUCH_VARIABLE}", argument])


def test_so_are_a_working_folder_a_root_a_relative_path_and_a_shell_line(warning):
    assert "its working folder ~." in warning(cwd="~")
    assert "its root ${HOME}." in warning(roots=["${HOME}/notes", "${HOME}"])
    assert "its argument ../data." in warning(cwd="~/notes", args=["../data"])
    assert "its argument serve" in warning(args=["-c", 'serve "$HOME" --quiet'])


def test_other_arguments_pass(warning):
    harmless = [
        "~/notes",
        ".",
        "",
        "~/data/toolcrib-other",
        "https://example.com/",
        "a / b",
        "~nobody-here",
        "x" * 5000,
    ]

    assert warning(cwd="~/notes", args=harmless) is None


def test_a_secret_argument_is_not_repeated(warning):
    assert "hunter2" not in warning(args=["--token", "hunter2:/"])


def test_add_set_import_and_doctor_warn(tenant):
    def said(*arguments, input=None):
        done = tenant.installation.attempt("-t", tenant.slug, *arguments, input=input)
        return "reaches the gateway's home folder" in done.stdout + done.stderr

    assert said("add", "files", "--", "true", "/")
    assert said("doctor")
    assert not said("set", "files", "--", "true", "/usr/share")
    assert not said("doctor")
    assert said("set", "files", "--root", "/")
    assert said("import", "-", input=json.dumps({"mcpServers": {"all": {"command": "true", "args": ["/"]}}}))
