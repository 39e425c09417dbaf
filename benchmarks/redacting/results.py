"""Tool results of a given size, each with a card number in every 20 KB or so."""

import json
import uuid
from collections.abc import Callable
from pathlib import Path
from random import Random

from routerapp.core.wire import Json

_CARD = "4111 1111 1111 1111"
_DOCS = Path(__file__).parents[2] / "docs"


def _text(unit: str, size: int) -> Json:
    return {"content": [{"type": "text", "text": (unit * (size // len(unit) + 1))[:size]}]}


def _rows(count: int) -> list[Json]:
    chance = Random(1)
    return [
        {
            "id": number,
            "uuid": str(uuid.UUID(int=chance.getrandbits(128))),
            "name": f"Customer {number}",
            "created": f"2026-01-{chance.randint(10, 28)}T09:{chance.randint(10, 59)}:00Z",
            "total": round(chance.uniform(1, 999), 2),
            "tags": ["new", "retail"],
            "note": _CARD if number % 100 == 0 else "Paid",
        }
        for number in range(count)
    ]


def prose(size: int) -> Json:
    pages = "".join(page.read_text() for page in sorted(_DOCS.glob("*.md")))
    return _text(f" {_CARD} ".join(pages[at : at + 20_000] for at in range(0, len(pages), 20_000)), size)


def json_text(size: int) -> Json:
    return _text(json.dumps([row | {"address": 'Flat "B"\n1 High Street'} for row in _rows(1000)]) + "\n", size)


def digits(size: int) -> Json:
    chance = Random(1)
    lines = [
        f"{1_767_000_000_000 + line},{chance.getrandbits(60)},{chance.uniform(-90, 90)},{chance.getrandbits(30)},"
        f"{chance.randint(1000, 9999)} {chance.randint(1000, 9999)},{'' if line % 300 else _CARD}\n"
        for line in range(3000)
    ]
    return _text("".join(lines), size)


def structured(size: int) -> Json:
    return {"content": [], "structuredContent": {"rows": _rows(size * 100 // len(json.dumps(_rows(100))))}}


SHAPES: dict[str, Callable[[int], Json]] = {
    "Prose": prose,
    "JSON text": json_text,
    "Digit-heavy text": digits,
    "Structured content": structured,
}
