"""How an entry's server is reached: a command or a URL."""

import re
import shlex
from pathlib import PureWindowsPath

from routerapp.catalog.wire import Json
from routerapp.control.importing.credentials import read_credentials
from routerapp.control.importing.fields import Fields, spelling
from routerapp.control.importing.parsed import ConfigError, Dialect, UnsupportedError

_URL_KEYS = ("httpUrl", "url", "serverUrl")
_TRANSPORTS = {"stdio": "stdio", "local": "stdio", "http": "http", "streamablehttp": "http", "sse": "sse"}
_CLIENT_ONLY_TYPES = ("ws", "websocket", "wside", "sseide", "sdk", "claudeaiproxy")


def read_connection(entry: Fields, dialect: Dialect, notes: list[str]) -> Json:
    place = entry.child("transport") if isinstance(entry.peek("transport"), dict) else entry
    if dialect is Dialect.ZED:
        entry.skip("source")
        if not entry.has("command", "url"):
            raise UnsupportedError("a Zed extension provides it, so the file has no command for it")
    transport = _transport(place, dialect)
    if transport == "stdio":
        return {"transport": transport, **_command(place, dialect, notes)}
    url = place.word(*_URL_KEYS)
    if not url:
        raise ConfigError("It needs a command or a url." if transport is None else "It needs a url.")
    if url.startswith(("unix:", "pipe:", "ws:", "wss:")):
        raise UnsupportedError("only http:// and https:// URLs can be served")
    guessed = "sse" if re.split("[?#]", url)[0].rstrip("/}").endswith("/sse") else "http"
    return {"transport": transport or guessed, "url": url, **read_credentials(entry, notes)}


def _transport(place: Fields, dialect: Dialect) -> str | None:
    typed = place.word("type", "transportType", "transport")
    place.skip("transportType")
    kind = spelling(typed or "")
    if kind in _CLIENT_ONLY_TYPES or place.has("tcp"):
        raise UnsupportedError("only stdio, Streamable HTTP and SSE servers can be served")
    if kind not in (*_TRANSPORTS, "remote", ""):
        raise ConfigError(f"The type {typed!r} is not one of stdio, http and sse.")
    if place.has("httpUrl") or (kind == "sse" and dialect is Dialect.MCPICO):
        return "http"
    if kind:
        return _TRANSPORTS.get(kind)
    if place.peek("command"):
        return "stdio"
    if dialect is Dialect.OPENCODE and place.has("enabled", "disabled") and not place.has("url"):
        raise UnsupportedError("it only switches a server that another file defines")
    return "http" if dialect is Dialect.CODEX and place.has("url") else None


def _command(place: Fields, dialect: Dialect, notes: list[str]) -> Json:
    key = "command"
    if isinstance(place.peek(key), dict):  # Zed's older shape
        place, key = place.child(key), "path"
    arguments = [] if place.peek("args") in ("", {}) else place.texts("args") or []
    if isinstance(place.peek(key), list):
        words = place.texts(key) or [""]
    else:
        words = [place.word(key) or ""]
        if not arguments and dialect is not Dialect.TOOLCRIB and re.match(r"[\w.-]+ ", words[0]):
            words = _split(words[0])
            notes.append("The command held its arguments too, and was split as a shell would split it.")
    command, *arguments = *words, *arguments
    if not command:
        raise ConfigError("It needs a command.")
    if dialect is not Dialect.TOOLCRIB and _starts_local_toolcrib([command, *arguments]):
        raise UnsupportedError("it starts toolcrib itself")
    env = place.mapping("env", "environment")
    return {"command": command, "args": arguments, "env": env, "cwd": place.word("cwd") or ""}


def _split(line: str) -> list[str]:
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters, words.escape = True, "", ""
    try:
        return list(words)
    except ValueError:
        raise ConfigError("The command has a quote that is never closed.") from None


def _starts_local_toolcrib(words: list[str]) -> bool:
    """A gateway that served itself would start copies without end."""
    named = any(PureWindowsPath(word).name == "toolcrib" for word in words)
    return named and "--url" not in words and not {"stdio", "-c", "--config"}.isdisjoint(words)
