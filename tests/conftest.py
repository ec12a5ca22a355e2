import os
from pathlib import Path

import pytest

import din_plugin  # noqa: F401  (first, so that TensorFlow picks Keras 2)

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
# A script for another process. Importing it, as the doctest collector would, blocks this package.
collect_ignore = ["serving/bare_client.py"]


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the public logs are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["DIN_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
