import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.spec import Host, OAuthSpec, ServerSpec
from routerapp.upstream.variables import escape, expand


def server(**settings):
    return ServerSpec(1, "acme", "sample", "1", "stdio", **{"host_access": True, **settings})


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    for name, value in {"SET": "value", "EMPTY": "", "NESTED": "${SET}", "TOOLCRIB_SECRET_KEY": "ours"}.items():
        monkeypatch.setenv(name, value)


@pytest.mark.parametrize(
    ("text", "expanded"),
    [
        ("a${SET}b${SET}", "avaluebvalue"),
        ("${SET:-default}", "value"),
        ("${UNSET:-https://example.com:1}/mcp", "https://example.com:1/mcp"),
        ("${UNSET:-}", ""),
        ("${EMPTY}", ""),
        ("${EMPTY:-eu}", "eu"),
        ("${NESTED}", "${SET}"),
        ("$${SET} $${UNSET:-x}", "${SET} ${UNSET:-x}"),
        ("dummy$pa$$word $SET ${ ${1} ${input:key} $${}", "dummy$pa$$word $SET ${ ${1} ${input:key} $${}"),
        ("${TOOLCRIB_SECRET_KEY:-default}", "default"),
    ],
)
def test_a_placeholder_expands_once_and_other_dollars_are_text(text, expanded):
    assert expand(server(command=text), Host()).command == expanded


def test_every_field_that_says_how_to_connect_expands():
    def filled(text):
        oauth = OAuthSpec(
            client_id=text, client_secret=text, scope=text, token_url=text, issuer=text, redirect_uri=text
        )
        return server(command=text, args=(text,), env={"A": text}, cwd=text, url=text, headers={"B": text}, oauth=oauth)

    assert expand(filled("${SET}"), Host()) == filled("value")


def test_every_unset_variable_is_named():
    with pytest.raises(UpstreamError, match=r"FIRST is not set.*SECOND is not set"):
        expand(server(args=("${FIRST}",), url="${SECOND}"), Host())


def test_the_gateways_own_variables_never_expand():
    with pytest.raises(UpstreamError, match="TOOLCRIB_ never expand"):
        expand(server(url="${TOOLCRIB_SECRET_KEY}"), Host())


def test_an_unset_name_from_the_servers_own_env_is_left_for_the_server():
    spec = server(args=("Authorization:${WIKI_AUTH}",), env={"WIKI_AUTH": "Bearer x"})

    assert expand(spec, Host()) == spec


@pytest.mark.parametrize("value", ["${TOKEN}", "Bearer ${TOKEN}"])
def test_an_env_entry_cannot_stand_in_for_its_own_unset_variable(value):
    with pytest.raises(UpstreamError, match="TOKEN is not set"):
        expand(server(env={"TOKEN": value}), Host())


def test_without_host_access_nothing_expands():
    spec = server(url="${SET}", headers={"A": "$${UNSET}"}, host_access=False)

    assert expand(spec, Host()) == spec


def test_the_process_environment_wins_and_then_the_first_file(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    first.write_bytes(b'\xef\xbb\xbfA=first\r\n# note\r\nexport SET=file\r\nB="two ${A}"\r\n')
    second.write_text("A=second\nC=third\n")

    spec = expand(server(args=("${SET}", "${A}", "${B}", "${C}")), Host(env_files=(tmp_path / "none", first, second)))

    assert spec.args == ("value", "first", "two ${A}", "third")


def test_an_env_file_in_another_encoding_is_named(tmp_path):
    (tmp_path / ".env").write_text("A=1", encoding="utf-16")

    with pytest.raises(UpstreamError, match=r"\.env: it is not UTF-8"):
        expand(server(url="${A}"), Host(env_files=(tmp_path / ".env",)))


def test_a_header_that_expands_to_a_line_break_is_refused_without_its_value(monkeypatch):
    monkeypatch.setenv("TOKEN", "secret\nX-Other: 1")

    with pytest.raises(UpstreamError, match="'Authorization' holds a line break") as raised:
        expand(server(headers={"Authorization": "${TOKEN}"}), Host())

    assert "secret" not in str(raised.value)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.lists(st.sampled_from(["$", "${", "}", "SET", ":-", "${SET}", "${A:-", " "])).map("".join))
def test_escaped_text_expands_to_itself(text):
    assert expand(server(command=escape(text)), Host()).command == text


@pytest.mark.parametrize(
    ("settings", "printed"),
    [
        ({"env": {"DSN": "postgres://app:hunter2@db/app"}}, "hunter2"),
        ({"env": {"KEY": 'a"b c/d'}}, 'a\\"b c/d'),
        ({"env": {"KEY": 'a"b c/d'}}, "a%22b%20c%2Fd"),
        ({"env": {"PEM": "line one\nline two"}}, "line two"),
        ({"args": ("--api-key", "hunter2")}, "hunter2"),
        ({"args": ("--token=hunter2",)}, "hunter2"),
        ({"args": ("serve", "ghp_hunter2hunter2")}, "ghp_hunter2hunter2"),
        ({"args": ("--header", "X-Team: hunter2")}, "hunter2"),
        ({"url": "https://example.com/s/9f86d081884c7d659a2feaa0/mcp"}, "9f86d081884c7d659a2feaa0"),
        ({"url": "https://example.com/mcp?a=1&key=hunter%32"}, "hunter2"),
        ({"oauth": OAuthSpec(client_secret="hunter2")}, "hunter2"),
    ],
)
def test_a_secret_is_masked_however_it_is_printed(settings, printed):
    assert server(**settings).known_secrets({})(f"saw <{printed}>") == "saw <***>"
