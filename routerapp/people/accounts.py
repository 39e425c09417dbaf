"""The page where a person connects their own account at a server. Its address says nothing of who they are."""

from collections.abc import Callable
from functools import partial, wraps

from django import forms
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.debug import sensitive_post_parameters

from routerapp.control.servers import accounts
from routerapp.core.errors import ToolcribError
from routerapp.core.masking import MASK
from routerapp.core.text import counted
from routerapp.core.wire import storable
from routerapp.people.actions import action, actor_of, back_to_me
from routerapp.web.pages import refusal_shown_on, user_of
from routerapp.web.sign_in import to_provider
from tenants.models import Server


class ValuesForm(forms.Form):
    """A box for each `${personal:NAME}`. It never shows a value, not even one that it has refused."""

    prefix = "value"

    def __init__(self, server: Server, user: User, data: dict[str, str] | None = None) -> None:
        super().__init__(data)
        self.stored_names = accounts.stored_names(server, user)
        for name in server.personal_names:
            field = self.fields[name] = forms.CharField(label=name, widget=forms.PasswordInput({"autocomplete": "off"}))
            if name in self.stored_names:
                field.required, field.empty_value = False, MASK
                field.widget.attrs["placeholder"] = "Unchanged"


def _about_own_account(view: Callable[[HttpRequest, Server, User], HttpResponse]) -> Callable[..., HttpResponse]:
    @login_required
    @never_cache
    @sensitive_post_parameters()
    @wraps(view)
    def found(request: HttpRequest, slug: str, server: str) -> HttpResponse:
        user = user_of(request)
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
    form = ValuesForm(server, user)
    if request.method == "POST":
        if request.POST.get("seal") != accounts.seal_of(server):
            raise ToolcribError(f"{server} was changed while this page was open. Check where it leads, and try again.")
        actor, form = actor_of(request), ValuesForm(server, user, request.POST.dict())
        if form.is_valid():
            with refusal_shown_on(form):
                if form.fields:
                    accounts.save_values(actor, server, user, form.cleaned_data)
                if not server.personal:
                    return _back(server)
                return to_provider(
                    request, server, "own_sign_ins", partial(accounts.begin_sign_in, actor, server, user)
                )
    context = {"server": server, "account": accounts.own_json(server, user), "seal": accounts.seal_of(server)}
    return render(request, "people/account.html", context | {"title": f"Your account at {server}", "form": form})


@action
@_about_own_account
def test(request: HttpRequest, server: Server, user: User) -> HttpResponse:
    inspection = accounts.inspect_account(actor_of(request), server, user)
    if inspection.error:
        messages.error(request, f"Could not connect to {server}.")
    else:
        messages.success(request, f"Your account at {server} works: {counted(len(inspection.listing.tools), 'tool')}.")
    return _back(server)


@action
@_about_own_account
def disconnect(request: HttpRequest, server: Server, user: User) -> HttpResponse:
    revoked = accounts.disconnect(actor_of(request), server, user)
    messages.success(
        request, f"Disconnected from {server}." + (" The provider has revoked the tokens." if revoked else "")
    )
    return back_to_me(request)


def _back(server: Server) -> HttpResponse:
    return redirect("me_account", server.tenant.slug, server.name)
