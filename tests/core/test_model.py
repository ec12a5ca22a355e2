import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import din_plugin
from din_plugin import DIN, BaseModel, DinError, LazyAdam, adapt_columns

import deepctr.models
import tensorflow as tf
from deepctr.feature_column import get_feature_names
from tensorflow import keras

from tests import reference
from tests.core import toys
from tests.core.toys import HISTORY, din, scores


def test_signature_and_inputs_are_stocks():
    def described(parameters):
        return [(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]

    ours, stocks = (inspect.signature(f).parameters.values() for f in (DIN, deepctr.models.DIN))
    assert described(ours) == described(stocks)
    columns = toys.columns(length_name="length", weight_name="dwell")
    assert DIN(columns, HISTORY).input_names == get_feature_names(columns)


@pytest.mark.parametrize("pooling", ["attention", "sum", "mean", "max"])
def test_whole_model_matches_the_reference(pooling):
    x, _ = toys.sample()
    if pooling == "attention":
        model = din(att_activation="tanh")
    else:
        model = toys.stir(BaseModel(toys.columns(), HISTORY, pooling=pooling))
    table = {
        name: model.get_layer(layer).get_weights()[0]
        for name, layer in [
            ("user", "sparse_emb_user"),
            *((n, f"sparse_seq_emb_hist_{n}") for n in HISTORY),
        ]
    }
    query = np.concatenate([table[name][x[name]] for name in HISTORY], axis=-1)
    keys = np.concatenate([table[name][x[f"hist_{name}"]] for name in HISTORY], axis=-1)
    mask = x["hist_item"] > 0
    if pooling == "attention":
        weights = model.get_layer("interest_0").get_weights()
        interest, _ = reference.attention(
            query,
            keys,
            mask,
            weights[::2],
            weights[1::2],
            lambda _, s: np.tanh(s),
            "raw",
            "product",
        )
    else:
        pool = getattr(np, pooling)
        interest = [pool(k[m], 0) if m.any() else k[0] * 0 for k, m in zip(keys, mask, strict=True)]
    hidden = np.column_stack([table["user"][x["user"]], query, interest, x["price"]])
    weights = model.get_layer("dnn").get_weights()
    for kernel, bias in zip(weights[::2], weights[1::2], strict=True):
        hidden = np.maximum(hidden @ kernel + bias, 0)
    kernel, bias = model.get_layer("prediction_layer").get_weights()
    assert_allclose(scores(model, x), reference.sigmoid(hidden @ kernel + bias), atol=1e-4)


def test_counts_span_a_shared_table_and_the_penalty_follows_the_formula():
    x, y = toys.sample()
    littered = x | {"hist_item": np.where(x["hist_item"] == 0, 3, x["hist_item"])}
    columns = toys.columns(length_name="length")
    dataset = tf.data.Dataset.from_tensor_slices((x, y)).batch(7)
    used = {name: np.append(x[name], x[f"hist_{name}"][x["hist_item"] > 0]) for name in HISTORY}
    for source in (littered, dataset, [x[name] for name in get_feature_names(columns)]):
        adapted = adapt_columns(columns, source, strength=0.3)
        assert_array_equal(adapted[1].counts, np.bincount(used["item"], minlength=toys.ITEMS))
    model = din(adapted)
    scores(model, x, training=True)
    layers = {"sparse_emb_user": x["user"]} | {f"sparse_seq_emb_hist_{n}": used[n] for n in HISTORY}
    expected = sum(
        reference.penalty(model.get_layer(name).get_weights()[0], ids, np.bincount(ids), 0.3)
        for name, ids in layers.items()
    )
    assert float(sum(model.losses)) == pytest.approx(expected, rel=1e-5)
    scores(model, x)
    assert model.losses == []


def rich(builder=DIN, **options):
    columns = adapt_columns(toys.rich_columns(), toys.rich_sample()[0], strength=0.1)
    return toys.stir(builder(columns, [], **toys.SMALL | options))


def train_by_hand(model, optimizer, batches, compiled=False):
    def step(x, y):
        with tf.GradientTape() as tape:
            errors = keras.losses.binary_crossentropy(y[:, None], model(x, training=True))
            loss = tf.reduce_mean(errors) + sum(model.losses)
        optimizer.minimize(loss, model.trainable_variables, tape)

    step = tf.function(step, jit_compile=True) if compiled else step
    for x, y in batches:
        step(x, y)


@pytest.mark.parametrize(
    ("optimizer", "interaction"),
    [(LazyAdam, "product"), (keras.optimizers.Adam, "product"), (keras.optimizers.Adam, "outer")],
)
def test_compiled_packed_and_plain_steps_all_match_an_eager_loop(optimizer, interaction):
    x, y = toys.rich_sample(40)
    batches = tf.data.Dataset.from_tensor_slices((x, y)).batch(20)
    options = {"dnn_use_bn": True, "dnn_dropout": 0.2, "att_recency": True}
    options |= {"affinity": True, "next_event": 0.1, "embedding_dropout": 0.2}
    options |= {"att_interaction": interaction}
    # A large epsilon keeps Adam from blowing rounding errors up into whole steps.
    by_hand = rich(**options)
    train_by_hand(by_hand, optimizer(0.01, epsilon=1e-2), batches)
    for jit_compile, data in [(True, (x, y, 20)), (False, (batches,))]:
        model = rich(**options)
        model.compile(optimizer(0.01, epsilon=1e-2), "binary_crossentropy", jit_compile=jit_compile)
        model.fit(*data, shuffle=False, verbose=0)
        toys.same_weights(model, by_hand, 1e-5)


def test_a_compiled_loop_of_ones_own_works_on_padded_and_on_packed_batches():
    x, y = toys.sample()
    columns = adapt_columns(toys.columns(length_name="length"), x, strength=0.1)
    eager, on_padded, on_packed = (din(columns, att_weighting="softmax") for _ in range(3))
    batches = tf.data.Dataset.from_tensors((x, y))
    train_by_hand(eager, keras.optimizers.SGD(0.5), batches)
    train_by_hand(on_padded, keras.optimizers.SGD(0.5), batches, compiled=True)
    train_by_hand(on_packed, keras.optimizers.SGD(0.5), on_packed.pack(batches), compiled=True)
    toys.same_weights(on_padded, eager, 1e-5)
    toys.same_weights(on_packed, eager, 1e-5)


def test_lazy_adam_leaves_absent_rows_and_padding_alone():
    x, y = toys.sample(3)
    model = din(adapt_columns(toys.columns(), x))
    table = model.get_layer("sparse_seq_emb_hist_item").embeddings
    before = table.numpy()
    model.compile(LazyAdam(), "binary_crossentropy", jit_compile=True)
    model.fit(tf.data.Dataset.from_tensors((x, y)), epochs=2, verbose=0)
    moved = np.flatnonzero((table.numpy() != before).any(axis=1))
    assert set(moved) == {*x["item"], *x["hist_item"].ravel()} - {0}


def test_fit_means_what_it_means_in_keras():
    x, y = toys.sample(50)
    weights = np.random.default_rng(0).random(50)
    ours = din()
    plain = din()
    plain = keras.Model(plain.inputs, plain.outputs)
    listed = [x[name] for name in ours.input_names]
    found = []
    for model in (ours, plain):
        metrics = {"metrics": [keras.metrics.AUC(name="auc")], "weighted_metrics": ["mae"]}
        model.compile("sgd", "binary_crossentropy", steps_per_execution=2, **metrics)
        history = model.fit(
            listed,
            y,
            batch_size=16,
            epochs=2,
            shuffle=False,
            validation_split=0.2,
            # Keras itself cannot take both kinds of weight at once.
            sample_weight=weights
            if model is ours
            else weights * np.append(1 + 2 * y[:40], [1] * 10),
            class_weight={0: 1.0, 1: 3.0} if model is ours else None,
            verbose=0,
        ).history
        found.append((history, model.evaluate(listed, y, batch_size=7, verbose=0)))
    assert found[0][0].keys() == found[1][0].keys()
    assert_allclose(*([*history.values()] for history, _ in found), rtol=1e-4)
    assert_allclose(found[0][1], found[1][1], rtol=1e-4)


def test_generators_steps_per_epoch_and_regression():
    x, _ = toys.sample(64)
    model = din(task="regression")
    model.compile(keras.optimizers.legacy.Adam(0.02), "mse")
    target = 5 + x["price"]
    before = model.evaluate(x, target, verbose=0)
    model.fit(((x, target) for _ in range(20)), verbose=0)
    model.fit(
        x,
        target,
        batch_size=16,
        steps_per_epoch=2,
        epochs=5,
        validation_data=(x, target),
        verbose=0,
    )
    assert int(model.optimizer.iterations) == 30
    assert model.test_on_batch(x, target) < before / 4


def test_set_random_seed_makes_training_repeat():
    models = []
    for _ in range(2):
        keras.utils.set_random_seed(3)
        models.append(din(dnn_dropout=0.5))
        models[-1].compile("adam", "binary_crossentropy")
        models[-1].fit(*toys.sample(), batch_size=5, epochs=2, verbose=0)
    toys.same_weights(*models)


def test_bulk_predict_equals_one_eager_call_on_rows_sorted_by_length():
    x, _ = toys.sample(20_001)
    x = {name: values[np.argsort(x["length"])] for name, values in x.items()}
    model = din()
    assert_allclose(model.predict(x, verbose=0), scores(model, x), atol=1e-6)
    assert len(model._runtime.predictor.step.compiled_shapes) == 1
    assert model.predict({name: values[:0] for name, values in x.items()}).shape == (0, 1)


def test_varying_lengths_compile_few_shapes():
    x, y = toys.sample(512 * 40 + 9, maxlen=40)
    for data, most in [
        ((x, y, 512), 1),
        ((tf.data.Dataset.from_tensor_slices((x, y)).batch(512),), 2),
    ]:
        model = din(toys.columns(40))
        model.compile(LazyAdam(), "binary_crossentropy")
        model.fit(*data, epochs=2, verbose=0)
        assert 1 <= len(model.train_function.step.compiled_shapes) <= most


@pytest.mark.parametrize(
    "activation", ["Dice", deepctr.layers.Dice, keras.layers.PReLU, tf.nn.gelu]
)
def test_any_activation_serves_in_both_networks(activation):
    model = din(att_activation=activation, dnn_activation=activation)
    found = scores(model, toys.sample()[0], training=True)
    assert len(np.unique(found)) == 24


def test_a_loss_that_xla_cannot_compile_is_not_compiled():
    def loss(labels, predictions):
        tf.print(end="")
        return keras.losses.mse(labels, predictions)

    model = din(toys.columns(40))
    model.compile("adam", loss)
    model.fit(*toys.sample(1024, maxlen=40), batch_size=512, verbose=0)
    assert not model.train_function.step.compiled_shapes


def test_stock_models_take_the_plugins_columns_and_the_same_inputs():
    x, _ = toys.rich_sample()
    columns = adapt_columns(toys.rich_columns(), x)
    assert scores(deepctr.models.DeepFM(columns, columns), x).shape == (24, 1)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"cate": None, "catee": np.ones(24)}, "'cate' is missing. Did you mean 'catee'"),
        ({"item": np.ones(5)}, "24 rows.*'item' has 5"),
        ({"item": np.ones((24, 2))}, "'item' needs one value"),
        ({"item": np.array(["a"] * 24)}, "'item' holds text"),
        ({"price": np.ones((24, 3))}, "'price' needs 1 numbers"),
        ({"hist_cate": np.ones((24, 4))}, "'hist_cate' and 'hist_item'"),
    ],
)
def test_malformed_inputs_are_named(change, named):
    x = {name: v for name, v in (toys.sample()[0] | change).items() if v is not None}
    with pytest.raises(DinError, match=named):
        din().predict(x, verbose=0)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("token,row\n", "line 1"),
        ("1,a\n2,a\n", "line 2"),
        ("99,a\n", "vocabulary_size"),
        ("", "empty"),
    ],
)
def test_a_bad_vocabulary_file_is_named(tmp_path, text, named):
    (tmp_path / "words.csv").write_text(text)
    with pytest.raises(DinError, match=named):
        DIN(toys.item_only(use_hash=True, vocabulary_path=tmp_path / "words.csv"), ["item"])


def test_attention_finds_the_interests_planted_in_the_simulated_shop():
    samples = din_plugin.prepare(din_plugin.load_spec("shop"))
    x, y = samples.train.arrays()
    model = DIN(
        adapt_columns(samples.columns(), x), samples.history_features, att_weighting="softmax"
    )
    model.compile(LazyAdam(3e-3), "binary_crossentropy")
    keras.utils.set_random_seed(0)
    model.fit(x, y, batch_size=256, epochs=4, verbose=0)
    x, _ = samples.validation.arrays()
    weights = din_plugin.attention_weights(model, x)["history"]
    real, related = x["hist_item"] > 0, x["hist_category"] == x["category"]
    mixed = related.any(axis=1) & (real & ~related).any(axis=1)
    on_interest = (weights * related).sum(axis=1)[mixed].mean()
    by_chance = (related.sum(axis=1)[mixed] / real.sum(axis=1)[mixed]).mean()
    assert on_interest > 1.5 * by_chance


def test_affinity_adds_its_two_products_to_the_logit():
    x, _ = toys.sample()
    options = {"task": "regression", "att_weighting": "softmax"}
    model = din(toys.item_only(), ["item"], affinity=True, **options)
    without = din(toys.item_only(), ["item"], **options)
    for layer in without.layers:
        layer.set_weights(model.get_layer(layer.name).get_weights() if layer.weights else [])
    table = model.get_layer("sparse_seq_emb_hist_item").get_weights()[0]
    gains, logits = model.get_layer("affinity_0").get_weights()
    ago = x["length"][:, None] - 1 - np.arange(toys.MAXLEN)
    fading = np.exp(5 * logits[np.clip(ago, 0, 4), 0]) * (ago >= 0)
    fading /= np.maximum(fading.sum(axis=1, keepdims=True), 1e-30)
    weights = gains[0] * fading + gains[1] * din_plugin.attention_weights(model, x)["hist_item"]
    expected = np.einsum("rs,rsw,rw->r", weights, table[x["hist_item"]], table[x["item"]])
    assert_allclose((scores(model, x) - scores(without, x))[:, 0], expected, atol=1e-5)


@pytest.mark.parametrize("training", [False, True])
def test_small_tables_pool_as_large_ones_do(training):
    x, _ = toys.rich_sample()
    model = rich()
    by_layers = keras.Model(model.inputs, model.outputs)  # Keras's own pass gathers every slot.
    assert_allclose(scores(model, x, training), scores(by_layers, x, training), atol=1e-6)
