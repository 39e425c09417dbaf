"""What a server now says that differs from what was accepted of it."""

import difflib
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from routerapp.catalog.listing import Listing
from routerapp.core.text import legible_json
from routerapp.core.wire import Json


@dataclass(frozen=True)
class Redefinition:
    """A tool's whole definition, or the server's instructions if `tool` is None. `old` is None for a new tool."""

    tool: str | None
    old: Any
    new: Any

    @property
    def kind(self) -> str:
        if self.tool is None:
            return "instructions"
        return "new tool" if self.old is None else "changed tool"

    def id_at(self, server_id: int) -> str:
        """A hash of the new text, so accepting by ID accepts only what was reviewed."""
        return hashlib.sha256(_canonical([server_id, self.tool, self.new]).encode()).hexdigest()[:24]

    def difference(self) -> list[str]:
        """Every line of both, each starting with a space, `-` or `+`."""
        old, new = _lines(self.old), _lines(self.new)
        return list(difflib.unified_diff(old, new, n=len(old) + len(new), lineterm=""))[3:]


@dataclass(frozen=True)
class Accepted:
    """A tool that the server drops stays here, so it may come back unchanged."""

    tools: Mapping[str, Json] = field(default_factory=dict)
    instructions: str = ""

    @classmethod
    def all_of(cls, listing: Listing) -> "Accepted":
        return cls({tool["name"]: tool for tool in listing.tools}, listing.instructions)

    def changes_in(self, listing: Listing) -> list[Redefinition]:
        pairs = [Redefinition(None, self.instructions, listing.instructions)]
        pairs += [Redefinition(tool["name"], self.tools.get(tool["name"]), tool) for tool in listing.tools]
        # As text, because to Python a hint of 1 equals one of true.
        return [pair for pair in pairs if _canonical(pair.old) != _canonical(pair.new)]

    def including(self, changes: list[Redefinition]) -> "Accepted":
        tools = {change.tool: change.new for change in changes if change.tool is not None}
        instructions = next((change.new for change in changes if change.tool is None), self.instructions)
        return Accepted({**self.tools, **tools}, instructions)

    def screen(self, listing: Listing) -> tuple[Listing, frozenset[str]]:
        """The listing without any text that is not accepted, and the names of the tools to withhold."""
        withheld = frozenset(change.tool for change in self.changes_in(listing) if change.tool is not None)
        tools = [
            self.tools.get(name, {"name": name}) if (name := tool["name"]) in withheld else tool
            for tool in listing.tools
        ]
        return replace(listing, tools=tools, instructions=self.instructions), withheld


def _canonical(value: object) -> str:
    return json.dumps(value, sort_keys=True)


def _lines(value: object) -> list[str]:
    if isinstance(value, str):
        return [legible_json(line)[1:-1] for line in value.split("\n")] if value else []
    return [] if value is None else legible_json(value, sort_keys=True).split("\n")
