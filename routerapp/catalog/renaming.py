"""Carries `server/tool` globs and rules over to a server's new name, so that they match the same tools."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import bracex

from routerapp.catalog.filters import is_pattern, matching_pattern
from routerapp.catalog.rules import Rule
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.conditions import compile_condition
from routerapp.core.errors import ToolcribError


class MeaningChangesError(ToolcribError):
    """The message completes "The rule ..."."""


@dataclass(frozen=True)
class Rename:
    old: str
    new: str
    # The names of each server's tools, as last listed. The renamed server is there under its old name.
    tools: Mapping[str, Collection[str]]

    def of_pattern(self, pattern: str) -> str:
        """`up/big` becomes `down/big`. Any other glob stays, and must match the same tools under both names."""
        server, slash, tool = pattern.partition("/")
        if not slash:
            return pattern
        renamed = f"{self.new}/{tool}" if server == self.old else pattern
        # A group's member that is no valid glob is an exact name.
        if is_pattern(pattern):
            if renamed == pattern:
                self._check_server_parts(pattern)
            self._check_listed_tools(pattern, renamed)
        return renamed

    def check_conditions(self, rule: Rule) -> None:
        """A condition is its author's own text, and is not rewritten."""
        for text in filter(None, (rule.when, rule.unless)):
            if compile_condition(text).tells_apart(self.old, self.new):
                raise MeaningChangesError(f"{rule.name} has a condition that depends on the server's name")

    def check_unchanged(self, rule: Rule, server: ServerEntry) -> None:
        """For a rule that is not rewritten. `server` has its old name."""
        renamed = replace(server, name=self.new)
        # Each glob stands for a tool that it matches, which the server may not have listed yet.
        globs = (glob for pattern in (*rule.tools, *rule.except_tools, "*") for glob in bracex.expand(pattern))
        possible = [Tool(self.old, glob.rpartition("/")[2], {}) for glob in globs]
        tools = [None, *server.all_tools.values(), *possible]
        if any(rule.covers(server, tool) != rule.covers(renamed, tool) for tool in tools):
            raise MeaningChangesError(f"{rule.name} would cover other tools of {self.new} than it does of {self.old}")
        if any(rule.covers(server, tool) for tool in tools):
            self.check_conditions(rule)

    def _check_server_parts(self, pattern: str) -> None:
        """This also holds for the tools that the server has not listed yet."""
        globs = bracex.expand(pattern, keep_escapes=True)
        if any("/" not in glob and re.search(r"[*?\[]", glob) for glob in globs):
            raise MeaningChangesError(f"{pattern} has a wildcard that may stand for the server's name")
        before, after = _tool_parts(globs, self.old), _tool_parts(globs, self.new)
        if before != after:
            change = "start to match" if after - before else "no longer match"
            raise MeaningChangesError(f"{pattern} would {change} tools of {self.new}")

    def _check_listed_tools(self, pattern: str, renamed: str) -> None:
        """A wildcard can stand for the slash, and a tool's own name can hold one."""
        for server, names in self.tools.items():
            new_name = self.new if server == self.old else server
            for name in (name for name in names if server == self.old or "/" in name):
                if bool(matching_pattern([pattern], name, server)) != bool(matching_pattern([renamed], name, new_name)):
                    raise MeaningChangesError(f"{pattern} would treat the tool {name} of {server} differently")


def _tool_parts(globs: list[str], server: str) -> set[str]:
    """Of the globs whose server part matches this name."""
    parts = (glob.partition("/") for glob in globs)
    return {tool for start, _, tool in parts if tool and matching_pattern([start], server)}
