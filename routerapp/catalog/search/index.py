"""The search index over a set of tools."""

import heapq
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from routerapp.catalog.schemas.walk import reachable
from routerapp.catalog.search.lexical import Bm25
from routerapp.catalog.search.semantic import SemanticIndex
from routerapp.catalog.search.terms import terms, words
from routerapp.catalog.tools import Tool
from routerapp.core.wire import as_list, as_object, as_text

MAX_MATCHES = 8

# A word counts double in a tool's name.
_FIELD_WEIGHTS = (2.0, 1.0, 1.0)
_MAX_TEXT_LENGTH = 4000
# A tool that shares no word with the query and is less like it than this is no match.
_UNRELATED = 0.15


@dataclass(frozen=True)
class _Built:
    tools: list[Tool]
    by_name: dict[str, list[int]]
    lexical: Bm25
    meanings: SemanticIndex | None


class SearchIndex:
    """It is built by the first search, which may take seconds. Any thread may search."""

    def __init__(self, tools: Iterable[Tool], embedding_model: str | None = None) -> None:
        self._tools = tools
        self._model = embedding_model
        self._lock = threading.Lock()
        self._built: _Built | None = None

    def search(self, query: str, limit: int = MAX_MATCHES, server: str | None = None) -> list[Tool]:
        """The best matches first. Ties keep the catalog's order."""
        with self._lock:
            built = self._built = self._built or _build(list(self._tools), self._model)
        scores = _scores(built, query.strip()[:_MAX_TEXT_LENGTH])
        numbers = [number for number in sorted(scores) if server in (None, built.tools[number].server)]
        return [built.tools[number] for number in heapq.nlargest(limit, numbers, key=scores.__getitem__)]


def _scores(built: _Built, query: str) -> dict[int, float]:
    """The share of the query that a tool's words cover, plus its semantic similarity. Each runs from 0 to 1."""
    scores = defaultdict(float, built.lexical.scores(terms(query)))
    if built.meanings and query:
        for number, similarity in enumerate(built.meanings.similarities(query)):
            if number in scores or similarity > _UNRELATED:
                scores[number] += max(similarity, 0)
    for number in built.by_name.get(query.casefold(), ()):
        scores[number] += 2  # a tool asked for by name comes first
    return scores


def _build(tools: list[Tool], model: str | None) -> _Built:
    by_name = defaultdict(list)
    for number, tool in enumerate(tools):
        by_name[tool.name.casefold()].append(number)
        by_name[tool.qualified_name.casefold()].append(number)
    documents = [[terms(text[:_MAX_TEXT_LENGTH]) for text in _fields(tool)] for tool in tools]
    meanings = SemanticIndex(model, [_passage(tool) for tool in tools]) if model else None
    return _Built(tools, by_name, Bm25(documents, _FIELD_WEIGHTS), meanings)


def _fields(tool: Tool) -> list[str]:
    title = as_text(tool.definition.get("title") or as_object(tool.definition.get("annotations")).get("title"))
    parameters: list[object] = []
    for node in reachable(tool.input_schema):
        parameters += [*as_object(node.get("properties")), node.get("description"), *as_list(node.get("enum"))]
    return [tool.name, f"{tool.server} {title} {tool.description}", " ".join(map(as_text, parameters))]


def _passage(tool: Tool) -> str:
    return f"{' '.join(words(tool.name))}: {tool.description}"[:_MAX_TEXT_LENGTH]
