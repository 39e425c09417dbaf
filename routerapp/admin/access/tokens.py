"""API tokens. Everyone manages their own, and an operator anyone's."""

from typing import Any

from django.conf import settings
from django.contrib import admin
from django.db.models import ForeignKey, QuerySet
from django.http import HttpRequest, HttpResponse

from routerapp.admin.access.bearers import BearerAdmin
from routerapp.admin.display import barred_badge
from routerapp.admin.fields import SearchMenu
from routerapp.admin.requester import Requester, requester_of
from routerapp.control.access.tokens import add_token, revoke_token, token_warnings
from routerapp.control.edits import rolled_back
from routerapp.core.wire import Json
from tenants.models import Token

_EXAMPLE_PATHS = {"": "/api/v1/tenants", "scim": "/scim/v2/Users", "metrics": "/metrics"}


@admin.register(Token)
class TokenAdmin(BearerAdmin[Token]):
    section, kind = "API tokens", "token"
    lead = "A token opens the REST API with its user's rights. It never opens an MCP endpoint: that takes a key."
    formfield_overrides = {
        **BearerAdmin.formfield_overrides,
        ForeignKey: {"widget": SearchMenu(Token._meta.get_field("user"), admin.site)},
    }
    list_display = ["name", "user", "only", "identifier", "state", "last_used"]
    revoke = staticmethod(revoke_token)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Token]:
        requester, tokens = requester_of(request), super().get_queryset(request).select_related("user__identity")
        return tokens if requester.is_operator else tokens.filter(user=requester.user)

    @admin.display(description="Status")
    def state(self, row: Token) -> str:
        return (row.status == "active" and barred_badge(row.user)) or super().state(row)

    def may_change(self, requester: Requester, row: Token | None) -> bool:
        return row is None or requester.is_operator or row.user == requester.user

    def has_change_permission(self, request: HttpRequest, obj: Token | None = None) -> bool:
        return False

    def get_fields(self, request: HttpRequest, obj: Token | None = None) -> Any:
        return ["name", "user", "only", "expires_at"] if requester_of(request).is_operator else ["name", "expires_at"]

    def get_changeform_initial_data(self, request: HttpRequest) -> Json:
        return {"user": request.user.pk}

    def check_changes(self, requester: Requester, row: Token, changes: Json) -> None:
        with rolled_back():
            add_token(requester.actor, changes.pop("user", requester.user), changes)

    def save(self, request: HttpRequest, row: Token, changes: Json) -> None:
        requester = requester_of(request)
        token, requester.new_secret = add_token(requester.actor, changes.pop("user", requester.user), changes)
        row.pk = token.pk
        row.refresh_from_db()

    def show_secret(self, request: HttpRequest, row: Token, secret: str) -> HttpResponse:
        return self.render(
            request,
            "admin/tenants/token/secret.html",
            title=self.announce(request, row, token_warnings(row)),
            original=row,
            secret=secret,
            example_path=_EXAMPLE_PATHS[row.only],
            public_url=settings.TOOLCRIB_PUBLIC_URL,
        )
