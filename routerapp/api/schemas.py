"""What the routes' schemas share. They give the types; the change path decides what is valid."""

import re
from datetime import datetime
from functools import partial
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

from routerapp.control.moments import parse_moment
from routerapp.core.wire import Json


def _moment(value: object, ahead: bool) -> datetime:
    # The + of a time zone arrives as a space unless the caller escaped it.
    return parse_moment(re.sub(r"(T[\d:.]+) (\d\d:?\d\d)$", r"\1+\2", str(value)), ahead=ahead)


Past = Annotated[datetime, BeforeValidator(partial(_moment, ahead=False), json_schema_input_type=str)]
Future = Annotated[datetime, BeforeValidator(partial(_moment, ahead=True), json_schema_input_type=str)]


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
