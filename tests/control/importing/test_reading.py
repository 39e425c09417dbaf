import json
from contextlib import suppress
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.catalog.filters import ToolFilter
from routerapp.control.importing import ConfigError, read_config
from routerapp.control.importing.dialects import filters_for
from routerapp.control.importing.document import load_document
from tenants.validators import validate_name
from tests.control.importing.samples import EXPECTED, FOLDER, read, read_entry, settings_by_name

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=150)
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a/*",]}\\$', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('a/*",}', max_size=3), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{ /* é\n */ "mcpServers": {\n  "a": {}\n  "b": {}}}', "line 4, column 3"),
        ('{"mcpServers": {"a": {"command": "D:\\data"}}}', "column 37.*backslash twice"),
        ("[mcp_servers.a]\ncommand = node\n", "TOML.*line 2, column 11"),
        ('{"mcpServers": {}}'.encode("utf-16"), "UTF-8"),
        (" \n", "empty"),
        ("[]", "must hold an object"),
        ('{"name": "my-package"}', "No servers were found"),
        ('{"mcpServers": []}', "mcpServers must be an object"),
        ('{"a":' * 100_000, "nested too deeply"),
        (" " * (16 * 1024 * 1024 + 1), "16 MiB"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_read_says_why(content, message):
    with pytest.raises(ConfigError, match=message):
        read_config(content)


def test_every_bad_entry_is_reported_by_name_and_no_value_is_repeated():
    entries = {
        "fine": {"command": "x"},
        "no address": {"args": []},
        "one string": {"command": "x", "args": "--token hunter2"},
        "nested": {"command": "x", "env": {"KEY": {"value": "hunter2"}}},
        "negated": {"command": "x", "disabledTools": ["!read_*"]},
        "vague": {"command": "x", "enabled": "no"},
    }

    with pytest.raises(ConfigError) as caught:
        read({"mcpServers": entries})

    assert [problem.partition(":")[0] for problem in caught.value.problems] == list(entries)[1:]
    assert "hunter2" not in str(caught.value)


def test_the_last_of_two_equal_keys_wins_and_is_reported():
    parsed = read_config(
        '{"font": 1, "mcpServers": {"a": {"command": "x"}, "a": {"command": "y", "env": {"K": 1, "K": 2}}}}'
    )

    assert (parsed.servers[0].settings["command"], parsed.servers[0].settings["env"]) == ("y", {"K": "2"})
    assert [note.partition(" is given")[0] for note in parsed.notes] == ["mcpServers.a", "a: env.K"]


def test_the_hard_spaces_of_a_web_page_are_space_except_inside_a_string():
    assert load_document('{\xa0"a":\xa0"b\xa0c"}') == {"a": "b\xa0c"}


def test_hard_spaces_are_mended_in_a_header_and_named_in_toml():
    settings, notes = read_entry({"url": "https://example.com/mcp", "headers": {"Authorization": "Bearer\xa0abc"}})

    assert settings["headers"] == {"Authorization": "Bearer abc"}
    assert "Authorization had no-break spaces" in notes
    with pytest.raises(ConfigError, match=r"line 1, column 8.*no-break spaces"):
        load_document('model =\xa0"a"')


def test_an_empty_allow_list_differs_from_none():
    assert read_entry({"command": "x", "allowedTools": []})[0]["allowed_tools"] == []
    assert "allowed_tools" not in read_entry({"command": "x", "allowedTools": None})[0]


def test_a_valid_name_is_never_taken_by_a_renamed_one():
    typed = ["my db", "my-db", "Café", "github.com/modelcontextprotocol/servers/tree/main/src/git"]

    names = list(settings_by_name(read({"mcpServers": {name: {"command": "x"} for name in typed}})))

    assert names[0].startswith("my-db-")
    assert names[1:] == ["my-db", "Cafe", "git"]


@seeded
@given(st.lists(st.text(max_size=40) | st.text("a. -_é数/", max_size=40), unique=True, max_size=6))
def test_any_names_become_valid_and_distinct(typed):
    names = [server.name for server in read({"mcpServers": {name: {"command": "x"} for name in typed}}).servers]

    assert len(set(names)) == len(typed)
    for name in names:
        validate_name(name)


@seeded
@given(json_values)
def test_comments_and_trailing_commas_never_change_a_value(value):
    text = json.dumps({"value": value}, indent=1).replace("\n", ' /* ", */ // "]\n')

    assert load_document(f"{text[:-1]}, }}") == {"value": value}


@seeded
@given(st.sampled_from([name for name in EXPECTED["files"] if "toml" not in name]), st.data())
def test_any_value_anywhere_in_a_file_is_read_or_refused_but_never_crashes(name, data):
    parent = document = load_document((FOLDER / name).read_bytes())
    while True:
        key = data.draw(st.sampled_from(list(parent) if isinstance(parent, dict) else range(len(parent))))
        if not (parent[key] and isinstance(parent[key], dict | list) and data.draw(st.integers(0, 3))):
            break
        parent = parent[key]
    parent[key] = data.draw(json_values)

    with suppress(ConfigError):
        assert all(server.settings["transport"] in ("stdio", "http", "sse") for server in read(document).servers)


@seeded
@given(st.text("ab_*?", min_size=1, max_size=4), st.text("ab_", min_size=1, max_size=4))
def test_an_opencode_glob_hides_the_same_tools_after_it_is_split_by_server(glob, tool):
    filters = filters_for("ab", [(glob, False)], [])

    tool_filter = ToolFilter.of(filters.get("allowed_tools"), filters.get("disabled_tools", []))
    assert tool_filter.exposes(tool) != fnmatchcase(f"ab_{tool}", glob)


def test_a_number_may_have_an_exponent():
    parsed = read_config('{"mcpServers": {"one": {"command": "x", "callTimeout": 1.25E+01}}}')

    assert parsed.servers[0].settings["call_timeout"] == 12.5


def test_a_tenants_whole_number_may_have_a_point():
    parsed = read_config('{"mcpServers": {}, "toolcrib": {"catalogBudget": 2048.0, "maxInFlight": null}}')

    assert parsed.tenant_settings == {"catalog_budget": 2048, "max_in_flight": None}
