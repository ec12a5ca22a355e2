"""`predict` on arrays in memory."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from din_plugin.models import arrays, feeding, stepping

import tensorflow as tf


class BulkPredictor:
    def __init__(self, feeder: feeding.Feeder) -> None:
        self._feeder = feeder
        self.step = stepping.Step(lambda data: feeder.network(data[0], False), lambda _, y: y)

    def __call__(self, x: arrays.Arrays, may_compile: bool | None, verbose: bool) -> np.ndarray:
        total = arrays.count_rows(next(iter(x.values())))
        size = int(os.environ.get("R", 1024))

        def run(start):
            chunk = {k: tf.convert_to_tensor(v[start : start + size]) for k, v in x.items()}
            return self.step(self._feeder.pack((chunk,), False), start + size <= total).numpy()

        first = run(0)
        with ThreadPoolExecutor(int(os.environ.get("W", 2))) as pool:
            return np.concatenate([first, *pool.map(run, range(size, total, size))])
