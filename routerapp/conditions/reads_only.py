"""`reads_only(sql, dialect)`. It allows the syntax and the functions that it knows, and nothing else."""

import hashlib
import re
from collections import defaultdict
from typing import TYPE_CHECKING

from routerapp.conditions import sql_vocabulary
from routerapp.conditions.errors import UnreadableError

if TYPE_CHECKING:
    from sqlglot import exp

MAX_SQL_CHARACTERS = 32 * 1024
# Not T-SQL, where a second statement needs no semicolon and reads as an alias.
DIALECTS = ("bigquery", "duckdb", "mysql", "postgres", "redshift", "snowflake", "sqlite", "trino")
_REMEMBERED_VERDICTS = 16_384

# By the digest of a statement, so that none is kept.
_verdicts: dict[tuple[bytes, str], bool | None] = {}
# Whether it is explained or run, the query after this decides.
_EXPLAIN = re.compile(
    r"\s*explain\s+(?:query\s+plan\s+|(?:analy[sz]e\s+)?(?:verbose\s+)?)"
    r"(?:\((?:\s*(?:analy[sz]e|verbose|costs|buffers|timing|format|json|text|on|off|true|false)\b,?)++\s*\))?",
    re.IGNORECASE | re.ASCII,
)


def reads_only(sql: str, dialect: str) -> bool:
    check_dialect(dialect)
    if len(sql) > MAX_SQL_CHARACTERS:
        raise UnreadableError("the statement is too long")
    key = (hashlib.sha256(sql.encode()).digest(), dialect)
    try:
        verdict = _verdicts[key]
    except KeyError:
        if len(_verdicts) >= _REMEMBERED_VERDICTS:
            _verdicts.clear()
        verdict = _verdicts[key] = _verdict(sql, dialect)
    if verdict is None:
        raise UnreadableError("the statement has something whose effect is not known")
    return verdict


def check_dialect(dialect: str) -> None:
    if dialect not in DIALECTS:
        raise UnreadableError(f"the dialects are {', '.join(DIALECTS)}")


def _verdict(sql: str, dialect: str) -> bool | None:
    from routerapp.conditions.sql_parser import parse_statements

    if explain := _EXPLAIN.match(sql):
        sql = sql[explain.end() :]
    statements = parse_statements(sql, dialect)
    if not statements:
        return None
    nodes = [node for statement in statements for node in statement.walk()]
    if len(statements) > 1 or any(node.key in sql_vocabulary.WRITES for node in nodes):
        return False
    if statements[0].key not in sql_vocabulary.QUERIES or not all(map(_is_known, nodes)):
        return None
    return None if dialect == "postgres" and _may_call_by_field(nodes) else True


def _is_known(node: "exp.Expr") -> bool:
    if node.key == "anonymous":
        return isinstance(node.this, str) and node.name.lower() in sql_vocabulary.FUNCTIONS and not _has_schema(node)
    if node.key in ("column", "dot") and node.name.lower() == "nextval":
        return False
    return node.key in sql_vocabulary.SYNTAX and not (node.key in sql_vocabulary.SPECIAL_CALLS and _has_schema(node))


def _has_schema(call: "exp.Expr") -> bool:
    """Another schema's function of the same name could do anything."""
    parent = call.parent
    if parent is not None and parent.key == "table" and call.arg_key == "this":
        return parent.text("db") not in ("", "pg_catalog")
    if parent is not None and parent.key == "dot" and call.arg_key == "expression":
        return str(parent.this) != "pg_catalog"
    return False


def _may_call_by_field(nodes: list["exp.Expr"]) -> bool:
    """PostgreSQL reads `(x).f` as `f(x)`, and `x.f` too where `x` stands for what a function in FROM returns."""
    if any(node.key == "dot" and node.expression.key == "identifier" for node in nodes):
        return True
    fields: defaultdict[str, set[str]] = defaultdict(set)
    for node in nodes:
        if node.key == "column" and (table := node.text("table").lower()):
            fields[table].add(node.name.lower())
            fields[""].add(node.name.lower())
    for source in filter(_is_function_in_from, nodes):
        # With no alias it goes by a name that the database derives, which could be any.
        name = source.alias or (source.this.name if source.this and source.this.key == "anonymous" else "")
        if not fields[name.lower()] <= {"*", "key", "value", "ordinality", *map(str.lower, source.alias_column_names)}:
            return True
    return False


def _is_function_in_from(node: "exp.Expr") -> bool:
    if node.key == "unnest":
        return node.parent is not None and node.parent.key in ("from", "join")
    return node.key in ("table", "lateral") and (node.this is None or node.this.key not in ("identifier", "subquery"))
