"""The package registries that this host uses, as variables for a sandbox, without the host's tokens."""

import configparser
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from urllib.parse import urlsplit

from routerapp.core.confinement.hosts import Destination
from routerapp.upstream.errors import SandboxError

_USES_NPM = re.compile(r"(^|[\s/;&])(npx|npm|pnpx|pnpm|yarn|bunx|bun)(\s|$)")
_USES_PYPI = re.compile(r"(^|[\s/;&])(?:(?P<uv>uvx?)|pipx|pip3?)(\s|$)")
_ASK_PIP = "from pip._internal.models.index import PyPI; print(PyPI.netloc, PyPI.file_storage_domain)"
_NPM_REGISTRY = re.compile(r'^((?:@[^:]+:)?registry) = "(.*)"', re.MULTILINE)
_ASK_SECONDS = 20
_PORTS = {"http": 80, "https": 443}


def registry_variables(command_line: str, search_path: str) -> dict[str, str]:
    """A value is one URL, or several with spaces between them."""
    found = _of_pip() | _of_uv() | (_of_npm(search_path) if _USES_NPM.search(command_line) else {})
    cleaned = {name: " ".join(_without_tokens(urls)) for name, urls in found.items()}
    return {name: urls for name, urls in cleaned.items() if urls}


def registry_hosts(command_line: str, variables: Mapping[str, str]) -> Iterator[Destination]:
    if installer := _USES_PYPI.search(command_line):
        index = urlsplit(variables.get("UV_INDEX_URL" if installer["uv"] else "PIP_INDEX_URL", "")).hostname
        if index is None or index in _hosts_of_pypi():
            yield from map(Destination, _hosts_of_pypi())
    for url in (urlsplit(url) for urls in variables.values() for url in urls.split()):
        with suppress(ValueError):
            yield Destination.parse(url.netloc if url.port else f"{url.netloc}:{_PORTS[url.scheme]}")


def _without_tokens(urls: str) -> Iterator[str]:
    """uv lets a name come first, as in `corp=https://...`."""
    for text in urls.split():
        with suppress(ValueError):
            url = urlsplit(re.sub(r"^[\w.-]+=", "", text))
            if url.scheme in _PORTS:
                yield f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def _of_npm(search_path: str) -> dict[str, str]:
    """npm is asked, since it has four files of settings and a registry of its own."""
    npm = shutil.which("npm", path=search_path)
    if npm is None:
        return {}
    environment = {name: value for name, value in os.environ.items() if not name.startswith("TOOLCRIB_")}
    users_file = Path.home() / ".npmrc"
    changed_at = users_file.stat().st_mtime if os.access(users_file, os.F_OK) else 0
    return _ask_npm(npm, frozenset((environment | {"PATH": search_path}).items()), changed_at)


@lru_cache(maxsize=8)
def _ask_npm(npm: str, environment: frozenset[tuple[str, str]], _changed_at: float) -> dict[str, str]:
    # Not --json, which leaves out a registry whose URL has a password.
    command = [npm, "config", "list", "--long", "--no-update-notifier", "--logs-max=0"]
    try:
        said = subprocess.check_output(
            command,
            cwd="/",
            env=dict(environment),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_ASK_SECONDS,
        )
    except subprocess.SubprocessError:
        raise SandboxError("The host's npm registry is not known, because `npm config list` fails there.") from None
    return {f"npm_config_{name}": url for name, url in _NPM_REGISTRY.findall(os.fsdecode(said))}


@cache
def _hosts_of_pypi() -> list[str]:
    """Where installers go when they are given no index. Empty if the gateway's Python has no pip to ask."""
    done = subprocess.run([sys.executable, "-I", "-c", _ASK_PIP], capture_output=True, text=True, check=False)
    return done.stdout.split()


def _of_pip() -> dict[str, str]:
    files = [Path("/etc/pip.conf"), Path.home() / ".pip/pip.conf", *_config_files("pip/pip.conf")]
    config = configparser.RawConfigParser(strict=False)
    with suppress(configparser.Error, UnicodeError):
        config.read([*files, Path(os.environ.get("PIP_CONFIG_FILE", os.devnull))])
    found: dict[str, str] = {}
    for section in filter(config.has_section, ("global", "install")):
        found |= {f"PIP_{name.upper().replace('-', '_')}": value for name, value in config.items(section)}
    return {name: os.environ.get(name, found.get(name, "")) for name in ("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL")}


def _of_uv() -> dict[str, str]:
    default, others = "", list[str]()
    own_file = os.environ.get("UV_CONFIG_FILE")
    for file in [Path(own_file)] if own_file else [Path("/etc/uv/uv.toml"), *_config_files("uv/uv.toml")]:
        with suppress(OSError, ValueError, KeyError):
            config = tomllib.loads(file.read_text())
            indexes = [index for index in config.get("index", []) if not index.get("explicit")]
            default = next((each["url"] for each in indexes if each.get("default")), config.get("index-url", default))
            extra = config.get("extra-index-url", [])
            others[:0] = [each["url"] for each in indexes if not each.get("default")] + extra
    others[:0] = [os.environ.get(name, "") for name in ("UV_INDEX", "UV_EXTRA_INDEX_URL")]
    default = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL") or default
    # The older name, so that a server's own setting wins by either name.
    return {"UV_INDEX_URL": default, "UV_INDEX": " ".join(others)}


def _config_files(name: str) -> list[Path]:
    """The system's, then the user's."""
    return [Path("/etc/xdg", name), Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", name)]
