"""What a form shows before Save: the warnings about its rules, and their replay on recent calls."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils import timezone

from routerapp.admin.requester import requester_of
from routerapp.admin.rules.wording import in_words
from routerapp.control.rules.replay import replay
from routerapp.control.rules.warnings import Surroundings
from tenants.models import Rule

_TEMPLATE = "admin/tenants/rule/preview.html"
_DAYS = 30
# A page must answer while its user types. The command line replays a log of any length.
_MOST_CALLS, _MOST_SECONDS = 20_000, 3
_MOST_NAMED = 5


def warnings_of(rules: Sequence[Rule]) -> list[str]:
    surroundings = Surroundings(rules[0].tenant, rules)
    return list(dict.fromkeys(warning for rule in rules for warning in surroundings.warnings(rule)))


def preview(
    request: HttpRequest, rules: Sequence[Rule], beside: Sequence[Rule] = (), removed: Sequence[str] = ()
) -> HttpResponse:
    """The rules are valid drafts. Those `beside` them are saved too, and only leave the labels that they ask about."""
    if not rules:
        return TemplateResponse(request, _TEMPLATE, {"removed": removed})
    actor, since = requester_of(request).actor, timezone.now() - timedelta(days=_DAYS)
    found = replay(actor, rules, since, beside=beside, max_rows=_MOST_CALLS, max_seconds=_MOST_SECONDS)
    context = {
        "rules": [(rule, in_words(rule)) for rule in (*beside, *rules)],
        "removed": removed,
        "effect": rules[0].effect,
        "warnings": warnings_of([*rules, *beside]),
        "days": _DAYS,
        "replay": found,
        "callers": found.by_caller.most_common(_MOST_NAMED),
        "more_callers": max(0, len(found.by_caller) - _MOST_NAMED),
        "examples": found.examples[:_MOST_NAMED],
    }
    return TemplateResponse(request, _TEMPLATE, context)


def no_preview(request: HttpRequest, form: forms.BaseForm) -> HttpResponse:
    """Says what the form still lacks, and what is wrong with it."""
    missing: list[Any] = []
    problems = list(form.non_field_errors())
    for field in form:
        if form.has_error(field.name, "required"):
            missing.append(field.label)
        else:
            problems += [f"{field.label}: {error}" for error in field.errors]
    return TemplateResponse(request, _TEMPLATE, {"missing": missing, "problems": problems})
