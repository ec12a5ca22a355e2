"""The one training loop: early stopping on validation GAUC, resumable after any epoch."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from din_plugin.data import Samples
from din_plugin.errors import DinError
from din_plugin.experiments import checkpoints
from din_plugin.experiments.compiling import compile_model, seed_dropout
from din_plugin.experiments.devices import Placement, choose_devices, precision_scope
from din_plugin.experiments.folders import RunFolder
from din_plugin.experiments.pipelines import predict, quiet_tracing, training_batches
from din_plugin.experiments.progress import Progress
from din_plugin.experiments.schedule import Schedule
from din_plugin.experiments.scores import measure, require_gauc
from din_plugin.experiments.settings import Settings, require_count
from din_plugin.experiments.sharing import from_writer
from din_plugin.optimizers import unwrapped

from tensorflow import keras

Builder = Callable[[], keras.Model]


class Diverged(DinError):
    """The loss or the scores stopped being finite. `history` has the epochs before that."""

    def __init__(self, history: list[dict[str, float]]) -> None:
        super().__init__(
            f"Training diverged in epoch {len(history) + 1}: the loss or the scores are not "
            "finite. Lower the learning rate, and look for huge values in numeric features."
        )
        self.history = history


@dataclass(frozen=True)
class Trained:
    """What `train` returns.

    Attributes:
        model: The model with its best weights. It belongs to no strategy, so one worker alone
            can save it or predict with it.
        history: A dict for each epoch; see `Schedule`.
        best_epoch: Counted from 1.
        val_gauc: That epoch's validation GAUC.
    """

    model: keras.Model
    history: list[dict[str, float]]
    best_epoch: int
    val_gauc: float


def train(
    model: keras.Model | Builder,
    samples: Samples,
    settings: Settings | None = None,
    *,
    seed: int = 0,
    folder: RunFolder | None = None,
    placement: Placement | None = None,
    progress: Progress | None = None,
) -> Trained:
    """Trains until validation GAUC stops rising, and never reads the test rows.

    After `patience` epochs without a new best, the best weights come back and the rate falls to
    a tenth. The second time, training stops.

    Args:
        model: A function that builds or loads the model, which several devices call twice. On one
            device it may be the model itself. A model that comes compiled keeps its optimiser.
        samples: From `prepare`.
        settings: The defaults of `Settings` if None.
        seed: Decides the order of the rows, dropout, and any weight with no seed of its own.
        folder: From `open_folder`. A checkpoint is written there after each epoch, and the same
            call goes on from it, to the result of an uninterrupted run.
        placement: From `choose_devices`. By default the folder's, or else the automatic choice.
        progress: Where to show progress. By default, nowhere.

    Raises:
        Diverged: If the loss or the scores stop being finite.
    """
    settings = settings or Settings()
    placement = placement or (folder.placement if folder else choose_devices())
    if progress is None or not placement.is_writer:
        progress = Progress(visible=False)
    require_gauc(samples.validation, "validation")
    loop = _Loop(model, samples, settings, require_count("seed", seed, 0), placement, progress)
    return loop.run(folder)


class _Loop:
    def __init__(
        self,
        source: keras.Model | Builder,
        samples: Samples,
        settings: Settings,
        seed: int,
        placement: Placement,
        progress: Progress,
    ) -> None:
        self.samples, self.settings, self.seed = samples, settings, seed
        self.placement, self.progress = placement, progress
        if isinstance(source, keras.Model) and (
            placement.strategy or settings.precision != "float32"
        ):
            raise DinError(
                "Several devices and mixed precision must be set up before the model is made. "
                "Pass a function that builds or loads it."
            )
        with placement.scope():
            self.model = self.scorer = self._build(source)
            compile_model(self.model, settings, len(samples.train))
        if placement.strategy:
            # A plain copy scores, since a strategy would reorder rows and need every worker.
            with placement.local():
                self.scorer = self._build(source)

    def _build(self, source: keras.Model | Builder) -> keras.Model:
        if isinstance(source, keras.Model):
            return source
        keras.utils.set_random_seed(self.seed)
        with precision_scope(self.settings.precision):
            return source()

    def run(self, folder: RunFolder | None) -> Trained:
        model, settings = self.model, self.settings
        schedule = Schedule(self._rate())
        best: list[np.ndarray] = []
        if folder and (saved := checkpoints.restore(folder, model)):
            schedule, best = saved
            if not schedule.finished:
                self.progress.say(f"resuming after epoch {len(schedule.history)}")
        while not schedule.finished:
            epoch = self._epoch(schedule)
            action = schedule.record(epoch, settings.patience, settings.epochs)
            if action == "keep":
                best = model.get_weights()
            elif action == "restore":
                model.set_weights(best)
            if folder:
                checkpoints.save(folder, model, schedule, best)
            self.progress.say(
                f"epoch {epoch['epoch']}, loss {epoch['loss']:.4f}, "
                f"validation GAUC {epoch['val_gauc']:.4f}, {epoch['seconds']:.0f} s"
                + (f"; back to epoch {schedule.best_epoch}" if action == "restore" else "")
            )
        self.scorer.set_weights(best)
        return Trained(self.scorer, schedule.history, schedule.best_epoch, schedule.best_gauc)

    def _rate(self) -> float:
        optimizer = unwrapped(self.model.optimizer)
        rate = optimizer.get_config()["learning_rate"]
        if isinstance(rate, dict):
            raise DinError("The loop cuts the rate itself. Give the optimiser a plain number.")
        return float(f"{float(rate):.7g}")

    def _epoch(self, schedule: Schedule) -> dict[str, float]:
        done, model, placement = len(schedule.history), self.model, self.placement
        model.optimizer.learning_rate = schedule.learning_rate
        seed_dropout(model, self.seed, done)
        wall, cpu = time.perf_counter(), time.process_time()
        batches, steps = training_batches(
            self.samples.train, self.settings.batch_size, self.seed, done, placement
        )
        with placement.scope(), quiet_tracing(), self.progress.epoch(done + 1, steps) as callbacks:
            logs = model.fit(
                batches, steps_per_epoch=steps, shuffle=False, callbacks=callbacks, verbose=0
            )
        before = schedule.history[-1] if done else {}
        epoch = {
            "epoch": done + 1,
            "loss": float(logs.history["loss"][0]),
            "learning_rate": schedule.learning_rate,
            "seconds": before.get("seconds", 0) + time.perf_counter() - wall,
            "cpu_seconds": before.get("cpu_seconds", 0) + time.process_time() - cpu,
        }
        if self.scorer is not model:
            self.scorer.set_weights(model.get_weights())
        # Workers that differed in the last digit would stop at different epochs.
        shared = from_writer(placement, lambda: json.dumps(epoch | self._validate()).encode())
        epoch = json.loads(shared or "")
        if not all(map(math.isfinite, epoch.values())):
            raise Diverged(schedule.history)
        return epoch

    def _validate(self) -> dict[str, float]:
        with self.placement.local():
            scores = predict(self.scorer, self.samples.validation)
        if not np.isfinite(scores).all():
            return {"val_gauc": math.nan}
        found = measure(self.samples.validation, scores)
        return {"val_gauc": found["gauc"], "val_logloss": found["logloss"]}
