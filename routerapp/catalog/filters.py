"""Globs over tool names, and the allow and deny lists made of them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from wcmatch import fnmatch

from routerapp.core.errors import ToolcribError

_FLAGS = fnmatch.BRACE | fnmatch.DOTMATCH | fnmatch.CASE | fnmatch.FORCEUNIX
_MAX_PATTERN_LENGTH = 1000
# Each `*` multiplies the matcher's backtracking, and matching runs on the event loop that all tenants share.
_MAX_STARS = 4
_EXTENDED = re.compile(r"^!|[?*+@!]\(|(?<!\\)\|")


class PatternError(ToolcribError):
    pass


def check_pattern(pattern: str) -> None:
    """Refuse what wcmatch would take literally, since a deny rule with a typo would then hide nothing."""
    if not pattern or pattern != pattern.strip():
        raise PatternError(f"The pattern {pattern!r} is empty or has space around it.")
    if len(pattern) > _MAX_PATTERN_LENGTH or pattern.count("*") > _MAX_STARS:
        raise PatternError(f"A pattern may have {_MAX_PATTERN_LENGTH} characters and {_MAX_STARS} '*' at most.")
    if problem := _unbalanced(pattern):
        raise PatternError(f"The pattern {pattern!r} has {problem}.")
    if _EXTENDED.search(pattern):
        raise PatternError(f"The pattern {pattern!r} uses '!', '|' or '(…)'. Only *, ?, {{a,b}} and [abc] are known.")
    try:
        _matcher(pattern)
    except Exception as error:  # wcmatch's limit exception is private
        raise PatternError(f"The pattern {pattern!r} cannot be used: {error}.") from None


def is_pattern(text: str) -> bool:
    try:
        check_pattern(text)
    except PatternError:
        return False
    return True


def literal_pattern(name: str) -> str:
    """A glob for this one name. A `?` stands for each character that cannot be typed or that a glob may not hold."""
    escaped = re.sub(r"[\\*?\[\]{}()|!]", r"\\\g<0>", name)
    return re.sub(r"^ | $", "?", "".join(each if each.isprintable() else "?" for each in escaped))


def matching_pattern(patterns: Iterable[str], name: str, server: str = "") -> str | None:
    """The first pattern that matches the tool's name or, given its server, `server/name`."""
    for pattern in patterns:
        matches = _matcher(pattern).match
        # Without a slash it is about tools alone, or `read*` would match every tool of a server named readwise.
        if matches(name) or (server and "/" in pattern and matches(f"{server}/{name}")):
            return pattern
    return None


@dataclass(frozen=True)
class ToolFilter:
    """Deny wins. An empty allow-list exposes nothing, and no allow-list exposes everything."""

    allowed: tuple[str, ...] | None = None
    disabled: tuple[str, ...] = ()
    # The filter of the server's library entry, which this one can only narrow.
    outer: "ToolFilter | None" = None

    @classmethod
    def of(
        cls, allowed: Iterable[str] | None, disabled: Iterable[str], outer: "ToolFilter | None" = None
    ) -> "ToolFilter":
        return cls(None if allowed is None else tuple(allowed), tuple(disabled), outer)

    def exposes(self, name: str, server: str = "") -> bool:
        if matching_pattern(self.disabled, name, server) or (self.outer and not self.outer.exposes(name)):
            return False
        return self.allowed is None or matching_pattern(self.allowed, name, server) is not None

    def rule(self, name: str, server: str = "") -> str:
        """What exposes or hides the tool, in words."""
        if self.outer and not self.outer.exposes(name):
            return f"{self.outer.rule(name)} in the library"
        if pattern := matching_pattern(self.disabled, name, server):
            return f"disabled by {pattern}"
        if self.allowed is None:
            return self.outer.rule(name) if self.outer else "no allow-list"
        pattern = matching_pattern(self.allowed, name, server)
        return f"allowed by {pattern}" if pattern else "not on the allow-list"


def unmatched(patterns: Iterable[str], names: Iterable[str]) -> list[str]:
    known = list(names)
    return [pattern for pattern in patterns if not any(map(_matcher(pattern).match, known))]


@lru_cache(maxsize=4096)
def _matcher(pattern: str) -> "fnmatch.WcMatcher[str]":
    return fnmatch.compile(pattern, flags=_FLAGS)


def _unbalanced(pattern: str) -> str | None:
    braces, position = 0, 0
    while position < len(pattern):
        character = pattern[position]
        if character == "\\":
            position += 1
            if position == len(pattern):
                return "a '\\' with nothing after it"
        elif character == "[":
            first_member = position + (2 if pattern[position + 1 : position + 2] in ("!", "^") else 1)
            position = pattern.find("]", first_member + 1)
            if position < 0:
                return "a '[' that is never closed"
        elif character == "]" or (character == "}" and not braces):
            return f"a '{character}' that was never opened"
        else:
            braces += (character == "{") - (character == "}")
        position += 1
    return "a '{' that is never closed" if braces else None
