import numpy as np
import pytest

from din_plugin import DinError, LazyAdam
from din_plugin.layers import AdaptiveEmbedding, Dice, LocalActivationUnit
from din_plugin.layers.dropout import Dropout
from din_plugin.ops import attention

import deepctr.layers
import tensorflow as tf
from tensorflow import keras

from tests import reference
from tests.core import toys

ACTIVATIONS = {
    "dice": reference.dice,
    "prelu": lambda values, alpha: np.where(values > 0, values, alpha * values),
    "sigmoid": lambda values, alpha: reference.sigmoid(values),
}


def check_gradients(function, arrays, gradients, rng):
    for index, gradient in enumerate(gradients):
        direction = rng.normal(size=arrays[index].shape)
        expected = reference.slope(function, arrays, index, direction)
        assert (tf.convert_to_tensor(gradient).numpy() * direction).sum() == pytest.approx(
            expected, rel=2e-3, abs=2e-4
        )


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("interaction", ["product", "outer"])
@pytest.mark.parametrize("weighting", ["raw", "softmax", "scaled_softmax"])
def test_unit_matches_the_reference_in_outputs_and_gradients(weighting, interaction, activation):
    rng = np.random.default_rng(0)
    query, keys = rng.normal(size=(5, 3)), rng.normal(size=(5, 4, 3))
    mask = rng.random((5, 4)) < 0.6
    mask[0] = False
    unit = LocalActivationUnit((6, 4), activation, weighting, interaction, return_weights=True)
    inputs = [tf.constant(query, tf.float32), tf.constant(keys, tf.float32)]
    unit([*inputs, mask])
    toys.stir(unit)
    alphas = [weight for layer in unit.activations for weight in layer.trainable_weights]
    variables = [*unit.kernels, *unit.biases, *alphas]
    arrays = [query, keys, *(variable.numpy().astype(float) for variable in variables)]
    mix = rng.normal(size=query.shape)

    def expected(query, keys, *weights):
        def activate(index, values):
            return ACTIVATIONS[activation](values, weights[6 + index] if alphas else None)

        return reference.attention(
            query, keys, mask, weights[:3], weights[3:6], activate, weighting, interaction
        )

    with tf.GradientTape() as tape:
        tape.watch(inputs)
        interest, weights = unit([*inputs, mask], training=True)
        loss = tf.reduce_sum(interest * mix)
    np.testing.assert_allclose(interest, expected(*arrays)[0], atol=2e-5)
    np.testing.assert_allclose(weights, expected(*arrays)[1], atol=2e-5)
    gradients = tape.gradient(loss, [*inputs, *variables])
    check_gradients(lambda *moved: (expected(*moved)[0] * mix).sum(), arrays, gradients, rng)


@pytest.mark.parametrize("seed", range(6))
def test_outer_product_of_long_and_empty_rows_is_unmoved_by_trailing_filler(seed):
    rng = np.random.default_rng(seed)
    rows = np.repeat(np.arange(9), rng.choice([0, 1, 15, 16, 17, 70], 9))
    count, filler = len(rows), rng.integers(0, 200)
    shapes = [(9, 3), (count + filler, 3), (15, 4)]
    queries, keys, kernel = (rng.normal(size=shape).astype(np.float32) for shape in shapes)
    found = attention.first_layer(
        attention.factor(tf.constant(kernel), 3, outer=True),
        tf.zeros(4),
        tf.constant(queries),
        tf.constant(keys),
        [],
        tf.constant(np.pad(rows, (0, filler)), tf.int32),
        tf.range(count + filler) < count,
    )
    wide = [[*q, *k, *np.outer(q, k).ravel()] for q, k in zip(queries[rows], keys, strict=False)]
    np.testing.assert_allclose(found[:count], np.array(wide) @ kernel, atol=1e-4)


def test_unit_takes_any_kind_of_mask_and_ignores_what_padding_holds():
    rng = np.random.default_rng(1)
    query, keys = (rng.normal(size=shape).astype(np.float32) for shape in [(3, 2), (3, 4, 2)])
    mask = np.arange(4) < np.array([[0], [2], [4]])
    unit = LocalActivationUnit((3,), seed=0)
    expected = unit([query, keys, mask], training=True)
    dirty = np.where(mask[..., None], keys, np.nan).astype(np.float32)
    compiled = tf.function(lambda *inputs: unit(list(inputs), training=True), jit_compile=True)
    for found in (
        unit([query, dirty], mask=[None, mask], training=True),
        unit([query, tf.ragged.boolean_mask(keys, mask)], training=True),
        unit([query[:, None], keys, mask], training=True)[:, 0],
        compiled(query, dirty, mask),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_dice_matches_the_reference_on_real_positions():
    rng = np.random.default_rng(2)
    values, mask = rng.normal(2, 3, (6, 5, 3)), rng.random((6, 5)) < 0.5
    inputs, dice = tf.constant(values, tf.float32), Dice()
    dice.build(inputs.shape)
    dice.alpha.assign([0.1, -0.3, 0.7])
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        found = tf.boolean_mask(dice(inputs, mask=mask, training=True), mask)
        loss = tf.reduce_sum(found**2)
    arrays = [values, dice.alpha.numpy().astype(float)]
    np.testing.assert_allclose(found, reference.dice(values[mask], arrays[1]), atol=1e-5)
    check_gradients(
        lambda values, alpha: (reference.dice(values[mask], alpha) ** 2).sum(),
        arrays,
        tape.gradient(loss, [inputs, dice.alpha]),
        rng,
    )


def test_dice_moving_statistics_are_a_weighted_mean_of_the_batches_alone():
    dice = Dice(momentum=0.5)
    first, second = np.random.default_rng(3).normal(0, 1e-4, (2, 50, 2)).astype(np.float32)
    trained = dice(first, training=True)
    np.testing.assert_allclose(dice(first), trained, rtol=1e-5)
    dice(second, training=True)
    dice(second, mask=np.zeros(50, bool), training=True)
    np.testing.assert_allclose(dice.moving_variance, (first.var(0) + 2 * second.var(0)) / 3, 1e-4)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("together", [False, True])
def test_penalty_counts_each_id_of_a_shared_table_once(together, compiled):
    counts = np.array([9, 1, 2, 5, 0, 3])
    table = AdaptiveEmbedding(6, 3, counts, strength=0.7, mask_zero=True)
    inputs = [keras.Input((1,), dtype="int32"), keras.Input((3,), dtype="int32")]
    model = keras.Model(inputs, table(inputs) if together else [table(ids) for ids in inputs])
    ids = [tf.constant([[1], [4]]), tf.constant([[1, 2, 2], [3, 0, 0]])]
    rows = toys.stir(model).get_weights()[0]

    @tf.function(jit_compile=compiled)
    def step(ids):
        with tf.GradientTape() as tape:
            vectors = model(ids, training=True)
            loss = tf.add_n(model.losses)
        return vectors, loss, tf.convert_to_tensor(tape.gradient(loss, table.embeddings))

    vectors, loss, gradient = step(ids)
    np.testing.assert_array_equal(vectors[1], rows[ids[1].numpy()])
    assert loss.numpy() == pytest.approx(reference.penalty(rows, [1, 2, 3, 4], counts, 0.7))
    np.testing.assert_allclose(gradient, 0.7 * rows * [[0], [1], [1 / 2], [1 / 5], [1], [0]], 1e-5)
    model(ids, training=False)
    assert model.losses == []


def test_default_strength_is_inverse_to_the_batch_size():
    table = AdaptiveEmbedding(3, 2, [1, 1, 1])
    losses = []
    for rows in (8, 32):
        table(tf.ones((rows, 1), tf.int32), training=True)
        losses.append(float(sum(table.losses)))
    assert losses[0] == pytest.approx(4 * losses[1])


@pytest.mark.parametrize("seed", range(3))
def test_lazy_adam_matches_the_reference_and_spares_absent_rows(seed):
    rng = np.random.default_rng(seed)
    start = rng.normal(size=(12, 3)).astype(np.float32)
    steps = [(rng.integers(0, 10, 5), rng.normal(size=(5, 3)).astype(np.float32)) for _ in range(6)]
    table, optimizer = tf.Variable(start), LazyAdam(0.05)
    for rows, gradients in steps:
        slices = tf.IndexedSlices(tf.constant(gradients), tf.constant(rows), tf.constant([12, 3]))
        optimizer.apply_gradients([(slices, table)])
    np.testing.assert_allclose(table, reference.lazy_adam(start, steps, 0.05), atol=1e-5)
    np.testing.assert_array_equal(table[10:], start[10:])


def test_lazy_adam_is_adam_on_dense_weights():
    found = []
    for optimizer in (
        LazyAdam(0.1, weight_decay=0.2),
        keras.optimizers.Adam(0.1, weight_decay=0.2),
    ):
        weight = tf.Variable([1.0, -2.0])
        for _ in range(4):
            optimizer.apply_gradients([(weight * 3, weight)])
        found.append(weight.numpy())
    np.testing.assert_allclose(*found, rtol=1e-5)


@pytest.mark.parametrize("suffix", ["keras", "h5"])
def test_layers_work_and_reload_in_a_model_of_ones_own(tmp_path, suffix):
    item, past = keras.Input((1,), dtype="int32"), keras.Input((None,), dtype="int32")
    table = AdaptiveEmbedding(9, 4, np.arange(9), mask_zero=True)
    interest = LocalActivationUnit((5,), keras.layers.PReLU)([table(item), table(past)])
    model = keras.Model([item, past], keras.layers.Dense(1)(Dice()(interest[:, 0])))
    x = [np.array([[1], [2]]), np.array([[3, 4, 0], [0, 0, 0]])]
    model.compile(LazyAdam(), "mse")
    model.fit(x, np.array([0.0, 1.0]), verbose=0)
    np.testing.assert_allclose(model(x), model([x[0], x[1][:, :2]]), atol=1e-6)
    model.save(tmp_path / f"own.{suffix}")
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / f"own.{suffix}")(x), model(x))


def test_registration_leaves_deepctrs_own_layers_alone():
    for layer in (Dice, LocalActivationUnit, AdaptiveEmbedding):
        name = f"din_plugin>{layer.__name__}"
        assert (
            deepctr.layers.custom_objects[name] is keras.utils.get_registered_object(name) is layer
        )
    assert deepctr.layers.custom_objects["Dice"] is deepctr.layers.Dice


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: LocalActivationUnit(weighting="soft"), "weighting.*'soft'"),
        (lambda: LocalActivationUnit(activation="dize"), "'dize'"),
        (lambda: AdaptiveEmbedding(3, 2, [1, 2]), "counts"),
        (lambda: AdaptiveEmbedding(3, 2, strength=-1), "strength"),
        (lambda: Dice(epsilon=0), "epsilon"),
    ],
)
def test_bad_arguments_are_named(make, named):
    with pytest.raises(DinError, match=named):
        make()


def test_dropout_keeps_its_share_and_draws_afresh():
    dropout = Dropout(0.3, seed=1)
    first, second = (dropout(tf.ones((400, 50)), training=True).numpy() > 0 for _ in range(2))
    assert first.mean() == pytest.approx(0.7, abs=0.01)
    assert (first & second).mean() == pytest.approx(0.49, abs=0.015)
    assert (first[:, 1:] & first[:, :-1]).mean() == pytest.approx(0.49, abs=0.015)
