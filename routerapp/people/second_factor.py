"""The pages that ask for a code, and those on which a person enrols an authenticator app."""

from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import segno
from django import forms
from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from routerapp.control.access import second_factor as factors
from routerapp.control.actor import Actor
from routerapp.people import sessions
from routerapp.people.actions import actor_of
from routerapp.people.login import destination
from routerapp.submissions import cipher
from routerapp.web.pages import posted, refusal_shown_on, user_of
from routerapp.web.refusals import log_failed_login
from tenants.models import SecondFactor


class _CodeInput(forms.PasswordInput):
    """Shows what is typed, but a refused form does not send it back."""

    input_type = "text"


def _code_field(label: str, help_text: str, **attrs: Any) -> forms.CharField:
    box = _CodeInput({"autocomplete": "one-time-code", "autocapitalize": "none", "spellcheck": "false", **attrs})
    return forms.CharField(label=label, help_text=help_text, max_length=100, widget=box)


class CodeForm(forms.Form):
    code = _code_field("Code", "From your authenticator app, or one of your recovery codes.", autofocus=True)

    def __init__(self, request: HttpRequest, user: User) -> None:
        super().__init__(posted(request))
        self.user = user

    def clean_code(self) -> factors.CodeKind:
        return factors.use_code(self.user, self.cleaned_data["code"])


class EnrolForm(forms.Form):
    code = _code_field("Code", "The six digits that the app then shows.", inputmode="numeric")
    old_code = _code_field("Old code", "From your old app, or one of your recovery codes.")

    def __init__(self, request: HttpRequest, user: User, *, replace: bool = False) -> None:
        super().__init__(posted(request))
        self.user, self.replace, self.secret = user, replace, _draft_secret(request, user)
        if not replace:
            del self.fields["old_code"]

    def clean_code(self) -> int:
        return factors.check_first_code(self.secret, self.cleaned_data["code"])

    def clean_old_code(self) -> None:
        """A mistake in the other box must not use up a recovery code."""
        if not self.errors:
            factors.use_code(self.user, self.cleaned_data["old_code"])

    def qr_code(self) -> str:
        issuer = f"toolcrib {urlsplit(settings.TOOLCRIB_PUBLIC_URL).hostname}".replace(":", "")
        query = urlencode({"secret": self.secret, "issuer": issuer}, quote_via=quote)
        uri = f"otpauth://totp/{quote(issuer)}:{quote(self.user.username)}?{query}"
        return str(segno.make(uri).svg_data_uri(scale=5, light="white"))


@never_cache
def challenge(request: HttpRequest) -> HttpResponse:
    """The second step of a log-in."""
    wanted = request.GET.get("next", "")
    if request.user.is_authenticated:
        return redirect(destination(request, wanted))
    waiting = sessions.challenge_of(request)
    if waiting is None:
        messages.info(request, "That log-in has ended. Begin again.")
        return redirect(reverse("login", query={"next": wanted} if wanted else None))
    if not factors.has_second_factor(waiting.user):
        return _enrol_and_log_in(request, waiting, wanted)
    form = CodeForm(request, waiting.user)
    if form.is_valid():
        sessions.log_in(request, waiting.user, waiting.method, form.cleaned_data["code"])
        if form.cleaned_data["code"] == "recovery code":
            left = len(SecondFactor.objects.get(user=waiting.user).recovery_digests)
            messages.warning(request, f"Recovery codes left: {left}. Make new ones under Second factor, on your page.")
        return redirect(destination(request, wanted))
    if form.is_bound:
        reason = "too many wrong codes" if form.has_error("code", "throttled") else "wrong code"
        log_failed_login(request, waiting.method, waiting.user, reason)
    return render(request, "people/second_factor/code.html", {"form": form, "next": wanted})


def _enrol_and_log_in(request: HttpRequest, waiting: sessions.Challenge, wanted: str) -> HttpResponse:
    form = EnrolForm(request, waiting.user)
    if codes := _enrolled(request, form):
        sessions.log_in(request, waiting.user, waiting.method, "code")
        return _show(request, codes, destination(request, wanted))
    return render(request, "people/second_factor/enrol.html", {"form": form})


@login_required
@never_cache
def page(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    factor = SecondFactor.objects.filter(user=user).first()
    if factor is None:
        return redirect("me_second_factor_enrol")
    form = CodeForm(request, user)
    if form.is_valid():
        with refusal_shown_on(form):
            return _change(request, user)
    context = {"form": form, "factor": factor, "is_required": factors.must_have_second_factor(user)}
    return render(request, "people/second_factor/own.html", context)


def _change(request: HttpRequest, user: User) -> HttpResponse:
    if "turn_off" not in request.POST:
        return _show(request, factors.renew_recovery_codes(actor_of(request), user), reverse("me"))
    factors.turn_off(actor_of(request), user)
    messages.success(request, "Your second factor is off.")
    return redirect("me")


@login_required
@never_cache
def enrol(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    form = EnrolForm(request, user, replace=factors.has_second_factor(user))
    if codes := _enrolled(request, form):
        sessions.keep_after_enrolling(request)
        return _show(request, codes, reverse("me"))
    return render(request, "people/second_factor/enrol.html", {"form": form})


def _enrolled(request: HttpRequest, form: EnrolForm) -> list[str] | None:
    """The recovery codes, if the form was right."""
    if form.is_valid():
        with refusal_shown_on(form):
            actor = Actor.of(form.user, "web")
            codes = factors.enrol(actor, form.user, form.secret, form.cleaned_data["code"], replace=form.replace)
            del request.session[_draft_name(form.user)]
            return codes
    return None


def _draft_name(user: User) -> str:
    return f"second_factor_draft_{user.pk}"


def _draft_secret(request: HttpRequest, user: User) -> str:
    """Each session has its own, so someone else with the password never sees the secret that is then enrolled."""
    name = _draft_name(user)
    key = cipher(name)
    if name not in request.session:
        request.session[name] = key.encrypt(factors.new_secret().encode()).decode()
    return key.decrypt(request.session[name]).decode()


def _show(request: HttpRequest, codes: list[str], next_url: str) -> HttpResponse:
    """No redirect: the codes exist only in this response."""
    return render(request, "people/second_factor/recovery.html", {"codes": "\n".join(codes), "next": next_url})
