"""A rule says whom, what and when, and has one effect. Rules only take away, so their order never matters."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from routerapp.catalog.filters import matching_pattern
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.conditions import Condition, Facts, compile_condition
from routerapp.core.masking.redaction import Redactor
from routerapp.core.tasks import computed_once
from routerapp.core.wire import Json

# A condition that reads only these gives one answer for every call that a principal makes to a tool.
_KNOWN_BEFORE_A_CALL = frozenset({"user", "key", "groups", "server", "tool"})
# The labels that a server's own annotation can leave.
ANNOTATED_LABELS = ("untrusted", "sensitive")
_VERSION = re.compile(r" v?[0-9]\S*\Z")


class Effect(StrEnum):
    """The strongest first."""

    DENY = "deny"
    APPROVE = "approve"
    CONFIRM = "confirm"
    LIMIT = "limit"
    REDACT = "redact"
    LABEL = "label"


@dataclass(frozen=True)
class Who:
    """A principal, as rules see it. `user` is empty for a service key."""

    user: str = ""
    key: str = ""
    groups: tuple[str, ...] = ()
    # Those of the groups that the identity provider gave. A rule for all tenants sees no others.
    provider_groups: tuple[str, ...] = ()
    # For a service key, the provider's groups of the admin who holds its secret. They bind it, and never exempt it.
    keeper_groups: tuple[str, ...] = ()


@dataclass(frozen=True)
class Occasion:
    """What is known only once a call is made."""

    # Its name and version, as in the audit row.
    client: str
    # An audit row may lack the arguments, or the values of those that were masked.
    arguments: Json | None
    seen: tuple[str, ...] = ()
    masked: frozenset[str] = frozenset()


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: int = 0
    name: str
    effect: Effect
    groups: tuple[str, ...] = ()
    unless_groups: tuple[str, ...] = ()
    servers: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    except_tools: tuple[str, ...] = ()
    writes: bool = False
    when: str = ""
    unless: str = ""
    rate: str = ""
    label: str = ""
    kinds: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    message: str = ""
    watch: bool = False
    all_tenants: bool = False

    def binds(self, who: Who) -> bool:
        groups = who.provider_groups if self.all_tenants else who.groups
        binding = (*groups, *who.keeper_groups) if self.all_tenants else groups
        is_named = not self.groups or any(group in binding for group in self.groups)
        return is_named and not any(group in groups for group in self.unless_groups)

    def names_for(self, server: ServerEntry) -> tuple[str, ...]:
        return (server.name, server.library_name) if self.all_tenants and server.library_name else (server.name,)

    def covers(self, server: ServerEntry, tool: Tool | None) -> bool:
        """Without a tool: whether it covers all of the server, with its prompts and resources."""
        # A tenant's admin chooses a server's name and its read-only tools, so a rule for all tenants looks past both.
        names = self.names_for(server)
        if self.servers and not any(name in self.servers for name in names):
            return False
        if tool is None:
            if self.tools or self.writes or f"{names[-1]}/*" in self.except_tools:
                return False
            # To spare one tool must not let every resource through unredacted or unlabelled.
            return not self.except_tools or self.effect in (Effect.REDACT, Effect.LABEL)
        if self.writes and (tool.read_only_by_origin if self.all_tenants else tool.read_only):
            return False
        if matching_pattern(self.except_tools, tool.name, names[-1]):
            return False
        return not self.tools or any(matching_pattern(self.tools, tool.name, name) for name in names)

    def holds(self, who: Who, server: str, tool: str, occasion: Occasion) -> bool | None:
        """Whether its conditions select the call. None if that cannot be told, which counts against the call."""
        groups = who.provider_groups if self.all_tenants else who.groups
        # With its version, `client == "cursor"` would never hold.
        client = _VERSION.sub("", occasion.client) if "client" in self.variables else ""
        facts = Facts(
            who.user, who.key, groups, client, server, tool, occasion.arguments, occasion.seen, occasion.masked
        )
        when = compile_condition(self.when).holds(facts) if self.when else True
        if when is False:
            return False
        unless = compile_condition(self.unless).holds(facts) if self.unless else False
        if unless is True:
            return False
        return None if when is None or unless is None else True

    @property
    def conditions(self) -> list[Condition]:
        return [compile_condition(text) for text in (self.when, self.unless) if text]

    def reads_any(self, arguments: frozenset[str] | None) -> bool:
        """None stands for all."""
        return any(condition.reads_any(arguments) for condition in self.conditions)

    @computed_once
    def variables(self) -> frozenset[str]:
        """What its conditions read."""
        return frozenset().union(*(condition.variables for condition in self.conditions))

    @computed_once
    def depends_on_the_call(self) -> bool:
        return not self.variables <= _KNOWN_BEFORE_A_CALL

    @computed_once
    def steps_if_small(self) -> float:
        return sum(condition.steps_if_small for condition in self.conditions)


def redactor_for(rules: Sequence[Rule]) -> Redactor:
    """For all that these rules redact."""
    kinds = frozenset(kind for rule in rules for kind in rule.kinds)
    return _redactor(kinds, tuple(pattern for rule in rules for pattern in rule.patterns))


_redactor = lru_cache(maxsize=256)(Redactor)
