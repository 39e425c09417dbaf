"""A config file as plain data, from JSON with comments, TOML or YAML, and what it says once it is read."""

import json
import re
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from routerapp.core import yaml_json
from routerapp.core.errors import ToolcribError
from routerapp.core.limits import MAX_BODY_BYTES, MIB
from routerapp.core.wire import Json


class ConfigError(ToolcribError):
    """The file cannot be imported. Each problem names a line or a server."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems


class UnsupportedError(ToolcribError):
    """An entry that is right for its client, but that a gateway cannot serve. It is left out."""


class Dialect(StrEnum):
    """Clients share a dialect when every key means the same to them."""

    COMMON = "mcpServers"
    CLINE = "Cline"
    CODEX = "Codex"
    COMPRESS_ROUTER = "mcp-compress-router"
    CONTINUE = "Continue"
    GEMINI = "Gemini CLI"
    GOOSE = "Goose"
    MCPICO = "MCPico"
    OPENCODE = "opencode"
    REGISTRY = "server.json"
    TOOLCRIB = "toolcrib"
    VSCODE = "VS Code"
    ZED = "Zed"


@dataclass(frozen=True)
class ParsedServer:
    """`awaited` maps a stand-in reference to the input that it replaced.

    `settings` holds what the file says, and what its client would assume. `assumed` names the latter.
    `usual` has the file's defaults, for a new or pruned server. A sandbox that is `as_written` gains no path.
    """

    name: str
    typed_name: str
    settings: Json = field(repr=False)
    awaited: dict[str, str] = field(default_factory=dict)
    assumed: set[str] = field(default_factory=set)
    usual: Json = field(default_factory=dict)
    as_written: bool = False

    @property
    def is_command(self) -> bool:
        return self.settings.get("transport") == "stdio"


@dataclass(frozen=True)
class Listen:
    host: str
    port: int
    token: str | None = field(repr=False)


@dataclass(frozen=True)
class ParsedConfig:
    """`library` is None if the file has none. A file that `is_library_only` says nothing of the tenant's servers."""

    dialect: Dialect
    servers: list[ParsedServer]
    tenant_settings: Json
    listen: Listen | None
    notes: list[str]
    library: list[ParsedServer] | None = None
    is_library_only: bool = False
    # The tenant settings that the file does not name, and its program would assume.
    assumed: set[str] = field(default_factory=set)
    # None if the file says nothing of rules.
    rules: list[Json] | None = None
    # The sections that give members and service keys their groups.
    groups: Json = field(default_factory=dict)


# The standard parser reads what is left once these are blanked. A JSON5 parser would accept "D:\data" and
# drop the backslash, and would not tell of a repeated key.
_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT_OR_HARD_SPACE = re.compile(rf"{_STRING}|(//[^\r\n]*|/\*(?s:.*?)(?:\*/|\Z)|\xa0)")
_CODE_FENCE = re.compile(r"(\A\s*```\w*|```\s*\Z)")
_TRAILING_COMMA = re.compile(rf"{_STRING}|(,)(?=\s*[\]}}])")
_TOML_START = re.compile(r"\s*(#|\[+\s*\w|[\w.-]+\s*=)")
_YAML_START = re.compile(r"(?:\s++|#.*+)*+(?:---|%YAML|[\w$.-]++:(?:\s|$))")
_HARD_INDENT = re.compile(" *\xa0")
_HINTS = {"Invalid \\": " Write each backslash twice.", "Expecting property": " Put names in straight double quotes."}


class JsonObject(dict[str, Any]):
    """The last of two equal keys wins, as it does in every client."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]


class Fraction(str):
    """A number as it was typed."""

    __slots__ = ()


def with_numbers(value: Any) -> Any:
    """For a setting that holds any JSON, in which 0.5 and "0.5" differ."""
    if isinstance(value, dict):
        return {name: with_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [with_numbers(item) for item in value]
    return float(value) if isinstance(value, Fraction) else value


def load_document(content: str | bytes) -> Json:
    """Fractions stay as they were typed, so that an argument of 3.10 does not become 3.1."""
    text = _CODE_FENCE.sub(_blank, _as_text(content))
    try:
        load = _load_yaml if _YAML_START.match(text) else _load_toml if _TOML_START.match(text) else _load_json
        document = load(text)
    except RecursionError:
        raise ConfigError("The file is nested too deeply.") from None
    except ValueError:
        raise ConfigError("The file holds a number that is too long.") from None
    if not isinstance(document, dict):
        raise ConfigError('The file must hold an object, such as {"mcpServers": {}}.')
    return document


def _as_text(content: str | bytes) -> str:
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    if len(data) > MAX_BODY_BYTES:
        raise ConfigError(f"The file is larger than the limit of {MAX_BODY_BYTES // MIB} MiB.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"Line {line} is not UTF-8 text. Save the file with the UTF-8 encoding.") from None
    if not text.strip():
        raise ConfigError("The file is empty.")
    return text


def _load_toml(text: str) -> object:
    try:
        return tomllib.loads(text, parse_float=Fraction)
    except tomllib.TOMLDecodeError as error:
        hint = " It has no-break spaces: type spaces in their place." if "\xa0" in text else ""
        raise ConfigError(f"The file is not valid TOML: {error}.{hint}") from None


def _load_yaml(text: str) -> object:
    if line := next((number for number, each in enumerate(text.splitlines(), 1) if _HARD_INDENT.match(each)), None):
        raise ConfigError(f"Line {line} is indented with no-break spaces: type spaces in their place.")
    try:
        return yaml_json.decode(text, as_typed=True)
    except ValueError as error:
        raise ConfigError(f"The file is not valid YAML: {error}.") from None


def _load_json(text: str) -> object:
    plain = _TRAILING_COMMA.sub(_blank, _COMMENT_OR_HARD_SPACE.sub(_blank, text))
    try:
        return json.loads(plain, object_pairs_hook=JsonObject, parse_float=Fraction, parse_constant=str)
    except json.JSONDecodeError as error:
        hint = next((hint for start, hint in _HINTS.items() if error.msg.startswith(start)), "")
        place = f"line {error.lineno}, column {error.colno}"
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise ConfigError(f"The file is not valid JSON: {cause} (at {place}).{hint}") from None


def _blank(match: re.Match[str]) -> str:
    """Spaces of the same shape, so that an error's line and column still fit the file."""
    return re.sub(r"[^\n]", " ", match[1]) if match[1] else match[0]
