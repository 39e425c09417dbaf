"""What each release's docs showed of the commands and the API is still there, or the changelog has the upgrade step."""

import json

import pytest

from tests.harness.installation import ROOT
from tests.operations.release import RELEASES
from tests.operations.upgrades.breaks import breaks, upgrade_steps_since
from tests.operations.upgrades.surface import surface

FIRST = (RELEASES / "0.1.0" / "surface.json").read_text()


@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda folder: folder.name)
def test_what_was_released_is_still_there(release):
    steps = upgrade_steps_since(release.name, (ROOT / "CHANGELOG.md").read_text())

    assert breaks(json.loads((release / "surface.json").read_text()), surface(), steps) == []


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
        ("ServerOut > name", {"type": "string"}, True),
        ("ServerOut > other", {"type": "string", "always": True}, False),
        ("ViewName", {"enum": ["router"], "type": "string"}, True),
    ],
)
def test_only_an_addition_passes(name, fact, is_break):
    released = json.loads(FIRST)
    now = {key: value for key, value in (released | {name: fact}).items() if value is not None}

    assert bool(breaks(released, now)) is is_break


@pytest.mark.parametrize("name", ["ServerOut", "ViewName", "list_servers"])
def test_a_name_that_only_the_code_uses_may_change(name):
    assert name in FIRST
    assert breaks(json.loads(FIRST), json.loads(FIRST.replace(name, "Other"))) == []


@pytest.mark.parametrize(
    ("removed", "step"),
    [
        ("toolcrib add > --call-timeout", "`add --call-timeout 5` is now"),
        ("toolcrib key rotate", "`key rotate` is now"),
        ("ServerOut > call_timeout", "`call_timeout` is now"),
        ("POST /api/v1/tenants/{slug}/servers/{name}/refresh", "`…/servers/{name}/refresh` is now"),
    ],
)
def test_a_removal_passes_once_a_later_versions_upgrade_step_names_it(removed, step):
    released = json.loads(FIRST)
    now = {name: fact for name, fact in released.items() if name != removed and not name.startswith(f"{removed} > ")}

    def found(changelog):
        return breaks(released, now, upgrade_steps_since("0.1.0", changelog))

    assert found(f"## Unreleased\n### Upgrading\n- {step}\n## 0.1.0") == []
    assert found(f"## Unreleased\n### New\n- {step}\n### Upgrading\n- `other` is now\n## 0.1.0")
    assert found(f"## Unreleased\n## 0.1.0\n### Upgrading\n- {step}")
