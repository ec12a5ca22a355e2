"""Reading the attention out of a model."""

from __future__ import annotations

from typing import Any

import numpy as np

from din_plugin.errors import DinError
from din_plugin.layers.attention import LocalActivationUnit
from din_plugin.layers.checks import plain_errors
from din_plugin.layers.packer import slot_count
from din_plugin.models import arrays
from din_plugin.models.model import InterestModel
from din_plugin.ops.packing import spread

import tensorflow as tf

_CHUNK_ROWS = 1024


def attention_weights(model: InterestModel, x: Any) -> dict[str, np.ndarray]:
    """The weight of each history event, as a `(rows, slots)` array for each behaviour.

    The slots are those of the input, and padding has weight 0. A behaviour goes by the `behaviour`
    of its `HistoryFeat` columns, or else by the name of its first column.

    Args:
        model: From `DIN`, `DINPlus` or `from_deepctr`.
        x: Inputs as for `predict`: in memory, or a `tf.data.Dataset` of batches.
    """
    if not isinstance(model, InterestModel):
        raise DinError("`attention_weights` needs the plugin's DIN. See `from_deepctr`.")
    network = model.network
    if not all(isinstance(unit, LocalActivationUnit) for unit in network.units.values()):
        raise DinError(f"The model {model.name!r} pools its histories with no attention.")
    found: dict[str, list[np.ndarray]] = {name: [] for name in network.units}
    with plain_errors():
        for inputs in arrays.chunks(x, model.input_names, model.input_names, _CHUNK_ROWS):
            batch = network.pack(inputs)
            vectors = network.embed(batch, network.plan.id_fields(), training=False)
            for behaviour in network.plan.behaviours:
                events = network.events(batch, vectors, behaviour)
                events["query"] = network.query(vectors, behaviour)
                _, weights = network.units[behaviour.name](events, training=False)
                shape = tf.stack([network.row_count(batch), slot_count(inputs, behaviour)])
                padded = spread(weights, events["rows"], events["positions"], shape)
                found[behaviour.name].append(padded.numpy())
    return {name: _stack(parts) for name, parts in found.items()}


def _stack(parts: list[np.ndarray]) -> np.ndarray:
    width = max(part.shape[1] for part in parts)
    return np.concatenate([np.pad(part, [(0, 0), (0, width - part.shape[1])]) for part in parts])
