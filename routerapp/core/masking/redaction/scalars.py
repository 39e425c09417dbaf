from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

_AT_ONCE = 4096
SCALARS = frozenset({str, int, float, bool, type(None)})


def distinct_scalars_in(value: object) -> Iterator[set[Any]]:
    """The names and plain values of JSON, in batches. That is several times as fast as a call for each."""
    distinct: set[Any] = set()
    waiting: list[Iterator[Any]] = [iter([value])]
    while waiting:
        if not (batch := list(islice(waiting[-1], _AT_ONCE))):
            waiting.pop()
        elif SCALARS.issuperset(map(type, batch)):
            distinct.update(batch)
        else:
            distinct.update([item for item in batch if not isinstance(item, (dict, list))])
            objects = [item for item in batch if isinstance(item, dict)]
            lists = [item for item in batch if isinstance(item, list)]
            waiting += map(chain.from_iterable, (objects, map(dict.values, objects), lists))
        # A search of a small batch frees the interpreter's lock too briefly for a waiting thread.
        if len(distinct) >= _AT_ONCE:
            yield distinct
            distinct = set()
    yield distinct
