"""Log-in with a password, for every role."""

from typing import Any
from urllib.parse import urlsplit

from django.contrib.auth import views
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme

from routerapp.web.login import fails_too_often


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
        if fails_too_often(request):
            return too_many(request)
        return super().post(request, *args, **kwargs)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        self.request.session.clear_expired()
        return super().form_valid(form)

    def get_success_url(self) -> str:
        return destination(self.request, self.get_redirect_url())


def home(request: HttpRequest) -> HttpResponse:
    return redirect(destination(request) if request.user.is_authenticated else "login")


def destination(request: HttpRequest, wanted: str = "") -> str:
    """Where a log-in leads. Never to the admin for a member, whom it would send back to log in."""
    is_staff, admin = request.user.is_staff, reverse("admin:index")
    is_url = wanted.startswith(("/", "http://", "https://"))  # `redirect` takes a bare word for the name of a view
    is_here = is_url and url_has_allowed_host_and_scheme(wanted, request.get_host())
    if is_here and (is_staff or not urlsplit(wanted).path.startswith(admin)):
        return wanted
    return admin if is_staff else reverse("me")


def refused(request: HttpRequest, reason: str, status: int) -> HttpResponse:
    return render(request, "people/refused.html", {"reason": reason}, status=status)


def too_many(request: HttpRequest) -> HttpResponse:
    page = refused(request, "Too many logins have been tried from your address. Try again in a minute.", 429)
    page["Retry-After"] = 60
    return page
