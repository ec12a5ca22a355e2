import numpy as np
import pytest

from din_plugin import DinError, LazyAdam, adapt_columns, regularize

import tensorflow as tf
from deepctr import models
from deepctr.feature_column import SparseFeat, VarLenSparseFeat

from tests import reference
from tests.core import toys
from tests.core.toys import HISTORY, scores

ONE_LIST = {"PNN", "SharedBottom", "ESMM", "MMOE", "PLE", "MLR"}
FGCNN = {"conv_kernel_width": (3,), "conv_filters": (2,), "new_maps": (2,), "pooling_width": (2,)}
QUICK = {"DeepFM", "WDL", "DIN", "MMOE"}


def build(name):
    x, y = toys.sample()
    columns = toys.columns(length_name="seq_length")
    x["seq_length"] = x["length"]
    if name == "DSIN":
        sessions = [f"sess_{index}_{field}" for index in range(2) for field in HISTORY]
        x |= {session: x[f"hist_{session[7:]}"] for session in sessions}
        x["sess_length"] = np.full(24, 2)
        sparse = {column.name: column for column in columns}
        columns = columns[:4] + [
            VarLenSparseFeat(sparse[session[7:]]._replace(name=session), toys.MAXLEN)
            for session in sessions
        ]
    if name in ("AFM", "CCPM", "EDCN"):
        columns = [column for column in columns if column.name != "price"]
    if name == "ONN":  # It cannot share a table between columns.
        columns = columns[:4]
    if name == "FLEN":
        columns[0] = SparseFeat("user", 9, toys.WIDTH, group_name="user")
    columns = adapt_columns(columns, x, strength=0.2)
    if name in ("DIN", "DIEN", "BST", "DSIN"):
        options = {"sess_max_count": 2} if name == "DSIN" else {}
        return getattr(models, name)(columns, HISTORY, **options), columns, x, y
    lists = [columns] * (1 if name in ONE_LIST else 2)
    return getattr(models, name)(*lists, **FGCNN if name == "FGCNN" else {}), columns, x, y


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=() if n in QUICK else pytest.mark.slow)
        for n in sorted(set(models.__all__))
    ],
)
def test_every_stock_model_keeps_its_predictions_and_gets_sparse_gradients(name):
    try:
        original, columns, x, y = build(name)
    except (AttributeError, TypeError, ValueError):
        if name != "DIEN":
            raise
        pytest.skip("stock DIEN does not build on this TensorFlow")
    inputs = {key: tf.constant(x[key]) for key in original.input_names}
    model = regularize(toys.stir(original), columns)
    before = original(inputs)
    np.testing.assert_array_equal(model(inputs), before)

    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(inputs, training=True)) + sum(model.losses)
    tables = [layer.embeddings for layer in model.layers if hasattr(layer, "counts")]
    assert {type(gradient) for gradient in tape.gradient(loss, tables)} == {tf.IndexedSlices}
    model.compile(LazyAdam(), "binary_crossentropy")
    assert np.isfinite(model.train_on_batch(inputs, [y] * len(model.outputs))).all()
    np.testing.assert_array_equal(original(inputs), before)


def test_the_penalty_replaces_l2_on_the_deep_and_the_linear_tables():
    original, columns, x, _ = build("DeepFM")
    model = regularize(toys.stir(original), columns)
    scores(model, x, training=False)
    others = float(sum(model.losses))
    assert others < 1e-4
    ids = {9: x["user"]}
    for size, name in [(toys.ITEMS, "item"), (toys.CATES, "cate")]:
        ids[size] = np.append(x[name], x[f"hist_{name}"][x["hist_item"] > 0])
    tables = [weight.numpy() for weight in model.weights if "embeddings" in weight.name]
    expected = sum(reference.penalty(t, ids[len(t)], np.bincount(ids[len(t)]), 0.2) for t in tables)
    scores(model, x, training=True)
    assert len(tables) == 6
    assert float(sum(model.losses)) - others == pytest.approx(expected, rel=1e-5)


def test_columns_without_counts_are_refused():
    with pytest.raises(DinError, match="adapt_columns"):
        regularize(models.WDL(toys.columns(), toys.columns()), toys.columns())
