"""What to paste into each MCP client to connect it to a tenant. No Django, so that `--help` can list the clients."""

import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from routerapp.core.wire import Json

KEY_PLACEHOLDER = "YOUR_KEY"

_CODEX_NOTE = (
    "`codex exec` cannot ask for approval, so it cancels invoke_tool and any other tool that is not read-only. "
    'To let them run, add the line `default_tools_approval_mode = "approve"` to this entry. '
    "Codex then runs every tool that this entry reaches without asking, including those that write or delete. "
    "It also starts without a gateway that is slow to list its tools. To make it wait, and fail if the gateway is "
    "down, add the line `required = true`."
)


@dataclass(frozen=True)
class Remote:
    """The tenant's endpoint. `program` is the bridge, for a client that only starts commands."""

    url: str
    key: str = KEY_PLACEHOLDER
    program: str = "toolcrib"

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"}


@dataclass(frozen=True)
class Local:
    """A command that serves the tenant over stdio."""

    argv: tuple[str, ...]
    env: Mapping[str, str]

    @property
    def entry(self) -> Json:
        return {"command": self.argv[0], "args": list(self.argv[1:]), **({"env": dict(self.env)} if self.env else {})}


@dataclass(frozen=True)
class Client:
    title: str
    where: str
    write: Callable[[str, Remote | Local], str]
    note: str = ""


@dataclass(frozen=True)
class Snippet:
    client: str
    title: str
    where: str
    text: str
    note: str


def snippet(client: str, slug: str, target: Remote | Local) -> Snippet:
    known = CLIENTS[client]
    return Snippet(client, known.title, known.where, known.write(entry_name(slug), target), known.note)


def snippets(slug: str, url: str, key: str = KEY_PLACEHOLDER) -> list[Snippet]:
    return [snippet(client, slug, Remote(url, key)) for client in CLIENTS]


def entry_name(slug: str) -> str:
    """What a client's settings call the tenant."""
    return "toolcrib" if slug == "default" else f"toolcrib-{slug}"


def _claude_code(name: str, target: Remote | Local) -> str:
    # --header and --env take any number of values, so they follow the name.
    if isinstance(target, Remote):
        words = ["--transport", "http", name, target.url, "--header", f"Authorization: Bearer {target.key}"]
    else:
        words = [name, *(word for pair in target.env.items() for word in ("--env", "=".join(pair))), "--", *target.argv]
    return shlex.join(["claude", "mcp", "add", "--scope", "user", *words])


def _claude_desktop(name: str, target: Remote | Local) -> str:
    if isinstance(target, Remote):
        target = Local((target.program, "stdio", "--url", target.url), {"TOOLCRIB_KEY": target.key})
    return _json({"mcpServers": {name: target.entry}})


def _codex(name: str, target: Remote | Local) -> str:
    entry = {"url": target.url, "http_headers": target.headers} if isinstance(target, Remote) else target.entry
    return "\n".join([f"[mcp_servers.{name}]", *(f"{key} = {_toml(value)}" for key, value in entry.items())])


def _cursor(name: str, target: Remote | Local) -> str:
    return _json({"mcpServers": {name: _entry(target)}})


def _vscode(name: str, target: Remote | Local) -> str:
    return _json({"servers": {name: {"type": "http" if isinstance(target, Remote) else "stdio", **_entry(target)}}})


def _opencode(name: str, target: Remote | Local) -> str:
    if isinstance(target, Remote):
        return _json({"mcp": {name: {"type": "remote", **_entry(target), "oauth": False}}})
    return _json({"mcp": {name: {"type": "local", "command": list(target.argv), "environment": dict(target.env)}}})


def _gemini(name: str, target: Remote | Local) -> str:
    return _json({"mcpServers": {name: _entry(target, url_field="httpUrl")}})


def _entry(target: Remote | Local, url_field: str = "url") -> Json:
    return {url_field: target.url, "headers": target.headers} if isinstance(target, Remote) else target.entry


def _json(value: Json) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


CLIENTS = {
    "claude-code": Client("Claude Code", "Run this in a terminal.", _claude_code),
    "claude-desktop": Client("Claude Desktop", "Add this to claude_desktop_config.json.", _claude_desktop),
    "codex": Client("Codex", "Add this to ~/.codex/config.toml.", _codex, _CODEX_NOTE),
    "cursor": Client("Cursor", "Add this to ~/.cursor/mcp.json.", _cursor),
    "vscode": Client("VS Code", "Add this to .vscode/mcp.json.", _vscode),
    "opencode": Client("opencode", "Add this to opencode.json.", _opencode),
    "gemini": Client("Gemini CLI", "Add this to ~/.gemini/settings.json.", _gemini),
}
