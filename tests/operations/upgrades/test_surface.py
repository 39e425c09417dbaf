"""The commands and the OpenAPI document differ from each release's only by additions and wording."""

import json

import pytest

from tests.operations.release import RELEASES
from tests.operations.upgrades.surface import breaks, surface


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def test_what_was_released_is_still_there(release):
    assert breaks(json.loads((release / "surface.json").read_text()), surface()) == []


@pytest.mark.parametrize(
    ("name", "fact", "is_break"),
    [
        ("toolcrib add > --call-timeout", None, True),
        ("toolcrib add > --call-timeout", {"type": "integer"}, True),
        ("toolcrib add > --isolation", {"type": "choice", "choices": ["tenant"]}, True),
        ("toolcrib add > --isolation", {"type": "choice", "choices": ["tenant", "key", "person", "other"]}, False),
        ("toolcrib add > --other", {"type": "text"}, False),
        ("toolcrib add > --other", {"type": "text", "required": True}, True),
        ("ServerSettings > call_timeout", {"type": "number", "default": 60}, True),
        ("ServerSettings > other", {"type": "string", "required": True}, True),
    ],
)
def test_only_an_addition_passes(name, fact, is_break):
    released = json.loads((RELEASES / "0.1.0" / "surface.json").read_text())
    now = {key: value for key, value in (released | {name: fact}).items() if value is not None}

    assert bool(breaks(released, now)) is is_break
