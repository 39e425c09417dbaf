"""Sets each client up from what `toolcrib connect` printed, points it at the scripted model, and runs one turn."""

import json
import os
import pty
import re
import shlex
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from tests.harness.people import Browser

_SECONDS = 180
_PROMPT = "Follow your script."


@dataclass(frozen=True)
class Session:
    """A new home folder, and what a person has in front of them after `toolcrib connect`."""

    folder: Path
    model_url: str
    snippet: str
    notes: str
    # The person's, logged in. None if the snippet has a key.
    browser: Browser | None = None

    def register(self, name, redirect):
        """For a client that would otherwise name a metadata document, which the gateway must fetch from its maker."""
        metadata = {"client_name": name, "redirect_uris": [redirect]}
        return self.browser.post("/oauth/register", json=metadata).raise_for_status().json()["client_id"]

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run(self, command, within="project", **variables):
        with (self.folder / "output.txt").open("a") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            subprocess.run(command, timeout=_SECONDS, check=True, **streams, **self._setting(within, variables))

    def log_in(self, command, **variables):
        """Runs the client's log-in at a terminal, and takes the address that it prints or asks a browser to open."""
        if not self.browser:
            return
        shown = self.folder / "output.txt"
        self.write("bin/xdg-open", f'#!/bin/sh\necho "$1" >>{shlex.quote(str(shown))}\n')
        (browser := self.folder / "bin/xdg-open").chmod(0o755)
        variables |= {"BROWSER": str(browser), "DISPLAY": ":none", "PATH": f"{browser.parent}:{os.environ['PATH']}"}
        keyboard, terminal = pty.openpty()
        with (self.folder / "output.txt").open("a") as output:
            streams = {"stdin": terminal, "stdout": output, "stderr": output}
            process = subprocess.Popen(command, **streams, **self._setting("project", variables))
        try:
            deadline = time.monotonic() + _SECONDS
            while not (found := re.search(r"(http://\S+/oauth/authorize\S+)\n", shown.read_text())):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise subprocess.SubprocessError(f"`{shlex.join(command)}` gave no address.")
                time.sleep(0.1)
            if "://" in parse_qs(urlsplit(found[1]).query)["client_id"][0]:
                raise subprocess.SubprocessError("It named a metadata document, and this check reaches no other host.")
            self.browser.get(self.browser.allow(found[1]))
            if process.wait(_SECONDS):
                raise subprocess.CalledProcessError(process.returncode, command)
        finally:
            process.kill()
            process.wait()
            os.close(keyboard)
            os.close(terminal)

    def _setting(self, within, variables):
        """With none of the user's settings or credentials, and a proxy that refuses everything."""
        proxy = {"HTTP_PROXY": self.model_url, "HTTPS_PROXY": self.model_url, "NO_PROXY": "127.0.0.1,localhost"}
        plain = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TERM": "dumb", "DO_NOT_TRACK": "1"}
        env = {"HOME": str(self.folder), **plain, **proxy, **variables}
        (cwd := self.folder / within).mkdir(exist_ok=True)
        return {"cwd": cwd, "env": env}


def claude_code(session):
    variables = {
        "ANTHROPIC_BASE_URL": session.model_url,
        "ANTHROPIC_API_KEY": "made-up",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTOUPDATER": "1",
        # It is on with Anthropic's own address, and off with any other.
        "ENABLE_TOOL_SEARCH": "true",
    }
    known = ["--client-id", session.register("Claude Code", "http://localhost/callback")] if session.browser else []
    session.run([*shlex.split(session.snippet), *known], within="elsewhere", **variables)
    session.log_in(["claude", "mcp", "login", "toolcrib"], **variables)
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
    session.log_in(["codex", "mcp", "login", "toolcrib", "--oauth-client-registration", "dcr"])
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
    settings = json.loads(session.snippet)
    if session.browser:
        client_id = session.register("opencode", "http://127.0.0.1/mcp/oauth/callback")
        settings["mcp"]["toolcrib"]["oauth"] = {"clientId": client_id}
    session.write("project/opencode.json", json.dumps(settings))
    downloads = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    variables = {"OPENCODE_CONFIG": str(session.folder / "provider.json"), "npm_config_offline": "true"}
    variables |= {f"OPENCODE_DISABLE_{name}": "1" for name in downloads}
    session.log_in(["opencode", "mcp", "auth", "toolcrib"], **variables)
    session.run(["opencode", "run", "--model", "scripted/model", _PROMPT], **variables)


PROGRAMS = {"claude-code": claude_code, "codex": codex, "gemini": gemini, "opencode": opencode}
# Gemini CLI logs in only from inside its interactive screen.
LOG_IN = ("claude-code", "codex", "opencode")
