"""Text as search terms, whatever its script or naming convention."""

import re
import unicodedata
from functools import lru_cache

from routerapp.core.tokens import unusualness

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul: scripts in which spaces do not mark off words.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
# Indic vowel signs are marks, which \w leaves out.
_WORD = re.compile(rf"[{_UNSPACED}]+|(?:[^\W\d_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])+|\d+")
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
_MAX_WORD_LENGTH = 40
_LEAST_WEIGHT = 0.3
_STOP_WORDS = frozenset(
    """
    a about also am an and any are as at be been being but by can could did do does for from had has have he her his
    how i if in into is it its just like m may me might my need of on or our please s shall she should so some such t
    than that the their them then there these they this those to us very want was we were what when where which while
    who whom why will with would you your
    """.split()  # noqa: SIM905
)


def words(text: str) -> list[str]:
    """Lower-case words without accents. snake_case, kebab-case, camelCase and dotted.names are taken apart."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return _WORD.findall(_HUMP.sub(" ", text).casefold())


def content_words(text: str) -> list[str]:
    return [word for word in words(text) if word not in _STOP_WORDS]


def weighted_terms(query: str) -> dict[str, float]:
    """A catalog is too small to show that "know" says less than "invoice", so a word common elsewhere weighs less."""
    return {term: max(unusualness(word), _LEAST_WEIGHT) for word in content_words(query) for term in terms(word)}


def trigrams(text: str) -> list[str]:
    padded = (f" {word[:_MAX_WORD_LENGTH]} " for word in content_words(text))
    return [word[start : start + 3] for word in padded for start in range(len(word) - 2)]


def terms(text: str) -> list[str]:
    found = []
    for word in content_words(text):
        if word.isascii():
            found.append(_stem(word[:_MAX_WORD_LENGTH]))
        elif _UNSPACED_START.match(word):
            found += [word[start : start + 2] for start in range(max(len(word) - 1, 1))]
        else:
            found.append(word[:_MAX_WORD_LENGTH])
    return found


@lru_cache(maxsize=65536)
def _stem(word: str) -> str:
    import snowballstemmer  # it loads every language, which a gateway that nobody searches need not hold

    # A stemmer keeps state, so threads cannot share one.
    return str(snowballstemmer.stemmer("english").stemWord(word))
