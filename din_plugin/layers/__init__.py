"""Keras layers. Importing this registers all that Keras needs to load the plugin's models."""

from importlib import import_module

from din_plugin.layers.attention import LocalActivationUnit
from din_plugin.layers.embedding import AdaptiveEmbedding
from din_plugin.layers.normalization import Dice

__all__ = ["AdaptiveEmbedding", "Dice", "LocalActivationUnit"]

# Only for their registrations: a saved model also names its model class and its optimiser.
for _module in ("layers.affinity", "layers.head", "layers.stock", "models.model"):
    import_module(f"din_plugin.{_module}")
