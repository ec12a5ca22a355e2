"""A bundle as a SavedModel that takes raw ids, and needs nothing but TensorFlow."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from din_plugin.atomic import atomic_folder
from din_plugin.errors import DinError
from din_plugin.layers.checks import require
from din_plugin.serving.bundle import Bundle
from din_plugin.serving.graph_encoder import GraphEncoder, Tensors
from din_plugin.serving.ranker import score_candidates
from din_plugin.serving.sides import is_candidate

import tensorflow as tf

ROWS, RANK = "serving_default", "rank"


def export(bundle: Bundle, folder: str | Path) -> dict[str, dict[str, tf.TensorSpec]]:
    """Writes a new SavedModel folder, and returns the inputs of its two signatures.

    `serving_default` takes independent rows. `rank` takes one user and many candidates, and
    handles the history once. Each gives `score`, with one value for each row or candidate.
    """
    with atomic_folder(folder) as draft:
        model, encode = bundle.model, GraphEncoder(bundle.encoder)
        raw_inputs = encode.raw_inputs

        def score_rows(raw: Tensors) -> tf.Tensor:
            return model(encode(_as_long_as_items(raw)), training=False)[:, 0]

        def rank(raw: Tensors) -> tf.Tensor:
            own = {name: value for name, value in raw.items() if raw_inputs[name].of_candidate}
            inputs = encode({name: v[None] for name, v in raw.items()} | _as_long_as_items(own))
            candidates = {
                e.name: inputs.pop(e.name) for e in bundle.encoder.inputs if is_candidate(e)
            }
            return score_candidates(model, inputs, candidates)

        specs: dict[str, dict[str, tf.TensorSpec]] = {ROWS: {}, RANK: {}}
        for name, each in raw_inputs.items():
            events = [None] if each.behaviour else []
            specs[ROWS][name] = tf.TensorSpec([None, *events], each.dtype, name)
            specs[RANK][name] = tf.TensorSpec(
                [None] if each.of_candidate else events, each.dtype, name
            )
        # Only the variables are tracked, not the Keras model, so that loading needs no Keras.
        root = tf.Module()
        root.encoder, root.model_variables = encode, list(model.variables)
        signatures = {ROWS: _traced(score_rows, specs[ROWS]), RANK: _traced(rank, specs[RANK])}
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        try:
            tf.saved_model.save(root, str(draft), signatures, options)
        except tf.errors.OpError as error:
            raise DinError(
                f"Could not write {folder}: {error.message[:300]}. Check the free space there."
            ) from None
    return specs


def _traced(score: Callable[[Tensors], tf.Tensor], specs: dict[str, tf.TensorSpec]) -> Any:
    function = tf.function(lambda raw: {"score": score(raw)}, autograph=False)
    return function.get_concrete_function(specs)


def _as_long_as_items(raw: Tensors) -> Tensors:
    count = tf.shape(raw["item_id"])[0]
    return {
        name: require(
            tf.shape(values)[0] == count, values, f"`{name}` needs as many rows as `item_id`."
        )
        for name, values in raw.items()
    }
