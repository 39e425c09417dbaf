"""Parses SQL with sqlglot, where a database is sure to see the same strings, comments and statements."""

import logging
import re
from functools import cache
from itertools import pairwise
from typing import Any

from sqlglot import Dialect, Parser, exp
from sqlglot.tokenizer_core import Token, TokenType

# Its warnings quote the statement.
logging.getLogger("sqlglot").disabled = True

# sqlglot backtracks, and some statements of a hundred words would take it hours.
_STEPS_PER_TOKEN = 40

# Databases differ on nested comments, on where a line ends and on "--1". MySQL runs what is in /*! */.
_BETWEEN_TOKENS = re.compile(
    r"(?:[ \t\r\n]|--(?=[ \t\r\n-]|\Z)[^\r\n]*+(?=\r?\n|\Z)|/\*(?![!+]|M!)(?:(?!/\*).)*?\*/)*+", re.DOTALL
)
_MYSQL_DASHES = re.compile(r"--(?![ \t\r\n]|\Z)")
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\x85\u2028\u2029]")
# Whether this ends a string depends on the database's settings.
_ESCAPED_QUOTE = re.compile(r"""(?<!\\)(?:\\\\)*+\\['"`]""")


def parse_statements(sql: str, dialect_name: str) -> list[exp.Expr] | None:
    """None if it cannot be parsed, or could be read in another way."""
    if _CONTROL.search(sql) or (dialect_name != "sqlite" and _ESCAPED_QUOTE.search(sql)):
        return None
    dialect = Dialect.get_or_raise(dialect_name)
    try:
        tokens = dialect.tokenize(sql)
        if not _has_plain_comments(sql, tokens, dialect_name):
            return None
        parser = _parser_class(dialect.parser_class)(dialect=dialect)
        parser.steps_left = _STEPS_PER_TOKEN * len(tokens)
        statements = parser.parse(tokens, sql)
    except Exception:  # beside its own errors, sqlglot raises IndexError, RecursionError and more on odd input
        return None
    return [statement for statement in statements if statement is not None and statement.key != "semicolon"]


def _has_plain_comments(sql: str, tokens: list[Token], dialect_name: str) -> bool:
    if any(token.token_type is TokenType.HINT for token in tokens):
        return False
    edges = [(0, -1), *((token.start, token.end) for token in tokens), (len(sql), 0)]
    gaps = [sql[end + 1 : start] for (_, end), (start, _) in pairwise(edges)]
    if dialect_name == "mysql" and any(map(_MYSQL_DASHES.search, gaps)):
        return False
    return all(map(_BETWEEN_TOKENS.fullmatch, gaps))


@cache
def _parser_class(base: type[Parser]) -> Any:
    class PlainParser(base):  # type: ignore[valid-type,misc]
        # Each call then keeps its name and all its arguments. sqlglot would rename some, and drop others.
        FUNCTIONS: dict[str, object] = {}
        steps_left = 0

        def _advance(self, times: int = 1) -> None:
            self.steps_left -= 1
            if self.steps_left < 0:
                raise TimeoutError
            super()._advance(times)

    return PlainParser
