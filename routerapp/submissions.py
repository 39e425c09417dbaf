"""Makes every form of a logged-in user act once, on whichever worker each post arrives.

Django masks the CSRF token afresh for each page, so a post with the same token and the same values is a repeat: a
double click, a reload, or Back. A repeat gets the first post's response, because after a double click the browser
shows the second one. A script that only reads, such as a preview, sends its token as a header and is left alone.
"""

import base64
import json
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from cryptography.fernet import Fernet, InvalidToken
from django.apps import apps
from django.conf import settings
from django.contrib import messages
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.template.response import SimpleTemplateResponse
from django.urls import reverse
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.deprecation import MiddlewareMixin
from django.utils.http import url_has_allowed_host_and_scheme

from routerapp.control.versions import version_of
from routerapp.core.wire import Json
from tenants.models import Submission

_RESPONSE_SECONDS = 600
_WAIT_SECONDS = 60


class ActOnceMiddleware(MiddlewareMixin):
    def process_view(
        self, request: HttpRequest, view: Callable[..., HttpResponseBase], args: Any, kwargs: Any
    ) -> HttpResponseBase | None:
        """Calls the view itself. A second click drops the first connection, which cancels the other hooks."""
        if request.method != "POST" or getattr(view, "csrf_exempt", False):
            return None
        if "csrfmiddlewaretoken" not in request.POST or not request.user.is_authenticated:
            return None
        post = json.dumps([request.session.session_key, request.get_full_path(), sorted(request.POST.lists())])
        digest = salted_hmac("toolcrib.submission", post, algorithm="sha256").hexdigest()
        if not _is_first(digest):
            return _repeat(request, digest, cipher(post))
        kept = ""
        try:
            response = view(request, *args, **kwargs)
            if isinstance(response, SimpleTemplateResponse):
                response.render()
            if request.session.modified and request.session.session_key:
                request.session.save()
            if isinstance(response, HttpResponse):
                kept = cipher(post).encrypt(json.dumps(_described(request, response)).encode()).decode()
        finally:
            Submission.objects.filter(pk=digest).update(response=kept)
        return response


def showing_secret(response: HttpResponse, row: Model) -> HttpResponse:
    """Marks a response that may be repeated only while `row` is unchanged, so that it never shows a dead secret."""
    vars(response)["secret_of"] = [row._meta.label, row.pk, version_of([row])]
    return response


def cipher(context: str) -> Fernet:
    """What it encrypts can be read only with the same `context`."""
    return Fernet(base64.urlsafe_b64encode(salted_hmac("toolcrib.cipher", context, algorithm="sha256").digest()))


def _is_first(digest: str) -> bool:
    now = timezone.now()
    # A page can be posted for as long as its session lasts.
    expires_at = now + timedelta(seconds=settings.SESSION_COOKIE_AGE)
    Submission.objects.filter(expires_at__lt=now).delete()
    old = Submission.objects.filter(expires_at__lt=expires_at - timedelta(seconds=_RESPONSE_SECONDS))
    old.filter(response__gt="").update(response="")
    return Submission.objects.get_or_create(pk=digest, defaults={"expires_at": expires_at})[1]


def _described(request: HttpRequest, response: HttpResponse) -> Json:
    notes = []
    if isinstance(response, HttpResponseRedirect):
        # They travel in a cookie, which a browser does not take from a response that it has stopped waiting for.
        storage: Any = messages.get_messages(request)
        notes = [[note.level, str(note.message)] for note in storage]
        storage.used = False
    return {
        "status": response.status_code,
        "headers": dict(response.headers),
        "text": response.text,
        "messages": notes,
        "secret_of": vars(response).get("secret_of"),
    }


def _repeat(request: HttpRequest, digest: str, key: Fernet) -> HttpResponse:
    stored = Submission.objects.values_list("response", flat=True)
    deadline = time.monotonic() + _WAIT_SECONDS
    while (kept := stored.get(pk=digest)) is None:
        if time.monotonic() > deadline:
            return _turned_back(request, "It has not finished yet.")
        time.sleep(0.1)
    try:
        first = json.loads(key.decrypt(kept, _RESPONSE_SECONDS))
    except InvalidToken:
        return _turned_back(request, "Its answer is no longer kept. History and Audit show what it did.")
    if first["secret_of"]:
        label, pk, version = first["secret_of"]
        if version_of(apps.get_model(label)._default_manager.filter(pk=pk)) != version:
            return _turned_back(request, "What it made has been changed since, so its secret is not shown.")
    for level, text in first["messages"]:
        messages.add_message(request, level, text)
    if location := first["headers"].pop("Location", None):
        redirect = HttpResponseRedirect("/", headers=first["headers"])
        redirect["Location"] = location  # the constructor would refuse a desktop client's own scheme
        return redirect
    return HttpResponse(first["text"], status=first["status"], headers=first["headers"])


def _turned_back(request: HttpRequest, reason: str) -> HttpResponse:
    messages.warning(request, f"This form was sent before, so nothing was done again. {reason}")
    page = request.headers.get("Referer", "")
    return HttpResponseRedirect(page if url_has_allowed_host_and_scheme(page, request.get_host()) else reverse("home"))
