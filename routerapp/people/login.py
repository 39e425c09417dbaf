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

from routerapp.web.login import fails_too_often, home_url, may_use_admin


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
            reason = "Too many logins have failed from your address. Try again in a minute."
            page = render(request, "people/refused.html", {"reason": reason}, status=429)
            page["Retry-After"] = 60
            return page
        return super().post(request, *args, **kwargs)

    def form_valid(self, form: AuthenticationForm) -> HttpResponse:
        self.request.session.clear_expired()
        return super().form_valid(form)

    def get_success_url(self) -> str:
        """The admin sends a member here, and would do so again."""
        wanted = self.get_redirect_url()
        is_closed = urlsplit(wanted).path.startswith(reverse("admin:index")) and not may_use_admin(self.request)
        return wanted if wanted and not is_closed else home_url(self.request)


def home(request: HttpRequest) -> HttpResponse:
    return redirect(home_url(request))
