"""Which field a server may take a name for. A second spelling of a field would get past the rules on the first."""

import re
from collections.abc import Iterable

# With this field, Rails and Laravel take a POST for another method.
_METHOD_OVERRIDE = "_method"


def taken(names: Iterable[str]) -> frozenset[str]:
    """What the `readings` of any other name must keep clear of."""
    return frozenset([_METHOD_OVERRIDE, *map(_folded, names)])


def readings(name: str) -> set[str]:
    """Many frameworks read `a[b]` as part of `a`."""
    return {_folded(name), _folded(name.partition("[")[0])}


def _folded(name: str) -> str:
    """Go and .NET match names in any case. PHP drops leading spaces, and reads a dot or a space as `_`."""
    return re.sub("[. ]", "_", name.lstrip(" ").casefold())
