"""What the routes' schemas share. They give the types; `routerapp.control` decides what is valid."""

import re
from datetime import datetime
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from django.db.models import Model
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model, model_validator

from routerapp.control.moments import parse_moment
from routerapp.core.masking import MASK
from routerapp.core.setting import Kind, Setting
from routerapp.core.wire import Json
from tenants.setting import settings_of


def _moment(value: object, ahead: bool) -> datetime:
    # The + of a time zone arrives as a space unless the caller escaped it.
    return parse_moment(re.sub(r"(T[\d:.]+) (\d\d:?\d\d)$", r"\1+\2", str(value)), ahead=ahead)


Past = Annotated[datetime, BeforeValidator(partial(_moment, ahead=False), json_schema_input_type=str)]
Future = Annotated[datetime, BeforeValidator(partial(_moment, ahead=True), json_schema_input_type=str)]

_TYPES: dict[Kind, Any] = {
    Kind.SWITCH: bool,
    Kind.INTEGER: int,
    Kind.PORT: int,
    Kind.NUMBER: float,
    Kind.MOMENT: Future,
    Kind.PAIRS: dict[str, str],
    Kind.ROLES: dict[str, str],
    Kind.GROUPS: dict[str, list[str]],
    Kind.OVERRIDES: dict[str, Json],
}


class Settings(BaseModel):
    """A request body. Null returns a setting to its default, and a setting that does not exist is refused."""

    # Replies have these. They are ignored, so that a reply can be edited and sent back.
    READ_ONLY: ClassVar[frozenset[str]] = frozenset()

    model_config = ConfigDict(extra="forbid", use_enum_values=True, json_schema_serialization_defaults_required=True)

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        return {
            name: fields[name].default if value is None and name in fields and not fields[name].is_required() else value
            for name, value in given.items()
            if name in fields or name not in cls.READ_ONLY
        }

    @property
    def changes(self) -> Json:
        return self.model_dump(exclude_unset=True, by_alias=True)


def schema_of(model: type[Model], leave_out: tuple[str, ...] = ()) -> type[Settings]:
    """A base class with a field for each of the model's settings."""
    fields: dict[str, Any] = {}
    for name, setting in settings_of(model).items():
        if name in leave_out:
            continue
        kind = _type_of(setting, blank=getattr(model._meta.get_field(name), "blank", False))
        # A field cannot have the name of one of BaseModel's methods, such as `validate`.
        attribute, alias = (f"{name}_", name) if hasattr(Settings, name) else (name, None)
        field = Field(setting.default, alias=alias, description=_description(setting))
        fields[attribute] = (kind | None if setting.null else kind, field)
    return create_model(f"{model.__name__}Fields", __base__=Settings, **fields)


def _type_of(setting: Setting, blank: bool) -> Any:
    # Through Any, since these types are made at run time.
    literal: Any = Literal
    sequence: Any = list
    if setting.kind.is_list:
        return sequence[literal[setting.choices] if setting.choices else str]
    if setting.choices:
        return literal[("", *setting.choices) if blank else setting.choices]
    return _TYPES.get(setting.kind, str)


def _description(setting: Setting) -> str | None:
    globs = "Globs. " if setting.kind is Kind.GLOBS else ""
    empty = " Null is unset, and [] is none." if setting.kind.is_list and setting.null else ""
    secret = f" Write-only: it reads as {MASK}, and sending that keeps it." if setting.secret else ""
    return f"{globs}{setting.help}{empty}{secret}".strip() or None
