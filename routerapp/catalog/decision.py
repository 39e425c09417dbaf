"""The one decision: what applies when a principal uses a server or one of its tools.

Listing, search, calls, the audit row, a filter's preview, `rule check` and replay all ask it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from routerapp.catalog.filters import ToolFilter, matching_pattern
from routerapp.catalog.rules import Effect, Occasion, Rule, Who, redactor_for
from routerapp.catalog.sieve import Sieve
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.conditions.cost import QUICK_STEPS
from routerapp.core.masking.redaction import Redactor
from routerapp.core.tasks import computed_once

_ANY_CALL = Occasion("", {})


@dataclass(frozen=True)
class Scope:
    """How a principal's catalog is narrower than its tenant's. Its globs match `tool` or `server/tool`."""

    read_only: bool = False
    filter: ToolFilter = field(default_factory=ToolFilter)
    # The names of the only servers that it may use. None stands for all.
    servers: frozenset[str] | None = None
    # For a person at a terminal or an admin page, who may also call the tools that are kept from a model.
    app_tools: bool = False
    # The rules that bind the principal, and who that is if one of their conditions asks.
    rules: tuple[Rule, ...] = ()
    who: Who = field(default_factory=Who)

    def under(self, rules: Iterable[Rule], who: Who) -> "Scope":
        binding = tuple(rule for rule in rules if rule.binds(who))
        is_asked = any(rule.variables & {"user", "key", "groups"} for rule in binding)
        # Principals with equal scopes share one catalog.
        return replace(self, rules=binding, who=who if is_asked else Who())

    @computed_once
    def effects(self) -> frozenset[Effect]:
        """Those that its rules can have on a call."""
        return frozenset(rule.effect for rule in self.rules if not rule.watch)

    @computed_once
    def carries_labels(self) -> bool:
        return Effect.LABEL in self.effects or any("seen" in rule.variables for rule in self.rules)


WHOLE_TENANT = Scope()


@dataclass(frozen=True)
class Decision:
    # What exposes or hides the tool, in a few words for a table.
    basis: str = ""
    # Why it is not listed, and a call to it is refused as if it did not exist. Empty if it is not hidden.
    hidden_because: str = ""
    # By the server's own `--approval-tools`.
    needs_approval: bool = False
    # The rules that apply, those that would if they did not only watch, and those that wait for a call to tell.
    rules: tuple[Rule, ...] = ()
    watched: tuple[Rule, ...] = ()
    undecided: tuple[Rule, ...] = ()
    # Those of the rules and the watched that apply only because a condition failed.
    failed: tuple[Rule, ...] = ()

    @property
    def is_hidden(self) -> bool:
        return bool(self.hidden_because)

    @computed_once
    def effect(self) -> Effect | None:
        """The strongest. None if nothing applies."""
        if self.is_hidden:
            return Effect.DENY
        effects = {rule.effect for rule in self.rules} | ({Effect.APPROVE} if self.needs_approval else set())
        return next((effect for effect in Effect if effect in effects), None) if effects else None

    @computed_once
    def is_quick(self) -> bool:
        """Whether `given` may run on the event loop, for small arguments."""
        return sum(rule.steps_if_small for rule in self.undecided) <= QUICK_STEPS

    def effect_for(self, who: Who) -> Effect | None:
        """A service key has no person to confirm its call."""
        return Effect.APPROVE if self.effect == Effect.CONFIRM and not who.user else self.effect

    def rules_to(self, *effects: Effect) -> list[Rule]:
        return [rule for rule in self.rules if rule.effect in effects]

    @property
    def redactor(self) -> Redactor | None:
        """For all that may be redacted, whatever a call's arguments."""
        rules = [rule for rule in (*self.rules, *self.undecided) if rule.effect == Effect.REDACT and not rule.watch]
        return redactor_for(rules) if rules else None

    def explain(self, *effects: Effect) -> str:
        """Which rules have these effects, in their own words, for the model and the person."""
        sentences = []
        for rule in self.rules_to(*effects):
            sentences.append(f"Rule {rule.name}: {rule.message}" if rule.message else f"The rule {rule.name} applies.")
            if rule in self.failed:
                sentences.append("Its condition cannot be checked on these arguments, which counts against the call.")
        return " ".join(sentences)

    def given(self, who: Who, server: str, tool: str, occasion: Occasion) -> "Decision":
        """With its undecided rules settled for one call. `tool` is empty for a prompt or a resource."""
        if not (candidates := self._sieve.may_apply(who, server, tool, occasion)):
            return self._if_none_applies
        rules, watched, failed = self.rules, self.watched, self.failed
        for rule in candidates:
            holds = rule.holds(who, server, tool, occasion)
            if holds is not False and rule.watch:
                watched += (rule,)
            elif holds is not False:
                rules += (rule,)
            if holds is None:
                failed += (rule,)
        return Decision(self.basis, self.hidden_because, self.needs_approval, rules, watched, (), failed)

    @computed_once
    def _sieve(self) -> Sieve:
        return Sieve(self.undecided)

    @computed_once
    def _if_none_applies(self) -> "Decision":
        return replace(self, undecided=())


ALLOWED = Decision()


def decide(scope: Scope, server: ServerEntry, tool: Tool | None = None) -> Decision:
    """Without a tool, it is about the whole server, with its prompts and resources. `given` completes it for a call."""
    decision = _by_settings(scope, server, tool)
    covering = [rule for rule in scope.rules if rule.covers(server, tool)]
    if decision.is_hidden or not covering:
        return decision
    # The whole server's decision also serves its tools' listing, which a condition on `tool` must not empty.
    later = tuple(rule for rule in covering if rule.depends_on_the_call or (not tool and "tool" in rule.variables))
    now = tuple(rule for rule in covering if rule not in later)
    decision = replace(decision, undecided=now).given(scope.who, server.name, tool.name if tool else "", _ANY_CALL)
    if denying := decision.rules_to(Effect.DENY):
        return replace(decision, basis=f"denied by {denying[0].name}", hidden_because=decision.explain(Effect.DENY))
    return replace(decision, undecided=later)


def decide_each(server: ServerEntry) -> dict[str, Decision]:
    """For each of the server's tools, by name."""
    return {name: decide(WHOLE_TENANT, server, tool) for name, tool in server.all_tools.items()}


def _by_settings(scope: Scope, server: ServerEntry, tool: Tool | None) -> Decision:
    if scope.servers is not None and server.name not in scope.servers:
        return Decision("not among the key's servers", "The key may not use this server.")
    if tool is None:
        return ALLOWED
    basis = server.filter.rule(tool.name)
    if not server.filter.exposes(tool.name):
        return Decision(basis, f"Hidden by the server's filter: {basis}.")
    if tool.name in server.withheld:
        reason = "Withheld by pinning: its definition has not been accepted."
        return Decision("withheld until its change is accepted", reason)
    if tool.misfit:
        basis = f"withheld, because its override does not fit: {tool.misfit}"
        return Decision(basis, f"It is {basis}.")
    if scope.read_only and not tool.read_only:
        return Decision("not read-only", "The key is read-only, and the tool is not.")
    if not scope.filter.exposes(tool.name, server.name):
        basis = scope.filter.rule(tool.name, server.name)
        return Decision(basis, f"Hidden by the key's filter: {basis}.")
    return Decision(basis, needs_approval=bool(matching_pattern(server.approval_tools, tool.name)))
