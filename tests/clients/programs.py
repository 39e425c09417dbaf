"""Sets each client up from what `toolcrib connect` printed, points it at the scripted model, and runs one turn."""

import json
import os
import re
import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

_SECONDS = 180
_PROMPT = "Follow your script."


@dataclass(frozen=True)
class Session:
    """A new home folder, and what a person has in front of them after `toolcrib connect`."""

    folder: Path
    model_url: str
    snippet: str
    notes: str

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(self, command, within="project", **variables):
        """With none of the user's settings or credentials, and a proxy that refuses everything."""
        proxy = {"HTTP_PROXY": self.model_url, "HTTPS_PROXY": self.model_url, "NO_PROXY": "127.0.0.1,localhost"}
        plain = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TERM": "dumb", "DO_NOT_TRACK": "1"}
        env = {"HOME": str(self.folder), **plain, **proxy, **variables}
        (cwd := self.folder / within).mkdir(exist_ok=True)
        with (self.folder / "output.txt").open("a") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            subprocess.run(command, cwd=cwd, env=env, timeout=_SECONDS, check=True, **streams)


def claude_code(session):
    variables = {
        "ANTHROPIC_BASE_URL": session.model_url,
        "ANTHROPIC_API_KEY": "made-up",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        # It is on with Anthropic's own address, and off with any other.
        "ENABLE_TOOL_SEARCH": "true",
    }
    session.run(shlex.split(session.snippet), within="elsewhere", **variables)
    session.run(["claude", "-p", _PROMPT, "--allowedTools", "mcp__toolcrib"], **variables)


def codex(session):
    settings = [
        'model = "gpt-5"',
        'model_provider = "scripted"',
        "check_for_update_on_startup = false",
        "analytics.enabled = false",
        "[model_providers.scripted]",
        'name = "scripted"',
        f'base_url = "{session.model_url}/v1"',
        'wire_api = "responses"',
        session.snippet,
        *re.findall(r"add the line `(.+?)`", session.notes),
    ]
    session.write(".codex/config.toml", "\n".join(settings))
    session.run(["codex", "exec", "--skip-git-repo-check", _PROMPT])


def gemini(session):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    }
    session.write(".gemini/settings.json", json.dumps(settings | json.loads(session.snippet)))
    session.run(
        ["gemini", "--model", "gemini-2.5-pro", "--yolo", "--prompt", _PROMPT],
        GEMINI_API_KEY="made-up",
        GOOGLE_GEMINI_BASE_URL=session.model_url,
        GEMINI_CLI_TRUST_WORKSPACE="true",
        NO_BROWSER="1",
    )


def opencode(session):
    options = {"baseURL": f"{session.model_url}/v1", "apiKey": "made-up"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"model": {}}}
    session.write("provider.json", json.dumps({"share": "disabled", "provider": {"scripted": provider}}))
    session.write("project/opencode.json", session.snippet)
    downloads = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    session.run(
        ["opencode", "run", "--model", "scripted/model", _PROMPT],
        OPENCODE_CONFIG=str(session.folder / "provider.json"),
        npm_config_offline="true",
        **{f"OPENCODE_DISABLE_{name}": "1" for name in downloads},
    )


PROGRAMS = {"claude-code": claude_code, "codex": codex, "gemini": gemini, "opencode": opencode}
