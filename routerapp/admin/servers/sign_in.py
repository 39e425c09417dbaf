"""Signs a server in and out from a browser, and serves the two URLs under /oauth/ that a provider needs for that."""

from functools import partial

from django.contrib import messages
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.urls import URLPattern, path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET, require_safe

from routerapp.admin.base import ControlAdmin, page_url
from routerapp.admin.requester import requester_of
from routerapp.catalog.listing import ServerStatus
from routerapp.control.servers import accounts, sign_in
from routerapp.control.servers.auth_state import auth_state
from routerapp.core.errors import ToolcribError
from routerapp.core.text import counted
from routerapp.core.wire import storable
from routerapp.store.credentials import DOCUMENT_PATH
from routerapp.store.specs import state_of
from routerapp.web.sign_in import begun_for, browser_of, finish_own, redirect_uri, to_provider
from tenants.models import Server


def sign_in_routes(pages: ControlAdmin[Server]) -> list[URLPattern]:
    return [
        pages.row_route("sign_in", partial(_sign_in_page, pages), post=False),
        pages.row_route("sign_out", _sign_out),
        pages.row_button("disconnect", _disconnect),
    ]


def _sign_in_page(pages: ControlAdmin[Server], request: HttpRequest, server: Server) -> HttpResponse:
    actor, is_machine = requester_of(request).actor, server.oauth_grant == Server.Grant.CLIENT_CREDENTIALS
    provider, problem = None, ""
    try:
        if request.method == "POST" and is_machine:
            sign_in.fetch_token(actor, server)
            return _signed_in(request, server)
        if request.method == "POST":
            return to_provider(request, server, "sign_ins", partial(sign_in.begin, actor, server))
        if not is_machine:
            provider = sign_in.find_provider(actor, server, redirect_uri(request))
    except (ToolcribError, PermissionDenied) as error:
        if request.method == "POST":
            return _failed(request, server, error)
        problem = storable(str(error))
    context = {"auth": auth_state(server), "is_machine": is_machine, "provider": provider, "problem": problem}
    return pages.render(
        request, "admin/tenants/server/sign_in.html", title=f"Sign in to {server}", original=server, **context
    )


@require_GET
@never_cache
def _callback(request: HttpRequest, issuer_hash: str) -> HttpResponse:
    """The SDK checks `issuer_hash`, as part of the whole URL."""
    if own := Server.objects.usable_by(request.user).filter(pk=begun_for(request, "own_sign_ins")).first():
        return finish_own(request, own)
    server = Server.objects.visible_to(request.user).filter(pk=begun_for(request, "sign_ins")).first()
    if server is None:
        return render(request, "admin/sign_in_refused.html", {"title": "Not signed in"}, status=403)
    try:
        sign_in.finish(requester_of(request).actor, server, request.get_full_path(), browser_of(request))
    except ToolcribError as error:
        return _failed(request, server, error)
    return _signed_in(request, server)


def _sign_out(request: HttpRequest, server: Server) -> HttpResponse:
    reset_client = "reset_client" in request.POST
    try:
        revoked = sign_in.sign_out(requester_of(request).actor, server, reset_client)
    except ToolcribError as error:
        return _failed(request, server, error)
    done = f"Signed out of {server}, and reset its client." if reset_client else f"Signed out of {server}."
    messages.success(request, f"{done} The provider has revoked the tokens." if revoked else done)
    return redirect(page_url(server))


def _disconnect(request: HttpRequest, server: Server) -> str:
    user = User.objects.filter(username=storable(request.POST.get("user", "")), accounts__server=server).first()
    if user is None:
        raise ToolcribError(f"That person is not connected to {server}.")
    revoked = accounts.disconnect(requester_of(request).actor, server, user)
    return f"Disconnected {user}. The provider has revoked the tokens." if revoked else f"Disconnected {user}."


@require_safe
def _client_document(request: HttpRequest) -> HttpResponse:
    if document := sign_in.client_document():
        return JsonResponse(document)
    raise Http404


def _signed_in(request: HttpRequest, server: Server) -> HttpResponse:
    state = state_of(server)
    if not server.enabled:
        messages.success(request, f"Signed in to {server}, which is disabled.")
    elif state.status == ServerStatus.OK:
        messages.success(request, f"Signed in to {server}: {counted(state.tool_count, 'tool')}.")
    else:
        messages.warning(
            request, f"A token is stored, but the tools of {server} cannot be listed. Its status says why."
        )
    return redirect(page_url(server))


def _failed(request: HttpRequest, server: Server, error: Exception) -> HttpResponse:
    messages.error(request, storable(str(error)))
    return redirect(page_url(server, "sign_in"))


urlpatterns = [
    path(sign_in.CALLBACK_PATH.format(issuer_hash="<slug:issuer_hash>").removeprefix("/"), _callback),
    path(DOCUMENT_PATH.removeprefix("/"), _client_document),
]
