"""A form can outlive the log-in that it was made for. Whoever posts one is led back to where they were."""

from urllib.parse import parse_qs, urlsplit, urlunsplit

from django.contrib import messages
from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme

from routerapp.people.login import destination

_LOG_INS = ("login", "login_code", "sso")


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Each log-in replaces the CSRF token, which outdates the forms in every other tab."""
    if request.user.is_authenticated and request.resolver_match and request.resolver_match.url_name in _LOG_INS:
        messages.info(request, f"You have logged in as {request.user} in another tab.")
        return redirect(destination(request, request.POST.get("next", "")))
    return render(request, "people/stale_form.html", {"page": _page_of_form(request), "reason": reason}, status=403)


class ReturnToFormMiddleware(MiddlewareMixin):
    """After a log-in Django returns to the address that was posted to, which often has no page."""

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if request.method != "POST" or response.status_code != 302:
            return response
        login = urlsplit(response["Location"])
        if parse_qs(login.query).get("next") != [request.get_full_path()] or not (page := _page_of_form(request)):
            return response
        messages.warning(request, "You were logged out, so nothing was changed. Log in and do it again.")
        return redirect_to_login(page, login.path)


def _page_of_form(request: HttpRequest) -> str:
    referer = request.headers.get("Referer", "")
    if not url_has_allowed_host_and_scheme(referer, request.get_host()):
        return ""
    page = urlunsplit(urlsplit(referer)._replace(scheme="", netloc=""))
    return page if url_has_allowed_host_and_scheme(page, None) else ""
