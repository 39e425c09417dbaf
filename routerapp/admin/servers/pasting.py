"""Paste a config. The text may hold secrets, so it stays in the browser, which asks for a preview as it changes."""

import shlex
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from routerapp.admin.fields import SecretField, code_box
from routerapp.admin.forms import tenant_field
from routerapp.admin.requester import requester_of
from routerapp.control.importing import ConfigError, ImportReport, ParsedConfig, import_config, read_config
from routerapp.control.importing.document import ParsedServer
from routerapp.control.importing.library import LibraryDifference
from routerapp.core.masking import masked
from routerapp.core.wire import Json, compact
from tenants.models import Server

_EXAMPLE = '{\n  "mcpServers": {\n    "docs": {"url": "https://mcp.example.com/mcp"}\n  }\n}'


class PasteForm(forms.Form):
    config = forms.CharField(strip=False, widget=code_box(18, _EXAMPLE))
    values = SecretField(
        label="Values for placeholders", help_text="If the preview asks for any: NAME=VALUE, one to a line."
    )

    def __init__(self, request: HttpRequest, data: Any = None) -> None:
        super().__init__(
            data, initial={name: request.GET[name] for name in ["tenant"] if name in request.GET}, label_suffix=""
        )
        self._actor = requester_of(request).actor
        self.fields = {"tenant": tenant_field(Server._meta.get_field("tenant"), requester_of(request)), **self.fields}

    def clean_values(self) -> dict[str, str]:
        lines = [line.partition("=") for line in (self.cleaned_data["values"] or "").splitlines() if line.strip()]
        if not all(name.strip() and equals for name, equals, _ in lines):
            raise ValidationError("Write each line as NAME=VALUE.")
        return {name.strip(): value.strip() for name, _, value in lines}

    def preview(self) -> Json:
        if not self.is_valid():
            return {
                "problems": [f"{self[name].label}: {' '.join(map(str, texts))}" for name, texts in self.errors.items()]
            }
        try:
            parsed = self._read()
            report = import_config(self._actor, self.cleaned_data["tenant"], parsed, dry_run=True)
        except (ConfigError, PermissionDenied) as error:
            return {"problems": str(error).splitlines()}
        entries = [{**each, "in_library": True} for each in _servers(parsed.library or [], report.library)]
        return {"report": report, "servers": entries + _servers(parsed.servers, report), "seal": self._seal()}

    def apply(self) -> ImportReport:
        """Raises ConfigError or PermissionDenied."""
        if not self.is_valid() or self.data.get("seal") != self._seal():
            raise ConfigError("The config changed after its preview. Paste it again.")
        return import_config(self._actor, self.cleaned_data["tenant"], self._read())

    def _read(self) -> ParsedConfig:
        return read_config(self.cleaned_data["config"], self.cleaned_data["values"])

    def _seal(self) -> str:
        """Stands for what was previewed, so that nobody imports a command that they were not shown."""
        given = self.cleaned_data
        text = compact([given["tenant"].pk, given["config"].replace("\r\n", "\n"), given["values"]])
        return salted_hmac("toolcrib.paste", text, algorithm="sha256").hexdigest()


def _servers(servers: list[ParsedServer], report: ImportReport | LibraryDifference) -> list[Json]:
    outcomes = {
        name: outcome
        for outcome, names in (("added", report.added), ("changed", report.changed), ("unchanged", report.unchanged))
        for name in names
    }
    return [
        {"name": server.name, "outcome": outcomes[server.name], "changes": report.changed.get(server.name)}
        | _connection(server.settings)
        for server in servers
        if server.name in outcomes
    ]


def _connection(settings: Json) -> Json:
    """A command is shown whole: masking what looks like a secret could hide what it runs."""
    return {
        "command": shlex.join([settings["command"], *(settings.get("args") or ())]) if settings.get("command") else "",
        "entry": settings.get("library_entry"),
        "cwd": settings.get("cwd"),
        "url": masked("url", settings.get("url") or ""),
        "secrets": [*(settings.get("headers") or ()), *(settings.get("env") or ())],
    }
