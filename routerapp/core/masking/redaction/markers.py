"""What stands in place of a redacted value."""

import re
from urllib.parse import quote

from routerapp.core.wire import compact

KINDS = ("secret", "card", "iban", "ssn", "email", "phone")
MARKERS = {kind: f"[redacted {kind}]" for kind in (*KINDS, "pattern")}
URI_MARKERS = {kind: quote(marker) for kind, marker in MARKERS.items()}

_MARKER = re.compile("|".join(map(re.escape, [*MARKERS.values(), *URI_MARKERS.values()])))


def has_marker(arguments: object) -> bool:
    text = compact(arguments)
    return "redacted" in text and _MARKER.search(text) is not None
