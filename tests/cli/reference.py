"""Makes the CLI's table from the models, and docs/cli.md from `--help`. Run it with scripts/cli-reference."""

import json
import os
import re
from collections import defaultdict
from pathlib import Path

import click
import django

from routerapp.cli.setting_options import TABLE

PAGE = Path(__file__).parents[2] / "docs" / "cli.md"
JSON = ("--json", "Print JSON.")
# With fewer options in common, a reader is better served by seeing them again.
FEWEST_SHARED = 3

_INTRODUCTION = """\
# Command line

<!-- Written by scripts/cli-reference. Change a command's help, then run it. -->

- Any command works on an empty [home folder](settings.md): it creates the database and the tenant `default`.
- Commands act on the database as an operator, and need no running gateway. One that is running sees a change within
  2 seconds.
- `--json` prints the fields of the [REST API](api.md), and `-h` prints a command's help with all its options.
- An option that is left out of a `set` command stays as it is. `--unset` returns it to its default.
- An option that ends in `...` may be repeated.
"""


def table():
    from tenants.models import App, Key, Rule, Server, Tenant
    from tenants.setting import settings_of

    def rows(model):
        used = ("name", "kind", "flags", "metavar", "choices", "default", "null", "help", "cli_note")
        settings = [vars(each) for each in settings_of(model).values() if each.flags]
        return ",\n".join(f"  {json.dumps({name: each[name] for name in used if each[name]})}" for each in settings)

    models = [f'"{model._meta.model_name}": [\n{rows(model)}\n]' for model in (Server, Tenant, Key, App, Rule)]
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


def options_of(context):
    """Each option's flags and help, without --help."""
    records = (each.get_help_record(context) for each in context.command.params if isinstance(each, click.Option))
    return [shortened(*record) for record in records if record]


def shortened(flags, text):
    flags = re.sub(r"^--(\S+) / --no-\1$", r"--[no-]\1", flags)
    if "Repeatable." in text:
        return f"{flags}...", text.replace("Repeatable.", "").strip()
    return flags, text


def as_in_another(options, earlier):
    """A sentence that stands for the options which an earlier command lists, and the options that remain."""
    name, theirs = max(earlier.items(), key=lambda each: len(set(options) & set(each[1])), default=("", []))
    if len(set(options) & set(theirs)) < FEWEST_SHARED:
        return "", options
    lacking = ", ".join(
        flags.split()[0].rstrip(",").replace("[no-]", "") for flags, _ in theirs if flags not in dict(options)
    )
    sentence = f"It takes the options of `{name}`" + (f", except for {lacking}." if lacking else ".")
    return sentence, [option for option in options if option not in theirs]


def entry(context, earlier, explained):
    """The command's help, with each shared option said once. Adds its options to `earlier` and `explained`."""
    options = options_of(context)
    usage = [piece for piece in context.command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    if JSON in options:
        options.remove(JSON)
        usage.append("[--json]")
    sentence, own = as_in_another(options, earlier)
    earlier[context.command_path] = options
    usage += [flags if "[required]" in text else f"[{flags}]" for flags, text in own if (flags, text) in explained]
    own = [option for option in own if option not in explained]
    explained.update(own)

    formatter = context.make_formatter()
    context.command.format_help_text(context, formatter)
    with formatter.indentation():
        if sentence:
            formatter.write_paragraph()
            formatter.write_text(sentence)
        if own:
            formatter.write_paragraph()
            formatter.write_dl(own)
    # The guides have the examples.
    text = re.sub(r"\n(  toolcrib .*\n)+", "", formatter.getvalue())
    return " ".join([context.command_path, *usage]) + "\n" + text.lstrip("\n")


def reference():
    earlier, explained, entries = {}, defaultdict(set), defaultdict(list)
    for context in contexts():
        heading = " ".join(context.command_path.split()[:2])
        # A group's own help only sums up its commands.
        if not (context.parent and isinstance(context.command, click.Group)):
            entries[heading].append(entry(context, earlier, explained[heading]))
    sections = [f"## {heading}\n\n```text\n" + "\n".join(texts) + "```\n" for heading, texts in entries.items()]
    return "\n".join([_INTRODUCTION, *sections])


if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
    django.setup()
    TABLE.write_text(table())
    PAGE.write_text(reference())
