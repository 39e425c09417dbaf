"""Marks a model's fields as settings. The API, the admin, the CLI, import and export are made from these."""

from collections.abc import Mapping
from functools import cache
from typing import Any, TypeVar

from django.db import models

from routerapp.core.masking import MASK
from routerapp.core.masking.settings import mask_setting
from routerapp.core.setting import Kind, Setting
from tenants.fields import EncryptedTextField

F = TypeVar("F", bound="models.Field[Any, Any]")

_KINDS = (
    (models.BooleanField, Kind.SWITCH),
    (models.IntegerField, Kind.INTEGER),
    (models.FloatField, Kind.NUMBER),
    (models.DateTimeField, Kind.MOMENT),
    (models.CharField, Kind.TEXT),
    (models.TextField, Kind.TEXT),
)


def setting(field: F, section: str, **details: Any) -> F:
    """`details` are attributes of `Setting`, for what the field itself does not say."""
    vars(field)["setting_details"] = {"section": str(section), **details}
    return field


@cache
def settings_of(model: type[models.Model]) -> Mapping[str, Setting]:
    """By name, in the order of the model's fields."""
    return {field.name: _described(field) for field in model._meta.fields if "setting_details" in vars(field)}


def names_of(model: type[models.Model], **wanted: object) -> tuple[str, ...]:
    """Of the settings that match, as in `names_of(Server, secret=True)`."""
    return tuple(name for name, each in settings_of(model).items() if wanted.items() <= vars(each).items())


def masked_setting(model: type[models.Model], name: str, value: Any) -> Any:
    """The value as it may be shown or recorded."""
    if name in names_of(model, secret=True):
        return MASK if value else ""
    return mask_setting(name, value)


def _described(field: "models.Field[Any, Any]") -> Setting:
    details = vars(field)["setting_details"]
    kind = Kind.CHOICE if field.choices else next((kind for cls, kind in _KINDS if isinstance(field, cls)), None)
    if kind is None and "kind" not in details:
        raise TypeError(f"The setting {field} needs a kind.")
    word, default = field.name.replace("_", "-"), field.get_default()
    from_field = {
        "name": field.name,
        "kind": kind,
        "help": str(field.help_text),
        "default": default.value if isinstance(default, models.Choices) else default,
        "null": field.null,
        "choices": tuple(str(value) for value, _ in field.flatchoices),
        # A URL is stored encrypted too, but is shown with only its secret parts masked.
        "secret": isinstance(field, EncryptedTextField) and details.get("kind") is not Kind.URL,
        "flags": (f"--{word}/--no-{word}" if kind is Kind.SWITCH else f"--{word}",),
    }
    return Setting(**(from_field | details))
