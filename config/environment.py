"""Reads the TOOLCRIB_* settings: from the environment, then from `.env` in the home folder."""

import os
import re
import secrets
import tempfile
from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from dotenv import dotenv_values
from platformdirs import user_data_path

T = TypeVar("T")

_BROWSER_SCHEMES = ("http", "https", "ws", "wss", "ftp", "file", "about", "blob", "data", "javascript", "vbscript")
# Libraries read these from the process's environment.
_FOR_LIBRARIES = re.compile(
    r"OTEL_\w+|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS"
)


class Environment:
    def __init__(self) -> None:
        self.home = Path(os.environ.get("TOOLCRIB_HOME") or user_data_path("toolcrib")).expanduser().absolute()
        try:
            self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self.home.stat().st_uid == os.getuid():
                self.home.chmod(0o700)
            from_file = dotenv_values(self.home / ".env", interpolate=False, encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise ImproperlyConfigured(f"TOOLCRIB_HOME: cannot use {self.home} and its .env: {error}") from None
        # In either case, since a proxy's lower-case name would win over the environment's upper-case one.
        given = {name.upper() for name in os.environ}
        for name, value in from_file.items():
            if value and _FOR_LIBRARIES.fullmatch(name) and name.upper() not in given:
                os.environ[name] = value
        # The file's other values stay out of os.environ, so that no child process can inherit them.
        self._sources = (os.environ, from_file)

    def secret_files(self) -> list[Path]:
        """Those that a TOOLCRIB_*_FILE names."""
        named = (item for source in self._sources for item in source.items())
        return [Path(path).absolute() for name, path in named if path and re.fullmatch(r"TOOLCRIB_\w+_FILE", name)]

    def get(self, name: str, parse: Callable[[str], T], default: T) -> T:
        text = self._text(name)
        try:
            return default if text is None else parse(text)
        except ValueError as error:
            raise ImproperlyConfigured(f"{name}: {error}") from None

    def generated_secret(self, file_name: str) -> str:
        path = self.home / file_name
        if not path.exists():
            # A link appears whole or not at all, so processes that start together agree on one value.
            with tempfile.NamedTemporaryFile("w", dir=self.home) as draft, suppress(FileExistsError):
                draft.write(secrets.token_urlsafe(50))
                draft.flush()
                os.fsync(draft.fileno())
                path.hardlink_to(draft.name)
        return path.read_text().strip()

    def listen_url(self) -> str:
        """Where `serve` listens in this process or, for other commands, where it last did."""
        record = self.home / "listen-url"
        last = record.read_text().strip() if record.exists() else ""
        return os.environ.get("TOOLCRIB_LISTEN_URL") or last or "http://127.0.0.1:8000"

    def _text(self, name: str) -> str | None:
        for source in self._sources:
            if value := source.get(name):
                return value.strip()
            if path := source.get(f"{name}_FILE"):
                try:
                    return Path(path).read_text(encoding="utf-8-sig").strip()
                except (OSError, UnicodeError) as error:
                    raise ImproperlyConfigured(f"{name}_FILE: {error}") from None
        return None


def origin(text: str) -> str:
    url = urlsplit(text)
    if url.scheme not in ("http", "https") or not url.hostname or url.path.strip("/") or url.query or url.username:
        raise ValueError("give a scheme and a host with no path, such as https://tools.example.com")
    default_port = 443 if url.scheme == "https" else 80
    return f"{url.scheme}://{url.netloc.lower()}".removesuffix(f":{default_port}" if url.port == default_port else "")


def public_url(text: str) -> str:
    url = urlsplit(text)
    path = url.path.rstrip("/")
    with suppress(ValueError):
        if re.fullmatch(r"(/[\w~-][\w.~-]*)*", path, re.ASCII):
            return origin(url._replace(path="").geturl()) + path
    raise ValueError("give a scheme, a host and perhaps a plain path, such as https://example.com/toolcrib")


def document_url(text: str) -> str:
    url = urlsplit(text)
    odd_path = not url.path.strip("/") or {".", ".."} & set(url.path.split("/"))
    if url.scheme != "https" or not url.hostname or odd_path or set(text) & set("@#\\ "):
        raise ValueError("give an https:// URL with a path, such as https://example.com/toolcrib.json")
    return text


def minutes(text: str) -> float:
    with suppress(ValueError):
        if 0.01 <= float(text) <= 525_600:
            return float(text)
    raise ValueError("give a number of minutes, from 0.01 to a year's")


def issuer(text: str) -> str:
    """Only TLS shows that an ID token came from the provider, so plain HTTP is for this host alone."""
    url = urlsplit(text)
    schemes = ("https", "http") if url.hostname in ("localhost", "127.0.0.1", "::1") else ("https",)
    if url.scheme not in schemes or not url.hostname or set(text) & set("@?#"):
        raise ValueError("give the provider's https:// URL, such as https://accounts.google.com")
    return text.rstrip("/")


def proxy_url(text: str) -> str:
    with suppress(ValueError):  # its text may quote a password
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0 and not url.path.strip("/"):
            return text
    raise ValueError("give an http:// or https:// URL with no path, such as http://proxy.internal:4750")


def http_url(text: str) -> str:
    with suppress(ValueError):  # its text may quote a password
        url = urlsplit(text)
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return text
    raise ValueError("give an http:// or https:// URL")


def headers(text: str) -> dict[str, str]:
    """Each is `Name: value` or `Name=value`, on a line of its own or after a comma."""
    pairs = [pair.strip() for pair in re.split(r"\n|,(?=\s*[\w-]+\s*[:=])", text) if pair.strip()]
    found = [re.fullmatch(r"([\w-]+) *[:=] *([ -~]+)", pair, re.ASCII) for pair in pairs]
    if not all(found):
        raise ValueError("give Name: value in ASCII, with a comma or a line break between headers")
    return {each[1].lower(): each[2] for each in found if each}


def database(text: str) -> dict[str, Any]:
    if urlsplit(text).scheme not in ("postgres", "postgresql", "sqlite"):
        raise ValueError("give a postgres://user:password@host/name or sqlite:////path/to/file URL")
    return dict(environ.Env.db_url_config(text))


def redis_url(text: str) -> str:
    if urlsplit(text).scheme not in ("redis", "rediss", "unix"):
        raise ValueError("give a URL such as redis://127.0.0.1:6379/0")
    return text


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def networks(text: str) -> tuple[IPv4Network | IPv6Network, ...]:
    return tuple(ip_network(word, strict=False) for word in words(text))


def schemes(text: str) -> list[str]:
    names = [word.lower().removesuffix("//").removesuffix(":") for word in words(text)]
    for name in names:
        if name in _BROWSER_SCHEMES or not re.fullmatch(r"[a-z][a-z0-9+.-]*", name):
            raise ValueError(f"{name!r} is not an app's own scheme, such as zed")
    return names


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def positive_integer(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"{text!r} is not a whole number above zero")
    return int(text)


def switch(text: str) -> bool:
    return one_of("true", "false", "1", "0")(text) in ("true", "1")


def one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"{text!r} is not one of {', '.join(choices)}")
        return text.lower()

    return parse
