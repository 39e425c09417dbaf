"""Puts an entry whose keys or shapes differ from most clients' into their form."""

import re

from routerapp.control.importing import registry
from routerapp.control.importing.document import Dialect, UnsupportedError
from routerapp.control.importing.fields import Fields, given
from routerapp.control.importing.placeholders import Placeholders
from routerapp.core.wire import Json, as_object

_GOOSE_KEYS = {"cmd": "command", "uri": "url", "timeout": "callTimeout"}
_INSIDE_GOOSE = ("builtin", "platform", "frontend", "inline_python")
_CONTINUE_VARIABLE = re.compile(r"\$\{\{\s*+(secrets|inputs)\.([\w./-]++)\s*+\}\}")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))")


def translated(data: object, placeholders: Placeholders) -> Json:
    entry = Fields(data)
    match placeholders.dialect:
        case Dialect.CONTINUE:
            return _from_continue(entry)
        case Dialect.GOOSE:
            return _from_goose(entry, placeholders.notes)
        case Dialect.REGISTRY:
            return registry.as_entry(entry, placeholders)
    if isinstance(tools := entry.data.get("tools"), list):
        entry.data["tools"] = [_name_of(tool) for tool in tools if _is_on(tool)]
    return entry.data


def _name_of(tool: object) -> object:
    return tool.get("name") if isinstance(tool, dict) else tool


def _is_on(tool: object) -> bool:
    switches = Fields(as_object(tool), "tools.")
    return switches.flag("enabled") is not False and not switches.flag("disabled")


def _from_goose(entry: Fields, notes: list[str]) -> Json:
    if entry.word("type") in _INSIDE_GOOSE:
        raise UnsupportedError("it runs inside Goose")
    secrets = entry.texts("env_keys") or []
    if secrets:
        notes.append(f"Goose's keyring was not read, so these are variables: {', '.join(secrets)}.")
    variables = {name: f"${{{name}}}" for name in secrets} | entry.mapping("envs")
    common = _without(entry.data, "envs", "env_keys", "available_tools", "bundled", "display_name")
    common = {_GOOSE_KEYS.get(key, key): value for key, value in common.items()}
    # To Goose an empty list means every tool.
    common |= given(allowedTools=entry.texts("available_tools") or None)
    if not entry.has("uri"):
        return common | {"env": variables}

    def filled(text: str) -> str:
        return _VARIABLE.sub(lambda found: variables.get(found[1] or found[2], found[0]), text)

    headers = {name: filled(value) for name, value in entry.mapping("headers").items()}
    return common | {"url": filled(entry.word("uri") or ""), "headers": headers}


def _from_continue(entry: Fields) -> Json:
    if entry.has("uses"):
        raise UnsupportedError("it names a block on Continue's hub, so the file has no command for it")
    common = _without(entry.data, "apiKey", "connectionTimeout", "requestOptions", "faviconUrl", "serverName")
    options = entry.child("requestOptions")
    headers = {"Authorization": f"Bearer {key}"} if (key := entry.word("apiKey")) else {}
    headers |= entry.mapping("headers") | options.mapping("headers")
    common |= given(headers=headers or None, connectTimeoutMs=entry.peek("connectionTimeout"))
    common |= {f"requestOptions.{key}": value for key, value in _without(options.data, "headers").items()}
    return as_object(_with_our_variables(common))


def _with_our_variables(value: object) -> object:
    """Continue takes a secret from the environment or a `.env` file, as a variable is taken here."""
    if isinstance(value, dict):
        return {key: _with_our_variables(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_our_variables, value))
    return _CONTINUE_VARIABLE.sub(_reference, value) if isinstance(value, str) else value


def _reference(found: re.Match[str]) -> str:
    return f"${{{'env' if found[1] == 'secrets' else 'input'}:{found[2]}}}"


def _without(data: Json, *keys: str) -> Json:
    return {key: value for key, value in data.items() if key not in keys}
