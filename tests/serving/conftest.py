import pytest

import din_plugin
from din_plugin.data import prepare
from din_plugin.serving.bundle import Bundle

from tests.serving.examples import ITEMS, LOG, SPEC, USERS, scrambled


@pytest.fixture(scope="session")
def samples():
    return prepare(SPEC, events=LOG, items=ITEMS, users=USERS)


@pytest.fixture(scope="session")
def bundle(samples):
    model = din_plugin.DINPlus(samples.columns(4), [], dnn_hidden_units=(16,))
    return Bundle(scrambled(model), samples.encoder, {"note": "untrained"})


@pytest.fixture(scope="session")
def saved(bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "bundle"
    bundle.save(folder)
    return folder
