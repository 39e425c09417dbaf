"""The catalog in `get_tool_schema`'s description, fitted to the tenant's budget.

The catalog includes these, in order, until it is full: a line for each server, tool names for as many servers as
possible, and then argument names. The same catalog always gives the same text.
"""

from collections import Counter
from dataclasses import dataclass, field

from routerapp.catalog.options import Level
from routerapp.catalog.search.terms import content_words
from routerapp.catalog.signatures import tool_lines
from routerapp.catalog.tools import Catalog, ServerEntry
from routerapp.catalog.views import health
from routerapp.core.text import client_length, clip, counted, one_line, well_formed

SUMMARY = "summary"
OMITTED = "omitted"

_HOW_TO_SEE_MORE = " A server shown with a tool count has tools not named here: list or search them."
_ABOUT_LENGTHS = (None, 200, 120, 80, 50, 30, 0)
_TOPICS = 8
_IN_EVERY_SERVER = ("get", "list", "create", "update", "delete", "add", "set", "api")


@dataclass(frozen=True)
class Overview:
    text: str
    shortened: dict[str, str] = field(default_factory=dict)


def overview(catalog: Catalog, usage: str, budget: int) -> Overview:
    page = _Page(catalog, usage, budget)
    if not budget or page.fits():
        return page.overview()
    page.step_down()
    if not page.fits():
        page.summarise()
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
        self._ending = ""
        self.shortened: dict[str, str] = {}

    def overview(self) -> Overview:
        listed = {name: step for name, step in self.shortened.items() if self._catalog.tools_of(name)}
        return Overview(well_formed(self._text()), listed)

    def fits(self) -> bool:
        return self._room() >= 0

    def step_down(self) -> None:
        for server in self._flexible:
            self._blocks[server.name], self.shortened[server.name] = self._block(server, Level.MAX), Level.MAX.value

    def summarise(self) -> None:
        abouts = {server.name: one_line(server.description) or self._topics(server) for server in self._flexible}
        self.shortened = dict.fromkeys(abouts, SUMMARY)
        allowance = self._allowance()
        for length in _ABOUT_LENGTHS:
            self._about_length = length
            self._blocks |= {server.name: self._summary(server, abouts[server.name]) for server in self._flexible}
            if self._room() + allowance >= 0:
                return
        self._omit_last_servers(allowance)

    def upgrade(self, step: str, level: Level) -> None:
        """Cheapest first, so that the most servers gain."""
        blocks = {each.name: self._block(each, level) for each in self._flexible if self.shortened[each.name] == step}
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
                room, omitted = room + client_length(self._blocks[server.name]), omitted + 1
                self._blocks[server.name], self.shortened[server.name] = "", OMITTED
        self._ending = _more_servers(omitted) if omitted else ""

    def _text(self) -> str:
        hint = _HOW_TO_SEE_MORE if SUMMARY in self.shortened.values() else ""
        return f"{self._usage}{hint}{''.join(self._blocks.values())}{self._ending}"

    def _room(self) -> int:
        return self._budget - client_length(self._text())

    def _block(self, server: ServerEntry, level: Level) -> str:
        heading = _heading(server, [health.condition(server)], self._clipped(one_line(server.description)))
        return f"\n## {heading}\n{tool_lines(self._catalog.tools_of(server.name).values(), level)}".rstrip()

    def _summary(self, server: ServerEntry, about: str) -> str:
        return f"\n## {summary_line(server, len(self._catalog.tools_of(server.name)), self._clipped(about))}"

    def _clipped(self, about: str) -> str:
        if self._about_length is None:
            return about
        return clip(about, self._about_length) if self._about_length else ""

    def _topics(self, server: ServerEntry) -> str:
        """For a server that nobody described: the words that its tools' names use most."""
        words = Counter(word for name in self._catalog.tools_of(server.name) for word in content_words(name[:100]))
        known = {*content_words(server.name), *_IN_EVERY_SERVER}
        topics = [word for word, _ in words.most_common() if word not in known and len(word) < 20 and word.isalpha()]
        distinct = [word for word in topics[: 2 * _TOPICS] if not (word.endswith("s") and word[:-1] in words)]
        return " ".join(distinct[:_TOPICS])


def _more_servers(count: int) -> str:
    return f"\n{counted(count, 'more server')}: call with no arguments to list them."
