"""Early stopping: when to cut the rate, and when to stop."""

from __future__ import annotations

from dataclasses import dataclass, field

_RATE_CUT = 10


@dataclass
class Schedule:
    """The state of the training loop, in plain values that a checkpoint can hold.

    Each entry of `history` has `epoch`, `loss`, `val_gauc`, `val_logloss`, `learning_rate`, and
    the `seconds` and `cpu_seconds` spent in `fit` so far.

    >>> schedule = Schedule(learning_rate=1.0)
    >>> [schedule.record({"val_gauc": g}, patience=1, epochs=9) for g in (0.6, 0.5, 0.7, 0.7)]
    ['keep', 'restore', 'keep', 'restore']
    >>> schedule.best_epoch, schedule.learning_rate, schedule.finished
    (3, 0.1, True)
    """

    learning_rate: float
    history: list[dict[str, float]] = field(default_factory=list)
    best_epoch: int = 0
    waited: int = 0
    was_cut: bool = False
    finished: bool = False

    @property
    def best_gauc(self) -> float:
        return self.history[self.best_epoch - 1]["val_gauc"]

    def record(self, epoch: dict[str, float], patience: int, epochs: int) -> str:
        """Adds an epoch. Says to "keep" these weights as the best, "restore" those, or "wait"."""
        self.history.append(epoch)
        self.finished = len(self.history) >= epochs
        if not self.best_epoch or epoch["val_gauc"] > self.best_gauc:
            self.best_epoch, self.waited = len(self.history), 0
            return "keep"
        self.waited += 1
        if self.waited < patience:
            return "wait"
        if self.was_cut:
            self.finished = True
        else:
            self.learning_rate /= _RATE_CUT
        self.waited, self.was_cut = 0, True
        return "restore"
