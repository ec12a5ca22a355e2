"""The stage before DIN: a two-tower model that proposes candidates, on TensorFlow Recommenders."""

from __future__ import annotations

from typing import Any

import numpy as np

from din_plugin.data import Samples, Split
from din_plugin.data.batching import Batch, Epoch, batch_sizes
from din_plugin.errors import DinError
from din_plugin.optimizers import LazyAdam
from din_plugin.serving.shortlists import Shortlists
from din_plugin.serving.sides import is_candidate
from din_plugin.serving.towers import Towers

import tensorflow as tf
import tensorflow_recommenders as tfrs

# Query-item scores held at once during a search.
_SEARCH_CELLS = 1 << 23
_VALIDATION_EVENTS = 5000


class Matcher(tfrs.Model):
    """Finds a few hundred items for each user, from the same samples as the ranker.

    Args:
        samples: From `prepare`. The items of its log are the ones that can be found.
        width: The length of a query's or an item's vector.
        temperature: Divides the cosines in the in-batch softmax.
        dropout: The rate on both towers' vectors.
        seed: Decides the initial weights, dropout and the order of the batches.

    >>> from din_plugin.data import prepare
    >>> samples = prepare("shop")
    >>> Matcher(samples).shortlists(samples.test, k=20, rows=[0, 11]).items.shape
    (2, 20)
    """

    def __init__(
        self,
        samples: Samples,
        width: int = 64,
        temperature: float = 0.1,
        dropout: float = 0.2,
        seed: int = 0,
    ) -> None:
        super().__init__(name="matcher")
        _check(samples, width, temperature, dropout)
        self._samples, self._seed, self._temperature = samples, seed, temperature
        self.towers = Towers(samples.encoder, width, dropout, seed)
        self.task = tfrs.tasks.Retrieval(temperature=temperature, remove_accidental_hits=True)
        train = samples.train
        counts = np.bincount(train.candidates()[train.labels > 0])
        self._shares = tf.constant(counts / counts.sum(), tf.float32)

    def compute_loss(self, inputs: Any, training: bool = False) -> tf.Tensor:
        """The loss of a batch of (inputs, item codes), whose other items are the negatives."""
        features, codes = inputs
        queries, items = self.towers(features, training=training)
        # Popular items turn up as negatives more often, and would be ranked too low for it.
        shares = tf.gather(self._shares, codes)
        return self.task(queries, items, candidate_sampling_probability=shares, candidate_ids=codes)

    def positives(self, batch_size: int = 1024, epoch: int = 0) -> tf.data.Dataset:
        """One shuffled epoch of the positive training events, for `fit`."""
        train = self._samples.train
        codes, rows = train.candidates(), np.flatnonzero(train.labels)

        def take(chosen: np.ndarray) -> Batch:
            return train.take(chosen)[0], codes[chosen]

        order = np.random.default_rng([self._seed, epoch]).permutation(rows)
        options = tf.data.Options()
        options.autotune.enabled = False
        epoch_of = Epoch(take, order, batch_sizes(len(rows), batch_size, (0, 1)))
        return epoch_of.dataset().with_options(options)

    def train(
        self, epochs: int = 20, k: int = 100, batch_size: int = 1024, learning_rate: float = 0.01
    ) -> list[float]:
        """Fits until two epochs fail to raise validation recall at `k`, and keeps the best.

        Returns each epoch's recall, on up to 5,000 validation events.
        """
        if epochs < 1:
            raise DinError(f"`epochs` must be 1 or more. Received: {epochs}.")
        self.compile(optimizer=LazyAdam(learning_rate))
        validation = self._samples.validation
        rows = np.flatnonzero(validation.labels)
        rows = rows[:: -(-len(rows) // _VALIDATION_EVENTS) or 1]
        recalls: list[float] = []
        for epoch in range(epochs):
            self.fit(self.positives(batch_size, epoch), verbose=0, shuffle=False)
            recalls.append(self.shortlists(validation, k, rows).quality(k)["recall"])
            if np.argmax(recalls) == epoch:
                best = self.towers.get_weights()
            elif np.argmax(recalls) <= epoch - 2:
                break
        self.towers.set_weights(best)
        return recalls

    def index(self, k: int = 100) -> tfrs.layers.factorized_top_k.BruteForce:
        """An exact top-k index of the items as they are now: inputs to (cosines, item codes)."""
        codes, features = self._samples.item_codes, self._samples.encoder.items.features
        items = self.towers.item({name: table[codes] for name, table in features.items()})
        index = tfrs.layers.factorized_top_k.BruteForce(self.towers.query, min(k, len(codes)))
        index.towers = self.towers  # So that a SavedModel of the index has their weights.
        return index.index(items, tf.constant(codes))

    def shortlists(
        self, split: Split, k: int = 100, rows: Any = None, repeats: bool = False
    ) -> Shortlists:
        """The best `k` items for each of a split's `rows`, by default its positives.

        Items in the row's first history are left out, unless `repeats` is set.
        """
        rows = np.flatnonzero(split.labels) if rows is None else np.atleast_1d(rows)
        if k < 1 or not len(rows):
            raise DinError(f"Got k={k} and {len(rows)} rows. Both must be 1 or more.")
        index, count = self.index(), len(self._samples.item_codes)
        k, step = min(k, count), max(1, _SEARCH_CELLS // count)
        items, scores = np.zeros((len(rows), k), np.int32), np.zeros((len(rows), k), np.float32)
        for first in range(0, len(rows), step):
            block = slice(first, first + step)
            inputs, _ = split.take(rows[block])
            seen = np.zeros((len(rows[block]), 0), np.int32)
            if self._samples.spec.behaviour and not repeats:
                seen = split.history_items(rows[block])
            spare = int((seen > 0).sum(axis=1).max())
            cosines, found = (part.numpy() for part in index(inputs, k=min(k + spare, count)))
            barred = (found[:, :, None] == seen[:, None, :spare]).any(axis=2)
            found[barred], cosines[barred] = 0, -np.inf
            order = np.argsort(barred, axis=1, kind="stable")[:, :k]
            items[block] = np.take_along_axis(found, order, axis=1)
            scores[block] = np.take_along_axis(cosines, order, axis=1) / self._temperature
        return Shortlists(split, rows, items, scores)


def _check(samples: Samples, width: int, temperature: float, dropout: float) -> None:
    if width < 1 or not temperature > 0 or not 0 <= dropout < 1:
        raise DinError(
            f"Got width={width}, temperature={temperature} and dropout={dropout}. The first two "
            "must be above 0, and dropout from 0 to below 1."
        )
    inputs = samples.encoder.inputs
    if all(map(is_candidate, inputs)):
        raise DinError(
            "A matcher needs something to match on. Add a `behaviour` or `user` feature."
        )
    for each in filter(is_candidate, inputs):
        if not each.from_items:
            raise DinError(
                f"The candidate feature {each.name!r} comes from each row, so items cannot be "
                "indexed ahead of time. Move it to an `items` table."
            )
