"""Which proxy variable applies to a URL. tests/control/test_network.py sends requests through a proxy."""

import pytest

from routerapp.upstream.errors import UnreachableError
from routerapp.upstream.network.proxies import Proxy, environment_proxy
from tests.servers.proxy import forget_proxy_variables


@pytest.fixture(autouse=True)
def _no_proxy_variables(monkeypatch):
    forget_proxy_variables(monkeypatch)


@pytest.mark.parametrize(
    ("entry", "exempt", "other"),
    [
        ("corp.test", "https://corp.test", "https://notcorp.test"),
        ("CORP.test", "https://a.corp.test:8443", "https://corp.test.example"),
        (".corp.test", "https://a.corp.test", "https://corp.test"),
        ("*.corp.test", "https://a.b.corp.test", "https://corp.test"),
        ("corp.test:8443", "https://corp.test:8443", "https://corp.test"),
        ("corp.test:443", "https://corp.test", "http://corp.test"),
        ("http://corp.test", "http://corp.test", "https://corp.test"),
        ("10.1.0.0/16", "http://10.1.2.3:81", "http://10.2.0.1"),
        ("10.1.0.1", "http://10.1.0.1", "http://10.1.0.10"),
        ("::1", "http://[::1]:81", "http://[::2]"),
        ("[::1]:81", "http://[::1]:81", "http://[::1]:82"),
        ("fd00::/64", "http://[fd00::7]", "http://10.0.0.1"),
        ("[, ., a:b, 10.0.0.1/99, , localhost", "http://localhost", "http://10.0.0.1"),
    ],
)
def test_an_entry_of_no_proxy_exempts_what_it_names(monkeypatch, entry, exempt, other):
    monkeypatch.setenv("ALL_PROXY", "proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", f"unrelated.test, {entry}")

    assert environment_proxy(exempt) is None
    assert environment_proxy(other) == Proxy("ALL_PROXY", "http://proxy.test:3128")


def test_a_star_exempts_everything(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://proxy.test")
    monkeypatch.setenv("NO_PROXY", "localhost,*")

    assert environment_proxy("https://corp.test") is None


def test_the_variable_of_the_scheme_comes_before_all_proxy(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://proxy.test")
    monkeypatch.setenv("https_proxy", "http://proxy.test")

    assert environment_proxy("https://corp.test") == Proxy("https_proxy", "http://proxy.test")


@pytest.mark.parametrize("value", ["socks://u:hunter2@a", "http://u:hunter2@a:port", "http://[hunter2", "u:hunter2@"])
def test_a_variable_that_cannot_be_used_is_named_and_not_quoted(monkeypatch, value):
    monkeypatch.setenv("HTTPS_PROXY", value)

    assert environment_proxy("http://corp.test") is None
    with pytest.raises(UnreachableError, match=r"HTTPS_PROXY cannot be used.*add corp.test to NO_PROXY") as caught:
        environment_proxy("https://corp.test")
    assert "hunter2" not in str(caught.value)
