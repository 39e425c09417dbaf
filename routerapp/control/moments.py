"""A moment as people type it (a date, a time, a span from now). No Django, for the options."""

import re
from datetime import UTC, datetime, timedelta

# How far back a rule's dry run goes, unless it is told.
REPLAYED_SPAN = "30d"

_SPAN = re.compile(r"([0-9]+) ?(s|m|h|d|w|(?:second|minute|min|hour|day|week)s?)(?: ago)?")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_moment(text: str, *, ahead: bool = False) -> datetime:
    """A span counts back from now unless `ahead`. A time with no zone is in UTC. Raises ValueError."""
    try:
        if span := _SPAN.fullmatch(text.strip()):
            length = timedelta(seconds=int(span[1]) * _SECONDS[span[2][0]])
            return datetime.now(UTC) + (length if ahead else -length)
        moment = datetime.fromisoformat(text.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            "Give a date (2027-01-31), a time (2027-01-31T09:30Z) or a span such as 15m, 12h or 30d."
        ) from None
