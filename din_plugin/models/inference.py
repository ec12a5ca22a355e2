"""`predict` on arrays in memory. Rows are independent, so the chunks can suit the cache."""

from __future__ import annotations

import numpy as np

from din_plugin.models import arrays
from din_plugin.models.feeding import Data, Feeder
from din_plugin.models.stepping import Step
from din_plugin.models.streaming import RowPacker, run_ahead

import tensorflow as tf
from tensorflow import keras

_CHUNK_EVENTS = 16_384
_SMALL_INPUT_SLOTS = 50_000


class BulkPredictor:
    def __init__(self, feeder: Feeder) -> None:
        self._feeder = feeder
        self._chunk_rows = 0
        self.step = Step(lambda data: feeder.network(data[0], False), lambda _, scores: scores)

    def __call__(self, data: Data, may_compile: bool | None, verbose: bool) -> np.ndarray:
        total = arrays.count_rows(data)
        if total == 0:
            return np.zeros((0, 1), np.float32)
        packer = RowPacker(self._feeder, data, training=False)
        if total * self._feeder.network.plan.history_slots <= _SMALL_INPUT_SLOTS:
            chunks, compiled = [np.arange(total)], False
        else:
            size = self._rows_in_a_chunk(packer, total)
            count = -(-total // size)
            # Each chunk takes every count-th row, so that all need about the same room even when
            # the rows are sorted by length. The last few rows wrap around.
            chunks = [(start + count * np.arange(size)) % total for start in range(count)]
            if compiled := may_compile is not False:
                packer.choose_sizes(chunks)

        progress = keras.utils.Progbar(len(chunks), verbose=int(verbose))
        scores = np.empty((total, 1), keras.backend.floatx())
        batches = run_ahead(packer, chunks) if len(chunks) > 1 else map(packer, chunks)
        for rows, packed in zip(chunks, batches, strict=True):
            usual = compiled and self._feeder.network.has_sizes(packed[0], packer.sizes)
            scores[rows] = self.step(packed, usual).numpy()
            if verbose:
                progress.add(1)
        return scores

    def _rows_in_a_chunk(self, packer: RowPacker, total: int) -> int:
        sample = np.linspace(0, total - 1, min(total, 512)).astype(np.int64)
        events = max(packer.needed_sizes(sample).sum() / len(sample), 4)
        # A GPU has no cache to fit, and needs large chunks to be busy.
        ideal = _CHUNK_EVENTS * (16 if tf.config.list_logical_devices("GPU") else 1) / events
        if not ideal / 1.7 < self._chunk_rows < ideal * 1.7:
            self._chunk_rows = 2 ** max(round(np.log2(ideal)), 0)
        return self._chunk_rows
