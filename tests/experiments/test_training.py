import copy
from functools import partial

import numpy as np
import pytest

from din_plugin import DinError, gauc
from din_plugin.experiments import (
    Diverged,
    Progress,
    Settings,
    choose_devices,
    open_folder,
    train,
)
from din_plugin.experiments.catalogue import own_model
from din_plugin.experiments.pipelines import predict
from din_plugin.experiments.schedule import Schedule

from tensorflow import keras

from tests.experiments import toys

SETTINGS = Settings(epochs=12, batch_size=256, learning_rate=0.03)


class Interrupter(Progress):
    """Interrupts the run each time it reports a finished epoch."""

    def say(self, text):
        if text.startswith("epoch"):
            raise KeyboardInterrupt


def builder(factory, samples):
    return partial(own_model("toy", factory).build, samples)


def curve(trained):
    return [(e["loss"], e["val_gauc"], e["learning_rate"]) for e in trained.history]


@pytest.fixture(scope="module")
def trained(samples):
    blind = copy.copy(samples)
    del blind.test  # Any look at the test rows would now raise.
    return train(builder(toys.tiny, samples), blind, SETTINGS)


def test_the_rate_is_cut_once_and_the_second_stall_stops():
    schedule = Schedule(1.0)
    gaucs = [0.6, 0.7, 0.7, 0.65, 0.69, 0.71, 0.7, 0.7]
    actions = [schedule.record({"val_gauc": value}, patience=2, epochs=20) for value in gaucs]
    assert actions == ["keep", "keep", "wait", "restore", "wait", "keep", "wait", "restore"]
    assert (schedule.finished, schedule.best_epoch, schedule.learning_rate) == (True, 6, 0.1)


def test_the_model_ends_with_the_weights_of_its_best_epoch(trained, samples):
    split = samples.validation
    assert trained.best_epoch < len(trained.history)
    assert trained.val_gauc == max(epoch["val_gauc"] for epoch in trained.history)
    assert gauc(split.labels, predict(trained.model, split), split.users) == trained.val_gauc
    assert {epoch["learning_rate"] for epoch in trained.history} == {0.03, 0.003}
    assert float(trained.model.optimizer.learning_rate) == pytest.approx(0.003)


def test_the_seed_changes_the_run(trained, samples):
    other = train(builder(toys.tiny, samples), samples, Settings(1, 256, 0.03), seed=1)
    assert curve(other)[0] != curve(trained)[0]


@pytest.mark.parametrize(
    ("factory", "settings"),
    [
        (toys.tiny, SETTINGS),
        (toys.tiny, Settings(epochs=2, jit=True)),
        (toys.small_din, Settings(epochs=2)),
        pytest.param(toys.small_din, Settings(2, precision="mixed"), marks=pytest.mark.slow),
    ],
)
def test_a_run_interrupted_after_every_epoch_ends_the_same(samples, tmp_path, factory, settings):
    build = builder(factory, samples)
    whole = train(build, samples, settings)
    with open_folder(tmp_path, {}, choose_devices()) as folder:
        for _ in whole.history:
            with pytest.raises(KeyboardInterrupt):
                train(build, samples, settings, folder=folder, progress=Interrupter())
        resumed = train(build, samples, settings, folder=folder, progress=Interrupter())
    assert curve(resumed) == curve(whole)
    for ours, theirs in zip(resumed.model.get_weights(), whole.model.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_mixed_precision_scales_the_loss_and_leaves_the_policy_as_it_was(samples):
    model = train(builder(toys.tiny, samples), samples, Settings(1, precision="mixed")).model
    assert model.compute_dtype == "float16"
    assert isinstance(model.optimizer, keras.mixed_precision.LossScaleOptimizer)
    assert keras.mixed_precision.global_policy().name == "float32"


def test_training_goes_on_from_an_existing_model(trained, samples):
    model = builder(toys.tiny, samples)()
    model.set_weights(trained.model.get_weights())
    again = train(model, samples, Settings(epochs=1, learning_rate=1e-12))
    assert again.model is model
    assert again.val_gauc == pytest.approx(trained.val_gauc)


def test_a_checkpoint_of_another_model_is_refused(samples, tmp_path):
    with open_folder(tmp_path, {}, choose_devices()) as folder:
        train(builder(toys.tiny, samples), samples, Settings(epochs=1), folder=folder)
        with pytest.raises(DinError, match="does not fit this model"):
            train(builder(toys.wdl_with_dropout, samples), samples, folder=folder)


def test_divergence_is_an_error_of_its_own(samples):
    with pytest.raises(Diverged, match="diverged in epoch 1"):
        train(builder(toys.exploding, samples), samples, SETTINGS)


def test_a_rate_schedule_is_refused(samples):
    model = builder(toys.tiny, samples)()
    decay = keras.optimizers.schedules.CosineDecay(0.1, 10)
    model.compile(keras.optimizers.Adam(decay), "binary_crossentropy")
    with pytest.raises(DinError, match="plain number"):
        train(model, samples)
