"""An OAuth sign-in to a server from a browser. Its session ties the provider's answer to whoever began it."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal, cast
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import redirect

from routerapp.control.actor import Actor
from routerapp.control.servers import accounts, sign_in
from routerapp.core.confinement.hosts import LOCALHOST
from routerapp.core.errors import ToolcribError
from routerapp.core.wire import storable
from routerapp.web.pages import user_of
from tenants.models import Server

if TYPE_CHECKING:
    from mcp.client.oauth import AuthorizationRequest

# In the session: the server that each sign-in is for, by its `state`. One key is the tenants', the other a person's.
Begun = Literal["sign_ins", "own_sign_ins"]
_MAX_BEGUN = 10


def to_provider(
    request: HttpRequest, server: Server, kept_in: Begun, begin: Callable[[str, str], "AuthorizationRequest"]
) -> HttpResponse:
    """`begin` takes the redirect URI and the browser's secret."""
    origin = _origin(request)
    if request.headers.get("Origin", origin) != origin:
        raise ToolcribError(f"The provider returns to {origin}. Open this page at that address, and sign in there.")
    begun = begin(redirect_uri(request), browser_of(request))
    pairs = [*request.session.get(kept_in, {}).items(), (begun.state, server.pk)]
    request.session[kept_in] = dict(pairs[-_MAX_BEGUN:])
    return HttpResponseRedirect(begun.url)


def begun_for(request: HttpRequest, kept_in: Begun) -> int:
    """The id of the server whose provider this request comes back from. No server has the id 0."""
    return cast(int, request.session.get(kept_in, {}).get(request.GET.get("state"), 0))


def finish_own(request: HttpRequest, server: Server) -> HttpResponse:
    user = user_of(request)
    try:
        accounts.finish_sign_in(Actor.of(user, "web"), server, user, request.get_full_path(), browser_of(request))
    except ToolcribError as error:
        messages.error(request, storable(str(error)))
    return redirect("me_account", server.tenant.slug, server.name)


def redirect_uri(request: HttpRequest) -> str:
    return _origin(request) + urlsplit(settings.TOOLCRIB_PUBLIC_URL).path + sign_in.CALLBACK_PATH


def browser_of(request: HttpRequest) -> str:
    return str(request.session.session_key)


def _origin(request: HttpRequest) -> str:
    """Where the browser returns. On this machine that is the name it came by, since its cookie is for that name."""
    public = urlsplit(settings.TOOLCRIB_PUBLIC_URL)
    return f"{public.scheme}://{request.get_host() if public.hostname in LOCALHOST else public.netloc}"
