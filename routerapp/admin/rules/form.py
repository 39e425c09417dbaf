"""A rule's form: its settings, and a test of arguments in words, which is saved as a condition."""

import json
from typing import Any, ClassVar

from django import forms
from django.core.exceptions import ValidationError

from routerapp.admin.fields import LinesField, ProseField, code_box
from routerapp.admin.forms import ControlForm
from routerapp.admin.rules.offers import Offers, servers_in
from routerapp.admin.rules.templates import Template
from routerapp.admin.setting_fields import fieldsets_of
from routerapp.catalog.rules import Effect
from routerapp.conditions import ConditionError, compile_condition
from routerapp.conditions.writing import Check, write_condition
from routerapp.control.rules.data_flow import recipients_among
from routerapp.core.masking.redaction import KINDS
from routerapp.core.wire import Json
from tenants.models import Rule, Tenant
from tenants.models.rules import SETTINGS_OF_EFFECT

_TEST_FIELDS = ("test", "arguments", "allowed")
_TESTS = {
    Check.READS_ONLY: "is an SQL query that changes nothing, in this dialect",
    Check.DOMAINS: "has only mail addresses at these domains",
    Check.UNDER: "is a path in one of these folders",
    Check.HOST: "is a URL at one of these hosts",
    Check.ONE_OF: "is one of these values",
    Check.NONE_OF: "is none of these values",
    Check.AT_MOST: "is a number no greater than this",
}
_EFFECTS = {
    Effect.DENY: "Deny: refuse the call",
    Effect.APPROVE: "Approve: wait for an admin",
    Effect.CONFIRM: "Confirm: wait for the person who called",
    Effect.LIMIT: "Limit: allow a rate",
    Effect.REDACT: "Redact: take values out of the answer",
    Effect.LABEL: "Label: mark the caller for later rules",
}
_KINDS = {"secret": "Secrets", "card": "Card numbers", "iban": "IBANs", "ssn": "Social security numbers"}
_KINDS |= {"email": "Mail addresses", "phone": "Phone numbers"}
_FIELDS_OF_EFFECT = {f".field-{name}": [effect] for effect, names in SETTINGS_OF_EFFECT.items() for name in names}
_FIELDS_OF_EFFECT[".field-message"] = [Effect.DENY, Effect.APPROVE, Effect.CONFIRM, Effect.LIMIT]
_SECTIONS: dict[str, Json] = {
    Rule.Section.GENERAL: {},
    Rule.Section.EFFECT: {},
    Rule.Section.WHOM: {"description": "Everyone, if both are blank."},
    Rule.Section.WHAT: {"description": "Everything, if all are blank."},
    Rule.Section.WHEN: {"description": "Every call, if all are blank. A condition that fails counts against the call."},
}


def _lines(label: str, help_text: str = "One to a line.") -> LinesField:
    return LinesField(label=label, widget=code_box(1), help_text=help_text)


def _condition(label: str, help_text: str) -> ProseField:
    return ProseField(label=label, required=False, widget=code_box(1), help_text=help_text)


def _menu(choices: dict[Any, str], blank: str, reveals: Json, **kwargs: Any) -> forms.ChoiceField:
    widget = forms.Select({"data-reveals": json.dumps(reveals)})
    return forms.ChoiceField(choices=[("", blank), *choices.items()], widget=widget, **kwargs)


class OffersForm(forms.Form):
    """The boxes under which names are offered."""

    groups = _lines("Only these groups")
    unless_groups = _lines("Not these groups")
    servers = _lines("Only these servers")
    tools = _lines("Only these tools", "One to a line, as <code>tool</code>, <code>server/tool</code> or a glob.")
    except_tools = _lines("Not these tools")
    test = _menu(
        _TESTS,
        "Choose a test",
        {".field-arguments, .field-allowed": list(Check)},
        label="Leave the call alone if an argument",
        required=False,
    )
    arguments = _lines("Arguments", "Those of the chosen tools are offered. Each that a call gives must pass.")
    allowed = _lines("Values")


class RuleForm(ControlForm, OffersForm):
    # None for a rule for all tenants.
    tenant: ClassVar[Tenant | None]
    template: ClassVar[Template]

    when = _condition(
        "Only when",
        "CEL, which can read <code>args</code>, <code>user</code>, <code>key</code>, <code>groups</code>, "
        "<code>client</code>, <code>server</code>, <code>tool</code> and <code>seen</code>.",
    )
    unless = _condition("Unless", "CEL too. The test above is added to it when you save.")
    effect = _menu(_EFFECTS, "Choose an effect", _FIELDS_OF_EFFECT)
    kinds = forms.MultipleChoiceField(
        choices=[(kind, _KINDS[kind]) for kind in KINDS], widget=forms.CheckboxSelectMultiple, required=False
    )
    patterns = _lines("Patterns of your own", "RE2 regular expressions, one to a line.")

    class Meta:
        labels = {"writes": "Only tools that are not read-only", "watch": "Only watch"}
        help_texts = {
            "writes": "",
            "rate": "As in 60/minute. Each person and each service key is counted alone.",
            "label": 'A later rule finds it with <code>"name" in seen</code>.',
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.instance.tenant = self.tenant
        for name, label in self.template.asks.items():
            self.fields[name].label, self.fields[name].required = label, True

    @property
    def changes(self) -> Json:
        changes = {name: value for name, value in super().changes.items() if name not in _TEST_FIELDS}
        # The page hides the fields of the other effects, and what they hold goes with them.
        if "effect" in changes:
            unused = (names for effect, names in SETTINGS_OF_EFFECT.items() if effect != changes["effect"])
            changes |= {name: None for names in unused for name in names}
        if self.cleaned_data["test"]:
            unless = changes.get("unless", self.instance.unless)
            changes["unless"] = f"({unless})\n&& {self._written}" if unless else self._written
        return changes

    def clean(self) -> None:
        if not self.errors and self.cleaned_data["test"]:
            self._written = self._write_test()
        super().clean()

    def _write_test(self) -> str:
        given = self.cleaned_data
        if missing := [name for name in ("arguments", "allowed") if not given[name]]:
            raise ValidationError({name: ValidationError("The test needs this.", "required") for name in missing})
        schemas = Offers(servers_in(self.tenant), typed_lines(self.data)).arguments()
        names = given["arguments"]
        # A test of `to` alone would let `cc` carry the mail anywhere.
        if given["test"] == Check.DOMAINS and recipients_among(names):
            names = [*names, *recipients_among(schemas)]
        arguments = {name: schemas.get(name, {}) for name in names}
        try:
            return compile_condition(write_condition(Check(given["test"]), arguments, given["allowed"])).text
        except ConditionError as error:
            raise ValidationError({"allowed": str(error)}) from None


def typed_lines(data: Any) -> Json:
    form = OffersForm(data)
    form.full_clean()
    return {name: form.cleaned_data.get(name) or [] for name in form.fields}


def editable_fieldsets(template: Template) -> Any:
    """What a template asks for comes first, and the rest is folded away."""
    first = [*template.asks, *template.shows]
    fieldsets = []
    for title, options in fieldsets_of(Rule, _SECTIONS):
        fields = [*(_TEST_FIELDS if title == Rule.Section.WHEN else ()), *options["fields"]]
        if first and title is None:
            options = {"fields": [*first, *fields, "watch"]}
        elif first:
            options = {"fields": [name for name in fields if name not in (*first, "watch")], "classes": ["collapse"]}
        else:
            options = {**options, "fields": fields}
        fieldsets.append((title, options))
    return fieldsets


def readable_fieldsets(rule: Rule) -> Any:
    """Only the settings that the rule has."""
    names = [name for _, options in fieldsets_of(Rule, _SECTIONS) for name in options["fields"]]
    return [(None, {"fields": [name for name in names if getattr(rule, name)]})]
