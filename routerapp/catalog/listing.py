"""What a server said that it offers, as raw definitions."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from weakref import WeakValueDictionary

from routerapp.core.wire import Json, encode


class ServerStatus(StrEnum):
    UNKNOWN = "unknown"
    STARTING = "starting"
    OK = "ok"
    NEEDS_SIGN_IN = "needs_sign_in"
    NEEDS_ACCOUNT = "needs_account"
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

    def digest(self) -> str:
        return hashlib.sha256(encode(vars(self))).hexdigest()

    def interned(self, digest: str = "") -> "Listing":
        """An equal listing that is already in memory, or this one, so that 1,000 accounts hold one copy."""
        return _IN_MEMORY.setdefault(digest or self.digest(), self)

    @staticmethod
    def in_memory(digest: str) -> "Listing | None":
        return _IN_MEMORY.get(digest)

    def as_sample(self) -> "Listing":
        """What others may see of one person's listing. Prompts, resources and instructions may be about that person."""
        sample = Listing(self.tools, capabilities=self.capabilities)
        return self if sample == self else sample


_IN_MEMORY: WeakValueDictionary[str, Listing] = WeakValueDictionary()
