"""Sets several rules aside with one run of CEL, which costs more to start than a simple condition does to run."""

from contextlib import suppress

from routerapp.catalog.rules import Occasion, Rule, Who
from routerapp.conditions import Condition, ConditionError, Facts, compile_condition

# The sieve is given only these facts, so a rule that reads another is judged alone.
_SHARED_FACTS = frozenset({"args", "user", "key", "server", "tool"})


class Sieve:
    def __init__(self, rules: tuple[Rule, ...]) -> None:
        simple = [rule for rule in rules if _is_simple(rule)]
        self._all, self._others = rules, tuple(rule for rule in rules if not _is_simple(rule))
        self._any_simple: Condition | None = None
        if len(simple) > 1:
            with suppress(ConditionError):  # together they may be too long
                self._any_simple = compile_condition(" || ".join(map(_selection, simple)))

    def may_apply(self, who: Who, server: str, tool: str, occasion: Occasion) -> tuple[Rule, ...]:
        """CEL's `||` is false only if each side is, so a condition that fails is never set aside."""
        if self._any_simple is None:
            return self._all
        facts = Facts(who.user, who.key, (), "", server, tool, occasion.arguments, (), occasion.masked)
        return self._others if self._any_simple.is_plainly_false(facts) else self._all


def _is_simple(rule: Rule) -> bool:
    if "args" not in rule.variables or not rule.variables <= _SHARED_FACTS:
        return False
    return all(condition.is_simple for condition in rule.conditions)


def _selection(rule: Rule) -> str:
    # A condition may end in a comment.
    return f"({rule.when or 'true'}\n) && !({rule.unless or 'false'}\n)"
