"""The function that Keras's `fit`, `evaluate` and `predict` loops call for each step."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from din_plugin.models.feeding import Data, Feeder
from din_plugin.models.stepping import Step, repays_compiling
from din_plugin.models.streaming import ArrayBatches

import tensorflow as tf


class Runner:
    """Packs the next batch unless it comes packed, and runs the step on it.

    Args:
        may_compile: True for always, False for never, and None for where it pays.
        repeats: Keras's `steps_per_execution` variable, if there is one.
    """

    def __init__(
        self, feeder: Feeder, step: Step, kind: str, may_compile: bool | None, repeats: Any
    ) -> None:
        self.step = step
        self._feeder, self._kind, self._may_compile = feeder, kind, may_compile
        self._training = kind == "train"
        self._repeats = repeats
        self._reset()

    def _reset(self) -> None:
        self._steps: int | None = None
        self._usual_rows: int | None = None
        self._stream: Iterator[Data] | None = None
        self._sizes: Any = None

    @contextmanager
    def over(self, source: Any, steps: int | None) -> Iterator[None]:
        """For one call of `fit`, `evaluate` or `predict`, of so many steps if that is known."""
        self._reset()
        self._steps = steps
        if isinstance(source, ArrayBatches):
            self._usual_rows = source.batch_size
            compiled = bool(self._may_compile) or self._pays(source.batch_size)
            self._stream, self._sizes = source.packed(self._feeder, self._training, compiled)
        try:
            yield
        finally:
            self._reset()

    def __call__(self, iterator: Any) -> Any:
        repeats = 1 if self._repeats is None else int(self._repeats.numpy())
        results = [self._run(iterator) for _ in range(repeats)]
        return tf.concat(results, 0) if self._kind == "predict" and repeats > 1 else results[-1]

    def _run(self, iterator: Any) -> Any:
        network = self._feeder.network
        if self._stream is not None:
            data = next(self._stream)
        else:
            data = self._feeder.pack(next(iterator), self._training)
        if self._may_compile:
            return self.step(data, compiled=True, always=True)
        rows = network.row_count(data[0])
        self._usual_rows = self._usual_rows or rows
        # An epoch's short last batch, or a rare large one, is not worth a compilation of its own.
        usual = rows == self._usual_rows
        usual = usual and (self._sizes is None or network.has_sizes(data[0], self._sizes))
        return self.step(data, compiled=usual and self._pays(rows))

    def _pays(self, rows: int) -> bool:
        network = self._feeder.network
        return self._may_compile is None and repays_compiling(
            network, rows, self._steps, self._training
        )
