"""From DeepCTR feature columns to Keras models."""
