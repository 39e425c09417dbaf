"""The server's form. It is built on a masked copy of the row, so no field has a secret to show."""

import copy
import json
from collections.abc import Collection
from functools import cached_property
from typing import Any

from django import forms
from django.contrib.admin.utils import flatten

from routerapp.admin.fields import (
    CODE,
    ArgumentsField,
    LinesField,
    OrEmpty,
    ProseField,
    SecretField,
    TextOrNoneField,
    UrlField,
    allow_list_field,
    code_box,
)
from routerapp.admin.forms import ControlForm
from routerapp.admin.servers.values import ValueRows, may_reconnect, value_rows
from routerapp.admin.setting_fields import fieldsets_of
from routerapp.control.versions import value_setting
from routerapp.core.masking import MASK
from routerapp.core.wire import Json
from tenants.models import Server
from tenants.models.server_settings import AbstractServer
from tenants.setting import masked_setting, names_of, settings_of

_VALUE_FIELDS = ("headers", "env")
_FOLDED = ["collapse"]
_COMMAND_ROWS, _URL_ROWS = ([f".field-{name}" for name in names_of(Server, only_for=use)] for use in ("command", "url"))
_SHOWN_FOR_TRANSPORT = {
    ", ".join([*_COMMAND_ROWS, "#env-group"]): ["stdio"],
    ", ".join([*_URL_ROWS, "#headers-group", ".oauth", ".certificates"]): ["http", "sse", "openapi"],
    ".field-openapi, #id_url_helptext": ["openapi"],
}

FIELDSETS = fieldsets_of(
    Server,
    {
        Server.Section.SERVER: {},
        Server.Section.CONNECTION: {"classes": ["before-inlines"]},
        Server.Section.FILTER: {
            "classes": ["previewed"],
            "description": "One glob to a line: <code>*</code>, <code>?</code>, <code>{a,b}</code>, <code>[abc]</code>."
            " Hiding wins.",
        },
        Server.Section.LISTING: {"classes": _FOLDED},
        Server.Section.GUARDS: {"classes": _FOLDED},
        Server.Section.OAUTH: {
            "classes": [*_FOLDED, "oauth"],
            "description": "Most servers need none of this: save, then sign in.",
        },
        Server.Section.CERTIFICATES: {"classes": [*_FOLDED, "certificates"]},
    },
    ("connect_timeout", "call_timeout"),
    ("protocol", "isolation"),
)


class ServerFilterForm(forms.Form):
    allowed_tools = allow_list_field("Expose only", "Blank exposes every tool")
    disabled_tools = LinesField(label="Hide", widget=code_box(placeholder="delete_*"))


class AbstractServerForm(ControlForm, ServerFilterForm):
    """For a server or a library entry. Declares only the fields that differ from what `setting_field` makes."""

    openapi = UrlField(
        "https://api.example.com/openapi.json", label="OpenAPI document", help_text=settings_of(Server)["openapi"].help
    )
    url = UrlField(
        "https://mcp.example.com/mcp",
        label="URL",
        help_text="The API's base URL. Leave it blank to use the one in the document.",
    )
    args = ArgumentsField(
        label="Arguments", widget=code_box(3), help_text="One to a line. A path with spaces needs no quotes."
    )

    class Meta:
        field_classes = {"description": ProseField}
        widgets = {
            "description": forms.Textarea({"rows": 2}),
            "command": forms.TextInput({**CODE, "placeholder": "npx"}),
        }
        help_texts = {"callback_port": "For <code>toolcrib login</code>."}

    class Media:
        js = ["admin/js/jquery.init.js", "admin/js/inlines.js"]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in names_of(Server, secret=True):
            self.initial[name] = None
            if name in self.fields and not getattr(self.instance, name):
                self.fields[name] = SecretField(label=self.fields[name].label, help_text=settings_of(Server)[name].help)
        transport = self.fields.get("transport")
        if isinstance(transport, forms.ChoiceField):
            transport.widget.attrs["data-reveals"] = json.dumps(_SHOWN_FOR_TRANSPORT)
            transport.widget.attrs["data-ticks"] = json.dumps({"stdio": "host_access"})
            if not self.requester.is_operator:
                transport.choices = [choice for choice in Server.Transport.choices if choice[0] != "stdio"]

    def as_shown(self, row: AbstractServer) -> AbstractServer:
        shown = copy.copy(row)
        for name in names_of(type(row)):
            setattr(shown, name, masked_setting(Server, name, getattr(row, name)))
        # A server with a URL that is given a command is sandboxed, unless the box is unticked.
        shown.sandbox |= row.transport != Server.Transport.STDIO
        return shown

    @property
    def may_reconnect(self) -> bool:
        raise NotImplementedError

    def stored_names(self, field: str) -> list[str]:
        """Of its `headers` or its `env`."""
        raise NotImplementedError

    @cached_property
    def value_rows(self) -> list[ValueRows]:
        data = self.data if self.is_bound and self.may_reconnect else None
        return [
            value_rows(self.requester, field, self.baseline.shown.get(field, []), data, 0 if self.stored else 1)
            for field in _VALUE_FIELDS
        ]

    @property
    def changes(self) -> Json:
        """A row that was not edited stays as it is stored now, and so does one that the page never showed."""
        changes = super().changes
        for field, edits in self._value_edits().items():
            edited = {value_setting(field, name) for name in edits}
            kept = {name: MASK for name in self.stored_names(field) if value_setting(field, name) not in edited}
            changes[field] = kept | {name: value for name, value in edits.items() if value is not None}
        return changes

    def shown_now(self) -> Json:
        return super().shown_now() | {field: self.stored_names(field) for field in _VALUE_FIELDS}

    def clean(self) -> None:
        for rows in self.value_rows:
            if rows.is_bound and not rows.is_valid():
                self.add_error(None, f"{rows.title}: Correct the rows below.")
        super().clean()

    def refuse_conflicts(self) -> None:
        super().refuse_conflicts()
        for field, edits in self._value_edits().items():
            stored = {value_setting(field, name) for name in self.stored_names(field)}
            for name, value in edits.items():
                setting = value_setting(field, name)
                if self.changed_elsewhere(setting) and (value is not None or setting in stored):
                    theirs, ours = MASK if setting in stored else "removed", "its removal" if value is None else MASK
                    self.add_error(None, f"{name}: {self.conflict(setting, theirs, ours)}")

    def _value_edits(self) -> dict[str, dict[str, str | None]]:
        return {str(rows.prefix): edits for rows in self.value_rows if rows.is_valid() and (edits := rows.edits())}


class ServerForm(AbstractServerForm):
    prefix = TextOrNoneField(  # type: ignore[assignment]  # a field, which leaves Form.prefix as it is
        required=False,
        widget=OrEmpty(forms.TextInput({**CODE, "placeholder": "The server's name"}), "Use no prefix"),
        help_text="Starts the names of its flat and direct tools, prompts and resources.",
    )

    stored: Server | None

    @property
    def may_reconnect(self) -> bool:
        return may_reconnect(self.requester, self.stored)

    def stored_names(self, field: str) -> list[str]:
        return list(getattr(self.stored, field).values_list("name", flat=True)) if self.stored else []


def unused_by(transport: str) -> set[str]:
    """The other transports' settings, which only someone who can change the transport needs."""
    return {name for name, each in settings_of(Server).items() if not each.is_used_by(transport)}


def fieldsets_without(names: Collection[str]) -> Any:
    return [
        (title, {**options, "fields": fields})
        for title, options in FIELDSETS
        if (fields := [line for line in options["fields"] if not set(flatten([line])) <= set(names)])
    ]
