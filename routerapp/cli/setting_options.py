"""The options that stand for a model's settings.

They are made from settings.json, which scripts/cli-reference writes from the models, since `--help` loads no Django.
"""

import json
import os
import re
from collections.abc import Callable, Collection
from functools import cache, partial
from pathlib import Path
from typing import Any

import click

from routerapp.cli.options import F, Moment, stacked
from routerapp.core.setting import Kind, Setting
from routerapp.core.wire import Json

TABLE = Path(__file__).with_name("settings.json")


def setting_options(model: str, *names: str, without: Collection[str] = ()) -> Callable[[F], F]:
    """For the named settings of "server", "tenant", "key" or "app", or for all. An option that is not given is None."""
    settings = [Setting(**row | {"kind": Kind(row["kind"])}) for row in _table()[model] if row["name"] not in without]
    return stacked(*(_option(each) for each in settings if not names or each.name in names))


def pairs(
    _: click.Context, __: click.Parameter, texts: tuple[str, ...], kind: Kind = Kind.PAIRS
) -> dict[str, str] | None:
    if not all("=" in pair for pair in texts):
        raise click.BadParameter("Write it as NAME=value.")
    return dict(map(kind.pair_in, texts)) or None


def absolute(path: str) -> str:
    # Links stay as they are: a virtual environment's python is one.
    return str(Path(os.path.expanduser(path)).absolute())  # noqa: PTH111  (pathlib's raises for an unknown user)


@cache
def _table() -> Json:
    return dict(json.loads(TABLE.read_bytes()))


def _option(setting: Setting) -> Callable[[Any], Any]:
    parsing = dict(_PARSING.get(setting.kind, {}))
    if setting.kind is Kind.CHOICE:
        parsing["type"] = click.Choice(setting.choices)
    if setting.metavar:
        parsing["metavar"] = setting.metavar
    sentences = [setting.help]
    if setting.kind.is_list and setting.null:
        sentences.append("'' gives an empty list.")
    if parsing.get("multiple"):
        sentences.append("Repeatable.")
    if setting.cli_note:
        sentences.append(setting.cli_note)
    elif setting.default:
        sentences.append(f" [default: {'on' if setting.default is True else setting.default}]")
    return click.option(*setting.flags, setting.name, help=" ".join(sentences).strip(), **parsing)


def _texts(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[str] | None:
    return [text for text in texts if text] if texts else None


def _globs(ctx: click.Context, param: click.Parameter, globs: tuple[str, ...]) -> list[str] | None:
    for glob in globs:
        # As one pattern, "a,b" would match nothing, and as a deny rule it would then hide nothing.
        if "," in re.sub(r"\\.|\[.*?\]|\{.*\}", "", glob):
            raise click.BadParameter(f"Repeat the option for each pattern, or write '{{{glob}}}'.")
    return _texts(ctx, param, globs)


def _folder(_: click.Context, __: click.Parameter, path: str | None) -> str | None:
    return absolute(path) if path and not path.startswith("${") else path


def _folders(ctx: click.Context, param: click.Parameter, paths: tuple[str, ...]) -> list[str] | None:
    return [folder for path in paths if (folder := _folder(ctx, param, path))] if paths else None


def _words(_: click.Context, __: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else text.replace(",", " ").split()


def _pem(_: click.Context, __: click.Parameter, path: str | None) -> str | None:
    if not path or path.startswith("${"):
        return path
    try:
        return Path(absolute(path)).read_text(encoding="utf-8", errors="replace")
    except OSError as error:
        # The path is left out, in case it is the key itself.
        raise click.BadParameter(f"Cannot read the file: {error.strerror}.") from None


def _groups(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[str]] | None:
    if not all("=" in text for text in texts):
        raise click.BadParameter("Write a group as NAME=TOOL,TOOL.")
    groups: dict[str, list[str]] = {}
    for name, tools in (text.split("=", 1) for text in texts):
        groups.setdefault(name.strip(), []).extend(tool.strip() for tool in tools.split(",") if tool.strip())
    return groups or None


_PARSING: dict[Kind, Json] = {
    Kind.SWITCH: {"default": None},
    Kind.INTEGER: {"type": int, "metavar": "N"},
    Kind.NUMBER: {"type": float},
    Kind.MOMENT: {"type": Moment(ahead=True), "metavar": "DATE"},
    Kind.URL: {"metavar": "URL"},
    Kind.FOLDER: {"metavar": "DIR", "callback": _folder},
    Kind.PEM: {"metavar": "FILE", "callback": _pem},
    Kind.PORT: {"type": click.IntRange(1, 65_535), "metavar": "PORT"},
    Kind.TEXTS: {"multiple": True, "callback": _texts},
    Kind.GLOBS: {"metavar": "GLOB", "multiple": True, "callback": _globs},
    Kind.FOLDERS: {"metavar": "DIR", "multiple": True, "callback": _folders},
    Kind.WORDS: {"metavar": "LIST", "callback": _words},
    Kind.PAIRS: {"metavar": "K=V", "multiple": True, "callback": pairs},
    Kind.ROLES: {"multiple": True, "callback": partial(pairs, kind=Kind.ROLES)},
    Kind.GROUPS: {"metavar": "NAME=TOOL,...", "multiple": True, "callback": _groups},
}
