"""Finding and calling the functions that make models."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

from din_plugin.data import Samples
from din_plugin.errors import DinError

from tensorflow import keras

Factory = Callable[..., keras.Model]


def import_factory(address: str) -> Factory:
    """The function named by `module:function`. The module may be in the current folder."""
    module, _, function = address.partition(":")
    sys.path.insert(0, os.getcwd())
    try:
        return getattr(import_module(module), function)
    except (ImportError, AttributeError, ValueError, TypeError) as error:
        raise DinError(
            f"Could not load the model {address!r}: {error}. Write it as `module:function`, for a "
            "module that is installed or in the current folder."
        ) from error
    finally:
        sys.path.remove(os.getcwd())


def accepts(function: Callable[..., Any], argument: str) -> bool:
    """Whether the function has an argument of this name."""
    return argument in inspect.signature(function).parameters


def call_factory(
    name: str, factory: Factory, samples: Samples, seed: int, options: dict[str, Any]
) -> keras.Model:
    """`factory(columns, history_features, **options)`, with `seed` and `samples` if it has them."""
    offered = {"seed": seed, "samples": samples}
    arguments = {key: value for key, value in offered.items() if accepts(factory, key)} | options
    positional = (samples.columns(), samples.history_features)
    try:
        inspect.signature(factory).bind(*positional, **arguments)
    except TypeError as error:
        raise DinError(
            f"The model {name!r} must take (columns, history_features): {error}."
        ) from None
    model = factory(*positional, **arguments)
    if not isinstance(model, keras.Model):
        raise DinError(f"{name!r} must return a Keras model. Received: {type(model).__name__}.")
    return model
