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
    """The tenant's endpoint. With no key, its person logs in. `program` is the bridge, for a client that needs it."""

    url: str
    key: str | None
    program: str = "toolcrib"

    @classmethod
    def of(cls, endpoint: str, key: str | None, oauth: bool, program: str = "toolcrib") -> "Remote":
        if not oauth:
            return cls(endpoint, key or KEY_PLACEHOLDER, program)
        # Some clients ignore a configured header once they find OAuth metadata.
        return cls(f"{endpoint.removesuffix('/mcp')}/key/mcp" if key else endpoint, key or None, program)


@dataclass(frozen=True)
class Local:
    """A command that serves the tenant over stdio."""

    argv: tuple[str, ...]
    env: Mapping[str, str]


@dataclass(frozen=True)
class Client:
    title: str
    where: str
    write: Callable[[str, Remote | Local], str]
    # How a person starts the log-in. {name} stands for the entry's.
    log_in: str = "The client then asks you to log in."
    note: str = ""


@dataclass(frozen=True)
class Snippet:
    client: str
    title: str
    where: str
    text: str
    note: str


def snippet(client: str, slug: str, target: Remote | Local) -> Snippet:
    name, logs_in = entry_name(slug), isinstance(target, Remote) and target.key is None
    known = clients_for(target)[client]
    where = f"{known.where} {known.log_in.format(name=name)}" if logs_in else known.where
    return Snippet(client, known.title, where, known.write(name, target), known.note)


def snippets(slug: str, url: str, key: str | None = None, *, oauth: bool = False) -> list[Snippet]:
    target = Remote.of(url, key, oauth)
    return [snippet(client, slug, target) for client in clients_for(target)]


def clients_for(target: Remote | Local) -> Mapping[str, Client]:
    return CLIENTS | CONNECTORS if isinstance(target, Remote) and target.key is None else CLIENTS


def entry_name(slug: str) -> str:
    """What a client's settings call the tenant."""
    return "toolcrib" if slug == "default" else f"toolcrib-{slug}"


def _claude_code(name: str, target: Remote | Local) -> str:
    # --header and --env take any number of values, so they follow the name.
    if isinstance(target, Remote):
        header = ["--header", f"Authorization: Bearer {target.key}"] if target.key else []
        words = ["--transport", "http", name, target.url, *header]
    else:
        words = [name, *(word for pair in target.env.items() for word in ("--env", "=".join(pair))), "--", *target.argv]
    return shlex.join(["claude", "mcp", "add", "--scope", "user", *words])


def _claude_desktop(name: str, target: Remote | Local) -> str:
    if isinstance(target, Remote):
        target = Local((target.program, "stdio", "--url", target.url), {"TOOLCRIB_KEY": target.key or ""})
    return _json({"mcpServers": {name: _entry(target)}})


def _codex(name: str, target: Remote | Local) -> str:
    entry = _entry(target, headers_field="http_headers")
    return "\n".join([f"[mcp_servers.{name}]", *(f"{key} = {_toml(value)}" for key, value in entry.items())])


def _cursor(name: str, target: Remote | Local) -> str:
    return _json({"mcpServers": {name: _entry(target)}})


def _vscode(name: str, target: Remote | Local) -> str:
    return _json({"servers": {name: {"type": "http" if isinstance(target, Remote) else "stdio", **_entry(target)}}})


def _opencode(name: str, target: Remote | Local) -> str:
    if isinstance(target, Remote):
        return _json({"mcp": {name: {"type": "remote", **_entry(target), **({"oauth": False} if target.key else {})}}})
    return _json({"mcp": {name: {"type": "local", "command": list(target.argv), "environment": dict(target.env)}}})


def _gemini(name: str, target: Remote | Local) -> str:
    return _json({"mcpServers": {name: _entry(target, url_field="httpUrl")}})


def _url(name: str, target: Remote | Local) -> str:
    return str(_entry(target)["url"])


def _entry(target: Remote | Local, url_field: str = "url", headers_field: str = "headers") -> Json:
    if isinstance(target, Local):
        program, *arguments = target.argv
        return {"command": program, "args": arguments} | ({"env": dict(target.env)} if target.env else {})
    headers = {headers_field: {"Authorization": f"Bearer {target.key}"}} if target.key else {}
    return {url_field: target.url, **headers}


def _json(value: Json) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)


CLIENTS = {
    "claude-code": Client(
        "Claude Code", "Run this in a terminal.", _claude_code, "Then run `claude mcp login {name}`."
    ),
    "claude-desktop": Client("Claude Desktop", "Add this to claude_desktop_config.json.", _claude_desktop),
    "codex": Client(
        "Codex", "Add this to ~/.codex/config.toml.", _codex, "Then run `codex mcp login {name}`.", _CODEX_NOTE
    ),
    "cursor": Client("Cursor", "Add this to ~/.cursor/mcp.json.", _cursor),
    "vscode": Client("VS Code", "Add this to .vscode/mcp.json.", _vscode),
    "opencode": Client("opencode", "Add this to opencode.json.", _opencode, "Then run `opencode mcp auth {name}`."),
    "gemini": Client(
        "Gemini CLI", "Add this to ~/.gemini/settings.json.", _gemini, "Then run /mcp auth {name} in Gemini CLI."
    ),
}
# These take a URL and no header, so they need OAuth. They connect from their makers' servers.
_PUBLIC = "The gateway must be reachable from the internet, over HTTPS."
_AS_CONNECTOR = "Add this URL as a custom connector, under Settings."
CONNECTORS = {
    "claude-desktop": Client("Claude Desktop", _AS_CONNECTOR, _url, note=_PUBLIC),
    "claude-ai": Client("claude.ai", _AS_CONNECTOR, _url, note=_PUBLIC),
    "chatgpt": Client("ChatGPT", "In developer mode, add this URL as a connector with OAuth.", _url, note=_PUBLIC),
}
