"""Paste a config. The text may hold secrets, so it stays in the browser, which asks for a preview as it changes."""

import shlex
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import transaction
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from routerapp.admin.fields import SecretField, code_box
from routerapp.admin.forms import tenant_field
from routerapp.admin.requester import requester_of
from routerapp.control.edits import locked
from routerapp.control.importing import ConfigError, ImportReport, ParsedConfig, import_config, read_config
from routerapp.control.importing.document import ParsedServer
from routerapp.control.importing.library import LibraryDifference
from routerapp.control.versions import version_of
from routerapp.core.masking.settings import mask_setting
from routerapp.core.text import counted
from routerapp.core.wire import Json, compact, storable
from tenants.models import LibraryEntry, Server

_EXAMPLE = '{\n  "mcpServers": {\n    "docs": {"url": "https://mcp.example.com/mcp"}\n  }\n}'


class PasteForm(forms.Form):
    config = forms.CharField(strip=False, widget=code_box(18, _EXAMPLE))
    values = SecretField(
        label="Values for placeholders", help_text="If the preview asks for any: NAME=VALUE, one to a line."
    )
    library = forms.BooleanField(
        required=False,
        label="Change the library's entries",
        help_text="Every tenant shares them. Otherwise the config only adds those that are new.",
    )

    def __init__(self, request: HttpRequest, data: Any = None) -> None:
        super().__init__(
            data, initial={name: request.GET[name] for name in ["tenant"] if name in request.GET}, label_suffix=""
        )
        self._actor = requester_of(request).actor
        self.fields = {"tenant": tenant_field(Server._meta.get_field("tenant"), requester_of(request)), **self.fields}
        if not self._actor.is_operator:
            del self.fields["library"]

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
            # Before the dry run. A seal that is newer than its preview would let an unseen change through.
            seal = self._seal(parsed)
            report = self._import(parsed, dry_run=True)
        except (ConfigError, PermissionDenied) as error:
            return {"problems": str(error).splitlines()}
        entries = [{**each, "in_library": True} for each in _servers(parsed.library or [], report.library)]
        earlier = self.data.get("seal", "")
        return {
            "report": report,
            "servers": entries + _servers(parsed.servers, report),
            "seal": seal,
            "is_renewed": earlier != seal and earlier.startswith(self._seal_of_text()),
        }

    @transaction.atomic
    def apply(self) -> ImportReport:
        """Raises ConfigError or PermissionDenied."""
        if not self.is_valid() or not self.data.get("seal", "").startswith(self._seal_of_text()):
            raise ConfigError("The config changed after its preview. Paste it again.")
        parsed = self._read()
        self.cleaned_data["tenant"] = locked(self.cleaned_data["tenant"])
        if self.data["seal"] != self._seal(parsed):
            raise ConfigError("What it would change was changed after its preview. Paste it again.")
        return self._import(parsed, dry_run=False)

    def _read(self) -> ParsedConfig:
        return read_config(self.cleaned_data["config"], self.cleaned_data["values"])

    def _import(self, parsed: ParsedConfig, dry_run: bool) -> ImportReport:
        given = self.cleaned_data
        return import_config(self._actor, given["tenant"], parsed, dry_run=dry_run, library=given.get("library", False))

    def _seal(self, parsed: ParsedConfig) -> str:
        """Stands for what was previewed: the text, and the stored rows that it names."""
        tenant = self.cleaned_data["tenant"]
        servers = tenant.servers.filter(name__in=[server.name for server in parsed.servers])
        entry_names = [entry.name for entry in parsed.library or []]
        entry_names += [storable(server.settings.get("library_entry") or "") for server in parsed.servers]
        rows = [*servers.prefetch_related("headers", "env"), *LibraryEntry.objects.filter(name__in=entry_names)]
        return self._seal_of_text() + version_of([tenant, *rows] if parsed.tenant_settings else rows)

    def _seal_of_text(self) -> str:
        given = self.cleaned_data
        text = compact(
            [given["tenant"].pk, given["config"].replace("\r\n", "\n"), given["values"], given.get("library")]
        )
        return salted_hmac("toolcrib.paste", text, algorithm="sha256").hexdigest()


def summary_of(report: ImportReport) -> str:
    parts: list[tuple[Any, str, str]] = [
        (report, "server", ""),
        (report.library, "server", " to the library"),
        (report.rules, "rule", ""),
    ]
    said = [
        f"Added {counted(len(part.added), noun)}{place} and changed {len(part.changed)}."
        for part, noun, place in parts
        if part.added or part.changed
    ]
    if report.tenant or report.groups:
        said.append("Changed the tenant's settings.")
    return " ".join(said) or "Nothing changed."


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
        "url": " → ".join(mask_setting(name, settings[name]) for name in ("openapi", "url") if settings.get(name)),
        "secrets": [*(settings.get("headers") or ()), *(settings.get("env") or ())],
    }
