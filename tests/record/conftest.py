import pytest


@pytest.fixture(autouse=True)
def _keys_of_its_own(settings, tmp_path):
    settings.TOOLCRIB_HOME = tmp_path


@pytest.fixture
def ours(db, prebuilt_ours):
    return prebuilt_ours.insert()


@pytest.fixture
def theirs(db, prebuilt_theirs):
    return prebuilt_theirs.insert()
