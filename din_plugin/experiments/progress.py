"""What a run shows while it trains: a line for each epoch, and a bar in a terminal."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich import progress as bars
from rich.console import Console

from tensorflow import keras


class Progress:
    """Writes to standard error, unless `visible` is false. `label` starts each line."""

    def __init__(self, label: str = "", visible: bool = True) -> None:
        self.label, self.visible = label, visible
        self._console = Console(
            stderr=True, force_jupyter=False, markup=False, highlight=False, emoji=False
        )

    def named(self, label: str) -> Progress:
        """The same display under another label."""
        return Progress(label, self.visible)

    def say(self, text: str) -> None:
        if self.visible:
            self._console.print(f"{self.label}: {text}" if self.label else text, soft_wrap=True)

    @contextmanager
    def epoch(self, number: int, steps: int) -> Iterator[list[keras.callbacks.Callback]]:
        """Yields the callbacks that move the bar of one `fit` call."""
        if not (self.visible and self._console.is_terminal):
            yield []
            return
        columns = (
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.MofNCompleteColumn(),
            bars.TimeRemainingColumn(),
        )
        with bars.Progress(*columns, console=self._console, transient=True) as bar:
            yield [_Advance(bar, bar.add_task(f"{self.label} epoch {number}", total=steps))]


class _Advance(keras.callbacks.Callback):
    def __init__(self, bar: bars.Progress, task: bars.TaskID) -> None:
        super().__init__()
        # Otherwise Keras would wait for the device after every step, to hand over the loss.
        self._supports_tf_logs = True
        self._bar, self._task = bar, task

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._bar.update(self._task, completed=batch + 1)
