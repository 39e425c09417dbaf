import re

import pytest

from routerapp import __version__
from tests.cli.reference import PAGE, TABLE, contexts, reference, table


def test_the_table_of_settings_is_up_to_date():
    assert TABLE.read_text() == table(), "Run scripts/cli-reference."


def test_the_reference_is_up_to_date():
    assert PAGE.read_text() == reference(), "Run scripts/cli-reference."


@pytest.mark.parametrize("arguments", ["--help", "--version", "add --help", "key add --help", "manage --help"])
def test_help_imports_no_django_and_creates_no_home(never_run, arguments):
    done = never_run.run(*arguments.split(), forked=False, env=never_run.env | {"PYTHONPROFILEIMPORTTIME": "1"})

    imported = set(re.findall(r"\| +(\w+)\S*$", done.stderr, re.MULTILINE))
    assert done.returncode == 0
    assert done.stdout.startswith(("Usage: ", f"toolcrib {__version__}\n"))
    assert "click" in imported
    assert "django" not in imported
    assert not never_run.home.exists()


def test_every_command_that_lists_or_shows_takes_json():
    showing = [context for context in contexts() if context.command.help.startswith(("List", "Show"))]

    assert showing
    assert [context.command_path for context in showing if "--json" not in context.get_help()] == []
