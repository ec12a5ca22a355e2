import json
import pickle

import numpy as np
import pytest

from din_plugin import DIN, DinError, DINPlus, LazyAdam, adapt_columns, load_model, regularize
from din_plugin.layers.plan import Plan

from deepctr.feature_column import SparseFeat
from deepctr.models import DeepFM

from tests.core import toys

RELOAD = """
    import sys
    import numpy as np
    import din_plugin.layers
    from deepctr.layers import custom_objects
    from tensorflow import keras
    from tests.core.test_saving import build, data

    folder, kind, *names = sys.argv[1:]
    x, y = data()
    loaders = [din_plugin.load_model, lambda path: keras.models.load_model(path, custom_objects)]
    loaders += [] if kind == "regularized" else [keras.models.load_model]
    for index, name in enumerate(names):
        if "weights" in name:
            model = build(kind, f"{folder}/moved.csv", counted=data(seed=9)[0])
            model.optimizer.build(model.trainable_variables)
            model.load_weights(f"{folder}/{name}")
        else:
            for load in loaders[::-1]:
                model = load(f"{folder}/{name}")
        before = model.predict(x, verbose=0)
        model.train_on_batch(x, y)
        np.savez(f"{folder}/{index}.npz", before, *model.get_weights())
"""


def data(seed=0):
    x, y = toys.rich_sample(seed=seed)
    return x | {"word": np.array(["apple", "pear", "quince"] * 8, object)}, y


def build(kind, vocabulary, counted):
    word = SparseFeat("word", 3, toys.WIDTH, True, str(vocabulary), "string")
    columns = [*toys.rich_columns(), word]
    if kind == "regularized":  # Stock's own layers save neither a vocabulary nor a function.
        columns = [column for column in columns if column.name not in ("word", "price")]
    columns = adapt_columns(columns, counted)
    if kind == "regularized":
        model = regularize(DeepFM(columns, columns, dnn_hidden_units=(4,)), columns)
    else:
        model = {"din": DIN, "plus": DINPlus}[kind](columns, [], dnn_dropout=0.2, **toys.SMALL)
    model.compile(LazyAdam(0.01), "binary_crossentropy")
    return model


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("plus", ["model.keras", "model.h5"]),
        pytest.param("plus", ["saved_model", "weights"], marks=pytest.mark.slow),
        pytest.param("din", ["model.keras", "model.weights.h5"], marks=pytest.mark.slow),
        pytest.param(
            "regularized",
            ["model.keras", "model.h5", "saved_model", "weights"],
            marks=pytest.mark.slow,
        ),
    ],
)
def test_a_fresh_process_predicts_and_trains_on_exactly(tmp_path, kind, names):
    x, y = data()
    (tmp_path / "words.csv").write_text("1,apple\n2,pear\n")
    model = build(kind, tmp_path / "words.csv", x)
    model.fit(x, y, epochs=2, verbose=0)
    for name in names:
        (model.save_weights if "weights" in name else model.save)(str(tmp_path / name))
    (tmp_path / "words.csv").rename(tmp_path / "moved.csv")
    toys.run_python(RELOAD, tmp_path, kind, *names)

    expected = [model.predict(x, verbose=0)]
    model.train_on_batch(x, y)
    expected += model.get_weights()
    for index, name in enumerate(names):
        with np.load(tmp_path / f"{index}.npz") as found:
            predictions, *weights = found.values()
        np.testing.assert_array_equal(predictions, expected[0], err_msg=name)
        for ours, theirs in zip(expected[1:], weights, strict=True):
            np.testing.assert_allclose(theirs, ours, atol=1e-7, err_msg=name)


def test_adapted_columns_pickle_with_their_counts():
    columns = adapt_columns(toys.columns(), toys.sample()[0], strength=0.5)
    restored = pickle.loads(pickle.dumps(columns))[-1].sparsefeat._replace(embedding_dim=1)
    np.testing.assert_array_equal(restored.counts, columns[2].counts)
    assert restored.strength == 0.5


def test_a_newer_format_and_a_missing_file_are_named(tmp_path):
    with pytest.raises(DinError, match="Upgrade din-plugin"):
        Plan.restore(json.dumps({"format_version": 99}))
    with pytest.raises(DinError, match="no saved model"):
        load_model(tmp_path / "absent.keras")
