"""The server's form. It is built on a masked copy of the row, so no field has a secret to show."""

import copy
import json
from functools import cached_property
from typing import Any

from django import forms

from routerapp.admin.fields import (
    CODE,
    ArgumentsField,
    LinesField,
    OrEmpty,
    PairsField,
    PemField,
    ProseField,
    SecretBox,
    SecretField,
    TextOrNoneField,
    UrlField,
    allow_list_field,
    code_box,
)
from routerapp.admin.forms import ControlForm
from routerapp.admin.servers.values import ValueRows, may_reconnect, value_rows
from routerapp.control.versions import value_setting
from routerapp.core.masking import MASK, masked
from routerapp.core.wire import Json
from tenants.models import Server

_VALUE_FIELDS = ("headers", "env")
_FOLDED = ["collapse"]
_SHOWN_FOR_TRANSPORT = {
    ".field-command, .field-args, .field-cwd, #env-group": ["stdio"],
    ".field-url, #headers-group, .oauth, .certificates": ["http", "sse"],
}

FIELDSETS: Any = [
    ("Server", {"fields": ["name", "description", "enabled"]}),
    ("Connection", {"classes": ["before-inlines"], "fields": ["transport", "url", "command", "args", "host_access"]}),
    (
        "Filter",
        {
            "classes": ["previewed"],
            "description": "One glob to a line: <code>*</code>, <code>?</code>, <code>{a,b}</code>, <code>[abc]</code>."
            " Hiding wins.",
            "fields": ["allowed_tools", "disabled_tools"],
        },
    ),
    ("How agents see its tools", {"classes": _FOLDED, "fields": ["compression_level", "direct_tools", "prefix"]}),
    ("Guard rails", {"classes": _FOLDED, "fields": ["approval_tools", "read_only_tools", "pin_tools", "validate"]}),
    (
        "OAuth",
        {
            "classes": [*_FOLDED, "oauth"],
            "description": "Most servers need none of this: save, then sign in.",
            "fields": [
                *("oauth_grant", "client_id", "client_secret", "scope", "token_url", "issuer", "client_auth"),
                *("send_resource", "resource", "auth_params", "lenient_issuer", "redirect_uri", "callback_port"),
            ],
        },
    ),
    ("Certificates", {"classes": [*_FOLDED, "certificates"], "fields": ["ca_cert", "client_cert", "client_key"]}),
    (
        "Timeouts and protocol",
        {
            "classes": _FOLDED,
            "fields": [
                ("connect_timeout", "call_timeout"),
                ("protocol", "isolation"),
                "cwd",
                "roots",
                "client_features",
            ],
        },
    ),
]


def _help(name: str) -> str:
    return next(str(field.help_text) for field in Server._meta.concrete_fields if field.name == name)


class ServerFilterForm(forms.Form):
    allowed_tools = allow_list_field("Expose only", "Blank exposes every tool")
    disabled_tools = LinesField(label="Hide", widget=code_box(placeholder="delete_*"))


class ServerForm(ControlForm, ServerFilterForm):
    url = UrlField("https://mcp.example.com/mcp", label="URL")
    args = ArgumentsField(
        label="Arguments", widget=code_box(3), help_text="One to a line. A path with spaces needs no quotes."
    )
    direct_tools = LinesField(help_text="Globs. These are listed as tools of their own, so they need no look-up.")
    approval_tools = LinesField(label="Tools that need approval", help_text="Globs. An admin approves each call.")
    read_only_tools = LinesField(
        label="Read-only tools", help_text="Globs. Read-only keys get these, beside those that the server marks."
    )
    prefix = TextOrNoneField(  # type: ignore[assignment]  # a field, which leaves Form.prefix as it is
        required=False,
        widget=OrEmpty(forms.TextInput({**CODE, "placeholder": "The server's name"}), "Use no prefix"),
        help_text="Starts the names of its flat and direct tools, prompts and resources.",
    )
    client_secret = SecretField(
        widget=OrEmpty(SecretBox(), "Remove the stored secret"), help_text="Leave blank to keep the stored secret."
    )
    client_key = SecretField(
        widget=OrEmpty(SecretBox(), "Remove the stored key"), help_text="Leave blank to keep the stored key."
    )
    roots = LinesField(help_text=f"{_help('roots')} One to a line.")
    client_features = LinesField(
        widget=OrEmpty(code_box(placeholder="Blank is the default"), "Tell it of none while this list is empty"),
        help_text=f"{_help('client_features')} One to a line.",
    )
    auth_params = PairsField(label="Authorization parameters", help_text=f"{_help('auth_params')} One to a line.")
    token_url = UrlField(label="Token URL")
    issuer = UrlField(help_text="The authorization server, if it is not to be discovered.")
    redirect_uri = UrlField(label="Redirect URI", help_text="For <code>toolcrib login</code>, if already registered.")

    class Meta:
        field_classes = {"description": ProseField, "ca_cert": PemField, "client_cert": PemField}
        widgets = {
            "description": forms.Textarea({"rows": 2}),
            "command": forms.TextInput({**CODE, "placeholder": "npx"}),
            **{name: forms.TextInput(CODE) for name in ("cwd", "client_id", "scope", "resource")},
        }
        help_texts = {
            "compression_level": "From max (names only) to low (full descriptions). Automatic fits the budget.",
            "callback_port": "For <code>toolcrib login</code>.",
        }

    class Media:
        js = ["admin/js/jquery.init.js", "admin/js/inlines.js"]

    stored: Server | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name in Server.SECRET_FIELDS:
            self.initial[name] = None
            if name in self.fields and not getattr(self.instance, name):
                self.fields[name] = SecretField(help_text=_help(name))
        transport = self.fields.get("transport")
        if isinstance(transport, forms.ChoiceField):
            transport.widget.attrs["data-reveals"] = json.dumps(_SHOWN_FOR_TRANSPORT)
            transport.widget.attrs["data-ticks"] = json.dumps({"stdio": "host_access"})
            if not self.requester.is_operator:
                transport.choices = [choice for choice in Server.Transport.choices if choice[0] != "stdio"]

    def as_shown(self, row: Server) -> Server:
        shown = copy.copy(row)
        for name in Server.CONNECTION_FIELDS:
            setattr(shown, name, masked(name, getattr(row, name)))
        return shown

    @property
    def may_reconnect(self) -> bool:
        return may_reconnect(self.requester, self.stored)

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
            kept = {name: MASK for name in self._stored_names(field) if value_setting(field, name) not in edited}
            changes[field] = kept | {name: value for name, value in edits.items() if value is not None}
        return changes

    def shown_now(self) -> Json:
        return super().shown_now() | {field: self._stored_names(field) for field in _VALUE_FIELDS}

    def clean(self) -> None:
        for rows in self.value_rows:
            if rows.is_bound and not rows.is_valid():
                self.add_error(None, f"{rows.title}: Correct the rows below.")
        super().clean()

    def refuse_conflicts(self) -> None:
        super().refuse_conflicts()
        for field, edits in self._value_edits().items():
            stored = {value_setting(field, name) for name in self._stored_names(field)}
            for name, value in edits.items():
                setting = value_setting(field, name)
                if self.changed_elsewhere(setting) and (value is not None or setting in stored):
                    theirs, ours = MASK if setting in stored else "removed", "its removal" if value is None else MASK
                    self.add_error(None, f"{name}: {self.conflict(setting, theirs, ours)}")

    def _value_edits(self) -> dict[str, dict[str, str | None]]:
        return {str(rows.prefix): edits for rows in self.value_rows if rows.is_valid() and (edits := rows.edits())}

    def _stored_names(self, field: str) -> list[str]:
        return list(getattr(self.stored, field).values_list("name", flat=True)) if self.stored else []


def fieldsets_for(transport: str) -> Any:
    """Without the other transports' fields, for someone who cannot change the transport."""
    unused = {"url"} if transport == "stdio" else {"command", "args", "cwd"}
    return [
        (title, {**options, "fields": [name for name in options["fields"] if name not in unused]})
        for title, options in FIELDSETS
        if transport != "stdio" or title not in ("OAuth", "Certificates")
    ]
