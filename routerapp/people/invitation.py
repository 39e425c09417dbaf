"""The page behind an invitation's link. Opening it uses nothing up, since chat programs fetch links to preview them."""

from django.conf import settings
from django.contrib.auth.forms import SetPasswordForm
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from routerapp.control.access.invitations import accept_invitation, invited_user, use_link
from routerapp.control.access.leaving import has_keys_or_apps
from routerapp.people.login import admit
from routerapp.web.login import revoke_keys_field
from routerapp.web.pages import posted, refusal_shown_on


@never_cache
def page(request: HttpRequest, secret: str) -> HttpResponse:
    if (user := invited_user(secret)) is None:
        return render(request, "people/invitation.html", status=404)
    if not settings.TOOLCRIB_PASSWORD_LOGIN:
        return _without_password(request, secret, user)
    form = SetPasswordForm(user, posted(request))
    form.fields["new_password1"].label, form.fields["new_password2"].label = "Password", "Password again"
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common password."
    form.fields["new_password2"].help_text = ""
    if has_keys_or_apps(user):
        form.fields["revoke_keys"] = revoke_keys_field("Also revoke my keys and apps")
    if form.is_valid():
        password, revoke_keys = form.cleaned_data["new_password1"], form.cleaned_data.get("revoke_keys", False)
        with refusal_shown_on(form):
            user = accept_invitation(secret, password, revoke_keys=revoke_keys)
            return admit(request, user, "link", reverse("me"))
    return render(request, "people/invitation.html", {"form": form, "invited": user})


def _without_password(request: HttpRequest, secret: str, invited: User) -> HttpResponse:
    """The way back in when single sign-on is broken."""
    if request.method != "POST":
        return render(request, "people/link.html", {"invited": invited})
    try:
        user = use_link(secret)
    except ValidationError:
        return render(request, "people/invitation.html", status=404)
    return admit(request, user, "link", "")
