"""Small steps that many pages take."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import cast

from django import forms
from django.contrib import messages
from django.contrib.auth.models import User
from django.core.exceptions import ValidationError
from django.http import HttpRequest, QueryDict


def user_of(request: HttpRequest) -> User:
    """For a page that needs a log-in."""
    return cast(User, request.user)


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def warn(request: HttpRequest, warnings: Iterable[str]) -> None:
    for warning in warnings:
        messages.warning(request, warning)


@contextmanager
def refusal_shown_on(form: forms.BaseForm, field: str | None = None) -> Iterator[None]:
    """A refusal ends the block and becomes the form's error."""
    try:
        yield
    except ValidationError as refusal:
        form.add_error(field, refusal.messages)
