"""What the audit log and the history share: nobody edits them, and their rows outlive their tenant."""

from typing import Any, TypeVar

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from routerapp.admin.base import ControlAdmin
from routerapp.admin.display import moment
from routerapp.admin.log_pages import LogList
from routerapp.admin.requester import requester_of
from routerapp.catalog.wire import Json
from routerapp.control.history import removed_tenants
from tenants.models import Server, Tenant
from tenants.models.audit import LogRow

L = TypeVar("L", bound=LogRow)


class LogAdmin(ControlAdmin[L]):
    fields = ["time"]
    list_per_page = 50
    sortable_by = ()

    def get_queryset(self, request: HttpRequest) -> QuerySet[L]:
        return requester_of(request).readable(super().get_queryset(request))

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[LogList]:
        return LogList

    def panels(self, request: HttpRequest, row: L) -> Json:
        """The names that find this row's tenant and server today."""
        tenant = Tenant.objects.filter(pk=row.tenant_id or 0).first()
        removed = (each.handle for each in removed_tenants() if each.id == row.tenant_id)
        server = Server.objects.filter(pk=row.server_id or 0).values_list("name", flat=True).first()
        return {"tenant_now": tenant.slug if tenant else next(removed, row.tenant_slug), "server_now": server}

    @admin.display(description="Time (UTC)")
    def when(self, row: L) -> str:
        return moment(row.time)
