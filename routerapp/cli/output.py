"""What a command prints: data on stdout, and everything else on stderr."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

import click

from routerapp.core.wire import Json, compact, storable

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: object) -> None:
    click.echo(storable(json.dumps(value, indent=2, ensure_ascii=False)))


def print_list(entries: Sequence[Json], columns: Sequence[str], as_json: bool, if_empty: str) -> None:
    if as_json:
        print_json(entries)
    elif entries:
        headings = [column.upper().removesuffix("_AT") for column in columns]
        print_table([headings, *([entry[column] for column in columns] for entry in entries)])
    else:
        note(if_empty)


def print_record(record: Mapping[str, object], as_json: bool) -> None:
    if as_json:
        print_json(record)
    else:
        # An empty allow-list exposes nothing, so it is the one empty value worth a line.
        shown = {
            name: value
            for name, value in record.items()
            if value not in (None, "", [], {}) or (name in ("allowed_tools", "servers") and value == [])
        }
        print_table([f"{name}:", value] for name, value in shown.items())


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Plain columns that are never cut or wrapped, so that grep and awk work on them."""
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())


def print_text(text: str, err: bool = False) -> None:
    """Someone else's text: as it is to a pipe, and with control characters escaped to a terminal."""
    if (sys.stderr if err else sys.stdout).isatty():
        text = "\n".join(printable(line.expandtabs()) for line in text.splitlines())
    click.echo(text.encode("utf-8", "backslashreplace"), nl=not text.endswith("\n"), err=err)


def cell(value: object) -> str:
    if value is None or value == "":
        return "-"
    return printable(value if isinstance(value, str) else compact(value))


def printable(text: str) -> str:
    """One line with no terminal control characters."""
    return text if text.isprintable() else "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        note(f"Warning: {warning}")


@contextmanager
def progress(message: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        note(message)
        yield
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(printable(message))):
        yield
