"""Which operation a server may take a path for.

Escaping is not enough: WSGI, ASGI and many proxies decode `%2F` before they route, and `/users/{id}` with the id `me`
is `/users/me`. Either would let one tool do the work of another, past that one's filters and rules.
"""

import re
from collections import defaultdict
from urllib.parse import unquote

from routerapp.upstream.openapi.document import TEMPLATE

# The literal text that a segment has before, between and after its parameters.
Segment = list[str]


def segments_of(path: str) -> list[str]:
    """As the most lenient router reads it."""
    return [segment for segment in re.split(r"[/\\]", unquote(path).lower()) if segment]


def has_dot_segment(path: str) -> bool:
    return any(segment.partition(";")[0] in (".", "..") for segment in segments_of(unquote(path)))


class Routes:
    def __init__(self) -> None:
        # Looking for a rival takes longer as this grows.
        self.characters = 0
        self._templates: dict[str, list[Segment]] = {}
        self._names: defaultdict[tuple[str, int], list[str]] = defaultdict(list)

    def add(self, method: str, template: str, name: str) -> None:
        segments = [TEMPLATE.split(each)[::2] for each in segments_of(re.split("[?#]", template)[0])]
        self.characters += len(template)
        self._templates[name] = segments
        self._names[method, len(segments)].append(name)

    def rival(self, name: str, method: str, path: str) -> str | None:
        """Another operation that this one's path fits better than its own."""
        own, segments = self._templates[name], segments_of(path)
        for other in self._names.get((method, len(segments)), ()):
            template = self._templates[other]
            if all(map(_fits, segments, template)) and (len(own) != len(segments) or _weight(template) > _weight(own)):
                return other
        return None


def _fits(text: str, segment: Segment) -> bool:
    if len(segment) == 1:
        return text == segment[0]
    return text.startswith(segment[0]) and text.endswith(segment[-1]) and all(each in text for each in segment)


def _weight(template: list[Segment]) -> list[int]:
    """Routers prefer literal text, and the earlier it comes the more."""
    return [sum(map(len, segment)) for segment in template]
