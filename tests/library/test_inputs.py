"""Whatever a tenant gives, it is refused or it stays one value."""

from urllib.parse import parse_qsl, unquote, urlsplit

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from routerapp.core.inputs import command_problem, url_problem
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.spec import Host, Owner, ServerSpec
from routerapp.upstream.variables import expand

PIECES = [*" \t\r\n\0/\\?#@:&=;|'\"`$%-.*~", "--", "..", "://", "$(id)", "%2F", "\u2028", "é", "a", "evil.example"]
PIECES += ["${HOME}", "${A:-b}", "${input:B}", "$${input:A}", "${personal:OWN}", "\r\nHost: evil.example"]
values = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=5).map("".join)
seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def filled(a, b, **template):
    """None if the values are refused."""
    template = {"transport": "stdio", **template}
    spec = ServerSpec(1, "acme", "one", "1", host_access=True, inputs={"A": a, "B": b}, **template)
    try:
        return expand(spec.owned_by(Owner(1, "1", {"OWN": "personal"})), Host())
    except UpstreamError as error:
        refusal = str(error)
    assert "another value for the input" in refusal
    return None


@seeded
@given(values, values)
def test_a_command_keeps_its_shape(a, b):
    args = ("--name=${input:A}", "${input:B}", "--last")
    spec = filled(a, b, command="serve", args=args, env={"A": "${input:A}"})
    if spec:
        assert (spec.command, spec.args, spec.env) == ("serve", (f"--name={a}", b, "--last"), {"A": a})
        assert not b.startswith("-")
        assert "\0" not in a + b


@seeded
@given(values, values)
def test_a_url_keeps_its_origin_path_and_query(a, b):
    spec = filled(a, b, transport="http", url="https://wiki.example:8443/teams/${input:A}/mcp?space=${input:B}&v=1")
    if spec:
        url = urlsplit(spec.url)
        assert (url.scheme, url.netloc, url.fragment) == ("https", "wiki.example:8443", "")
        assert [*map(unquote, url.path.split("/"))] == ["", "teams", a, "mcp"]
        assert a not in (".", "..")
        assert parse_qsl(url.query, keep_blank_values=True) == [("space", b), ("v", "1")]


@seeded
@given(values, values)
def test_headers_keep_their_names_and_lines(a, b):
    headers = {"Authorization": "Bearer ${input:A}", "X-Team": "${input:B}"}
    spec = filled(a, b, transport="http", url="https://wiki.example/", headers=headers)
    if spec:
        assert spec.headers == {"Authorization": f"Bearer {a}", "X-Team": b}
        assert len(f"<{a}{b}>".splitlines()) == 1


def test_ordinary_values_are_taken():
    assert filled("a b; $(id)", "${HOME}", command="serve", args=("${input:A}", "${input:B}")).args == (
        "a b; $(id)",
        "${HOME}",
    )


@pytest.mark.parametrize(
    "url",
    [
        "${input:A}",
        "https://${input:A}/",
        "https://a.${input:A}/",
        "https://a.example${input:A}",
        "https://a:${input:A}/",
    ],
)
def test_an_input_cannot_stand_in_an_origin(url):
    assert url_problem(url)


@pytest.mark.parametrize(
    "line",
    [
        "sh -c ${input:A}",
        "env X=1 bash -lc x${input:A}",
        "npx -y ${input:A}",
        "python -m ${input:A}",
        "serve --${input:A}",
    ],
)
def test_an_input_cannot_be_code_or_an_option(line):
    command, *arguments = line.split()
    assert command_problem(command, arguments)
