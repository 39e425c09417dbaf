"""Makes the CLI's table from the models, and docs/cli.md from `--help`. Run it with scripts/cli-reference."""

import json
import os
from pathlib import Path

import click
import django

from routerapp.cli.setting_options import TABLE

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"

_INTRODUCTION = """\
# Command line

<!-- Written by scripts/cli-reference. Change a command's help, then run it. -->

- Any command works on an empty [home folder](settings.md): it creates the database and the tenant `default`.
- Commands act on the database as an operator, and need no running gateway. One that is running sees a change within
  2 seconds.
- Commands that print data take `--json`. Its fields are those of the [REST API](api.md).
- An option that is left out of a `set` command stays as it is. `--unset` returns it to its default.
"""


def table():
    from tenants.models import App, Key, Server, Tenant
    from tenants.setting import settings_of

    def rows(model):
        used = ("name", "kind", "flags", "metavar", "choices", "default", "null", "help", "cli_note")
        settings = [vars(each) for each in settings_of(model).values() if each.flags]
        return ",\n".join(f"  {json.dumps({name: each[name] for name in used if each[name]})}" for each in settings)

    models = [f'"{model._meta.model_name}": [\n{rows(model)}\n]' for model in (Server, Tenant, Key, App)]
    return '{\n"_": "Written by scripts/cli-reference from the models.",\n' + ",\n".join(models) + "\n}\n"


def contexts(command=None, name="toolcrib", parent=None):
    """One for the command and one for each command under it, in the order of `--help`."""
    # Imported only now, since the commands read the table.
    from routerapp.cli.main import main

    command = command or main
    context = click.Context(command, parent, name, terminal_width=116, **command.context_settings)
    yield context
    for child_name, child in getattr(command, "commands", {}).items():
        yield from contexts(child, child_name, context)


def reference():
    sections = [
        f"{'###' if context.parent and context.parent.parent else '##'} {context.command_path}\n\n"
        f"```text\n{context.get_help()}\n```\n"
        for context in contexts()
    ]
    return "\n".join([_INTRODUCTION, *sections])


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    TABLE.write_text(table())
    PAGE.write_text(reference())
