"""The list of rules, the choice of a template, and a rule's page."""

import copy
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import URLPattern, reverse
from django.utils.html import format_html
from django.views.decorators.http import require_POST

from routerapp.admin.base import ControlAdmin, page_url
from routerapp.admin.display import thousands
from routerapp.admin.lists import FilteredList, Menu, SearchBox, TenantFilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.admin.rules.data_flow import data_flow_page, data_flow_preview
from routerapp.admin.rules.form import RuleForm, editable_fieldsets, readable_fieldsets, typed_lines
from routerapp.admin.rules.hits import RecentHits
from routerapp.admin.rules.offers import Offers, servers_in
from routerapp.admin.rules.place import PlaceForm, place_url
from routerapp.admin.rules.preview import no_preview, preview, warnings_of
from routerapp.admin.rules.templates import BLANK, DATA_FLOW, TEMPLATES, Template
from routerapp.admin.rules.wording import in_words, rule_badges
from routerapp.catalog.rules import Effect
from routerapp.control.rules import data_flow
from routerapp.control.rules.changes import check_rule, remove_rule, rules_in, save_rule
from routerapp.control.rules.groups import group_names
from routerapp.core.wire import Json
from tenants.models import AuditRow, Rule, Tenant
from tenants.models.base import choices


class RuleFilterForm(TenantFilterForm):
    q = SearchBox("name__icontains", label="Name")
    effect = Menu(choices(Effect), "effect")

    def in_tenant(self, slug: str) -> Q:
        return super().in_tenant(slug) | Q(tenant=None)


class RuleList(FilteredList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        slug = self.filter_form.cleaned_data.get("tenant")
        self.tenant = Tenant.objects.visible_to(request.user).filter(slug=slug).first() if slug else None
        self.hits = RecentHits(_calls(request, self.tenant))
        for rule in self.result_list:
            rule.hits, rule.calls_url = self.hits.of(rule), _calls_url(rule, rule.tenant or self.tenant)


@admin.register(Rule)
class RuleAdmin(ControlAdmin[Rule]):
    section, kind = "Rules", "rule"
    lead = "A rule says who may do what, and with which arguments. Rules only take away, so their order never matters."
    removal_warning = "It stops applying at once."
    form = RuleForm
    filter_form = RuleFilterForm
    list_class = RuleList
    list_display = ["name", "place", "badges", "does", "hits"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Rule]:
        rules, tenants = Rule.objects.select_related("tenant"), Tenant.objects.visible_to(request.user)
        if requester_of(request).is_operator:
            return rules
        return rules.filter(Q(tenant__in=tenants) | Q(tenant=None)) if tenants.exists() else rules.none()

    def may_change(self, requester: Requester, row: Rule | None) -> bool:
        if row and row.all_tenants:
            return requester.is_operator
        return requester.manages(row.tenant_id if row else None)

    def get_urls(self) -> list[URLPattern]:
        return [
            self._place_route("offers", require_POST(self._offers)),
            self._place_route("preview_new", require_POST(self._preview_new)),
            self._place_route("data_flow", partial(data_flow_page, self), needs_tenant=True),
            self._place_route("preview_data_flow", require_POST(data_flow_preview), needs_tenant=True),
            self.row_route("preview", self._preview),
            *super().get_urls(),
        ]

    def history_filter(self, row: Rule) -> dict[str, str]:
        return ({"tenant": row.tenant.slug} if row.tenant else {}) | super().history_filter(row)

    def add_view(self, request: HttpRequest, form_url: str = "", extra_context: Json | None = None) -> HttpResponse:
        if not self.has_add_permission(request):
            raise PermissionDenied
        chosen = request.GET.get("template")
        place = PlaceForm(request, request.GET) if chosen else PlaceForm(request, initial=request.GET.dict())
        if chosen == DATA_FLOW and place.is_valid():
            if tenant := place.cleaned_data["tenant"]:
                return redirect(place_url("data_flow", tenant))
            place.add_error("all_tenants", "This template is made for one tenant at a time.")
        if chosen not in TEMPLATES or not place.is_valid():
            template = "admin/tenants/rule/templates.html"
            return self.render(request, template, title="Add a rule", form=place, templates=TEMPLATES)
        tenant = place.cleaned_data["tenant"]
        context = {
            "title": TEMPLATES[chosen].title,
            "lead": f"{f'In {tenant}' if tenant else 'For all tenants'}. {TEMPLATES[chosen].summary}",
            "offers_url": place_url("offers", tenant),
            "preview_url": place_url("preview_new", tenant, template=chosen),
        }
        return super().add_view(request, form_url, context)

    def get_changeform_initial_data(self, request: HttpRequest) -> Json:
        template = request.GET["template"]
        taken = set(rules_in(_place_of(request)).filter(name__startswith=template).values_list("name", flat=True))
        names = (template if number == 1 else f"{template}-{number}" for number in count(1))
        name = "" if template == BLANK else next(name for name in names if name not in taken)
        return {"name": name, **TEMPLATES[template].initial}

    def get_fieldsets(self, request: HttpRequest, obj: Rule | None = None) -> Any:
        if obj and not self.has_change_permission(request, obj):
            return readable_fieldsets(obj)
        return editable_fieldsets(_template_of(request, obj))

    def get_form(self, request: HttpRequest, obj: Rule | None = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        form.tenant, form.template = obj.tenant if obj else _place_of(request), _template_of(request, obj)
        form.check = partial(self._unread_warnings, request)
        return form

    def save(self, request: HttpRequest, row: Rule, changes: Json) -> None:
        save_rule(requester_of(request).actor, row, changes)

    def delete_model(self, request: HttpRequest, obj: Rule) -> None:
        remove_rule(requester_of(request).actor, obj)

    def panels(self, request: HttpRequest, row: Rule) -> Json:
        context = {
            "lead": in_words(row),
            "badges": rule_badges(row),
            "hits": RecentHits(_calls(request, row.tenant)).of(row),
            "calls_url": _calls_url(row, row.tenant),
        }
        if not self.has_change_permission(request, row):
            return context
        return context | {
            "offers_url": place_url("offers", row.tenant),
            "preview_url": page_url(row, "preview"),
            "data_flow_url": place_url("data_flow", row.tenant) if row.tenant and row.name in data_flow.NAMES else "",
        }

    @admin.display(description="Tenant", ordering="tenant__slug")
    def place(self, rule: Rule) -> str:
        return rule.tenant.slug if rule.tenant else "all tenants"

    @admin.display(description="Effect", ordering="effect")
    def badges(self, rule: Rule) -> str:
        return rule_badges(rule)

    @admin.display(description="What it does")
    def does(self, rule: Rule) -> str:
        return in_words(rule)

    @admin.display(description="Recent hits")
    def hits(self, rule: Any) -> str:
        counts = {"applied": rule.hits.applied, "watched": rule.hits.watched}
        text = ", ".join(f"{thousands(number)} {word}" for word, number in counts.items() if number)
        return format_html('<a class="number" href="{}">{}</a>', rule.calls_url, text) if text else "no hits"

    def _place_route(self, name: str, view: Callable[..., HttpResponse], needs_tenant: bool = False) -> URLPattern:
        """For those who may add a rule in the place that the URL names."""

        def checked(request: HttpRequest) -> HttpResponse:
            tenant = _place_of(request)
            if needs_tenant and tenant is None:
                raise Http404
            return view(request, tenant)

        return self.route(name, checked)

    def _unread_warnings(self, request: HttpRequest, row: Rule, changes: Json) -> list[str]:
        """The preview posts back those that it has shown. Any other must be seen before the rule is saved."""
        draft = check_rule(requester_of(request).actor, row, changes).draft
        return [warning for warning in warnings_of([draft]) if warning not in request.POST.getlist("warned")]

    def _offers(self, request: HttpRequest, tenant: Tenant | None) -> HttpResponse:
        offers = Offers(servers_in(tenant), typed_lines(request.POST))
        return JsonResponse(offers.by_field(sorted(group_names(tenant))))

    def _preview_new(self, request: HttpRequest, tenant: Tenant | None) -> HttpResponse:
        return self._preview(request, Rule(tenant=tenant))

    def _preview(self, request: HttpRequest, rule: Rule) -> HttpResponse:
        drafts = []
        form_class = self.get_form(request, rule if rule.pk else None, change=bool(rule.pk))
        form_class.check = lambda row, changes: drafts.append(
            check_rule(form_class.requester.actor, row, changes).draft
        )
        # A form that is made with its row locks it, which a preview must not.
        form = form_class(request.POST)
        form.instance = copy.copy(rule)
        return preview(request, drafts) if form.is_valid() else no_preview(request, form)


def _place_of(request: HttpRequest) -> Tenant | None:
    form = PlaceForm(request, request.GET)
    if not form.is_valid():
        raise Http404
    tenant: Tenant | None = form.cleaned_data["tenant"]
    return tenant


def _template_of(request: HttpRequest, stored: Rule | None) -> Template:
    return TEMPLATES[BLANK] if stored else TEMPLATES.get(request.GET.get("template", ""), TEMPLATES[BLANK])


def _calls(request: HttpRequest, tenant: Tenant | None) -> QuerySet[AuditRow]:
    return AuditRow.objects.filter(tenant=tenant) if tenant else requester_of(request).readable(AuditRow.objects.all())


def _calls_url(rule: Rule, tenant: Tenant | None) -> str:
    query = {"tenant": tenant.slug if tenant else "", "rule": rule.name}
    return reverse("admin:tenants_auditrow_changelist", query=query)
