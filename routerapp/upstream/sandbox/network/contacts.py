"""The hosts that a server reached and was refused, for its status and its page.

Each is a small file beside the server's homes. Every worker and command can therefore add to them with no lock, and
they go when the server does.
"""

import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum, auto
from pathlib import Path

MOST_CONTACTS = 100

_FOLDER = ".hosts"
_REPEAT_SECONDS = 60


class Outcome(StrEnum):
    REACHED = auto()
    REFUSED = auto()
    # It is allowed, but the gateway could not connect to it.
    UNREACHABLE = auto()


@dataclass(frozen=True)
class Contact:
    """`host` is HOST[:PORT]."""

    host: str
    outcome: Outcome
    time: datetime


class ContactLog:
    """Of one run. In a minute it stores a host once, and at most `MOST_CONTACTS` of them."""

    def __init__(self, homes: Path) -> None:
        self._folder = homes / _FOLDER
        self._stored: set[tuple[str, Outcome]] = set()
        self._since = time.monotonic()
        # The last outcome for each host, with the latest at the end.
        self.latest: dict[str, Outcome] = {}

    def note(self, host: str, outcome: Outcome) -> None:
        self.latest.pop(host, None)
        self.latest[host] = outcome
        if len(self.latest) > MOST_CONTACTS:
            del self.latest[next(iter(self.latest))]
        if time.monotonic() - self._since > _REPEAT_SECONDS:
            self._stored, self._since = set(), time.monotonic()
        if (host, outcome) not in self._stored and len(self._stored) < MOST_CONTACTS:
            self._stored.add((host, outcome))
            with suppress(OSError):  # a full disk, or a server that has been removed, must not break a connection
                self._store(host, outcome)

    def _store(self, host: str, outcome: Outcome) -> None:
        self._folder.mkdir(exist_ok=True)
        (self._folder / host).write_text(outcome)
        files = list(self._folder.iterdir())
        if len(files) > MOST_CONTACTS:
            min(files, key=lambda file: file.stat().st_mtime).unlink()


def read_contacts(homes: Path) -> list[Contact]:
    """The latest first."""
    contacts = []
    for file in (homes / _FOLDER).glob("*"):
        with suppress(OSError, ValueError):  # it is being written or dropped
            noted_at = datetime.fromtimestamp(file.stat().st_mtime, UTC)
            contacts.append(Contact(file.name, Outcome(file.read_text()), noted_at))
    return sorted(contacts, key=lambda contact: contact.time, reverse=True)
