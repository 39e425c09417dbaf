"""The MCP registry's `server.json`, which lists the ways to reach or install one server."""

import re
from collections.abc import Container

from routerapp.control.importing.document import ConfigError, UnsupportedError
from routerapp.control.importing.fields import Fields, given
from routerapp.control.importing.placeholders import Placeholders
from routerapp.core.wire import Json

_LAUNCHERS = {"npm": ["npx", "-y"], "pypi": ["uvx"], "nuget": ["dnx", "--yes"], "oci": ["docker", "run", "-i", "--rm"]}
_VARIABLE = re.compile(r"\$?\{([\w.-]+)\}")


def as_entry(server: Fields, placeholders: Placeholders) -> Json:
    """A remote comes first, since it needs no host access, and Streamable HTTP before SSE."""
    remotes = sorted(_objects(server, "remotes"), key=lambda remote: remote.word("type", "transportType") == "sse")
    packages = _objects(server, "packages")
    runnable = [each for each in packages if _kind(each) in _LAUNCHERS and _speaks_stdio(each)]
    if not (remotes or runnable):
        raise UnsupportedError(f"it has no remote, and no stdio package from one of {', '.join(_LAUNCHERS)}")
    if len(remotes) + len(packages) > 1:
        chosen = "a remote" if remotes else f"the {_kind(runnable[0])} package"
        placeholders.notes.append(f"Of its remotes and packages, {chosen} was taken. To take another, delete the rest.")
    entry = _remote(remotes[0], placeholders.values) if remotes else _package(runnable[0], placeholders)
    return entry | given(description=server.peek("description"))


def _objects(parent: Fields, key: str) -> list[Fields]:
    return [Fields(data, f"{key}.{number}.") for number, data in enumerate(parent.items(key))]


def _kind(package: Fields) -> str:
    return package.word("registryType", "registryName") or ""


def _speaks_stdio(package: Fields) -> bool:
    return package.child("transport").word("type") in ("stdio", None)


def _remote(remote: Fields, values: Container[str]) -> Json:
    url = _filled(remote.word("url") or "", remote, values, asks=True)
    return {"type": remote.word("type", "transportType"), "url": url, "headers": _pairs(remote, "headers", values)}


def _package(package: Fields, placeholders: Placeholders) -> Json:
    kind, values = _kind(package), placeholders.values
    command, *launch = _LAUNCHERS[kind]
    env = _pairs(package, "environmentVariables", values)
    launch += _arguments(package, "runtimeArguments", values, given_already=launch)
    own = _arguments(package, "packageArguments", values)
    if kind == "oci":
        launch += [word for name in env for word in ("-e", name)]
    elif source := package.word("registryBaseUrl"):
        placeholders.notes.append(f"Its package is at {source}, but {command} uses the host's registry.")
    separator = ["--"] if own and kind == "nuget" else []
    return {"command": command, "args": [*launch, _release(package), *separator, *own], "env": env}


def _release(package: Fields) -> str:
    name, version = package.word("identifier", "name"), package.word("version")
    if not name:
        raise ConfigError("Its package needs an identifier.")
    if _kind(package) != "oci":
        return f"{name}@{version}" if version and version != "latest" else name
    host = (package.word("registryBaseUrl") or "").rpartition("://")[2].strip("/")
    image = name if not host or name.startswith(f"{host}/") else f"{host}/{name}"
    return f"{image}:{version}" if version and ":" not in image.rpartition("/")[2] else image


def _pairs(parent: Fields, key: str, values: Container[str]) -> dict[str, str]:
    named = {each.word("name") or "": each for each in _objects(parent, key)}
    return {name: value for name, each in named.items() if (value := _value(each, name, values)) is not None}


def _arguments(package: Fields, key: str, values: Container[str], given_already: Container[str] = ()) -> list[str]:
    words = []
    for number, argument in enumerate(_objects(package, key), 1):
        flag = argument.word("name") if argument.word("type") == "named" else None
        name = argument.word("valueHint", "name") or f"argument{number}"
        value = _value(argument, name.lstrip("-"), values)
        if value is None or (flag or value) in given_already:
            continue
        if flag and argument.word("format") == "boolean" and value in ("true", "false"):
            words += [flag] if value == "true" else []
        else:
            words += [flag, value] if flag and value else [flag or value]
    return words


def _value(item: Fields, name: str, values: Container[str]) -> str | None:
    """Fixed, or else given by whoever imports, or else its default. None if it is optional and has none of these."""
    if (fixed := item.text("value")) is not None:
        filled = _filled(fixed, item, values, asks=bool(item.flag("isSecret")))
        lacks = [key for key in re.findall(r"\$\{input:(.*?)\}", filled) if key not in values]
        is_needed = item.flag("isRequired") or any(
            item.child("variables").child(key).flag("isRequired") for key in lacks
        )
        return filled if is_needed or not lacks else None
    if name in values or (item.flag("isRequired") and not item.has("default")):
        return f"${{input:{name}}}"
    return item.text("default")


def _filled(text: str, item: Fields, values: Container[str], asks: bool) -> str:
    """With `asks`, a {name} that is not among the item's variables is an input too, as many publishers mean it."""
    variables = item.child("variables")

    def reference(found: re.Match[str]) -> str:
        name = found[1]
        if not (asks or variables.has(name)):
            return found[0]
        preset = variables.child(name).text("value", "default")
        return f"${{input:{name}}}" if name in values or preset is None else preset

    return _VARIABLE.sub(reference, text)
