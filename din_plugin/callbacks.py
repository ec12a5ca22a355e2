"""GAUC during `fit`."""

from __future__ import annotations

from typing import Any

import numpy as np

from din_plugin.errors import DinError, near_match
from din_plugin.metrics import gauc

from tensorflow import keras


class GAUC(keras.callbacks.Callback):
    """Adds `val_gauc` to each epoch's logs, for any Keras model.

    `EarlyStopping(monitor="val_gauc")` and the like can then watch it. The plugin's models run
    this callback first; with any other model, list it before those that watch it.

    Args:
        x: Validation inputs, as for `predict`. A data set must not shuffle.
        y: Their labels.
        users: The user of each row, or the name of the input that holds them.
        weight: As for `gauc`.
        batch_size: For `predict`, when `x` is not already in batches.
        name: The key in the logs.
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        users: Any,
        weight: str = "impressions",
        batch_size: int = 4096,
        name: str = "val_gauc",
    ) -> None:
        super().__init__()
        if isinstance(users, str):
            if users not in x:
                raise DinError(f"`x` has no input {users!r}.{near_match(users, x)}")
            users = x[users]
        # Bad labels or users should stop the run now, and not after the first epoch.
        gauc(y, np.zeros(len(y)), users, weight)
        self.x, self.y, self.users = x, y, users
        self.weight, self.batch_size, self.name = weight, batch_size, name

    def on_epoch_end(self, epoch: int, logs: dict[str, Any] | None = None) -> None:
        if logs is not None:
            scores = self.model.predict(self.x, batch_size=self.batch_size, verbose=0)
            logs[self.name] = gauc(self.y, scores, self.users, self.weight)
