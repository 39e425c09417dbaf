"""Servers that are too many for a heading each: a bare line for every one, and a few words where they help most."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from routerapp.catalog.catalog import Catalog
from routerapp.catalog.search.terms import content_words, terms
from routerapp.catalog.signatures import short_call
from routerapp.catalog.tools import ServerEntry, Tool
from routerapp.catalog.views import health
from routerapp.core.text import client_length, clip, first_sentence, one_line
from routerapp.core.tokens import is_ordinary

_IN_EVERY_SERVER = {
    "get",
    "list",
    "create",
    "update",
    "delete",
    "add",
    "set",
    "api",
    "mcp",
    "server",
    "tool",
    "all",
    "info",
}
# As in Context7, which is a brand.
_WITH_A_NUMBER = re.compile(r"[A-Za-z]+\d+")
_TOPICS = 8
_FEW_TOPICS = (4, 3, 2)
_FEW_WORDS_LENGTH = 40
_TOOLS_READ = 200


def topics(server: ServerEntry, tools: Iterable[Tool], count: int = _TOPICS) -> str:
    """For a server that nobody described: the words that its tools' names use most."""
    words = Counter(word for tool in tools for word in content_words(tool.shown_name[:100]))
    known = {*content_words(server.name), *_IN_EVERY_SERVER}
    common = [word for word, _ in words.most_common() if word not in known and len(word) < 20 and word.isalpha()]
    return " ".join([word for word in common[: 2 * _TOPICS] if not (word.endswith("s") and word[:-1] in words)][:count])


def bare_line(server: ServerEntry) -> str:
    condition = health.condition(server)
    return f"\n{server.name}{condition and f' ({condition})'}"


def additions(catalog: Catalog, servers: Sequence[ServerEntry], room: int) -> dict[str, str]:
    """What to put after these servers' names, in `room` characters.

    Opaque names come first, then the servers with only one tool, and then others that an admin described.
    """
    tools = {server.name: list(catalog.tools_of(server.name).values())[:_TOOLS_READ] for server in servers}
    opaque = {server.name for server in servers if _is_opaque(server.name, tools[server.name])}
    first = [server for server in servers if server.name in opaque or len(tools[server.name]) == 1]
    first.sort(key=lambda server: server.name not in opaque)
    for count in _FEW_TOPICS:
        wanted = {server.name: _addition(server, tools[server.name], count) for server in first}
        if client_length("".join(wanted.values())) <= room:
            break
    wanted |= {each.name: _addition(each, [], 0) for each in servers if each.name not in wanted}
    chosen = {}
    for name, text in wanted.items():
        if client_length(text) <= room:
            chosen[name], room = text, room - client_length(text)
    return chosen


def _addition(server: ServerEntry, tools: list[Tool], topic_count: int) -> str:
    about = clip(one_line(server.description), _FEW_WORDS_LENGTH)
    text = short_call(tools[0]) if len(tools) == 1 else about or topics(server, tools, topic_count)
    return text and f": {text}"


def _is_opaque(name: str, tools: list[Tool]) -> bool:
    """A name tells what a server does if it has an ordinary word that the tools' names or summaries use too."""
    used = {term for tool in tools for term in terms(f"{tool.shown_name[:100]} {first_sentence(tool.description)}")}
    words = set(content_words(_WITH_A_NUMBER.sub("", name))) - _IN_EVERY_SERVER
    return not any(len(word) > 2 and is_ordinary(word) and used.issuperset(terms(word)) for word in words)
