"""Small values as they appear on any page."""

import json
import re
import shlex
from datetime import datetime

from django.contrib.admin.helpers import AdminReadonlyField
from django.contrib.auth.models import User
from django.db.models import Model
from django.utils import timezone
from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString
from django.utils.timesince import timesince

from routerapp.core.masking.settings import mask_arguments, mask_url
from routerapp.core.wire import compact, storable
from routerapp.store.logs import decision_on
from routerapp.store.specs import state_of
from tenants.models import Approval, AuditRow, Server
from tenants.models.base import is_suspended
from tenants.models.server_settings import AbstractServer

_TONES = {
    "good": ("ok", "active", "signed_in", "exposed", "exposes", "added", "approved", "confirmed", "reached"),
    "warn": (
        "starting",
        "needs_sign_in",
        "needs_approval",
        "needs_confirmation",
        "rate_limited",
        "denied",
        "invalid",
        "expired",
        "suspended",
        "changed",
        "hides",
        "pending",
        "withheld",
        "refused",
        "unreachable",
        "unconfined",
    ),
    "bad": ("unavailable", "tool_error", "failed", "timeout"),
}
_TONE_OF = {status: tone for tone, statuses in _TONES.items() for status in statuses}


def badge(status: str) -> SafeString:
    return format_html('<span class="badge {}">{}</span>', _TONE_OF.get(status, ""), status.replace("_", " "))


def barred_badge(user: User) -> str:
    """Empty for a user who can log in."""
    if not user.is_active:
        return badge("inactive")
    return badge("suspended") if is_suspended(user) else ""


def call_badges(row: AuditRow) -> SafeString:
    decision = decision_on(row)
    return format_html("{} {}", badge(row.status), badge(decision.outcome)) if decision else badge(row.status)


def approval_badge(approval: Approval) -> SafeString:
    words = {"pending": f"needs_{approval.kind}"} | ({"approved": "confirmed"} if approval.is_confirmation else {})
    return badge(words.get(approval.status, approval.status))


def server_badge(server: Server) -> SafeString:
    return badge(state_of(server).status.replace("unknown", "untested") if server.enabled else "disabled")


def account_badge(status: str) -> SafeString:
    words = {"ok": "connected", "needs_account": "not connected", "unknown": "untested"}.get(status, status)
    return format_html('<span class="badge {}">{}</span>', _TONE_OF.get(status, ""), words.replace("_", " "))


def address(server: AbstractServer) -> str:
    if server.transport == Server.Transport.STDIO:
        return shlex.join([server.command, *mask_arguments(server.args)])
    return mask_url(server.url or server.openapi)


def clipped(text: str) -> SafeString:
    return format_html('<span class="clipped" title="{0}">{0}</span>', text)


def with_code(text: str) -> SafeString:
    """What stands between backticks is shown as code."""
    return SafeString(re.sub("`([^`]+)`", r"<code>\1</code>", escape(text)))


def moment(time: datetime) -> SafeString:
    return format_html('<time datetime="{}">{}</time>', time.isoformat(), f"{time:%Y-%m-%d %H:%M:%S}")


def ago(time: datetime | None) -> str:
    if time is None:
        return "never"
    text = "just now" if (timezone.now() - time).total_seconds() < 60 else f"{timesince(time, depth=1)} ago"
    return format_html('<time datetime="{}" title="{}">{}</time>', time.isoformat(), f"{time:%Y-%m-%d %H:%M} UTC", text)


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "—"
    if milliseconds >= 1000:
        return f"{milliseconds / 1000:,.1f} s"
    return f"{milliseconds:.1f} ms" if milliseconds < 10 else f"{milliseconds:.0f} ms"


def thousands(number: float) -> str:
    return f"{number:,.0f}"


def rounded(number: float) -> str:
    """To three figures, for an estimate."""
    near = float(f"{number:.3g}")
    return f"{near / 1e6:,g} million" if abs(near) >= 1e6 else thousands(near)


def share(part: float, whole: float) -> str:
    ratio = part / whole if whole else 0
    return f"{ratio:.1%}" if 0 < ratio < 0.1 else f"{ratio:.0%}"


def setting(value: object) -> str:
    return "—" if value is None else storable(compact(value))


def read_only(field: AdminReadonlyField) -> str:
    """A setting that the user may not edit, in the form that its box would have."""
    value = getattr(field.form.instance, field.field["name"], None)
    if isinstance(value, list):
        return format_html_join("", "<code>{}</code>", zip(value)) or "None"
    if isinstance(value, bool):
        return "Yes" if value else "No"
    # The stock page links a related row, even if the user may not open it.
    return escape(value) if isinstance(value, Model) else field.contents() or "—"


def pretty(value: object) -> str:
    return storable(json.dumps(value, indent=2, ensure_ascii=False))
