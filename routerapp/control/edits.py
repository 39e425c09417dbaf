"""One row's pending change: the steps that every kind of row shares."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, TypeVar, cast

from django.contrib.auth.models import User
from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError
from django.db import IntegrityError, models, transaction

from routerapp.control.actor import Actor
from routerapp.control.records.history import record
from routerapp.core.wire import Json, compact
from tenants.fields import VerbatimJSONField
from tenants.models import LibraryEntry, Rule, Server, Tenant
from tenants.revisions import hold_tenant
from tenants.setting import masked_setting

M = TypeVar("M", bound=models.Model)
Changes = Mapping[str, Any]


class Edit(Generic[M]):
    """Works on `draft`, a fresh copy of the stored row, so a stale or half-edited instance decides nothing.

    Use it inside a transaction, unless it is a dry run. None clears a field, or resets one that cannot be null.
    """

    def __init__(self, row: M, fields: Sequence[str], *, dry_run: bool = False) -> None:
        self.row, self.fields = row, fields
        self.is_new = row._state.adding
        self.draft = copy.copy(row) if self.is_new else locked(row, dry_run=dry_run)
        self.before = {
            name: self._field(name).get_default() if self.is_new else getattr(self.draft, name) for name in fields
        }

    def apply(self, changes: Changes) -> None:
        problems: dict[str, Any] = {}
        for name, value in changes.items():
            try:
                if name not in self.fields:
                    raise ValidationError("There is no such setting.")
                setattr(self.draft, name, _typed(self._field(name), value))
            except ValidationError as error:
                problems[name] = error.messages
        if problems:
            raise ValidationError(problems)

    @property
    def changed(self) -> list[str]:
        return [
            name for name in self.fields if _comparable(getattr(self.draft, name)) != _comparable(self.before[name])
        ]

    @property
    def details(self) -> Json:
        return {
            name: {
                "old": None if self.is_new else self._shown(name, self.before[name]),
                "new": self._shown(name, getattr(self.draft, name)),
            }
            for name in self.changed
        }

    def validate(self, identity: str = "name") -> None:
        """A clash with another row is reported under `identity`."""
        try:
            self.draft.full_clean()
        except ValidationError as error:
            problems = error.error_dict
            if clashes := problems.pop(NON_FIELD_ERRORS, None):
                problems.setdefault(identity, []).extend(clashes)
            if any(problem.code in ("unique", "unique_together") for problem in problems.get(identity, [])):
                problems[identity] = [ValidationError(f"It is taken by another {self.row._meta.verbose_name}.")]
            raise ValidationError(problems) from None

    def commit(self, actor: Actor, tenant: Tenant | None, kind: str, name: str, more: Json | None = None) -> None:
        """Save and record, unless nothing changed. The caller's instance then shows what is stored."""
        details = self.details | (more or {})
        if self.is_new or details:
            try:
                with transaction.atomic():
                    self.draft.save()
            except IntegrityError:
                raise ValidationError(f"Someone else has just added the {kind} {name}.") from None
            record(actor, tenant, "add" if self.is_new else "change", kind, name, details, row=self.draft)
        self.row.pk = self.draft.pk
        self.row._state.adding = False
        self.row.refresh_from_db()

    def _shown(self, name: str, value: Any) -> Any:
        return value.isoformat() if isinstance(value, datetime) else masked_setting(type(self.row), name, value)

    def _field(self, name: str) -> "models.Field[Any, Any]":
        return cast("models.Field[Any, Any]", self.row._meta.get_field(name))


@dataclass
class RowDifference:
    """Each row in `changed` maps a setting to its `old` and `new` value, with secrets masked."""

    added: list[str] = field(default_factory=list)
    changed: dict[str, Json] = field(default_factory=dict)
    removed: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)

    def include(self, name: str, is_new: bool, details: Json) -> None:
        if is_new:
            self.added.append(name)
        elif details:
            self.changed[name] = details
        else:
            self.unchanged.append(name)


def atomic_unless(dry_run: bool) -> AbstractContextManager[None]:
    """On SQLite every transaction takes the write lock, for which calls then wait. A dry run only reads."""
    return nullcontext() if dry_run else transaction.atomic()


@contextmanager
def rolled_back() -> Iterator[None]:
    """Runs a change for its checks alone."""
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


@contextmanager
def reported_under(path: str, problems: dict[str, list[str]]) -> Iterator[None]:
    """Gathers the errors of one part of a document, each keyed `path.FIELD`."""
    try:
        yield
    except ValidationError as error:
        for name, messages in ValidationError(error.update_error_dict({})).message_dict.items():
            problems[path if name == NON_FIELD_ERRORS else f"{path}.{name}"] = messages
    except PermissionDenied as error:
        raise PermissionDenied(f"{path}: {error}") from None


def hold_operators() -> None:
    """Locked in one order and before any other user, so that two operators who remove each other take turns."""
    operators = User.objects.filter(is_superuser=True, is_active=True).order_by("pk")
    list(operators.select_for_update(no_key=True).values_list("pk", flat=True))


def hold_above(row: models.Model) -> None:
    """Locks what must be locked before the row. A rule for all tenants holds them all, so that none takes its name."""
    if tenant_id := getattr(row, "tenant_id", None):
        hold_tenant(pk=tenant_id)
    elif isinstance(row, LibraryEntry):
        hold_tenant(pk__in=Server.objects.filter(library_entry=row.pk).values("tenant"))
    elif isinstance(row, Rule):
        hold_tenant()
    elif isinstance(row, User):
        hold_operators()


def locked(row: M, *, dry_run: bool = False) -> M:
    """The row as it is stored, held until the transaction ends. A dry run holds nothing."""
    if not dry_run:
        hold_above(row)
    rows = type(row)._default_manager.filter(pk=row.pk)
    # A new key or approval refers to its user while it holds the tenant, which a change to that user waits for.
    stored = (rows if dry_run else rows.select_for_update(no_key=isinstance(row, User))).first()
    if stored is None:
        raise ValidationError(f"This {row._meta.verbose_name} has been removed.")
    return stored


def _typed(field: "models.Field[Any, Any]", value: Any) -> Any:
    """Django skips the validators of an empty value and turns anything into text, so types are checked here."""
    is_text = isinstance(field, models.CharField | models.TextField)
    if value is None or (value == "" and not is_text):
        return None if field.null else field.get_default()
    if isinstance(field, models.JSONField | VerbatimJSONField):
        value = list(value) if isinstance(value, tuple) else value
        for validate in field.validators:
            validate(value)
        return value
    if is_text:
        if not isinstance(value, str):
            raise ValidationError("Give a string.")
        return str(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValidationError("Give a finite number.")
    return field.to_python(value)


def _comparable(value: Any) -> Any:
    # The order of a tenant's groups counts, and a fixed value of 1 differs from one of true.
    return compact(value) if isinstance(value, dict) else value
