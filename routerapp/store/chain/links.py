"""What a seal holds, and how its hash follows from the one before."""

import hashlib
import struct
from collections.abc import Iterable
from datetime import UTC, datetime
from enum import IntEnum
from itertools import starmap
from typing import NamedTuple

from routerapp.store.chain.head import Head
from tenants.models import Seal

DIGEST_SIZE = 16
# Stands for the digest of a row that toolcrib did not write.
FOREIGN = bytes(DIGEST_SIZE)
_ENTRY = struct.Struct(f">Bqq{DIGEST_SIZE}s")
ENTRY_SIZE = _ENTRY.size
_NUMBER_DIGITS = 12


class Kind(IntEnum):
    CALL = 1
    CHANGE = 2
    # A change from a seal that retention removed. The sink has it already.
    KEPT_CHANGE = 3


class Entry(NamedTuple):
    kind: int
    id: int
    # The row's time, in whole seconds.
    time: int
    digest: bytes


# An entry's fields, which are quicker to make than an entry.
Fields = tuple[int, int, int, bytes]


def entries_of(seal: Seal) -> list[Entry]:
    return [*map(Entry._make, _ENTRY.iter_unpack(seal.entries))]


def hash_after(previous: str, seal: Seal) -> str:
    """It starts with the seal's number, which tells a head that has expired from one that was cut off."""
    number = f"{seal.pk:0{_NUMBER_DIGITS}x}"
    content = hashlib.sha256(f"{previous}{number}".encode() + bytes(seal.entries))
    return number + content.hexdigest()[:-_NUMBER_DIGITS]


def number_in(hash: str) -> int:
    return int(hash[:_NUMBER_DIGITS], 16)


def extend(head: Head, entries: Iterable[Fields]) -> Seal | None:
    """Moves the head on to a new seal, if there are entries. The caller saves both."""
    if not (entries := list(entries)):
        return None
    call = Kind.CALL.value
    times = [time for kind, _, time, _ in entries if kind == call]
    seal = Seal(
        id=head.number + 1,
        entries=b"".join(starmap(_ENTRY.pack, entries)),
        earliest=datetime.fromtimestamp(min(times), UTC) if times else None,
    )
    seal.hash = hash_after(head.hash, seal)
    head.number, head.hash = seal.pk, seal.hash
    return seal
