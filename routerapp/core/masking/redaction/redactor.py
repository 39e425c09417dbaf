from collections.abc import Iterable

from routerapp.core.errors import ToolcribError
from routerapp.core.masking.redaction.finder import Finder
from routerapp.core.masking.redaction.markers import KINDS
from routerapp.core.masking.redaction.messages import redacted_part
from routerapp.core.masking.redaction.values import Redaction
from routerapp.core.wire import Json


class Redactor:
    """Threads may share one. Each method also returns how many values it redacted, and changes nothing in place."""

    def __init__(self, kinds: Iterable[str], patterns: Iterable[str] = ()) -> None:
        kinds = frozenset(kinds)
        if unknown := kinds.difference(KINDS):
            raise ToolcribError(f"{min(unknown)!r} is not a kind of data. The kinds are {', '.join(KINDS)}.")
        self._finder = Finder(kinds, patterns)
        # Whether a small message takes little time. An admin's pattern may match at every character.
        self.is_quick = not self._finder.patterns

    def text(self, text: str) -> tuple[str, int]:
        redaction = Redaction(self._finder)
        return redaction.text(text), redaction.count

    def message(self, message: Json) -> tuple[Json, int]:
        """Takes a result, an error, or the params of a notification or a question."""
        redaction = Redaction(self._finder)
        redacted = redacted_part(message, redaction)
        return (redacted if redaction.count else message), redaction.count

    def changes(self, name: str) -> bool:
        return self.text(name)[1] > 0
