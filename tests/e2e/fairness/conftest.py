import pytest

from tests.harness.installation import Installation


@pytest.fixture(scope="package", params=["daphne", "uvicorn"])
def gateway(request, tmp_path_factory):
    with Installation(tmp_path_factory.mktemp(request.param)) as installation:
        running = installation.serve("--server", request.param)
        yield running
    assert "Traceback" not in running.log, running.log
