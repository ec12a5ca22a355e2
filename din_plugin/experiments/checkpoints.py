"""Everything that a run needs to go on after an epoch, in one file."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import Any

import numpy as np

from din_plugin.errors import DinError
from din_plugin.experiments.folders import RunFolder
from din_plugin.experiments.schedule import Schedule
from din_plugin.optimizers import unwrapped

from tensorflow import keras

CHECKPOINT = "checkpoint.npz"


def save(folder: RunFolder, model: keras.Model, schedule: Schedule, best: list[np.ndarray]) -> None:
    """A finished run keeps its best weights only, which is a quarter of the size."""
    groups = {"best": best}
    if not schedule.finished:
        groups["optimizer"] = [variable.numpy() for variable in _optimizer_state(model)]
        if schedule.waited:
            groups["weights"] = model.get_weights()
    arrays = {f"{name}.{i}": a for name, group in groups.items() for i, a in enumerate(group)}
    folder.write_arrays(CHECKPOINT, {"schedule": json.dumps(asdict(schedule)), **arrays})


def restore(folder: RunFolder, model: keras.Model) -> tuple[Schedule, list[np.ndarray]] | None:
    """Puts the model and its optimiser back. Returns the loop's state and the best weights."""
    arrays = folder.read_arrays(CHECKPOINT)
    if arrays is None:
        return None

    def group(name: str) -> list[np.ndarray]:
        return [array for key, array in arrays.items() if key.startswith(f"{name}.")]

    try:
        schedule = Schedule(**json.loads(str(arrays["schedule"])))
        model.set_weights(group("weights") or group("best"))
        if not schedule.finished:
            for variable, value in zip(_optimizer_state(model), group("optimizer"), strict=True):
                variable.assign(value)
    except (ValueError, KeyError, TypeError):
        raise DinError(
            f"{folder.path / CHECKPOINT} does not fit this model, which must have changed since. "
            f"Delete {folder.path} to train it afresh, or choose another --out."
        ) from None
    return schedule, group("best")


def _optimizer_state(model: keras.Model) -> list[Any]:
    outer = model.optimizer
    optimizer = unwrapped(outer)
    with model.distribute_strategy.scope():
        if isinstance(optimizer, keras.optimizers.legacy.Optimizer):
            optimizer._create_all_weights(model.trainable_variables)
            variables = optimizer.variables()
        else:
            optimizer.build(model.trainable_variables)
            variables = list(optimizer.variables)
    if getattr(outer, "dynamic", False):
        variables += [outer._loss_scale.current_loss_scale, outer.dynamic_counter]
    return variables
