"""How an entry's server is reached: a command, or a URL with its headers and OAuth settings."""

import re
import shlex
from pathlib import PureWindowsPath

from routerapp.control.importing.document import ConfigError, Dialect, UnsupportedError
from routerapp.control.importing.fields import Fields, given, spelling
from routerapp.core.wire import Json
from tenants.models import Server
from tenants.setting import names_of, settings_of


def read_credentials(entry: Fields, notes: list[str]) -> Json:
    return _authorization(entry, notes) | given(
        ca_cert=entry.optional(_pem, entry, "caCert"),
        client_cert=entry.optional(_pem, entry, "clientCert"),
        client_key=entry.optional(_pem, entry, "clientKey"),
    )


def _pem(entry: Fields, name: str) -> str | None:
    text = entry.text(name)
    if text and "-----BEGIN" not in text and not (name == "clientKey" and text.startswith("${")):
        raise ConfigError(f"{name} must be PEM text, because an import reads no other file.")
    return text


def _authorization(entry: Fields, notes: list[str]) -> Json:
    headers = _with_plain_spaces(entry.mapping("headers", "http_headers"), notes)
    if entry.peek("oauth") is False:
        entry.skip("oauth")
        notes.append("oauth is false, so no sign-in is set up.")
    auth = entry.child("auth") if isinstance(entry.peek("auth"), dict) else Fields({})
    kind = (auth.word("type") or "oauth").lower()
    if kind == "bearer":
        return {"headers": {**headers, "Authorization": f"Bearer {_required(auth, 'token')}"}}
    if kind == "header":
        return {"headers": {**headers, _required(auth, "name"): _required(auth, "value")}}
    if kind != "oauth":
        raise ConfigError("auth.type must be bearer, header or oauth.")
    block = entry.child("oauth") if isinstance(entry.peek("oauth"), dict) else auth
    return {"headers": headers, **_oauth(block, entry)}


def _with_plain_spaces(headers: dict[str, str], notes: list[str]) -> dict[str, str]:
    """Copied from a web page, `Bearer TOKEN` would be refused for a reason that no one can see."""
    pasted = [name for name, value in headers.items() if "\xa0" in value]
    notes.extend(f"The header {name} had no-break spaces, which became spaces." for name in pasted)
    return {name: value.replace("\xa0", " ") for name, value in headers.items()}


def _oauth(block: Fields, entry: Fields) -> Json:
    read: Json = {
        "oauth_grant": block.word("grant_type", "grant"),
        "client_id": block.word("clientId"),
        "client_secret": block.text("clientSecret"),
        "scope": _scope(block) or _scope(entry),
        "token_url": block.word("tokenUrl"),
        "issuer": block.word("issuer", "authorization_server_url") or _issuer(block.word("authServerMetadataUrl")),
        "redirect_uri": block.optional(block.word, "redirectUri"),
        "callback_port": block.optional(block.port, "callbackPort"),
        "client_auth": block.optional(block.choice, "clientAuth", ("client_secret_basic", "client_secret_post")),
        "resource": block.word("resource") or entry.word("oauth_resource"),
        "lenient_issuer": block.optional(block.flag, "lenientIssuer"),
        "send_resource": block.optional(block.flag, "sendResource"),
    }
    others = [settings_of(Server)[name] for name in names_of(Server, section=Server.Section.OAUTH) if name not in read]
    settings = given(**read, **{each.name: block.setting(each) for each in others})
    enabled = block.flag("enabled")
    if enabled is False or not (enabled or settings):
        return {}
    # An export of a server that has OAuth settings, and has not signed in yet.
    if block.peek("grantType") == "":
        return settings
    if "oauth_grant" not in settings:
        entry.assumed.add("oauth_grant")
    # MCPico's block has a type, and that tool knows no other grant.
    return {"oauth_grant": "client_credentials" if block.has("type") else "authorization_code", **settings}


def _scope(fields: Fields) -> str | None:
    if isinstance(fields.peek("scopes") or fields.peek("scope"), list):
        return " ".join(fields.texts("scopes", "scope") or [])
    return fields.word("scopes", "scope")


def _issuer(metadata_url: str | None) -> str | None:
    """The well-known part sits before an issuer's path (RFC 8414) or after it (OpenID Connect)."""
    if metadata_url is None:
        return None
    before, _, after = metadata_url.partition("/.well-known/")
    return f"{before}/{after.partition('/')[2]}".rstrip("/")


def _required(auth: Fields, name: str) -> str:
    if value := auth.word(name):
        return value
    raise ConfigError(f"auth.{name} is missing.")


_URL_KEYS = ("httpUrl", "url", "serverUrl")
_TRANSPORTS = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "http",
    "streamablehttp": "http",
    "sse": "sse",
    "openapi": "openapi",
}
_CLIENT_ONLY_TYPES = ("ws", "websocket", "wside", "sseide", "sdk", "claudeaiproxy")


def read_connection(entry: Fields, dialect: Dialect, notes: list[str]) -> Json:
    place = entry.child("transport") if isinstance(entry.peek("transport"), dict) else entry
    if dialect is Dialect.ZED:
        entry.skip("source")
        if not entry.has("command", "url"):
            raise UnsupportedError("a Zed extension provides it, so the file has no command for it")
    transport = _transport(place, dialect)
    if transport == "stdio":
        command = _command(place, dialect, notes)
        if not (command["args"] or place.has("args") or isinstance(place.peek("command"), list)):
            entry.assumed.add("args")
        return {"transport": transport, **command}
    url = place.word(*_URL_KEYS)
    if transport == "openapi":
        if not (document := place.word("openapi")):
            raise ConfigError("It needs openapi, the URL or the path of its document.")
        return {"transport": transport, "openapi": document, **given(url=url), **read_credentials(entry, notes)}
    if not url:
        raise ConfigError("It needs a command or a url." if transport is None else "It needs a url.")
    if url.startswith(("unix:", "pipe:", "ws:", "wss:")):
        raise UnsupportedError("only http:// and https:// URLs can be served")
    if transport is None:
        entry.assumed.add("transport")
    guessed = "sse" if re.split("[?#]", url)[0].rstrip("/}").endswith("/sse") else "http"
    return {"transport": transport or guessed, "url": url, **read_credentials(entry, notes)}


def _transport(place: Fields, dialect: Dialect) -> str | None:
    typed = place.word("type", "transportType", "transport")
    place.skip("transportType")
    kind = spelling(typed or "")
    if kind in _CLIENT_ONLY_TYPES or place.has("tcp"):
        raise UnsupportedError("only stdio, Streamable HTTP and SSE servers can be served")
    if kind not in (*_TRANSPORTS, "remote", ""):
        raise ConfigError(f"The type {typed!r} is not one of stdio, http, sse and openapi.")
    if place.peek("openapi") and kind != "openapi":
        if kind:
            raise ConfigError(f"It has an OpenAPI document, so its type cannot be {typed!r}.")
        return "openapi"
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
    return given(command=command, args=arguments, env=env, cwd=place.word("cwd"))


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
