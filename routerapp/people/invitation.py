"""The page behind an invitation's link. Opening it uses nothing up, since chat programs fetch links to preview them."""

from django.contrib.auth import login
from django.contrib.auth.forms import SetPasswordForm
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from routerapp.control.access.invitations import accept_invitation, invited_user


@never_cache
def page(request: HttpRequest, secret: str) -> HttpResponse:
    if (user := invited_user(secret)) is None:
        return render(request, "people/invitation.html", status=404)
    form = SetPasswordForm(user, request.POST if request.method == "POST" else None)
    form.fields["new_password1"].label, form.fields["new_password2"].label = "Password", "Password again"
    form.fields["new_password1"].help_text = "At least 8 characters, and not a common password."
    form.fields["new_password2"].help_text = ""
    if form.is_valid():
        try:
            user = accept_invitation(secret, form.cleaned_data["new_password1"])
        except ValidationError as refusal:
            form.add_error(None, ValidationError(refusal.messages))
        else:
            login(request, user, "django.contrib.auth.backends.ModelBackend")
            return redirect("me")
    return render(request, "people/invitation.html", {"form": form, "invited": user})
