"""From DeepCTR feature columns to Keras models."""

# `layers` ends by importing the model class, to register it. Going first breaks that cycle.
import din_plugin.layers  # noqa: F401
