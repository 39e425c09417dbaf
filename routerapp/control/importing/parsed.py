"""What a config file says, in this project's words, whichever client it was written for."""

from dataclasses import dataclass, field
from enum import StrEnum

from routerapp.catalog.errors import ToolcribError
from routerapp.catalog.wire import Json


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
    GEMINI = "Gemini CLI"
    MCPICO = "MCPico"
    OPENCODE = "opencode"
    TOOLCRIB = "toolcrib"
    VSCODE = "VS Code"
    ZED = "Zed"


@dataclass(frozen=True)
class ParsedServer:
    """`settings` holds only what the file says. `awaited` maps a stand-in reference to the input that it replaced."""

    name: str
    typed_name: str
    settings: Json = field(repr=False)
    awaited: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Listen:
    host: str
    port: int
    token: str | None = field(repr=False)


@dataclass(frozen=True)
class ParsedConfig:
    dialect: Dialect
    servers: list[ParsedServer]
    tenant_settings: Json
    listen: Listen | None
    notes: list[str]
