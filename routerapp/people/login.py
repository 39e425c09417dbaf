"""Log-in with a password, for every role."""

import re
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import views
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from routerapp.control.access import second_factor
from routerapp.control.approvals import held_calls_of
from routerapp.people.sessions import Method, begin_challenge, log_in
from routerapp.web.login import fails_too_often
from routerapp.web.pages import user_of
from routerapp.web.refusals import log_failed_login

_APPROVAL_PAGE = re.compile(r"tenants/approval/(\w+)/change/")


class LoginForm(AuthenticationForm):
    def get_invalid_login_error(self) -> ValidationError:
        """Django tells an inactive user that the password is wrong. With the right password, say the true reason."""
        user = User.objects.filter(username=self.cleaned_data["username"], is_active=False).first()
        if user and user.check_password(self.cleaned_data["password"]):
            return ValidationError("This user has been deactivated. Ask an operator to make it active again.")
        return super().get_invalid_login_error()


class LoginView(views.LoginView):
    form_class = LoginForm
    template_name = "people/login.html"

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if request.user.is_authenticated:
            return redirect(self.get_success_url())
        return super().get(request, *args, **kwargs)

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if not settings.TOOLCRIB_PASSWORD_LOGIN:
            log_failed_login(request, "password", reason="passwords are off")
            return refused(request, "Passwords are turned off here. Use single sign-on.", 403)
        if fails_too_often(request):
            return too_many(request)
        return super().post(request, *args, **kwargs)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        self.request.session.clear_expired()
        return admit(self.request, form.get_user(), "password", self.get_redirect_url())

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(**kwargs) | {"takes_passwords": settings.TOOLCRIB_PASSWORD_LOGIN}

    def get_success_url(self) -> str:
        return destination(self.request, self.get_redirect_url())


def admit(request: HttpRequest, user: User, method: Method, wanted: str) -> HttpResponse:
    """For someone whose password or link was right. They are logged in now, or once they have given a code."""
    if not second_factor.has_second_factor(user):
        if not second_factor.must_have_second_factor(user):
            log_in(request, user, method)
            return redirect(destination(request, wanted))
        if method == "password" and not second_factor.may_enrol_with_password(user):
            log_failed_login(request, method, user, "no second factor")
            reason = (
                "A password needs a second factor here, and you have none. You can set one up for 24 hours after an "
                "operator resets it, on your user's page or with “toolcrib user set NAME --reset-second-factor”."
            )
            return refused(request, reason, 403)
    begin_challenge(request, user, method)
    return redirect(reverse("login_code", query={"next": wanted} if wanted else None))


def home(request: HttpRequest) -> HttpResponse:
    return redirect(destination(request) if request.user.is_authenticated else "login")


def destination(request: HttpRequest, wanted: str = "") -> str:
    """Where a log-in leads. Never to the admin for a member, whom it would send back to log in."""
    is_staff, admin = request.user.is_staff, reverse("admin:index")
    is_url = wanted.startswith(("/", "http://", "https://"))  # `redirect` takes a bare word for the name of a view
    is_here = is_url and url_has_allowed_host_and_scheme(wanted, request.get_host())
    if not is_here:
        return admin if is_staff else reverse("me")
    path = urlsplit(wanted).path
    return wanted if is_staff or not path.startswith(admin) else _instead_of(request, path)


def _instead_of(request: HttpRequest, admin_path: str) -> str:
    """A client shows its person the link at which an admin approves their call."""
    linked = _APPROVAL_PAGE.fullmatch(admin_path.removeprefix(reverse("admin:index")))
    if linked and held_calls_of(user_of(request)).filter(pk=linked[1]).exists():
        return reverse("me_request", args=[linked[1]])
    if admin_path != reverse("admin:index"):
        messages.info(request, "That link is for a tenant's admins. This is your own page.")
    return reverse("me")


def refused(request: HttpRequest, reason: str, status: int, wanted: str = "") -> HttpResponse:
    """`wanted` is where the next try leads, such as a waiting client's request. A posted form has its own."""
    context = {"reason": reason, "next": request.POST.get("next", wanted)}
    return render(request, "people/refused.html", context, status=status)


def too_many(request: HttpRequest) -> HttpResponse:
    page = refused(request, "Too many logins have been tried from your address. Try again in a minute.", 429)
    page["Retry-After"] = 60
    return page
