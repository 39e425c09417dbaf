"""What an entry says besides how to connect: its filters, level and timeouts."""

import re

from routerapp.catalog.options import Level
from routerapp.control.importing.document import ConfigError, Dialect
from routerapp.control.importing.fields import Fields, given
from routerapp.core.wire import Json
from tenants.models import Server
from tenants.setting import settings_of

# The longest timeout that Cline's menu offers.
_MOST_LIKELY_SECONDS = 3600
_TIMEOUTS = (0.1, 86_400)
# Clients spell these in several ways, so each has code of its own. Every other setting is read by its kind.
_READ_APART = {
    *("name", "description", "enabled", "transport", "url", "openapi", "command", "args", "cwd", "protocol"),
    *("ca_cert", "client_cert", "client_key", "allowed_tools", "disabled_tools", "compression_level"),
    *("connect_timeout", "call_timeout"),
}
# Other programs use these keys for other things, so a value that does not fit is left out rather than refused.
_OPTIONAL = {"direct_tools", "validate", "roots", "prefix"}
_PICOMATCH_ONLY = re.compile(r"^!|[(|]")


def read_options(entry: Fields, dialect: Dialect, notes: list[str]) -> Json:
    enabled, disabled = entry.flag("enabled"), entry.flag("disabled")
    is_named = enabled is not None or disabled is not None
    return given(
        enabled=(enabled is not False and not disabled) if is_named else None,
        description=entry.optional(entry.text, "description"),
        compression_level=entry.optional(entry.choice, "compressionLevel", list(Level)),
        **_filters(entry, dialect),
        **within_range(_timeouts(entry, dialect, notes), notes),
        **_own_options(entry),
    )


def _filters(entry: Fields, dialect: Dialect) -> Json:
    allow_keys = ["allowedTools", "includeTools", "enabled_tools"]
    if isinstance(entry.peek("tools"), list):
        allow_keys.append("tools")
    return {
        "allowed_tools": _patterns(entry.texts(*allow_keys), dialect),
        "disabled_tools": _patterns(entry.texts("disabledTools", "excludeTools"), dialect),
    }


def _patterns(typed: list[str] | None, dialect: Dialect) -> list[str] | None:
    if typed is None or dialect is Dialect.TOOLCRIB:
        return typed
    # Gemini CLI lets a name be followed by its arguments.
    patterns = [(pattern.partition("(")[0] if dialect is Dialect.GEMINI else pattern).strip() for pattern in typed]
    for pattern in filter(_PICOMATCH_ONLY.search, patterns):
        raise ConfigError(
            f"The pattern {pattern!r} uses '!' or '(a|b)', which would match nothing here. "
            "Write {a,b} for a choice, and put what is negated in the other list."
        )
    return patterns


def _timeouts(entry: Fields, dialect: Dialect, notes: list[str]) -> Json:
    connect = entry.optional(entry.number, "connectTimeout", "startup_timeout_sec")
    connect = connect or _from_milliseconds(entry.optional(entry.number, "connectTimeoutMs", "startup_timeout_ms"))
    call = entry.optional(entry.number, "callTimeout", "tool_timeout_sec")
    if dialect is Dialect.OPENCODE:
        return read_opencode_timeouts(entry) | given(connect_timeout=connect, call_timeout=call)
    return {"connect_timeout": connect, "call_timeout": call or _unitless_timeout(entry, dialect, notes)}


def read_opencode_timeouts(fields: Fields) -> Json:
    if not isinstance(fields.peek("timeout"), dict):
        return given(connect_timeout=_from_milliseconds(fields.optional(fields.number, "timeout")))
    phases = fields.child("timeout")
    start, listing, call = (phases.optional(phases.number, name) for name in ("startup", "catalog", "execution"))
    return given(
        connect_timeout=_from_milliseconds(max(start or 0, listing or 0)), call_timeout=_from_milliseconds(call)
    )


def within_range(timeouts: Json, notes: list[str]) -> Json:
    """People write a huge timeout to mean none."""
    least, most = _TIMEOUTS
    kept = {name: min(max(seconds, least), most) for name, seconds in timeouts.items() if seconds}
    notes += [f"{name} became {kept[name]:g} seconds, its limit." for name in kept if kept[name] != timeouts[name]]
    return kept


def _unitless_timeout(entry: Fields, dialect: Dialect, notes: list[str]) -> float | None:
    """Seconds in Cline and Zed, and milliseconds in Gemini CLI and Claude Code, whose files may look just the same."""
    timeout = entry.optional(entry.number, "timeout")
    if not timeout or dialect is Dialect.GEMINI:
        return _from_milliseconds(timeout)
    in_seconds = timeout <= _MOST_LIKELY_SECONDS
    if not (in_seconds and dialect in (Dialect.CLINE, Dialect.ZED)):
        unit = "seconds" if in_seconds else "milliseconds"
        notes.append(f"The timeout was read as {timeout:.12g} {unit}. To be exact, write callTimeout, in seconds.")
    return timeout if in_seconds else timeout / 1000


def _from_milliseconds(milliseconds: float | None) -> float | None:
    return milliseconds / 1000 if milliseconds else None


def _own_options(entry: Fields) -> Json:
    """What no other client has. An export writes these, and any file may."""
    own = {
        name: entry.optional(entry.setting, each) if name in _OPTIONAL else entry.setting(each)
        for name, each in settings_of(Server).items()
        if name not in _READ_APART and (each.section != Server.Section.OAUTH or name == "personal")
    }
    protocol = entry.optional(entry.choice, "protocol", (*Server.Protocol.values, "legacy"))
    return own | {"protocol": "handshake" if protocol == "legacy" else protocol}
