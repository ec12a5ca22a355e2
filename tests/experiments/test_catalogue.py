import numpy as np
import pytest

from din_plugin import LazyAdam
from din_plugin.experiments import Comparison, Settings
from din_plugin.experiments.catalogue import BUILT_IN, find_model
from din_plugin.experiments.choices import request
from din_plugin.experiments.compiling import compile_model

from tensorflow import keras

QUICK = ("wdl",)


@pytest.mark.parametrize(
    "name", [n if n in QUICK else pytest.param(n, marks=pytest.mark.slow) for n in BUILT_IN]
)
def test_the_compiled_step_matches_the_uncompiled_one(samples, name):
    batches = samples.train.dataset(64, shuffle=True).take(1).repeat(3)
    losses, weights = [], []
    for jit in (False, True):
        keras.utils.set_random_seed(0)
        model = find_model(name).build(samples)
        compile_model(model, Settings(jit=jit), len(samples.train))
        # Adam would blow a rounding error in a gradient near zero up to a whole step.
        model.optimizer.epsilon = 1e-3
        start = model.get_weights()
        losses.append(model.fit(batches, verbose=0).history["loss"])
        weights.append(model.get_weights())
        assert model.jit_compile is jit
    if hasattr(model.train_function, "step"):
        assert model.train_function.step.compiled_shapes
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)
    assert max(np.abs(a - b).max() for a, b in zip(start, weights[1], strict=True)) > 1e-4
    for plain, compiled in zip(*weights, strict=True):
        np.testing.assert_allclose(compiled, plain, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize(("name", "lazy"), [("din", True), ("din-paper", False), ("wdl", False)])
def test_only_sparse_gradients_get_the_lazy_optimiser(samples, name, lazy):
    model = find_model(name).build(samples)
    compile_model(model, Settings(), len(samples.train))
    assert isinstance(model.optimizer, LazyAdam) is lazy


def test_l2_reaches_every_table_of_a_stock_model(samples):
    model = find_model("deepfm").build(samples, options={"l2": 0.25, "learning_rate": 1})
    tables = [layer for layer in model.layers if isinstance(layer, keras.layers.Embedding)]
    assert {table.output_dim for table in tables} == {1, samples.spec.width}
    assert {float(table.embeddings_regularizer.l2) for table in tables} == {0.25}


@pytest.mark.parametrize("name", ["AutoInt", "bst"])
def test_other_deepctr_models_take_the_same_inputs(samples, name):
    inputs, _ = samples.test.take(range(3))
    assert find_model(name).build(samples)(inputs).shape == (3, 1)


@pytest.mark.parametrize(
    ("name", "options"),
    [("base", {"strength": 0.5}), ("din-dice", {"l2": 0.1}), ("din-plus", {}), ("lr", {})],
)
def test_a_model_takes_the_options_of_its_relative(name, options):
    models = {
        "din": {"origin": "tuned", "options": {"strength": 1.0}},
        "wdl": {"origin": "tuned", "options": {"l2": 0.03}},
        "deepctr-din": {"origin": "tuned", "options": {"l2": 0.1, "att_weight_normalization": 1}},
    }
    results = {"models": models, "settings": {"batch_size": 256}, "data": {"name": "other"}}
    asked = request(find_model(name), Settings(batch_size=512), 0, Comparison(results, None))
    assert asked["options"] == options
