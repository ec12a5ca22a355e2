"""How a model is trained. Importing this does not load TensorFlow."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

from din_plugin.errors import DinError, near_match, require_one_of

POLICIES = {"float32": "float32", "mixed": "mixed_float16"}


@dataclass(frozen=True)
class Settings:
    """The settings of the training loop.

    Attributes:
        epochs: The most passes over the training rows.
        batch_size: Rows in one update, over all devices together.
        learning_rate: The first rate, unless the model comes compiled.
        patience: Epochs without a better validation GAUC before the rate is cut, and then before
            training stops.
        precision: "float32", or "mixed" for float16 arithmetic with loss scaling.
        jit: Whether XLA compiles the step. None compiles where that is faster.
    """

    epochs: int = 20
    batch_size: int = 512
    learning_rate: float = 1e-3
    patience: int = 2
    precision: str = "float32"
    jit: bool | None = None

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "patience"):
            object.__setattr__(self, name, require_count(name, getattr(self, name)))
        if not (math.isfinite(self.learning_rate) and self.learning_rate > 0):
            raise DinError(f"`learning_rate` must be above 0. Received: {self.learning_rate}.")
        require_one_of("precision", self.precision, list(POLICIES))

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Settings:
        """Settings from a caller's `**keywords`, with a hint for a misspelt one."""
        known = [each.name for each in fields(cls)]
        for name in keywords.keys() - known:
            raise DinError(f"There is no setting {name!r}.{near_match(name, known)}")
        return cls(**keywords)


def require_count(argument: str, value: int, least: int = 1) -> int:
    """`value`, once it is known to be a whole number of at least `least`."""
    if not isinstance(value, Integral) or value < least:
        raise DinError(
            f"`{argument}` must be a whole number, {least} or more. Received: {value!r}."
        )
    return int(value)
