import json
import os
import shutil

import numpy as np
import pytest

import din_plugin
from din_plugin import DinError
from din_plugin.serving import bundle as bundle_module
from din_plugin.serving.bundle import Bundle
from din_plugin.serving.manifest import write_manifest

from tensorflow import keras

from tests.serving.examples import scrambled


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "moved")


def test_a_moved_bundle_predicts_the_same(samples, bundle, copy):
    loaded, inputs = Bundle.load(copy), samples.test.arrays()[0]
    np.testing.assert_array_equal(loaded.model(inputs), bundle.model(inputs))
    assert loaded.details == {"note": "untrained"}
    assert din_plugin.load_spec(copy / "spec.yaml").context == samples.spec.context
    assert {path.suffix for path in copy.rglob("*.*")} == {".json", ".yaml", ".npz", ".parquet"}


def test_other_models_and_their_statistics_survive(samples, tmp_path):
    model = din_plugin.BaseModel(samples.columns(2), [], dnn_use_bn=True, dnn_activation="prelu")
    inputs = samples.test.arrays()[0]
    scrambled(model)(inputs, training=True)
    Bundle(model, samples.encoder).save(tmp_path)
    np.testing.assert_array_equal(Bundle.load(tmp_path).model(inputs), model(inputs))


def test_damage_to_any_file_is_named(copy):
    for path in [path for path in copy.rglob("*") if path.is_file()]:
        whole = path.read_bytes()
        path.write_bytes(whole[: len(whole) // 2])
        with pytest.raises(DinError, match=f"is damaged: .*{path.name}"):
            Bundle.load(copy)
        path.unlink()
        with pytest.raises(DinError, match=path.name):
            Bundle.load(copy)
        path.write_bytes(whole)


def test_a_newer_format_asks_for_an_upgrade(copy):
    (copy / "bundle.json").write_text('{"format": 99}')
    with pytest.raises(DinError, match=r"format 99.*Upgrade"):
        Bundle.load(copy)


def test_a_layer_that_holds_code_is_not_loaded(copy):
    model = json.loads((copy / "model.json").read_text())
    layer = next(layer for layer in model["layers"] if "activation" in layer["config"])
    layer["config"]["activation"] = {"class_name": "Lambda", "config": {}}
    (copy / "model.json").write_text(json.dumps(model))
    (copy / "bundle.json").unlink()
    write_manifest(copy, {})
    with pytest.raises(DinError, match="cannot hold the class 'Lambda'"):
        Bundle.load(copy)


def test_a_full_disk_leaves_nothing(bundle, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(bundle_module, "write_manifest", full)
    with pytest.raises(DinError, match="No space left"):
        bundle.save(tmp_path / "bundle")
    assert os.listdir(tmp_path) == []


def test_saving_overwrites_nothing(bundle, saved):
    with pytest.raises(DinError, match="already exists"):
        bundle.save(saved)


def test_the_model_must_fit_the_encoder(samples):
    with pytest.raises(DinError, match="from_deepctr"):
        Bundle(keras.Sequential(), samples.encoder)
    with pytest.raises(DinError, match="differ from the encoder's"):
        Bundle(din_plugin.BaseModel(samples.columns(2)[1:], []), samples.encoder)
