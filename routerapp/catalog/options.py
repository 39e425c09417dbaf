"""What a tenant chooses about how its tools are shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

DEFAULT_CATALOG_BUDGET = 2048


class ViewName(StrEnum):
    ROUTER = "router"
    GROUPS = "groups"
    FLAT = "flat"


class Level(StrEnum):
    MAX = "max"
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


class SchemaStyle(StrEnum):
    JSON = "json"
    SIGNATURE = "signature"


class GroupBy(StrEnum):
    PREFIX = "prefix"
    SERVER = "server"


@dataclass(frozen=True)
class ViewOptions:
    view: ViewName = ViewName.ROUTER
    catalog_budget: int = DEFAULT_CATALOG_BUDGET
    schema_style: SchemaStyle = SchemaStyle.JSON
    group_by: GroupBy = GroupBy.PREFIX
    separator: str = "_"
    groups: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    max_result_tokens: int | None = None
    code_mode: bool = False
    embedding_model: str | None = None
