"""The page where a person connects their own account at a server. Its address says nothing of who they are."""

from collections.abc import Callable
from functools import partial, wraps
from typing import cast

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from routerapp.control.actor import Actor
from routerapp.control.servers import accounts
from routerapp.core.errors import ToolcribError
from routerapp.core.text import counted
from routerapp.core.wire import storable
from routerapp.web.sign_in import to_provider
from tenants.models import Server


class ValuesForm(forms.Form):
    """A box for each `${personal:NAME}`. It never shows a value, not even one that it has refused."""

    prefix = "value"

    def __init__(self, server: Server, data: dict[str, str] | None = None) -> None:
        super().__init__(data)
        for name in server.personal_names:
            self.fields[name] = forms.CharField(label=name, widget=forms.PasswordInput({"autocomplete": "off"}))


def _about_own_account(view: Callable[[HttpRequest, Server, User], HttpResponse]) -> Callable[..., HttpResponse]:
    @login_required
    @never_cache
    @sensitive_post_parameters()
    @wraps(view)
    def found(request: HttpRequest, slug: str, server: str) -> HttpResponse:
        user = cast(User, request.user)
        if (row := accounts.find_server(user, slug, server)) is None:
            return render(request, "people/account.html", {"title": "No account to connect"}, status=404)
        try:
            return view(request, row, user)
        except ToolcribError as error:
            messages.error(request, storable(str(error)))
            return _back(row)

    return found


@_about_own_account
def page(request: HttpRequest, server: Server, user: User) -> HttpResponse:
    form = ValuesForm(server)
    if request.method == "POST":
        if request.POST.get("seal") != accounts.seal_of(server):
            raise ToolcribError(f"{server} was changed while this page was open. Check where it leads, and try again.")
        actor, form = Actor.of(user, "web"), ValuesForm(server, request.POST.dict())
        if form.is_valid():
            try:
                if form.fields:
                    accounts.save_values(actor, server, user, form.cleaned_data)
                if not server.personal:
                    return _back(server)
                return to_provider(
                    request, server, "own_sign_ins", partial(accounts.begin_sign_in, actor, server, user)
                )
            except ValidationError as error:
                form.add_error(None, error.messages)
    context = {"server": server, "account": accounts.own_json(server, user), "seal": accounts.seal_of(server)}
    return render(request, "people/account.html", context | {"title": f"Your account at {server}", "form": form})


@require_POST
@_about_own_account
def test(request: HttpRequest, server: Server, user: User) -> HttpResponse:
    inspection = accounts.inspect_account(Actor.of(user, "web"), server, user)
    if inspection.error:
        messages.error(request, f"Could not connect to {server}.")
    else:
        messages.success(request, f"Your account at {server} works: {counted(len(inspection.listing.tools), 'tool')}.")
    return _back(server)


@require_POST
@_about_own_account
def disconnect(request: HttpRequest, server: Server, user: User) -> HttpResponse:
    revoked = accounts.disconnect(Actor.of(user, "web"), server, user)
    messages.success(request, f"Disconnected from {server}." + " The provider has revoked the tokens." * revoked)
    return redirect("me")


def _back(server: Server) -> HttpResponse:
    return redirect("me_account", server.tenant.slug, server.name)
