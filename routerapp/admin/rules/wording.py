"""A rule in words, for those who do not read its settings."""

from collections.abc import Iterator, Sequence

from django.utils.html import format_html_join
from django.utils.safestring import SafeString
from django.utils.text import get_text_list

from routerapp.admin.display import badge
from routerapp.catalog.rules import Effect
from tenants.models import Rule

_MOST_NAMED = 4


def _effect(rule: Rule) -> str:
    redacted = [*rule.kinds, *(["its own patterns"] if rule.patterns else [])]
    return {
        Effect.DENY: "Refuses",
        Effect.APPROVE: "Waits for an admin to approve",
        Effect.CONFIRM: "Waits for the person to confirm",
        Effect.LIMIT: f"Allows each caller {rule.rate} of",
        Effect.LABEL: f"Leaves the label {rule.label} after",
        Effect.REDACT: f"Redacts {get_text_list(redacted, 'and')} in the answers to",
    }[Effect(rule.effect)]


def in_words(rule: Rule) -> str:
    """Its conditions are left to be shown as code."""
    words = [_effect(rule), "some calls" if rule.when or rule.unless else "calls", *_whom(rule), *_what(rule)]
    return f"{' '.join(words)}."


def _whom(rule: Rule) -> Iterator[str]:
    if rule.groups or rule.unless_groups:
        yield f"by anyone in {_some(rule.groups)}" if rule.groups else "by anyone"
    if rule.unless_groups:
        yield f"who is not in {_some(rule.unless_groups)}"


def _what(rule: Rule) -> Iterator[str]:
    yield f"to {_some(rule.tools)}" if rule.tools else "to any tool"
    if rule.servers:
        yield f"on {_some(rule.servers)}"
    if rule.writes:
        yield "if the tool is not read-only" if rule.tools else "that is not read-only"
    if rule.except_tools:
        yield f"(but not {_some(rule.except_tools)})"


def _some(names: Sequence[str]) -> str:
    if len(names) > _MOST_NAMED:
        names = [*names[: _MOST_NAMED - 1], f"{len(names) - _MOST_NAMED + 1:,} more"]
    return str(get_text_list(list(names), "or"))


def rule_badges(rule: Rule) -> SafeString:
    words = [rule.effect, *(["watching"] if rule.watch else [])]
    return format_html_join(" ", "{}", zip(map(badge, words)))
