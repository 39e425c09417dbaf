"""Projects and searches one result. It runs as a process of its own, since a model's pattern may never end.

Standard input is a line of JSON with the request, then the text. Standard output is JSON: `text` and `total`, or
`error`. It imports nothing of toolcrib's, so that it starts quickly.
"""

import json
import re
import resource
import sys
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import jmespath
from jmespath.exceptions import ArityError, ParseError

CPU_SECONDS = 5
_BASE_BYTES = 512 * 1024 * 1024
_BYTES_PER_CHARACTER = 24
_MAX_MATCHES = 1000
_CONTEXT = 80
_SHOWN_OF_MATCH = 400
# A few at a time, which is quicker than one by one, and never half of a surrogate pair.
_ESCAPES = re.compile(r"(?:\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|\\u\w{4}|\\.){1,16}")
# Past these, unescaping would use up the time that the search needs.
_MAX_UNESCAPED_LENGTH = 16_000_000
_MAX_ESCAPES = 1_000_000
_SYNTAX = "JMESPath looks like items[?id==`5` && name=='Ann'].\"field-name\", with no leading $"


class _Reading:
    """A text to search, which knows where its characters are in the stored one."""

    def __init__(self, stored: str, unescape: bool = False) -> None:
        self._ends, self._shifts = [0], [0]
        self.text = _ESCAPES.sub(self._unescaped, stored) if unescape else stored

    def stored_offset(self, position: int) -> int:
        """Among escapes it may be a little early."""
        return position + self._shifts[bisect_right(self._ends, position) - 1]

    def _unescaped(self, escapes: re.Match[str]) -> str:
        characters: str = json.loads(f'"{escapes[0]}"')
        self._shifts.append(self._shifts[-1] + len(escapes[0]) - len(characters))
        self._ends.append(escapes.end() - self._shifts[-1])
        return characters


def _project(text: str, query: str) -> str:
    try:
        document = json.loads(text)
    except ValueError:
        raise ValueError("this result is not JSON. Use search or offset") from None
    try:
        value = jmespath.search(query, document)
    except ArityError:  # a ParseError too, but it has no position and its message is clear
        raise
    except ParseError as error:
        raise ValueError(f"it cannot be read at character {error.lex_position + 1}. {_SYNTAX}") from None
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _search(text: str, pattern: str) -> str:
    compiled = re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for reading in _readings(text):
        lines = list(islice(_matches(reading, compiled), _MAX_MATCHES + 1))
        if len(lines) > _MAX_MATCHES:
            lines[-1] = f"There are more than {_MAX_MATCHES} matches. Narrow the search."
        if lines:
            return "\n".join(lines)
    return "Nothing matches."


def _readings(text: str) -> Iterator[_Reading]:
    """Many servers escape all but ASCII in their JSON, and a model searches for the words themselves."""
    if len(text) <= _MAX_UNESCAPED_LENGTH and 0 < text.count("\\") <= _MAX_ESCAPES:
        with suppress(ValueError, RecursionError):
            json.loads(text, object_pairs_hook=len)  # only to see that it is JSON, so no object is kept
            yield _Reading(text, unescape=True)
    yield _Reading(text)


def _matches(reading: _Reading, pattern: re.Pattern[str]) -> Iterator[str]:
    """Each with what surrounds it on its line, and the offset at which that starts."""
    text, end = reading.text, 0
    while end < len(text) and (match := pattern.search(text, end)):
        before = text[max(0, match.start() - _CONTEXT) : match.start()].rpartition("\n")[2]
        found = match[0][:_SHOWN_OF_MATCH]
        shown_to = match.start() + len(found)
        after = text[shown_to : shown_to + _CONTEXT].partition("\n")[0]
        yield f"offset {reading.stored_offset(match.start() - len(before))}: {before}{found}{after}"
        end = max(match.end(), match.start() + 1)


def _confine(characters: int) -> None:
    memory = _BASE_BYTES + _BYTES_PER_CHARACTER * characters
    for limit, most in ((resource.RLIMIT_CORE, 0), (resource.RLIMIT_CPU, CPU_SECONDS), (resource.RLIMIT_AS, memory)):
        with suppress(ValueError):  # the limit is already lower, or macOS does not take it
            resource.setrlimit(limit, (most, most))


def main() -> None:
    request = json.loads(sys.stdin.buffer.readline())
    text = sys.stdin.buffer.read().decode("utf-8", "surrogatepass")
    _confine(len(text))
    for name, step in (("query", _project), ("search", _search)):
        try:
            text = step(text, request[name]) if request.get(name) else text
        except Exception as error:  # besides their own errors, both libraries let through TypeError and the like
            return json.dump({"error": f"The {name} failed: {str(error)[:300] or type(error).__name__}."}, sys.stdout)
    return json.dump({"text": text[request["offset"] :][: request["length"]], "total": len(text)}, sys.stdout)


if __name__ == "__main__":
    main()
