"""Parts of the statements that are written without the ORM."""

from datetime import UTC, datetime


def placeholders(columns: int, rows: int = 1) -> str:
    """For two of each, `(%s,%s),(%s,%s)`."""
    row = f"({','.join(['%s'] * columns)})"
    return ",".join([row] * rows)


def time_text(seconds: float) -> str:
    """As Django stores it on SQLite. On PostgreSQL, its connections take it for UTC."""
    return str(datetime.fromtimestamp(seconds, UTC)).removesuffix("+00:00")
