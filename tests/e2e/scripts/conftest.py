import pytest

from tests.servers.launch import text_of


@pytest.fixture
def coder(tenant):
    tenant.cli("tenant", "set", tenant.slug, "--code-mode")
    tenant.add_sample()
    return tenant


@pytest.fixture
def run(coder):
    """The text of a script that must succeed or, with `fails=True`, must fail."""

    def text(code, fails=False, **client):
        result = coder.client(**client).call("run_code", {"code": code})
        assert result.get("isError", False) is fails, result
        return text_of(result)

    return text
