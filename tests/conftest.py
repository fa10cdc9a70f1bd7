import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

pytest_plugins = ["tests.support.server", "tests.support.services", "tests.support.registries"]

TEST_DATA = os.environ.get("EARMARK_TEST_DATA")


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """No test sees the developer's settings, or touches their registry."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("EARMARK_")]:
            patch.delenv(name)
        patch.setenv("EARMARK_HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("EARMARK_DEVICE", "cpu")
        yield


@pytest.fixture(scope="session")
def real_data():
    if not TEST_DATA:
        pytest.skip("EARMARK_TEST_DATA is not set")
    return Path(TEST_DATA).resolve()
