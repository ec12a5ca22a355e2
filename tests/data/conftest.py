import pytest

from din_plugin.data import prepare

from tests.data.logs import item_table, random_log, rich_spec


@pytest.fixture(scope="session")
def rich():
    return prepare(rich_spec(), events=random_log(), items=item_table())
