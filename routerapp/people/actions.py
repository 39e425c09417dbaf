"""What the buttons on a person's own pages share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.views.decorators.cache import never_cache

from routerapp.control.actor import Actor
from routerapp.web.pages import user_of


def action(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """For a view that takes only posts. A browser can still come back to its address, as after a log-in."""

    @login_required
    @never_cache
    @wraps(view)
    def only_posted(request: HttpRequest, **parts: Any) -> HttpResponse:
        return view(request, **parts) if request.method == "POST" else back_to_me(request)

    return only_posted


def back_to_me(request: HttpRequest) -> HttpResponse:
    """With the tenant that the page showed."""
    slug = request.GET.get("tenant")
    return redirect(reverse("me", query={"tenant": slug} if slug else None))


def actor_of(request: HttpRequest) -> Actor:
    return Actor.of(user_of(request), "web")
