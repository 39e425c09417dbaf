"""The page of the template that asks before private data goes out."""

from dataclasses import dataclass
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from routerapp.admin.base import ControlAdmin
from routerapp.admin.fields import LinesField, code_box
from routerapp.admin.requester import requester_of
from routerapp.admin.rules.offers import servers_in
from routerapp.admin.rules.place import place_url
from routerapp.admin.rules.preview import no_preview, preview
from routerapp.admin.rules.templates import DATA_FLOW, TEMPLATES
from routerapp.catalog.rules import Effect
from routerapp.conditions import ConditionError, compile_condition
from routerapp.conditions.writing import Check, write_condition
from routerapp.control.rules import data_flow
from routerapp.control.rules.data_flow import DataFlow
from routerapp.core.text import first_sentence
from routerapp.web.pages import refusal_shown_on
from tenants.models import Rule, Tenant

_EVERY_TOOL = "Every tool."


@dataclass(frozen=True)
class ToolRow:
    pattern: str
    name: str
    summary: str
    is_glob: bool = False


class Ticks(forms.MultipleHiddenInput):
    """The page draws the boxes. Its script sends the ticked ones as the lines of one field."""

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[str]:
        return [line for value in data.getlist(name) for line in value.splitlines() if line]


class DataFlowForm(forms.Form):
    untrusted = forms.MultipleChoiceField(required=False, widget=Ticks, label="Strangers' text")
    private = forms.MultipleChoiceField(required=False, widget=Ticks, label="Private data")
    outbound = forms.Field(required=False, widget=Ticks, label="Tools that send things out")
    own_domains = LinesField(
        label="Your own mail domains",
        widget=code_box(1),
        help_text="One to a line. Mail whose recipients are all at these is left alone.",
    )
    watch = forms.BooleanField(
        required=False, label="Only watch", help_text="Record what would be held, and hold nothing."
    )
    version = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, tenant: Tenant, data: Any = None) -> None:
        self.servers, self.stored = servers_in(tenant), data_flow.stored_rules(tenant)
        start = data_flow.flow_in(self.stored, self.servers) if self.stored else data_flow.suggested_flow(self.servers)
        super().__init__(data, initial={**vars(start), "version": data_flow.flow_version(self.stored, self.servers)})
        self._names = [server.name for server in self.servers]
        for field in ("untrusted", "private"):
            self.fields[field].choices = [(name, name) for name in self._names]  # type: ignore[attr-defined]

    def clean_own_domains(self) -> list[str]:
        domains: list[str] = self.cleaned_data["own_domains"] or []
        try:
            compile_condition(write_condition(Check.DOMAINS, {"to": {}}, domains))
        except ConditionError as error:
            raise ValidationError(str(error)) from None
        return domains

    @property
    def flow(self) -> DataFlow:
        return DataFlow(**{name: value for name, value in self.cleaned_data.items() if name != "version"})

    def server_rows(self) -> list[tuple[str, bool, bool]]:
        untrusted, private = self["untrusted"].value(), self["private"].value()
        return [(name, name in untrusted, name in private) for name in self._names]

    def tool_rows(self) -> list[tuple[ToolRow, bool]]:
        """Each with whether it is ticked."""
        rows = []
        for server in self.servers:
            rows.append(ToolRow(data_flow.whole_server(server), f"{server.name}/*", _EVERY_TOOL, is_glob=True))
            for tool in server.all_tools.values():
                rows.append(ToolRow(data_flow.pattern_of(tool), tool.qualified_name, first_sentence(tool.description)))
        ticked = set(self["outbound"].value())
        return [(row, row.pattern in ticked) for row in rows]


def data_flow_page(admin: ControlAdmin[Rule], request: HttpRequest, tenant: Tenant) -> HttpResponse:
    form = DataFlowForm(tenant, request.POST.copy() if request.method == "POST" else None)
    if form.is_valid():
        actor, version = requester_of(request).actor, form.cleaned_data["version"]
        try:
            data_flow.save_flow(actor, tenant, form.flow, form.servers, version)
        except ValidationError as refusal:
            form.add_error(None, refusal.messages)
            form.data["version"] = form.initial["version"]  # type: ignore[index]
        else:
            names = ", ".join(data_flow.stored_rules(tenant))
            messages.success(request, f"Saved the rules {names}." if names else "Removed the rules.")
            return redirect(reverse("admin:tenants_rule_changelist", query={"tenant": tenant.slug}))
    return admin.render(
        request,
        "admin/tenants/rule/data_flow.html",
        title=TEMPLATES[DATA_FLOW].title,
        tenant=tenant,
        form=form,
        is_new=not form.stored,
        preview_url=place_url("preview_data_flow", tenant),
    )


def data_flow_preview(request: HttpRequest, tenant: Tenant) -> HttpResponse:
    form = DataFlowForm(tenant, request.POST)
    if form.is_valid():
        with refusal_shown_on(form):
            drafts = data_flow.check_flow(requester_of(request).actor, tenant, form.flow, form.servers)
            labelling = [rule for rule in drafts if rule.effect == Effect.LABEL]
            holding = [rule for rule in drafts if rule.effect != Effect.LABEL]
            return preview(request, holding, labelling, sorted(form.stored.keys() - {rule.name for rule in drafts}))
    return no_preview(request, form)
