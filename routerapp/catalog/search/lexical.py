"""How well documents match a query by their words, and by their spelling."""

import difflib
import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Mapping, Sequence
from itertools import islice

from routerapp.catalog.search.terms import trigrams

# Within the textbook ranges.
_K1 = 1.6
_B = 0.75

_RELATED_WEIGHT = 0.5
_TYPO_LIKENESS = 0.85
_SHORTEST_PART = 4
_MAX_QUERY_TERMS = 64


class Bm25:
    """BM25F: term frequencies are weighted and normalised for length in each field, then saturated together."""

    def __init__(self, documents: Sequence[Sequence[list[str]]], weights: Sequence[float]) -> None:
        """Each document is a list of terms for each field, in the order of `weights`."""
        self._size = len(documents)
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        for field, weight in enumerate(weights):
            filled = {number: document[field] for number, document in enumerate(documents) if document[field]}
            mean_length = sum(map(len, filled.values())) / max(len(filled), 1)
            for number, terms in filled.items():
                each = weight / (1 - _B + _B * len(terms) / mean_length)
                for term, count in Counter(terms).items():
                    posting = self._postings[term]
                    posting[number] = posting.get(number, 0) + count * each

    def scores(self, query: Mapping[str, float]) -> dict[int, float]:
        """By document number, for the documents that match at all. 1 is the most that the query could score."""
        scores: dict[int, float] = defaultdict(float)
        ceiling = 0.0
        for term, importance in islice(query.items(), _MAX_QUERY_TERMS):
            exact = self._postings.get(term, {})
            related = self._related(term)
            rarity, related_rarity = self._rarity(len(exact)), self._rarity(len(exact | related))
            ceiling += importance * rarity
            for number, frequency in (related | exact).items():
                weight = rarity if number in exact else _RELATED_WEIGHT * related_rarity
                scores[number] += importance * weight * frequency / (frequency + _K1)
        return {number: score / ceiling for number, score in scores.items()}

    def share(self, terms: Collection[str], found: Container[str]) -> float:
        """How much of `terms` is found. A rare one counts for more."""
        rarities = {term: self._rarity(len(self._postings.get(term, ()))) for term in terms}
        return sum(rarity for term, rarity in rarities.items() if term in found) / (sum(rarities.values()) or 1)

    def _rarity(self, documents: int) -> float:
        return math.log(1 + (self._size - documents + 0.5) / (documents + 0.5))

    def _related(self, term: str) -> dict[int, float]:
        frequencies: dict[int, float] = defaultdict(float)
        for other in self._similar_terms(term):
            for number, frequency in self._postings[other].items():
                frequencies[number] += frequency
        return frequencies

    def _similar_terms(self, term: str) -> list[str]:
        """Compounds such as `webpage`, words whose endings an English stemmer leaves on, or else a corrected typo."""
        if len(term) < _SHORTEST_PART:
            return []
        # The stemmer takes the e off `webpage`, but not off `page`.
        root, ending = term[: _SHORTEST_PART + 1], term.removesuffix("e")
        similar = [
            other
            for other in self._postings
            if term in other
            or other.startswith(root)
            or other.endswith(ending)
            or (len(other) >= _SHORTEST_PART and other in term)
        ]
        if term not in self._postings:
            alike = [other for other in self._postings if other[0] == term[0] and other not in similar]
            similar += difflib.get_close_matches(term, alike, n=1, cutoff=_TYPO_LIKENESS)
        return similar


class Spelling:
    """The TF-IDF cosine of trigrams. It relates words that a stemmer keeps apart, such as "law" and "lawyer"."""

    def __init__(self, documents: Sequence[str]) -> None:
        # Arrays, because there are ten times as many trigrams as words.
        self._postings: dict[str, tuple[array[int], array[float]]] = defaultdict(lambda: (array("I"), array("f")))
        self._size = len(documents)
        for number, document in enumerate(documents):
            for term, count in Counter(trigrams(document)).items():
                numbers, frequencies = self._postings[term]
                numbers.append(number)
                frequencies.append(1 + math.log(count))
        self._squares = [0.0] * self._size
        for term, posting in self._postings.items():
            rarity = self._rarity(term)
            for number, frequency in zip(*posting, strict=True):
                self._squares[number] += (frequency * rarity) ** 2

    def scores(self, query: str) -> dict[int, float]:
        rarities = {term: self._rarity(term) for term in trigrams(query)}
        products: dict[int, float] = defaultdict(float)
        for term, rarity in rarities.items():
            for number, frequency in zip(*self._postings.get(term, ((), ())), strict=True):
                products[number] += frequency * rarity**2
        length = math.hypot(*rarities.values())
        return {number: product / length / math.sqrt(self._squares[number]) for number, product in products.items()}

    def _rarity(self, term: str) -> float:
        return math.log(1 + self._size / len(self._postings[term][0] if term in self._postings else [0]))
