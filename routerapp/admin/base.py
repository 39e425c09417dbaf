"""What every model's pages share: rights from roles, and writes that go through `routerapp.control`."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, TypeVar, cast

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Model, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.views.decorators.http import require_POST

from routerapp.admin.forms import ControlForm, tenant_field
from routerapp.admin.lists import FilteredList, FilterForm, TenantFilterForm
from routerapp.admin.requester import Requester, requester_of
from routerapp.admin.setting_fields import setting_field
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import Json, storable
from tenants.models.base import TenantQuerySet

M = TypeVar("M", bound=Model)


def page_url(row: Model, page: str = "change") -> str:
    return reverse(f"admin:{row._meta.app_label}_{row._meta.model_name}_{page}", args=[row.pk])


class ControlAdmin(admin.ModelAdmin[M]):
    """A subclass says who `may_change` a row, how to check and save a change, and how to remove a row."""

    form = ControlForm
    filter_form: ClassVar[type[FilterForm]] = FilterForm
    list_class: ClassVar[type[FilteredList]] = FilteredList
    actions = None
    list_per_page = 25
    show_full_result_count = False
    preserve_filters = False

    section = ""
    lead = ""
    # The `kind` under which control records changes to this model.
    kind = ""
    removal_warning = ""
    blank_choice = "Automatic"

    def may_change(self, requester: Requester, row: M | None) -> bool:
        return False

    def check_changes(self, requester: Requester, row: M, changes: Json) -> list[str] | None:
        """Raises what `save` would, and stores nothing. Returns what the person must be told before it is saved."""
        raise NotImplementedError

    def save(self, request: HttpRequest, row: M, changes: Json) -> None:
        raise NotImplementedError

    def panels(self, request: HttpRequest, row: M) -> Json:
        """What a stored row's page shows beside its form."""
        return {}

    def history_filter(self, row: M) -> dict[str, str]:
        return {"kind": self.kind, "name": str(row)}

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        """`get_queryset` decides which rows."""
        return request.user.is_active and request.user.is_staff

    def has_add_permission(self, request: HttpRequest) -> bool:
        return self.may_change(requester_of(request), None)

    def has_change_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return self.may_change(requester_of(request), obj)

    def has_delete_permission(self, request: HttpRequest, obj: M | None = None) -> bool:
        return bool(self.removal_warning) and self.may_change(requester_of(request), obj)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[FilteredList]:
        return self.list_class

    def get_form(self, request: HttpRequest, obj: M | None = None, change: bool = False, **kwargs: Any) -> Any:
        form = cast(type[ControlForm], super().get_form(request, obj, change, **kwargs))
        form.requester = requester_of(request)
        form.check = partial(self.check_changes, form.requester)
        return form

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return setting_field(db_field, **kwargs) or super().formfield_for_dbfield(db_field, request, **kwargs)

    def formfield_for_choice_field(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        choices = db_field.get_choices(db_field.blank, [("", self.blank_choice)])
        return super().formfield_for_choice_field(db_field, request, choices=choices, **kwargs)

    def changelist_view(self, request: HttpRequest, extra_context: Json | None = None) -> HttpResponse:
        return super().changelist_view(request, {"title": self.section, "lead": self.lead, **(extra_context or {})})

    def changeform_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        try:
            response = super().changeform_view(request, *args, **kwargs)
        except ValidationError as refusal:
            # The form's check has passed, so another request has just taken the same name.
            messages.error(request, f"Nothing was saved. {' '.join(refusal.messages)}")
            return HttpResponseRedirect(request.get_full_path())
        context = getattr(response, "context_data", {})
        if "adminform" in context:
            context["section"] = self.section
            if getattr(context["adminform"].form, "asks_to_confirm", False):
                context |= {"errors": [], "asks_to_confirm": True}  # Django would ask to have them corrected
            # Only now that the form's transaction has ended: on SQLite it keeps every call from being audited.
            if row := context["original"]:
                context |= {"title": str(row), **self.panels(request, row)}
        return response

    def save_model(self, request: HttpRequest, obj: M, form: Any, change: bool) -> None:
        self.save(request, obj, form.changes)

    def save_related(self, *args: Any, **kwargs: Any) -> None:
        """Control saves a row together with its parts."""

    def response_add(self, request: HttpRequest, obj: M, post_url_continue: str | None = None) -> HttpResponse:
        return self.response_change(request, obj)

    def response_change(self, request: HttpRequest, obj: M) -> HttpResponse:
        messages.success(request, f"Saved the {self.opts.verbose_name} {obj}.")
        return redirect(page_url(obj))

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """One sentence, where the stock page would load and list every dependent row."""
        return [self.removal_warning], {}, set(), []

    def history_view(self, request: HttpRequest, object_id: str, extra_context: Json | None = None) -> HttpResponse:
        query = self.history_filter(self.visible_row(request, object_id))
        return redirect(reverse("admin:tenants_change_changelist", query=query))

    def _leave_to_control(self, *args: Any, **kwargs: Any) -> Any:
        """Control keeps the history. Django's own log knows no tenants, so it stays empty."""

    construct_change_message = log_addition = log_change = log_deletions = _leave_to_control

    def visible_row(self, request: HttpRequest, object_id: str) -> M:
        row = self.get_object(request, object_id)
        if row is None or not self.has_view_permission(request, row):
            raise Http404
        return row

    def route(self, name: str, view: Callable[..., HttpResponse], under: str = "") -> URLPattern:
        url_name = f"{self.opts.app_label}_{self.opts.model_name}_{name}"
        return path(f"{under}{name.replace('_', '-')}/", self.admin_site.admin_view(view), name=url_name)

    def row_route(self, name: str, view: Callable[[HttpRequest, M], HttpResponse], post: bool = True) -> URLPattern:
        """A page or action under a row's URL, for those who may change the row."""

        def checked(request: HttpRequest, object_id: str) -> HttpResponse:
            row = self.visible_row(request, object_id)
            if not self.may_change(requester_of(request), row):
                raise PermissionDenied
            return (require_POST(view) if post else view)(request, row)

        return self.route(name, checked, under="<slug:object_id>/")

    def row_button(self, name: str, act: Callable[[HttpRequest, M], str]) -> URLPattern:
        """Returns to the row's page, which shows what `act` says that it did, or why it was refused."""

        def pressed(request: HttpRequest, row: M) -> HttpResponse:
            try:
                messages.success(request, act(request, row))
            except ValidationError as refusal:
                messages.error(request, " ".join(refusal.messages))
            except ToolcribError as refusal:
                messages.error(request, storable(str(refusal)))
            return redirect(page_url(row))

        return self.row_route(name, pressed)

    def render(self, request: HttpRequest, template: str, **context: Any) -> TemplateResponse:
        common = {**self.admin_site.each_context(request), "opts": self.opts, "section": self.section}
        return TemplateResponse(request, template, common | context)


class TenantPartAdmin(ControlAdmin[M]):
    """For rows with a `tenant`, which is chosen when the row is added and never changes."""

    filter_form = TenantFilterForm
    # Other rows that its pages show.
    related: tuple[str, ...] = ()

    def get_queryset(self, request: HttpRequest) -> QuerySet[M]:
        rows = cast(TenantQuerySet[M], super().get_queryset(request))
        return rows.visible_to(request.user).select_related("tenant", *self.related)

    def may_change(self, requester: Requester, row: Any) -> bool:
        return requester.manages(row.tenant_id if row else None)

    def history_filter(self, row: Any) -> dict[str, str]:
        return {"tenant": row.tenant.slug, **super().history_filter(row)}

    def get_fieldsets(self, request: HttpRequest, obj: M | None = None) -> Any:
        (title, first), *rest = super().get_fieldsets(request, obj)
        return [(title, first if obj else {**first, "fields": ["tenant", *first["fields"]]}), *rest]

    def formfield_for_dbfield(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        if db_field.name == "tenant":
            return tenant_field(db_field, requester_of(request))
        return super().formfield_for_dbfield(db_field, request, **kwargs)
