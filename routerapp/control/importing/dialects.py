"""What only Codex and opencode say: variables named in keys of their own, and tool filters for the whole file."""

import re

from routerapp.catalog.filters import PatternError, check_pattern, matching_pattern
from routerapp.control.importing.document import ConfigError
from routerapp.control.importing.fields import Fields, given
from routerapp.core.wire import Json


def with_named_variables(entry: Fields, settings: Json) -> Json:
    if settings["transport"] == "stdio":
        items = [item if isinstance(item, dict) else {"name": item} for item in entry.items("env_vars")]
        names = [Fields(item, "env_vars.").word("name") for item in items]
        passed = {name: f"${{{name}:-}}" for name in names if name and name not in settings["env"]}
        return {**settings, "env": settings["env"] | passed}
    headers = {header: f"${{{name}:-}}" for header, name in entry.mapping("env_http_headers").items()}
    if token := entry.word("bearer_token"):
        headers["Authorization"] = f"Bearer {token}"
    if name := entry.word("bearer_token_env_var"):
        headers["Authorization"] = f"Bearer ${{{name}}}"
    return {**settings, "headers": settings["headers"] | headers}


Rule = tuple[str, bool]


def read_rules(top: Fields) -> list[Rule]:
    """Each glob and whether it allows, in order: the last that matches a tool decides."""
    switches = top.child("tools")
    rules = [(glob, switches.flag(glob) is not False) for glob in switches.data]
    permission = top.peek("permission")
    effects = permission if isinstance(permission, dict) else {"*": permission}
    rules += [(glob, effect != "deny") for glob, effect in effects.items() if isinstance(effect, str)]
    for rule in (Fields(data, "Each item of permissions.") for data in top.items("permissions")):
        if rule.word("resource") in ("*", None):
            rules.append((rule.word("action") or "", rule.word("effect") != "deny"))
    return rules


def filters_for(server: str, rules: list[Rule], notes: list[str]) -> Json:
    prefix = re.sub(r"[^A-Za-z0-9_-]", "_", server) + "_"
    allowed: list[str] | None = None
    denied: list[str] = []
    for pattern, allows in ((rest, allows) for glob, allows in rules for rest in _remainders(glob, prefix)):
        if pattern == "*":
            allowed, denied = None if allows else [], []
        elif not allows:
            denied.append(pattern)
        else:
            allowed = None if allowed is None else [*allowed, pattern]
            denied = [glob for glob in denied if glob != pattern]
            if wider := matching_pattern(denied, pattern):
                notes.append(f"{pattern} stays hidden by {wider}, because a deny rule always wins here.")
    return given(allowed_tools=allowed, disabled_tools=denied or None)


def _remainders(glob: str, prefix: str) -> list[str]:
    """What a tool's own name must match, for the prefix and that name together to match the glob."""
    rests = {re.sub(r"\*+", "*", glob)}
    for character in prefix:
        rests |= {rest[1:] for rest in rests if rest.startswith("*")}
        rests = {rest if rest[0] == "*" else rest[1:] for rest in rests if rest[:1] in ("*", "?", character)}
    patterns = ["*"] if "*" in rests else sorted(rests - {""})
    for pattern in patterns:
        try:
            check_pattern(pattern)
        except PatternError as error:
            raise ConfigError(str(error)) from None
    return patterns
