"""What a server said that it offers, as raw definitions."""

from dataclasses import dataclass, field
from enum import StrEnum

from routerapp.core.wire import Json


class ServerStatus(StrEnum):
    UNKNOWN = "unknown"
    STARTING = "starting"
    OK = "ok"
    NEEDS_SIGN_IN = "needs_sign_in"
    UNAVAILABLE = "unavailable"


@dataclass(frozen=True)
class Listing:
    """Every entry is an object with a string `name` (`uri` or `uriTemplate` for resources), unique in its list."""

    tools: list[Json] = field(default_factory=list)
    prompts: list[Json] = field(default_factory=list)
    resources: list[Json] = field(default_factory=list)
    resource_templates: list[Json] = field(default_factory=list)
    capabilities: Json = field(default_factory=dict)
    server_info: Json = field(default_factory=dict)
    instructions: str = ""
