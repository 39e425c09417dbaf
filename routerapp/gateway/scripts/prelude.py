"""Runs in the interpreter before each script, and stands in for the usual Python that it lacks. Never import it.

`adapting.py` points a script's `io.StringIO` at `_io_StringIO`, and so on.
"""

import asyncio
import csv
import re
from typing import Any


def _asyncio_gather(*calls: Any, return_exceptions: bool = False) -> Any:
    async def outcome(call: Any) -> Any:
        try:
            return await call
        except Exception as error:
            return error

    return asyncio.gather(*[outcome(call) if return_exceptions else call for call in calls])


class _io_StringIO:
    """Text to read once from its start, or to add to."""

    def __init__(self, initial_value: str = "", newline: str | None = None) -> None:
        self._pieces: list[str] = []
        self._position = 0
        self.write(initial_value)

    def write(self, text: str) -> int:
        if not isinstance(text, str):
            raise TypeError(f"StringIO takes text, not {type(text).__name__}")
        self._pieces.append(text)
        return len(text)

    def getvalue(self) -> str:
        self._pieces = ["".join(self._pieces)] if len(self._pieces) > 1 else self._pieces
        return self._pieces[0]

    def seek(self, position: int) -> None:
        self._position = position

    def read(self) -> str:
        text = self.getvalue()[self._position :]
        self._position += len(text)
        return text

    def readline(self) -> str:
        text, start = self.getvalue(), self._position
        self._position = text.find("\n", start) + 1 or len(text)
        return text[start : self._position]

    def readlines(self) -> list[str]:
        return re.findall(r"[^\n]*\n|[^\n]+", self.read())

    def __iter__(self) -> Any:
        return iter(self.readlines())

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> None:
        pass


def _csv_lines(source: Any) -> list[str]:
    """Python would read a string as one row for each character, and a dict as one for each key."""
    if isinstance(source, dict):
        raise TypeError("csv reads text or lines, not a dict")
    lines = list(_io_StringIO(source) if isinstance(source, str) else source)
    return [line.removeprefix("\ufeff") for line in lines[:1]] + lines[1:]


def _csv_reader(source: Any, *arguments: Any, **options: Any) -> Any:
    return csv.reader(_csv_lines(source), *arguments, **options)


def _csv_DictReader(source: Any, *arguments: Any, **options: Any) -> Any:
    return csv.DictReader(_csv_lines(source), *arguments, **options)


def _operator_itemgetter(*keys: Any) -> Any:
    return lambda item: item[keys[0]] if len(keys) == 1 else tuple(item[key] for key in keys)


def _ast_literal_eval(text: str) -> Any:
    """The text is often a tool's, so none of it may run. Spaces between the tokens keep quotes from joining up."""
    if not isinstance(text, str):
        raise ValueError(f"literal_eval takes text, not {type(text).__name__}")
    strings = r"'(?:[^'\\\r\n]|\\.)*'" + "|" + r'"(?:[^"\\\r\n]|\\.)*"'
    tokens = re.findall("(" + strings + r"|-?\d+(?:\.\d+)?(?:e[-+]?\d+)?|True|False|None|[\[\]{}(),:])|(\S)", text)
    if any(other for _, other in tokens):
        raise ValueError("The text is not a Python literal")
    return eval(" ".join(token for token, _ in tokens))


def _re_sub(pattern: Any, repl: Any, string: str, count: int = 0, flags: int = 0) -> str:
    if isinstance(repl, str):
        return re.sub(pattern, repl, string, count=count, flags=flags)
    pieces, end = [], 0
    for match in list(re.finditer(pattern, string, flags))[: count or None]:
        pieces += [string[end : match.start()], repl(match)]
        end = match.end()
    return "".join(pieces) + string[end:]


_collections_OrderedDict = dict
