import numpy as np
import pytest
from numpy.testing import assert_allclose

from din_plugin import DIN, DinError, DINPlus, LazyAdam, adapt_columns
from din_plugin.layers import next_event

import tensorflow as tf
from deepctr.feature_column import SparseFeat, VarLenSparseFeat

from tests import reference
from tests.core import toys

WIDTHS = {"item": 4, "cate": 3}


def uneven_columns():
    sizes = {"item": toys.ITEMS, "cate": toys.CATES}
    columns = [SparseFeat(name, sizes[name], width) for name, width in WIDTHS.items()]
    return columns + [VarLenSparseFeat(c._replace(name=f"hist_{c.name}"), 6) for c in columns]


def regression(**options):
    return toys.din(uneven_columns(), task="regression", l2_reg_embedding=0, **options)


@pytest.mark.parametrize(("seed", "rows"), [(0, 2), (1, 24), (2, 200)])
def test_the_term_and_the_loss_match_the_reference(seed, rows):
    x, _ = toys.sample(rows, seed)
    model, without = regression(next_event=0.5), regression()
    for layer in without.layers:
        layer.set_weights(model.get_layer(layer.name).get_weights() if layer.weights else [])
    tables = {name: model.get_layer(f"sparse_seq_emb_hist_{name}").embeddings for name in WIDTHS}
    query, keys = (
        np.concatenate([table.numpy()[x[prefix + name]] for name, table in tables.items()], -1)
        for prefix in ("", "hist_")
    )
    gain, logits = model.get_layer("next_event_0").get_weights()
    fading = np.exp(5 * logits[[0, 1, 2, 3, 4, 4]])
    constants = next_event.RIVALS, next_event.GUESS_GAIN, next_event.FIELD
    products, loss = reference.next_event(query, keys, x["length"], [4, 3], fading, *constants)

    for training in (False, True):
        term = toys.scores(model, x, training) - toys.scores(without, x, training)
        assert_allclose(term[:, 0], next_event.MOST_GAIN * np.tanh(5 * gain) * products, atol=1e-4)
        assert_allclose(sum(model.losses), 0.5 * loss * training, rtol=1e-4)


@pytest.mark.parametrize("rows", [slice(0, 0), slice(0, 1), slice(None)])
def test_gradients_stay_finite_with_no_history_and_with_huge_vectors(rows):
    x, _ = toys.sample()
    model = regression(next_event=1)
    table = model.get_layer("sparse_seq_emb_hist_item").embeddings
    table.assign(table * 1000)
    with tf.GradientTape() as tape:
        scores = model({name: x[name][rows] for name in model.input_names}, training=True)
        loss = tf.reduce_sum(scores) + sum(model.losses)
    for gradient in tape.gradient(loss, [table, *model.get_layer("next_event_0").weights]):
        assert np.isfinite(tf.convert_to_tensor(gradient)).all()


def test_the_tables_learn_what_goes_together_with_no_labels():
    rng = np.random.default_rng(0)
    group = np.arange(toys.ITEMS) % 2
    x = {
        "item": rng.integers(2, toys.ITEMS, 512),
        "hist_item": rng.integers(1, toys.ITEMS // 2, (512, 6)) * 2 + rng.integers(0, 2, (512, 1)),
    }
    model = DINPlus(adapt_columns(toys.item_only(), x), ["item"], **toys.SMALL)
    model.compile(LazyAdam(0.01), "binary_crossentropy", jit_compile=False)
    model.fit(x, np.zeros(512), batch_size=64, epochs=8, shuffle=False, verbose=0)
    table = model.get_layer("sparse_seq_emb_hist_item").get_weights()[0][2:]
    likeness, together = table @ table.T, group[2:, None] == group[2:]
    assert np.quantile(likeness[together], 0.1) > np.quantile(likeness[~together], 0.9)


@pytest.mark.parametrize("weight", [-1, float("nan")])
def test_a_bad_weight_is_named(weight):
    with pytest.raises(DinError, match="`next_event` must be"):
        DIN(toys.item_only(), ["item"], next_event=weight)
