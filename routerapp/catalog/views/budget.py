"""The catalog in `get_tool_schema`'s description, fitted to the tenant's budget.

The catalog includes these, in order, until it is full: a line for each server, tool names for as many servers as
possible, and then argument names. Servers too many for that become a crowd.
The same catalog always gives the same text.
"""

from dataclasses import dataclass, field

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.options import Level
from routerapp.catalog.signatures import short_call, tool_lines
from routerapp.catalog.tools import ServerEntry
from routerapp.catalog.views import crowd, health
from routerapp.core.text import client_length, clip, counted, one_line, well_formed

SUMMARY = "summary"
OMITTED = "omitted"

_HOW_TO_SEE_MORE = " A server shown with a tool count has tools not named here: list or search them."
_CROWD = "\n## Servers"
_ABOUT_LENGTHS = (None, 200, 120, 80, 50, 30)


@dataclass(frozen=True)
class Overview:
    text: str
    shortened: dict[str, str] = field(default_factory=dict)
    is_crowded: bool = False


def overview(catalog: Catalog, usage: str, budget: int) -> Overview:
    page = _Page(catalog, usage, budget)
    if not budget or page.fits():
        return page.overview()
    page.step_down()
    if not page.fits():
        if not page.summarise():
            page.crowd()
            return page.overview()
        page.upgrade(SUMMARY, Level.MAX)
    if all(step == Level.MAX for step in page.shortened.values()):
        page.upgrade(Level.MAX, Level.HIGH)
    return page.overview()


def summary_line(server: ServerEntry, tool_count: int, about: str) -> str:
    facts = [] if server.never_listed else [counted(tool_count, "tool")]
    return _heading(server, [*facts, health.condition(server)], about)


def _heading(server: ServerEntry, facts: list[str], about: str) -> str:
    noted = ", ".join(filter(None, facts))
    return server.name + (noted and f" ({noted})") + (about and f": {about}")


class _Page:
    """A block of text for each server. Those with no level of their own are shortened to fit."""

    def __init__(self, catalog: Catalog, usage: str, budget: int) -> None:
        self._catalog, self._usage, self._budget = catalog, usage, budget
        shown = catalog.servers_with_tools()
        self._about_length: int | None = None
        self._flexible = [server for server in shown if not server.level]
        self._blocks = {server.name: self._block(server, server.level or Level.HIGH) for server in shown}
        self._crowd: dict[str, str] = {}
        self._ending = ""
        self.shortened: dict[str, str] = {}

    def overview(self) -> Overview:
        listed = {name: step for name, step in self.shortened.items() if self._catalog.tools_of(name)}
        return Overview(well_formed(self._text()), listed, bool(self._crowd))

    def fits(self) -> bool:
        return self._room() >= 0

    def step_down(self) -> None:
        for server in self._flexible:
            self._blocks[server.name], self.shortened[server.name] = self._stepped(server, Level.MAX), Level.MAX.value

    def summarise(self) -> bool:
        """Whether a heading with a few words fits for every server."""
        abouts = {
            each.name: one_line(each.description) or crowd.topics(each, self._catalog.tools_of(each.name).values())
            for each in self._flexible
        }
        self.shortened = dict.fromkeys(abouts, SUMMARY)
        allowance = self._allowance()
        for length in _ABOUT_LENGTHS:
            self._about_length = length
            self._blocks |= {server.name: self._summary(server, abouts[server.name]) for server in self._flexible}
            if self._room() + allowance >= 0:
                return True
        return False

    def crowd(self) -> None:
        allowance = self._allowance()
        self._blocks |= dict.fromkeys(self.shortened, "")
        self._crowd = {server.name: crowd.bare_line(server) for server in self._flexible}
        if (room := self._room() + allowance) < 0:
            return self._omit_last_servers(allowance)
        for name, addition in crowd.additions(self._catalog, self._flexible, room).items():
            self._crowd[name] += addition
        return None

    def upgrade(self, step: str, level: Level) -> None:
        """Cheapest first, so that the most servers gain."""
        blocks = {each.name: self._stepped(each, level) for each in self._flexible if self.shortened[each.name] == step}
        costs = {name: client_length(block) - client_length(self._blocks[name]) for name, block in blocks.items()}
        room = self._room()
        for name in sorted(costs, key=costs.__getitem__):
            if costs[name] > max(room, 0):
                return
            room -= costs[name]
            self._blocks[name], self.shortened[name] = blocks[name], str(level)
            if level == Level.HIGH:
                del self.shortened[name]

    def _allowance(self) -> int:
        """If the servers with a set level already exceed the budget, the others still get a line each."""
        taken = sum(client_length(block) for name, block in self._blocks.items() if name not in self.shortened)
        return taken if taken + len(self._usage + _more_servers(len(self._flexible))) > self._budget else 0

    def _omit_last_servers(self, allowance: int) -> None:
        self._ending = _more_servers(len(self._flexible))
        room, omitted = self._room() + allowance, 0
        for server in reversed(self._flexible):
            if room < 0:
                room, omitted = room + client_length(self._crowd.pop(server.name)), omitted + 1
                self.shortened[server.name] = OMITTED
        self._ending = _more_servers(omitted) if omitted else ""

    def _text(self) -> str:
        hint = _HOW_TO_SEE_MORE if SUMMARY in self.shortened.values() and not self._crowd else ""
        others = "".join([_CROWD, *self._crowd.values()]) if self._crowd else ""
        return f"{self._usage}{hint}{''.join(self._blocks.values())}{others}{self._ending}"

    def _room(self) -> int:
        return self._budget - client_length(self._text())

    def _block(self, server: ServerEntry, level: Level) -> str:
        return f"{self._title(server)}\n{tool_lines(self._catalog.tools_of(server.name).values(), level)}".rstrip()

    def _title(self, server: ServerEntry) -> str:
        return f"\n## {_heading(server, [health.condition(server)], self._clipped(one_line(server.description)))}"

    def _stepped(self, server: ServerEntry, level: Level) -> str:
        """A server's only tool keeps its arguments, which cost little and save a look-up."""
        tools = list(self._catalog.tools_of(server.name).values())
        if level == Level.HIGH or len(tools) != 1:
            return self._block(server, level)
        return f"{self._title(server)}\n{short_call(tools[0])}"

    def _summary(self, server: ServerEntry, about: str) -> str:
        if len(self._catalog.tools_of(server.name)) == 1:
            return self._stepped(server, Level.MAX)
        return f"\n## {summary_line(server, len(self._catalog.tools_of(server.name)), self._clipped(about))}"

    def _clipped(self, about: str) -> str:
        return about if self._about_length is None else clip(about, self._about_length)


def _more_servers(count: int) -> str:
    return f"\n{counted(count, 'more server')}: call with no arguments to list them."
