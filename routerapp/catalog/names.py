"""Names that every client accepts, and the nearest names to a wrong one."""

import difflib
import hashlib
import heapq
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from typing import TypeVar

from routerapp.core.text import label
from routerapp.core.wire import encode

MAX_NAME_LENGTH = 48

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_SUFFIX_LENGTH = 8
_COMPARED_LENGTH = 64
_SHORTLIST = 30
_LEAST_LIKENESS = 0.5
_RUNNER_UP_GAP = 0.25

Key = TypeVar("Key", bound=str | tuple[str, str])


def prefixed(prefix: str, name: str) -> str:
    return f"{prefix}_{name}" if prefix else name


def exposed_names(wanted: Mapping[Key, str], reserved: Collection[str] = ()) -> dict[str, Key]:
    """A routing table from safe, distinct names to the keys that wanted them.

    All keys that want the same name get a suffix. If one kept it, adding a server could send a client's
    remembered name to a different tool.
    """
    plain = {key: _UNSAFE.sub("_", name) for key, name in wanted.items()}
    claims = Counter([*plain.values(), *reserved])
    table: dict[str, Key] = {}
    for key, name in plain.items():
        if claims[name] > 1 or not 0 < len(name) <= MAX_NAME_LENGTH:
            name = _suffixed(name, key)
            while name in claims or name in table:
                name = _suffixed(name, name)
        table[name] = key
    return table


def nearest(wanted: str, names: Iterable[str]) -> list[str]:
    target = _folded(wanted)
    pieces = {target[start : start + 3] for start in range(max(len(target) - 2, 1))}
    # difflib is too slow for thousands of names, so shared trigrams choose which ones it sees.
    folded = {name: _folded(name) for name in names}
    shortlist = heapq.nlargest(
        _SHORTLIST, folded, key=lambda name: (sum(map(folded[name].__contains__, pieces)), -len(name))
    )
    likeness = {name: _similarity(target, folded[name]) for name in shortlist}
    worth_naming = max(_LEAST_LIKENESS, max(likeness.values(), default=0) - _RUNNER_UP_GAP)
    best = heapq.nlargest(3, likeness, key=likeness.__getitem__)
    return [name for name in best if likeness[name] >= worth_naming]


def did_you_mean(wanted: str, names: Iterable[str]) -> str:
    """A sentence with a space before it, or nothing."""
    near = nearest(wanted, names)
    return f" Did you mean {', '.join(map(label, near))}?" if near else ""


def _suffixed(name: str, identity: object) -> str:
    digest = hashlib.sha256(encode(identity)).hexdigest()[:_SUFFIX_LENGTH]
    return f"{name[: MAX_NAME_LENGTH - _SUFFIX_LENGTH - 1]}_{digest}"


def _folded(name: str) -> str:
    return name[:_COMPARED_LENGTH].casefold().replace("_", "").replace("-", "")


def _similarity(target: str, name: str) -> float:
    ratio = difflib.SequenceMatcher(None, target, name).ratio()
    return max(ratio, _LEAST_LIKENESS) if len(target) > 2 and target in name else ratio
