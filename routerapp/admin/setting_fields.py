"""A form's fields and fieldsets, made from its model's settings."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from django import forms
from django.db import models
from django.utils.text import capfirst

from routerapp.admin.fields import (
    CODE,
    LinesField,
    ObjectField,
    OrEmpty,
    PairsField,
    PemField,
    SecretBox,
    SecretField,
    UrlField,
    code_box,
)
from routerapp.core.setting import Kind
from routerapp.core.wire import Json
from tenants.setting import settings_of


def fieldsets_of(model: type[models.Model], sections: Mapping[Any, Json], *side_by_side: tuple[str, ...]) -> Any:
    """`sections` gives the order and options of fieldsets. One that it leaves out comes last, collapsed."""
    fieldsets: dict[str, Json] = {title: {**options, "fields": []} for title, options in sections.items()}
    rows = {name: row for row in side_by_side for name in row}
    for name, setting in settings_of(model).items():
        fields = fieldsets.setdefault(setting.section, {"classes": ["collapse"], "fields": []})["fields"]
        if rows.get(name) not in fields:
            fields.append(rows.get(name, name))
    return [(str(title) or None, options) for title, options in fieldsets.items()]


def setting_field(field: "models.Field[Any, Any]", **overrides: Any) -> forms.Field | None:
    """None where the admin's own field will do."""
    setting = settings_of(field.model).get(field.name)
    if setting is None:
        return None
    label = capfirst(field.verbose_name)
    if setting.secret:
        box = OrEmpty(SecretBox(), "Remove the stored secret")
        return SecretField(label=label, widget=box, help_text="Leave blank to keep the stored secret.")
    if setting.kind.is_list or setting.kind.is_pairs:
        empty = OrEmpty(code_box(placeholder="Blank is the default"), "Use none while this list is empty")
        lines = partial(PairsField, setting.kind) if setting.kind.is_pairs else LinesField
        return lines(
            label=label, widget=empty if field.null else code_box(), help_text=f"{setting.help} One to a line."
        )
    if setting.kind is Kind.OVERRIDES:
        example = '{"query": {"name": "ask", "description": "…", "fixed": {"owner": "${user}"}}}'
        return ObjectField(label=label, required=False, widget=code_box(3, example), help_text=setting.help)
    if setting.kind is Kind.URL:
        return UrlField(label=label, help_text=setting.help)
    if setting.kind is Kind.PEM:
        return field.formfield(form_class=PemField)
    if isinstance(field, models.TextField):
        return field.formfield(**{"widget": forms.TextInput(CODE), **overrides})
    return None
