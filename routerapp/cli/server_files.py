"""Finds and reads the config files that commands are given, and honours mcp-compress-router's variables."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from routerapp.core.limits import MAX_BODY_BYTES

if TYPE_CHECKING:
    from routerapp.control.importing import ParsedConfig

_ROUTER = "MCP_COMPRESS_ROUTER_"
_USUAL_NAMES = ("mcp.jsonc", "mcp.json", "mcpico.json")


def file_at(path: Path) -> Path:
    """A folder stands for the config file in it."""
    # No shell has seen the arguments in a client's settings.
    path = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111  (pathlib's raises for an unknown user)
    if not os.path.isdir(path):  # noqa: PTH112  (pathlib's raises for a folder that may not be entered)
        return path
    if found := _first_of(*(path / name for name in _USUAL_NAMES)):
        return found
    raise click.ClickException(f"The folder {path} has none of {', '.join(_USUAL_NAMES)}.")


def usual_file() -> Path | None:
    """What mcp-compress-router or MCPico would serve if started without arguments."""
    if os.environ.get(f"{_ROUTER}HOME"):
        return file_at(_router_home())
    return _first_of(Path("mcpico.json").absolute(), _router_home() / "mcp.jsonc", _router_home() / "mcp.json")


def env_files_of(file: Path) -> list[Path]:
    return [file.with_name(".env"), _router_home() / ".env"]


def adopt_router_settings(file: Path) -> None:
    """Before Django starts, which reads some of them."""
    from dotenv import dotenv_values

    for path in env_files_of(file):
        try:
            values = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
        except UnicodeError:
            raise click.ClickException(f"{path} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
        for name, value in values.items():
            if name.startswith(_ROUTER) and value and name != f"{_ROUTER}HOME":
                os.environ.setdefault(name, value)
    if os.environ.get(f"{_ROUTER}VERBOSE") == "true":
        os.environ.setdefault("TOOLCRIB_LOG_LEVEL", "debug")


def with_router_timeout(parsed: "ParsedConfig") -> "ParsedConfig":
    milliseconds = os.environ.get(f"{_ROUTER}DOWNSTREAM_TIMEOUT_MS", "").strip()
    if not milliseconds:
        return parsed
    if not milliseconds.isdecimal() or not int(milliseconds):
        raise click.ClickException(f"{_ROUTER}DOWNSTREAM_TIMEOUT_MS must be a whole number above zero.")
    timeout = {"connect_timeout": int(milliseconds) / 1000}
    return replace(parsed, servers=[replace(each, settings=timeout | each.settings) for each in parsed.servers])


@contextmanager
def reading(file: Path) -> Iterator[tuple[bytes, Path | None]]:
    """Gives the content and its path, and names the file in errors. `-` is standard input."""
    from routerapp.control.importing import ConfigError

    path = None if str(file) == "-" else file_at(file)
    try:
        with click.open_file(path or "-", "rb") as stream:
            content = stream.read(MAX_BODY_BYTES + 1)
        yield content, path
    except OSError as error:
        raise click.ClickException(f"Cannot read {path}: {error.strerror}.") from None
    except ConfigError as error:
        raise ConfigError(*(f"{file if path else 'stdin'}: {problem}" for problem in error.problems)) from None


def _router_home() -> Path:
    data = "~/Library/Application Support" if sys.platform == "darwin" else "~/.local/share"
    return Path(os.path.expanduser(os.environ.get(f"{_ROUTER}HOME") or f"{data}/mcp-compress-router"))  # noqa: PTH111


def _first_of(*paths: Path) -> Path | None:
    return next(filter(os.path.isfile, paths), None)
