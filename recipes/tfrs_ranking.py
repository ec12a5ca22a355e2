"""DIN inside a `tfrs.Model`, trained through `tfrs.tasks.Ranking`.

python recipes/tfrs_ranking.py                      # the simulated shop
python recipes/tfrs_ranking.py my-spec.yaml --epochs 3
"""

import argparse
from typing import Any

import din_plugin
from din_plugin.data import Samples

import tensorflow as tf
import tensorflow_recommenders as tfrs
from tensorflow import keras


class RankingModel(tfrs.Model):
    """`tfrs.Model` adds its layers' losses to the task's, so the adaptive penalty still applies."""

    def __init__(self, samples: Samples) -> None:
        super().__init__()
        columns = din_plugin.adapt_columns(samples.columns(), samples.train.dataset(4096))
        self.din = din_plugin.DINPlus(columns, samples.history_features)
        self.task = tfrs.tasks.Ranking(
            keras.losses.BinaryCrossentropy(), metrics=[keras.metrics.AUC(name="auc")]
        )

    def call(self, features: dict[str, tf.Tensor], training: bool = False) -> tf.Tensor:
        return self.din(features, training=training)

    def compute_loss(self, inputs: Any, training: bool = False) -> tf.Tensor:
        features, labels = inputs
        return self.task(labels[:, None], self(features, training=training))


def main(arguments: list[str] | None = None) -> float:
    """Trains the model, and prints and returns its test GAUC."""
    parser = argparse.ArgumentParser(description="DIN inside a TensorFlow Recommenders model.")
    parser.add_argument("spec", nargs="?", default="shop")
    parser.add_argument("--data", help="the folder with the data files")
    parser.add_argument("--epochs", type=int, default=5)
    options = parser.parse_args(arguments)

    samples = din_plugin.prepare(options.spec, options.data)
    model = RankingModel(samples)
    model.compile(optimizer=din_plugin.LazyAdam(3e-3))
    for epoch in range(options.epochs):
        model.fit(samples.train.dataset(256, shuffle=True, epoch=epoch), verbose=2)

    # `model.din` is the plugin's own model still, for a `Ranker` or a `Bundle`.
    test = samples.test
    gauc = din_plugin.gauc(
        test.labels, model.din.predict(test.dataset(4096), verbose=0), test.users
    )
    print(f"Test GAUC{' (simulated data)' if samples.spec.simulated else ''}: {gauc:.4f}")
    return gauc


if __name__ == "__main__":
    main()
