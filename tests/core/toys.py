"""Small columns, inputs and models for the tests of the core."""

import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

import din_plugin
from din_plugin import HistoryDenseFeat, HistoryFeat

from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat

ITEMS, CATES, WIDTH, MAXLEN = 40, 7, 4, 6
HISTORY = ["item", "cate"]
SMALL = {"dnn_hidden_units": (8, 4), "att_hidden_size": (6, 3)}


def history(name, size, maxlen=MAXLEN, table=None, sparse=None, **options):
    feature = SparseFeat(f"hist_{name}", size, WIDTH, embedding_name=table or name, **sparse or {})
    return VarLenSparseFeat(feature, maxlen, **options)


def columns(maxlen=MAXLEN, **history_options):
    return [
        SparseFeat("user", 9, WIDTH),
        SparseFeat("item", ITEMS, WIDTH),
        SparseFeat("cate", CATES, WIDTH),
        DenseFeat("price", 1),
        history("item", ITEMS, maxlen, **history_options),
        history("cate", CATES, maxlen, **history_options),
    ]


def item_only(**sparse):
    return [SparseFeat("item", ITEMS, WIDTH, **sparse), history("item", ITEMS, sparse=sparse)]


def padded(rng, lengths, size, maxlen=MAXLEN):
    ids = rng.integers(1, size, (len(lengths), maxlen))
    return np.where(np.arange(maxlen) < lengths[:, None], ids, 0).astype(np.int32)


def sample(rows=24, seed=0, maxlen=MAXLEN):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, maxlen + 1, rows)
    lengths[:2] = 0, maxlen
    x = {
        "user": rng.integers(0, 9, rows),
        "item": rng.integers(1, ITEMS, rows),
        "cate": rng.integers(1, CATES, rows),
        "price": rng.random(rows, np.float32),
        "hist_item": padded(rng, lengths, ITEMS, maxlen),
        "hist_cate": padded(rng, lengths, CATES, maxlen),
        "length": lengths,
    }
    return x, rng.integers(0, 2, rows).astype(np.float32)


def rich_columns():
    """Every kind of column at once."""

    def field(name, size, table, maxlen=MAXLEN, **options):
        return HistoryFeat(SparseFeat(name, size, WIDTH, embedding_name=table), maxlen, **options)

    return [
        SparseFeat("user", 9, WIDTH, use_hash=True, dtype="string"),
        SparseFeat("item", ITEMS, WIDTH),
        VarLenSparseFeat(SparseFeat("tags", CATES, WIDTH), 2),
        VarLenSparseFeat(SparseFeat("likes", 11, WIDTH), 3, "max", weight_name="like_weights"),
        DenseFeat("price", 1, transform_fn=lambda price: price * 2 - 1),
        field(
            "clicked", ITEMS, "item", candidate="item", weight_name="dwell", length_name="length"
        ),
        field("clicked_tags", CATES, "tags", candidate="tags", values_per_event=2),
        field("stars", 6, "stars"),
        HistoryDenseFeat("paid", MAXLEN, 2),
        field("bought", ITEMS, "item", 3, candidate="item", behaviour="purchases"),
    ]


def rich_sample(rows=24, seed=0):
    x, y = sample(rows, seed)
    rng = np.random.default_rng(seed + 1)
    real = x["hist_item"] > 0
    tags = rng.integers(0, CATES, (rows, MAXLEN, 2)) * real[..., None]
    return {
        "user": np.array([f"u{user}" for user in x["user"]], object),
        "item": x["item"],
        "tags": rng.integers(0, CATES, (rows, 2)),
        "likes": rng.integers(0, 11, (rows, 3)),
        "like_weights": rng.random((rows, 3, 1), np.float32),
        "price": x["price"],
        "clicked": x["hist_item"],
        "dwell": rng.random((rows, MAXLEN, 1), np.float32),
        "length": x["length"],
        "clicked_tags": tags.reshape(rows, -1),
        "stars": padded(rng, x["length"], 6),
        "paid": rng.random((rows, MAXLEN * 2), np.float32),
        "bought": padded(rng, rng.integers(0, 4, rows), ITEMS, 3),
    }, y


def stir(model, seed=0):
    """Weights large enough that every input shows in the output."""
    rng = np.random.default_rng(seed)
    for weight in model.weights:
        if "variance" in weight.name:
            weight.assign(rng.uniform(0.5, 1.5, weight.shape))
        elif weight.trainable or "mean" in weight.name:
            weight.assign(rng.normal(0, 0.4, weight.shape))
    return model


def din(feature_columns=None, names=HISTORY, **options):
    return stir(din_plugin.DIN(feature_columns or columns(), names, **SMALL | options))


def copy_weights(source, target):
    for layer in source.layers:
        if layer.weights:
            target.get_layer(layer.name).set_weights(layer.get_weights())


def scores(model, x, training=False):
    inputs = {name: np.asarray(x[name]) for name in model.input_names}
    return model(inputs, training=training).numpy()


def same_weights(one, other, tolerance=0.0):
    for name, ours, theirs in zip(one.weights, one.get_weights(), other.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, err_msg=name.name)


def run_python(code, *arguments, env=None):
    """Runs code in a fresh process, and returns what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        capture_output=True,
        text=True,
        env=env,
        cwd=Path(__file__).parents[2],
        timeout=600,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
