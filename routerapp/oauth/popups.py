"""Lets a web client show the log-in in a pop-up."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponse

# The way from a client's request to the answer, on which a person may log out to be someone else.
_PATHS = ("/oauth/authorize", "/login/", "/logout/")


def keep_opener(get_response: Callable[[HttpRequest], HttpResponse]) -> Callable[[HttpRequest], HttpResponse]:
    """Under Django's policy, one page or redirect cuts a pop-up off for good, and its opener sees it as closed."""

    def middleware(request: HttpRequest) -> HttpResponse:
        response = get_response(request)
        if request.path_info.startswith(_PATHS):
            response["Cross-Origin-Opener-Policy"] = "unsafe-none"
        return response

    return middleware
