import posixpath
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from routerapp.conditions.errors import UnreadableError
from routerapp.conditions.under import under
from tests.conditions.verdicts import seeded, verdict_of


@pytest.mark.parametrize(
    ("path", "folder", "verdict"),
    [
        ("/data", "/data/", True),
        ("/data/a/../b.txt", "/data", True),
        ("//data/./My Notes/100%.txt", "/data", True),
        ("/data/routes/$id.tsx", "/data", True),
        ("/../data/a", "/data", True),
        ("/anything", "/", True),
        ("docs/a.md", "./docs", True),
        ("docs/a.md", ".", True),
        ("/data/../etc/passwd", "/data", False),
        ("/database", "/data", False),
        ("/", "/data", False),
        ("docs/../src/a.py", "docs", False),
    ],
)
def test_a_path_is_resolved(path, folder, verdict):
    assert under(path, folder) is verdict


@pytest.mark.parametrize(
    "path",
    [
        *("", "data/a", "~/a", "file:///data/a", " /data/a", "/data/a\n/etc/passwd", "/data/" + "a" * 5000),
        *("/data/..\\etc", "/data/%2e%2e/etc", "/data/..%2Fetc", "/data/%252e%252e/etc", "/data/.. "),
        *("/data/\uff0e\uff0e/etc", "/DATA/a", "/data./a", "/d%61ta/a"),
    ],
)
def test_a_path_that_servers_read_differently_is_not_judged(path):
    with pytest.raises(UnreadableError):
        under(path, "/data")


@pytest.mark.parametrize("path", ["../repo/docs/a", "/docs/a", "$HOME/a", "C:/a", "https://a.example/", "~"])
def test_a_relative_folder_holds_only_paths_that_stay_relative(path):
    assert verdict_of(under, path, ".") is None


def by_posixpath(path, folder):
    path, folder = (posixpath.normpath("/" + each.lstrip("/")) for each in (path, folder))
    return posixpath.commonpath([path, folder]) == folder


def paths(*names):
    return st.lists(st.sampled_from(["a", "b", "ab", ".", "..", "", *names]), max_size=6).map(
        lambda parts: "/" + "/".join(parts)
    )


@seeded
@given(paths(), paths())
def test_plain_paths_are_judged_as_posixpath_does(path, folder):
    assert under(path, folder) is by_posixpath(path, folder)


@seeded
@given(paths("A", "%61", "%2e%2e", "..%2f", "..\\", ".. ", "a ", "b%20c"))
def test_a_verdict_holds_however_a_server_cleans_the_path(path):
    if (verdict := verdict_of(under, path, "/a")) is not None:
        for cleaned in (path, unquote(path), path.strip(), path.lower(), path.replace("\\", "/")):
            assert by_posixpath(cleaned, "/a") is verdict
