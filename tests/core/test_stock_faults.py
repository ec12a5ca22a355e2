"""Inputs on which DeepCTR 0.9.4's DIN goes wrong. Saving faults are in test_saving.py."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from din_plugin import DIN, DinError, attention_weights

import tensorflow as tf
from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat
from deepctr.layers import Hash
from tensorflow import keras

from tests.core import toys
from tests.core.toys import CATES, HISTORY, ITEMS, MAXLEN, SMALL, WIDTH, din, history, scores


def gradients(model, x):
    with tf.GradientTape() as tape:
        output = model({name: tf.constant(x[name]) for name in model.input_names}, training=True)
        loss = tf.reduce_sum(output) + sum(model.losses)
    return tape.gradient(loss, model.trainable_variables)


def weights_of(model, x):
    (weights,) = attention_weights(model, x).values()
    return weights


def test_padding_changes_no_output_gradient_or_statistic():
    x, _ = toys.sample()
    wide = x | {name: np.pad(x[name], [(0, 0), (0, 94)]) for name in ("hist_item", "hist_cate")}
    short, long = din(), din(toys.columns(100))
    assert_array_equal(scores(short, x, True), scores(long, wide, True))
    for ours, theirs in zip(gradients(short, x), gradients(long, wide), strict=True):
        assert_array_equal(tf.convert_to_tensor(ours), tf.convert_to_tensor(theirs))
    toys.same_weights(short, long)


def test_moving_statistics_serve_from_the_first_step():
    x, _ = toys.sample()
    model = din(dnn_use_bn=True, dnn_activation="dice")
    assert_allclose(scores(model, x, True), scores(model, x), atol=1e-6)


def test_only_the_first_length_events_count_wherever_the_padding_is():
    x, _ = toys.sample()
    model = din(toys.columns(length_name="length"))
    names = ("hist_item", "hist_cate")
    littered = x | {name: np.where(x[name] == 0, 3, x[name]) for name in names}
    left = {n: np.stack(list(map(np.roll, x[n], MAXLEN - x["length"]))) for n in names}
    assert_array_equal(scores(model, littered), scores(model, x))
    assert_array_equal(scores(model, x | left), scores(model, x))


def test_an_event_with_category_zero_is_kept():
    x, _ = toys.sample()
    x["hist_cate"][:] = 0
    assert_array_equal(weights_of(din(), x) != 0, x["hist_item"] != 0)


@pytest.fixture(params=["float32", "mixed_float16", "mixed_bfloat16"])
def policy(request):
    keras.mixed_precision.set_global_policy(request.param)
    yield
    keras.mixed_precision.set_global_policy("float32")


def test_empty_histories_give_zero_interest_and_finite_gradients(policy):
    x, _ = toys.sample()
    x["hist_item"][:] = x["hist_cate"][:] = 0
    model = din(att_weight_normalization=True)
    interest = keras.Model(model.inputs, model.get_layer("interest_0").output[0])
    assert not scores(interest, x).any()
    assert all(np.isfinite(tf.convert_to_tensor(g)).all() for g in gradients(model, x))
    assert all(np.isfinite(weight).all() for weight in model.get_weights())


def test_half_precision_keeps_scores_and_statistics_in_float32(policy):
    x, y = toys.rich_sample(2000)
    model = din(toys.rich_columns(), [], dnn_hidden_units=(32,))
    model.compile("adam", "binary_crossentropy")
    assert np.isfinite(model.train_on_batch(x, y))
    found = model.predict(x, verbose=0)
    assert found.dtype == np.float32
    assert len(np.unique(found)) > 1900
    assert {weight.dtype for weight in model.get_weights()} == {np.dtype("float32")}


def test_an_empty_max_column_pools_to_zeros():
    x, _ = toys.sample()
    x["likes"] = np.zeros((24, 3), int)
    likes = [[VarLenSparseFeat(SparseFeat("likes", 5, WIDTH), 3, how)] for how in ("max", "sum")]
    assert_array_equal(*(scores(din(toys.columns() + column), x) for column in likes))


def test_histories_pair_by_name_whatever_their_order_or_group():
    x, _ = toys.sample()
    *others, items, cates = toys.columns()
    cates = cates._replace(sparsefeat=cates.sparsefeat._replace(group_name="other"))
    straight, crossed = din(), din([*others, cates, items], HISTORY[::-1])
    toys.copy_weights(straight, crossed)
    assert_array_equal(scores(straight, x), scores(crossed, x))


def test_a_typo_is_named_with_its_near_match():
    with pytest.raises(DinError, match=r"'catte'.*Did you mean 'cate'"):
        DIN(toys.columns(), ["item", "catte"])
    with pytest.raises(DinError, match=r"'hist_cate'.*Did you mean 'hist_cat'"):
        DIN([*toys.columns()[:-1], history("cat", CATES, table="cate")], HISTORY)


@pytest.mark.parametrize("normalized", [False, True])
def test_history_weights_scale_the_events(normalized):
    x, _ = toys.sample()
    x["dwell"] = np.random.default_rng(0).random((24, MAXLEN, 1), np.float32)
    weighted = din(toys.columns(weight_name="dwell", weight_norm=normalized))
    scale = x["dwell"][..., 0]
    if normalized:
        scale = np.exp(scale) * (x["hist_item"] > 0)
        scale /= np.maximum(scale.sum(axis=1, keepdims=True), 1e-9)
    assert_allclose(weights_of(weighted, x), weights_of(din(), x) * scale, atol=1e-6)


def test_a_pretrained_frozen_candidate_table_is_kept():
    vectors = np.random.default_rng(0).random((ITEMS, WIDTH), np.float32)
    start = keras.initializers.Constant(vectors)
    item = SparseFeat("item", ITEMS, WIDTH, embeddings_initializer=start, trainable=False)
    model = DIN([item, history("item", ITEMS)], ["item"], **SMALL)
    model.compile("adam", "binary_crossentropy")
    model.fit(*toys.sample(), verbose=0)
    assert_array_equal(model.get_layer("sparse_seq_emb_hist_item").get_weights()[0], vectors)


@pytest.mark.parametrize(
    "candidate",
    [
        SparseFeat("item", ITEMS + 1, WIDTH),
        SparseFeat("item", ITEMS, WIDTH + 1),
        SparseFeat("item", ITEMS, WIDTH, use_hash=True),
        SparseFeat("item", ITEMS, WIDTH, use_hash=True, embedding_name="elsewhere"),
    ],
)
def test_columns_that_disagree_are_both_named(candidate):
    with pytest.raises(DinError, match="'item' and 'hist_item'"):
        DIN([candidate, history("item", ITEMS)], ["item"])


def test_a_history_with_its_own_table_warns_once():
    apart = [SparseFeat("item", ITEMS, WIDTH), history("item", ITEMS, table="hist_item")]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert scores(din(apart, ["item"]), toys.sample()[0]).shape == (24, 1)
    assert sum("embedding_name='item'" in str(each.message) for each in caught) == 1


@pytest.mark.parametrize(("dtype", "token"), [("string", "apple"), ("int64", 2**40), ("int32", 17)])
def test_a_hashed_token_reaches_one_row_and_it_is_stocks(dtype, token):
    hashed = {"use_hash": True, "dtype": dtype}
    last = SparseFeat("last", ITEMS, WIDTH, embedding_name="item", **hashed)
    model = DIN([*toys.item_only(**hashed), last], ["item"])
    batch = model.network.pack({name: tf.constant([[token]], dtype) for name in model.input_names})
    stocks = int(Hash(ITEMS, mask_zero=True)(tf.constant([token], dtype))[0])
    assert [int(batch[f"ids/{name}"][0]) for name in model.input_names] == [stocks] * 3


@pytest.mark.parametrize(
    ("dtype", "row"), [("string", ["a", "", "0", "-1"]), ("int32", [5, -1, 0])]
)
def test_hashed_padding_is_padding(dtype, row):
    model = din(toys.item_only(use_hash=True, dtype=dtype), ["item"])
    assert np.flatnonzero(weights_of(model, {"item": row[:1], "hist_item": [row]})).tolist() == [0]


def test_a_token_outside_the_vocabulary_is_an_unknown_event(tmp_path):
    (tmp_path / "words.csv").write_text("1,apple\n2,pear\n")
    settings = {"use_hash": True, "dtype": "string", "vocabulary_path": str(tmp_path / "words.csv")}
    x = {"item": ["apple"], "hist_item": [["pear", "quince", ""]]}
    assert np.flatnonzero(weights_of(din(toys.item_only(**settings), ["item"]), x)).tolist() == [
        0,
        1,
    ]


def spoil(name, value, dtype):
    x, y = toys.sample()
    x[name] = x[name].astype(dtype)
    x[name].reshape(24, -1)[1, 0] = value
    return x, y


BAD_VALUES = [
    ("item", ITEMS, np.int32),
    ("hist_cate", -2, np.int32),
    ("hist_item", 2**32 + 3, np.int64),
    ("user", 1.5, np.float64),
    ("price", np.nan, np.float32),
    ("price", 1e300, np.float64),
    ("length", -1, np.int32),
]


@pytest.mark.parametrize("jit_compile", [None, True])
def test_bad_values_are_named_and_change_no_weight(jit_compile):
    model, untouched = (din(toys.columns(length_name="length")) for _ in range(2))
    model.compile("adam", "binary_crossentropy", jit_compile=jit_compile)
    for name, value, dtype in BAD_VALUES:
        x, y = spoil(name, value, dtype)
        dataset = tf.data.Dataset.from_tensors((x, y))
        for method, arguments in [
            (model.fit, (x, y, 1)),
            (model.fit, (dataset,)),
            (model.train_on_batch, (x, y)),
            (model.evaluate, (x, y)),
            (model.predict, (x,)),
            (model, (x,)),
        ]:
            with pytest.raises(DinError, match=f"'{name}'"):
                method(*arguments)
    with pytest.raises(DinError, match="labels"):
        model.fit(toys.sample()[0], np.full(24, np.nan))
    toys.same_weights(model, untouched)


@pytest.mark.parametrize("ids", [np.float32([2**24 + 2]), np.int64([2**31 + 5])])
def test_ids_that_would_collide_before_hashing_are_refused(ids):
    model = din(toys.item_only(use_hash=True), ["item"])
    with pytest.raises(DinError, match="'item'"):
        model.predict({"item": ids, "hist_item": [[1]]}, verbose=0)


def test_the_seed_decides_every_weight_and_tables_differ():
    columns = [*toys.columns(), SparseFeat("twin", 9, WIDTH)]
    one, again, other = (DIN(columns, HISTORY, seed=seed, **SMALL) for seed in (1, 1, 2))
    toys.same_weights(one, again)
    for ours, theirs in zip(one.get_weights(), other.get_weights(), strict=True):
        assert ours.ndim < 2 or (ours != theirs).all()
    user, twin = (one.get_layer(f"sparse_emb_{name}").get_weights()[0] for name in ("user", "twin"))
    assert (user != twin).all()


def test_without_l2_the_tables_gradients_are_sparse():
    model = din(l2_reg_embedding=0)
    pairs = zip(model.trainable_variables, gradients(model, toys.sample()[0]), strict=True)
    kinds = [type(gradient) for weight, gradient in pairs if "embeddings" in weight.name]
    assert kinds == [tf.IndexedSlices] * 3


@pytest.mark.parametrize("maxlen", [MAXLEN, 3])
def test_two_histories_get_a_unit_each(maxlen):
    x, _ = toys.sample()
    bought = toys.padded(np.random.default_rng(5), x["length"][::-1], ITEMS, maxlen)
    x |= {"buy_item": x["item"], "hist_buy_item": bought}
    purchases = [
        SparseFeat("buy_item", ITEMS, WIDTH, embedding_name="item"),
        history("buy_item", ITEMS, maxlen, table="item"),
    ]
    weights = attention_weights(din(toys.columns() + purchases, [*HISTORY, "buy_item"]), x)
    assert list(weights) == ["hist_item", "hist_buy_item"]
    for name, found in weights.items():
        assert_array_equal(found != 0, x[name] != 0)


def test_several_categories_are_pooled_within_the_event():
    x, _ = toys.sample()
    user, item, cate, price, items, _ = toys.columns()
    several = [
        user,
        item,
        VarLenSparseFeat(cate, 2),
        price,
        items,
        history("cate", CATES, MAXLEN * 2),
    ]
    single, model = din(), din(several)
    toys.copy_weights(single, model)
    twice = {name: np.stack([x[name], x[name]], axis=-1) for name in ("cate", "hist_cate")}
    flat = {"hist_cate": twice["hist_cate"].reshape(24, -1)}
    assert_allclose(scores(model, x | twice), scores(single, x), atol=1e-6)
    assert_allclose(scores(model, x | twice | flat), scores(single, x), atol=1e-6)


def test_a_dense_value_for_each_event_feeds_the_unit():
    x, _ = toys.sample()
    model = din([*toys.columns(), DenseFeat("hist_price", MAXLEN)])
    real = x["hist_item"] > 0
    cheap, dear = (x | {"hist_price": np.where(real, price, np.nan)} for price in (0.0, 1.0))
    assert_array_equal(weights_of(model, cheap) != weights_of(model, dear), real)


def test_ragged_histories_need_no_maxlen():
    x, y = toys.sample()
    model = din(toys.columns(None))
    lists = {
        name: [row[row > 0].tolist() for row in x[name]] for name in ("hist_item", "hist_cate")
    }
    ragged = x | {name: tf.ragged.constant(rows) for name, rows in lists.items()}
    frame = pd.DataFrame(x | lists)
    for inputs in (frame, ragged, tf.data.Dataset.from_tensor_slices(ragged).batch(5)):
        assert_allclose(model.predict(inputs, verbose=0), scores(din(), x), atol=1e-6)
    model.compile("adam", "binary_crossentropy")
    assert np.isfinite(model.fit(frame, y, validation_split=0.25, verbose=0).history["val_loss"])


def test_hashed_pandas_strings_train_under_xla():
    frame = pd.DataFrame({"item": ["a", "b", None], "hist_item": [["a", "c"], [], ["b"]]})
    plain, compiled = (
        din(toys.item_only(use_hash=True, dtype="string"), ["item"]) for _ in range(2)
    )
    for model in (plain, compiled):
        model.compile("sgd", "binary_crossentropy", jit_compile=model is compiled)
        model.fit(frame, pd.Series([1, 0, 1]), verbose=0)
    toys.same_weights(plain, compiled, 1e-6)


def test_a_pooled_column_with_a_length_may_be_padded_on_either_side():
    x, _ = toys.sample(2)
    likes = VarLenSparseFeat(SparseFeat("likes", 5, WIDTH), 3, length_name="liked")
    model = din([*toys.columns(), likes])
    left, right = ({"likes": [row] * 2, "liked": [2, 2]} for row in ([0, 1, 4], [1, 4, 0]))
    assert_allclose(scores(model, x | left), scores(model, x | right), atol=1e-7)
