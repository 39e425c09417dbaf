import pytest


@pytest.fixture(autouse=True)
def _keys_of_its_own(settings, tmp_path):
    settings.TOOLCRIB_HOME = tmp_path
