"""A moment as JSON shows it."""

from datetime import UTC, datetime


def timestamp(time: datetime | None) -> str | None:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z") if time else None
