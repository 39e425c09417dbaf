"""The docs' links resolve, and no folder is too crowded to read."""

import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAX_FILES_IN_A_FOLDER = 15


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    counts = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{number}" if number else name for name, count in counts.items() for number in range(count)}


def broken_links(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield link


def test_a_missing_page_or_heading_is_a_broken_link(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# It's `here`\n[1](#its-here) [2](a.md#gone) [3](b.md) [4](https://example.com)\n")
    assert list(broken_links(page)) == ["a.md#gone", "b.md"]


def test_every_relative_link_in_the_docs_resolves():
    pages = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]
    assert [f"{page.relative_to(ROOT)}: {link}" for page in pages for link in broken_links(page)] == []


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="Only a checkout knows which files are tracked.")
def test_no_folder_has_too_many_files():
    tracked = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    counts = Counter(Path(file).parent for file in tracked)
    assert {str(folder): count for folder, count in counts.items() if count > MAX_FILES_IN_A_FOLDER} == {}
