"""Keras layers. Importing this registers all that Keras needs to load the plugin's models."""

from importlib import import_module

from din_plugin.layers.attention import LocalActivationUnit
from din_plugin.layers.embedding import AdaptiveEmbedding
from din_plugin.layers.normalization import Dice

__all__ = ["AdaptiveEmbedding", "Dice", "LocalActivationUnit"]

# Only for their registrations: a saved model also names its model class and its optimiser.
for _module in ("affinity", "head", "next_event", "stock"):
    import_module(f"din_plugin.layers.{_module}")
import_module("din_plugin.models.model")
