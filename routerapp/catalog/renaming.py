"""Rewrites `server/tool` globs for a server's new name, so that they match the same tools, listed or not."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import bracex

from routerapp.catalog.filters import PatternError, check_pattern, matching_pattern
from routerapp.catalog.grouping import ExplicitGroups
from routerapp.catalog.options import ViewOptions
from routerapp.catalog.tools import Tool
from routerapp.core.errors import ToolcribError

# What matches one character, or a star.
_GLOB_PART = re.compile(r"\\.|\[[!^]?+.[^\]]*\]|.", re.DOTALL)


class MeaningChangesError(ToolcribError):
    """No rewriting keeps what a rule means. The message completes "The rule ..."."""


@dataclass(frozen=True)
class Rename:
    old: str
    new: str
    # The names of each server's tools, as last listed. The renamed server is there under its old name.
    tools: Mapping[str, Collection[str]]

    def of_patterns(self, patterns: Sequence[str]) -> list[str]:
        """`up/big` becomes `down/big`. `u*/big` may be about other servers too, so it stays and gains `down/big`."""
        meant = _tool_globs(patterns, self.old)
        for pattern in patterns:
            if not all(_covers(meant, glob) for glob in _tool_globs([pattern], self.new)):
                raise MeaningChangesError(f"{pattern} would start to match tools of {self.new}")
        renamed = [self._with_new_name(pattern) for pattern in patterns]
        kept = _tool_globs(renamed, self.new)
        renamed += [f"{self.new}/{glob}" for glob in sorted(meant) if not _covers(kept, glob)]
        # A tool's own name may hold a slash, and so look like `server/tool`.
        for server, name in self._tools_with_slashes:
            before = matching_pattern(patterns, name, server)
            after = matching_pattern(renamed, name, self._name_of(server))
            if bool(before) != bool(after):
                raise MeaningChangesError(f"{before or after} would treat the tool {name} of {server} differently")
        return list(patterns) if renamed == list(patterns) else list(dict.fromkeys(renamed))

    def of_groups(self, groups: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
        renamed = {name: self._of_members(members) for name, members in groups.items()}
        before, after = (
            ExplicitGroups(ViewOptions(groups={name: tuple(members) for name, members in each.items()}))
            for each in (groups, renamed)
        )
        # Where groups overlap, the more exact member wins, and an added one may be more exact.
        for name in self.tools.get(self.old, ()):
            if (group := after.name_for(Tool(self.new, name, {}))) != before.name_for(Tool(self.old, name, {})):
                raise MeaningChangesError(f"for {group} would take {name} from another group")
        return renamed

    def _of_members(self, members: Sequence[str]) -> list[str]:
        """A member that is no valid glob is an exact name."""
        exact = [member for member in members if not _is_pattern(member)]
        renamed = self.of_patterns([member for member in members if member not in exact])
        renamed += [re.sub(rf"\A{self.old}/", f"{self.new}/", member) for member in exact]
        return list(members) if set(renamed) == set(members) else renamed

    def _with_new_name(self, pattern: str) -> str:
        """Unchanged, unless replacing the name changes the server part of its alternatives and nothing else."""
        if any(matching_pattern([pattern], name) for _, name in self._tools_with_slashes):
            return pattern
        wanted = [re.sub(rf"\A{self.old}/", f"{self.new}/", glob) for glob in _alternatives(pattern)]
        for place in (rf"\A{self.old}(?=/)", rf"(?<![^{{,]){self.old}(?=[/,}}])"):
            if _alternatives(candidate := re.sub(place, self.new, pattern)) == wanted:
                return candidate
        return pattern

    def _name_of(self, server: str) -> str:
        return self.new if server == self.old else server

    @property
    def _tools_with_slashes(self) -> list[tuple[str, str]]:
        return [(server, name) for server, names in self.tools.items() for name in names if "/" in name]


def _tool_globs(patterns: Iterable[str], server: str) -> set[str]:
    """What the patterns ask of a tool's name, after they have matched `server/`."""
    globs = [glob for pattern in patterns if "/" in pattern for glob in _alternatives(pattern)]
    return {rest for glob in globs for rest in _rests(glob, f"{server}/") if rest}


def _rests(glob: str, start: str) -> set[str]:
    """What can be left of a glob that has matched `start`. A star matches slashes too, so it may be left as well."""
    parts = _GLOB_PART.findall(glob)
    places = {0}
    for character in start:
        for place, part in enumerate(parts):
            if part == "*" and place in places:
                places.add(place + 1)
        places = {
            place if part == "*" else place + 1
            for place, part in enumerate(parts)
            if place in places and matching_pattern([part], character)
        }
    return {"".join(parts[place:]) for place in places}


def _covers(globs: Collection[str], glob: str) -> bool:
    is_name = not re.search(r"[*?\[\\]", glob)
    return "*" in globs or glob in globs or (is_name and matching_pattern(globs, glob) is not None)


def _alternatives(pattern: str) -> list[str]:
    return bracex.expand(pattern, keep_escapes=True)


def _is_pattern(member: str) -> bool:
    try:
        check_pattern(member)
    except PatternError:
        return False
    return True
