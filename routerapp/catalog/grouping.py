"""Which group each tool falls in, and what it is called there."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from routerapp.catalog.filters import is_pattern, matching_pattern
from routerapp.catalog.options import GroupBy, ViewOptions
from routerapp.catalog.tools import Tool
from routerapp.core.tasks import computed_once

HELP = "help"


class Group:
    def __init__(self, name: str, tools: Sequence[Tool], separator: str) -> None:
        self.name = name
        self.tools = tools
        self._separator = separator

    @computed_once
    def subcommands(self) -> dict[str, Tool]:
        """Each tool under its name, or as `server/tool` when the name alone could mean something else."""
        uses = Counter([HELP, *(tool.shown_name for tool in self.tools), *self._by_qualified_name])
        return {tool.shown_name if uses[tool.shown_name] == 1 else tool.shown_path: tool for tool in self.tools}

    def find(self, subcommand: str) -> Tool | None:
        """Also as `server/tool`, or without the group's prefix."""
        return (
            self.subcommands.get(subcommand)
            or self._by_qualified_name.get(subcommand)
            or (None if self.namesakes(subcommand) else self.subcommands.get(self.in_full(subcommand)))
        )

    def name_of(self, tool: Tool) -> str:
        return tool.shown_name if tool.shown_name in self.subcommands else tool.shown_path

    def namesakes(self, name: str) -> list[Tool]:
        return [tool for tool in self.tools if tool.shown_name == name]

    def in_full(self, subcommand: str) -> str:
        return f"{self.name}{self._separator}{subcommand}"

    @computed_once
    def _by_qualified_name(self) -> dict[str, Tool]:
        return {tool.shown_path: tool for tool in self.tools}


def group_tools(tools: Iterable[Tool], options: ViewOptions) -> list[Group]:
    explicit = ExplicitGroups(options)
    members: dict[str, list[Tool]] = defaultdict(list)
    for tool in tools:
        members[explicit.name_for(tool) or _prefix(tool, options) or tool.server].append(tool)
    return [Group(name, grouped, options.separator) for name, grouped in members.items()]


def _prefix(tool: Tool, options: ViewOptions) -> str:
    if options.group_by == GroupBy.SERVER or not options.separator:
        return ""
    prefix, _, rest = tool.shown_name.partition(options.separator)
    return prefix if rest else ""


class ExplicitGroups:
    """A member is `tool`, `server/tool` or a glob over either. The more exact member wins."""

    def __init__(self, options: ViewOptions) -> None:
        self._by_name = {member: name for name, members in options.groups.items() for member in members}
        self._globs = [member for member in self._by_name if _is_glob(member)]

    def name_for(self, tool: Tool) -> str | None:
        if not self._by_name:
            return None
        names = (tool.qualified_name, tool.name, tool.shown_path, tool.shown_name)
        exact = next((name for name in names if name in self._by_name), None)
        member = exact or matching_pattern(self._globs, tool.name, tool.server)
        return self._by_name[member] if member else None


def _is_glob(member: str) -> bool:
    return is_pattern(member) and any(character in member for character in "*?[{")
