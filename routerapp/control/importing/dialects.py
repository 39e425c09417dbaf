"""What only Codex, opencode and Zed say: variables named in keys of their own, and limits on single tools."""

import re

from routerapp.catalog.filters import PatternError, check_pattern, literal_pattern, matching_pattern
from routerapp.control.importing.document import ConfigError, Dialect
from routerapp.control.importing.fields import Fields, given
from routerapp.core.wire import Json, as_list, as_object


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
    prefix = _prefix(server)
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


def zed_filters(top: Fields, server: str) -> Json:
    """What Zed's agent cannot call: the default profile leaves it out, or the tool permissions deny it."""
    agent = _zed_agent(top)
    profile = as_object(as_object(agent.get("profiles")).get(str(agent.get("default_profile", "write"))))
    switches = as_object(as_object(as_object(profile.get("context_servers")).get(server)).get("tools"))
    # Of Zed's own profiles, only `write` offers every server's tools.
    offers_all = profile.get("enable_all_context_servers", agent.get("default_profile", "write") == "write")
    permissions = _zed_permissions(top, server)
    denied = [tool for tool, is_on in switches.items() if is_on is False]
    denied += [tool for tool, effect in permissions.items() if effect == "deny"]
    allowed = None if offers_all or not profile else [tool for tool, is_on in switches.items() if is_on]
    if as_object(agent.get("tool_permissions")).get("default") == "deny":
        permitted = [tool for tool, effect in permissions.items() if effect in ("allow", "confirm")]
        allowed = [tool for tool in permitted if allowed is None or tool in allowed]
    return given(
        allowed_tools=allowed and [*map(literal_pattern, allowed)],
        disabled_tools=[*map(literal_pattern, dict.fromkeys(denied))] or None,
    )


def _zed_agent(top: Fields) -> Json:
    return as_object(top.peek("agent") or top.peek("assistant"))


def _zed_permissions(top: Fields, server: str) -> Json:
    prefix, tools = f"mcp:{server}:", as_object(as_object(_zed_agent(top).get("tool_permissions")).get("tools"))
    return {key[len(prefix) :]: as_object(each).get("default") for key, each in tools.items() if key.startswith(prefix)}


def asked_about(top: Fields, dialect: Dialect, server: str, entry: Json) -> list[str]:
    """The tools for which the file makes its client ask first. It knows them by names that a gateway changes."""
    if dialect is Dialect.ZED:
        return [tool for tool, effect in _zed_permissions(top, server).items() if effect == "confirm"]
    if dialect is Dialect.CODEX:
        modes = {tool: as_object(each).get("approval_mode") for tool, each in as_object(entry.get("tools")).items()}
        return [
            tool for tool, mode in ({"*": entry.get("default_tools_approval_mode")} | modes).items() if mode == "prompt"
        ]
    if dialect is not Dialect.OPENCODE:
        return []
    effects = [*as_object(top.peek("permission")).items()]
    effects += [
        (str(rule.get("action")), rule.get("effect")) for rule in map(as_object, as_list(top.peek("permissions")))
    ]
    globs = [glob for glob, effect in effects if effect == "ask" and glob != "*"]
    return [rest for glob in globs for rest in _remainders(glob, _prefix(server))]


def has_agent_limits(top: Fields) -> bool:
    """Whether one of opencode's agents has limits of its own."""
    agents = map(as_object, as_object(top.peek("agent") or top.peek("agents")).values())
    return any(agent.keys() & {"tools", "permission", "permissions"} for agent in agents)


def _prefix(server: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", server) + "_"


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
