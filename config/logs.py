"""The log's two formats. In both, nothing that a client or a server wrote can begin a line of its own."""

import json
import logging
from datetime import UTC, datetime

from routerapp.cli.output import printable

_QUIET_SECONDS = 60
_REMEMBERED = 1000


class TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{self.formatTime(record)} {record.levelname} {record.getMessage()}"]
        if record.exc_info:
            lines += self.formatException(record.exc_info).splitlines()
        return "\n  ".join(map(printable, lines))


class JsonFormatter(logging.Formatter):
    """A record logged with `extra={"fields": {...}}` gains those fields."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


class OncePerMinute(logging.Filter):
    """Drops the repeats of a warning or an error, of which an outage would cause one for every request."""

    def __init__(self) -> None:
        super().__init__()
        self._logged_at: dict[tuple[str, str], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        # A structured line is an event, and whatever writes those limits them itself.
        if record.levelno < logging.WARNING or hasattr(record, "fields"):
            return True
        complaint = (record.getMessage(), repr(record.exc_info and record.exc_info[1]))
        if 0 <= record.created - self._logged_at.get(complaint, 0) < _QUIET_SECONDS:
            return False
        if len(self._logged_at) >= _REMEMBERED:
            self._logged_at.clear()
        self._logged_at[complaint] = record.created
        return True
