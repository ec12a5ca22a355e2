"""DeepCTR's own models on a spec's columns."""

from __future__ import annotations

import io
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

from din_plugin.errors import DinError
from din_plugin.experiments.devices import precision_scope
from din_plugin.experiments.factories import accepts

import tensorflow as tf
from deepctr import models
from deepctr.feature_column import VarLenSparseFeat, build_input_features, get_linear_logit
from deepctr.layers import PredictionLayer
from tensorflow import keras

MODELS = {name.lower(): getattr(models, name) for name in models.__all__}
_COLUMN_ARGUMENTS = ("linear_feature_columns", "dnn_feature_columns", "region_feature_columns")
_NEED_LENGTHS = ("BST", "DIEN")
_LENGTH = "seq_length"


def logistic_regression(
    linear_feature_columns: list[Any], l2_reg_linear: float = 1e-5, seed: int = 1024
) -> keras.Model:
    """The wide half of DeepCTR's `WDL` alone."""
    features = build_input_features(linear_feature_columns)
    logit = get_linear_logit(features, linear_feature_columns, seed=seed, l2_reg=l2_reg_linear)
    return keras.Model(list(features.values()), PredictionLayer("binary")(logit))


def l2_arguments(builder: Callable[..., keras.Model]) -> list[str]:
    """The builder's arguments for L2 on its tables."""
    return [name for name in ("l2_reg_embedding", "l2_reg_linear") if accepts(builder, name)]


def build(
    builder: Callable[..., keras.Model],
    columns: list[Any],
    history: list[str],
    seed: int,
    l2: float | None = None,
    **options: Any,
) -> keras.Model:
    """A stock model with every column in each of its parts, and at its defaults otherwise."""
    name = builder.__name__
    if accepts(builder, "task_names") or accepts(builder, "sess_feature_list"):
        raise DinError(
            f"{name} needs several labels or sessions, which a spec does not have. Wrap it in a "
            "function of your own, and pass that as `module:function`."
        )
    if name in _NEED_LENGTHS:
        columns = [_with_length(column, history) for column in columns]
    offered: dict[str, Any] = dict.fromkeys(_COLUMN_ARGUMENTS, columns)
    offered |= {"history_feature_list": history, "seed": seed}
    options |= {key: value for key, value in offered.items() if accepts(builder, key)}
    if l2 is not None:
        options |= dict.fromkeys(l2_arguments(builder), l2)
    try:
        # DeepCTR's layers cast their masks to float32, and so fail under any other policy.
        # Some also print as they build.
        with precision_scope("float32"), redirect_stdout(io.StringIO()):
            model = builder(**options)
            return _counting_events(model, history) if name in _NEED_LENGTHS else model
    except Exception as error:  # Each model has its own way of refusing columns.
        cause = str(error).strip().partition("\n")[0]
        raise DinError(
            f"DeepCTR cannot build {name} on this spec's features ({type(error).__name__}: "
            f"{cause}). Change the spec, or wrap the model and pass it as `module:function`."
        ) from error


def _with_length(column: Any, history: list[str]) -> Any:
    attended = column.name in [f"hist_{feature}" for feature in history]
    if attended:
        return VarLenSparseFeat(column.sparsefeat, column.maxlen, length_name=_LENGTH)
    return column


def _counting_events(model: keras.Model, history: list[str]) -> keras.Model:
    """The model without its input for the history's length, which it then counts itself."""
    inputs = {
        name: keras.Input(given.shape[1:], name=name, dtype=given.dtype)
        for name, given in zip(model.input_names, model.inputs, strict=True)
        if name != _LENGTH
    }
    length = tf.math.count_nonzero(inputs[f"hist_{history[0]}"], 1, keepdims=True, dtype=tf.int32)
    return keras.Model(inputs, model(inputs | {_LENGTH: length}))
