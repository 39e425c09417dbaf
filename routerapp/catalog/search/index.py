"""The search index over a set of tools."""

import heapq
import threading
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from routerapp.catalog.schemas.walk import reachable
from routerapp.catalog.search.lexical import Bm25, Spelling
from routerapp.catalog.search.semantic import SemanticIndex
from routerapp.catalog.search.terms import content_words, terms, weighted_terms, words
from routerapp.catalog.tools import Tool
from routerapp.core.text import first_sentence
from routerapp.core.wire import as_list, as_object, as_text

MAX_MATCHES = 8

# A word counts double in a tool's name.
_FIELD_WEIGHTS = (2.0, 1.0, 1.0)
_SPELLING_WEIGHT = 0.2
_WHOLE_NAME_BONUS = 0.5
_ARGUMENT_BONUS = 0.5
_MAX_TEXT_LENGTH = 4000
_MAX_SPELT_LENGTH = 600
# A tool that shares no word with the query, and is less like it than these, is no match.
_UNRELATED_MEANING, _UNRELATED_SPELLING = 0.15, 0.15
# Below these scores the best match is mostly wrong. docs/benchmarks.md has the figures.
_WEAK_LEXICAL, _WEAK_WITH_MODEL = 0.15, 0.4


@dataclass(frozen=True)
class Matches:
    """The best first. Ties keep the catalog's order."""

    tools: list[Tool]
    are_weak: bool


class SearchIndex:
    """It is built by the first search, which may take seconds. Any thread may search."""

    def __init__(self, tools: Iterable[Tool], embedding_model: str | None = None) -> None:
        self._tools = tools
        self._model = embedding_model
        self._lock = threading.Lock()
        self._built: _Built | None = None

    def search(self, query: str, limit: int = MAX_MATCHES, servers: Collection[str] = ()) -> Matches:
        with self._lock:
            built = self._built = self._built or _Built(list(self._tools), self._model)
        scores, weak = built.scores(query.strip()[:_MAX_TEXT_LENGTH])
        numbers = [number for number in sorted(scores) if not servers or built.tools[number].server in servers]
        best = heapq.nlargest(limit, numbers, key=scores.__getitem__)
        return Matches([built.tools[number] for number in best], not best or scores[best[0]] < weak)


class _Built:
    def __init__(self, tools: list[Tool], model: str | None) -> None:
        self.tools = tools
        self._by_name = defaultdict(list)
        self._by_argument = defaultdict(set)
        for number, tool in enumerate(tools):
            self._by_name[tool.shown_name.casefold()].append(number)
            self._by_name[tool.shown_path.casefold()].append(number)
            for argument in as_list(tool.input_schema.get("required")):
                self._by_argument[as_text(argument).casefold()].add(number)
        documents = [[terms(text[:_MAX_TEXT_LENGTH]) for text in _fields(tool)] for tool in tools]
        self._name_terms = [
            set(name).difference(terms(tool.server)) or set(name)
            for tool, (name, *_) in zip(tools, documents, strict=True)
        ]
        self._words = Bm25(documents, _FIELD_WEIGHTS)
        spelt = (f"{tool.shown_name} {tool.shown_name} {tool.server} {tool.description}" for tool in tools)
        self._spelling = Spelling([text[:_MAX_SPELT_LENGTH] for text in spelt])
        self._meanings = SemanticIndex(model, [_passages(tool) for tool in tools]) if model else None

    def scores(self, query: str) -> tuple[dict[int, float], float]:
        """Each tool's lexical score plus its semantic similarity, and the score below which a match is weak."""
        scores = self._lexical_scores(query)
        phrasings = list(dict.fromkeys([query, " ".join(content_words(query)) or query]))
        similarities = self._meanings.similarities(phrasings) if self._meanings and query else []
        for number, similarity in enumerate(similarities):
            if number in scores or similarity > _UNRELATED_MEANING:
                scores[number] += max(similarity, 0)
        # A made-up name ends in what it acts on: `execute_command` wants the tool that requires a `command`.
        if " " not in query and len(parts := words(query)) > 1:
            for number in self._by_argument.get(parts[-1], ()):
                scores[number] += _ARGUMENT_BONUS
        for number in self._by_name.get(query.casefold(), ()):
            scores[number] += 3  # a tool asked for by name comes first
        return scores, _WEAK_WITH_MODEL if similarities else _WEAK_LEXICAL

    def _lexical_scores(self, query: str) -> defaultdict[int, float]:
        """Mostly the share of the query that a tool's words cover. More if the query also covers the tool's name."""
        wanted = weighted_terms(query)
        scores = defaultdict(float, self._words.scores(wanted))
        for number, likeness in self._spelling.scores(query[:_MAX_SPELT_LENGTH]).items():
            if number in scores or likeness > _UNRELATED_SPELLING:
                scores[number] += _SPELLING_WEIGHT * likeness
        for number in scores:
            if not self._name_terms[number].isdisjoint(wanted):
                scores[number] *= 1 + _WHOLE_NAME_BONUS * self._words.share(self._name_terms[number], wanted)
        return scores


def _fields(tool: Tool) -> list[str]:
    title = as_text(tool.definition.get("title") or as_object(tool.definition.get("annotations")).get("title"))
    parameters: list[object] = []
    for node in reachable(tool.input_schema):
        parameters += [*as_object(node.get("properties")), node.get("description"), *as_list(node.get("enum"))]
    return [tool.shown_name, f"{tool.server} {title} {tool.description}", " ".join(map(as_text, parameters))]


def _passages(tool: Tool) -> tuple[str, str]:
    """A long description drifts from what the tool is for, so its first sentence is also read alone."""
    name = " ".join(words(tool.shown_name[:_MAX_TEXT_LENGTH]))
    summary = f"{' '.join(words(tool.server))} {name}: {first_sentence(tool.description)}"
    return f"{name}: {tool.description}"[:_MAX_TEXT_LENGTH], summary
