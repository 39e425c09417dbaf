"""Option types, and how the options that were given become a row's changes."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any, TypeVar

import click

from routerapp.control.moments import parse_moment
from routerapp.core.wire import Json

F = TypeVar("F", bound=Callable[..., Any])

TYPED_WORDS = "toolcrib.typed_words"


class Moment(click.ParamType[datetime]):
    name = "when"

    def __init__(self, ahead: bool = False) -> None:
        self._ahead = ahead

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> datetime:
        try:
            return parse_moment(value, ahead=self._ahead)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def stacked(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


def values_option(flag: str, name: str, help: str) -> Callable[[F], F]:
    return click.option(
        flag, name, metavar="NAME=VALUE", multiple=True, callback=_named_values, help=f"{help} Repeatable."
    )


def _named_values(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all(pair.find("=") > 0 for pair in pairs):
        raise click.BadParameter("Write NAME=VALUE.")
    return dict(pair.split("=", 1) for pair in pairs)


def unset_option(example: str) -> Callable[[F], F]:
    return click.option(
        "--unset", metavar="SETTING", multiple=True, help=f"Return a setting to its default, as in {example}."
    )


def changes_from(options: Json, unset: Iterable[str] = ()) -> Json:
    """The options that were given, and None for each one that is to be unset."""
    changes = {name: value for name, value in options.items() if value is not None}
    for setting in unset:
        name = _setting_named(setting, options)
        if changes.get(name) is not None:
            raise click.UsageError(f"{setting} is both set and unset.")
        changes[name] = None
    return changes


def split_unset(unset: Sequence[str], prefix: str) -> tuple[list[str], list[str]]:
    """The names that follow the prefix, and the other settings."""
    names = [setting.removeprefix(prefix) for setting in unset if setting.startswith(prefix)]
    return names, [setting for setting in unset if not setting.startswith(prefix)]


def require_some(changes: Json) -> Json:
    if not changes:
        raise click.UsageError("Give at least one option to change.")
    return changes


def flag_for(setting: str) -> str:
    """The running command's flag for a setting, spelled as it was typed. Without one, the setting's own name."""
    ctx = click.get_current_context()
    typed = {word.partition("=")[0] for word in ctx.meta.get(TYPED_WORDS, ())}
    for param in ctx.command.params:
        if isinstance(param, click.Option) and param.name == setting:
            flags = [*sorted(param.opts, key=len, reverse=True), *param.secondary_opts]
            return next((flag for flag in flags if flag in typed), flags[0])
    return setting


def _setting_named(setting: str, options: Json) -> str:
    """By the name that it has in JSON, or by its flag."""
    spelled = setting.lstrip("-").replace("_", "-")
    for param in click.get_current_context().command.params:
        if param.name in options and (f"--{spelled}" in param.opts or param.name == spelled.replace("-", "_")):
            return param.name
    known = ", ".join(name.replace("_", "-") for name in sorted(options))
    raise click.BadParameter(f"{setting!r} is not one of {known}.", param_hint="--unset")
