"""Subclasses of DeepCTR's feature columns that say more. Stock models accept them all."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from din_plugin.errors import DinError

from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat

DEFAULT_BEHAVIOUR = "history"


class _KeepsAttributes:
    """A named tuple's `_replace` and pickling know its fields only; these keep the rest too."""

    def _replace(self, **changes: Any) -> Any:
        replaced = super()._replace(**changes)  # type: ignore[misc]
        vars(replaced).update(vars(self))
        return replaced

    def __reduce__(self) -> tuple[Any, ...]:
        return self._make, (tuple(self),), copy.copy(vars(self))  # type: ignore[attr-defined,arg-type]


class HistoryFeat(_KeepsAttributes, VarLenSparseFeat):
    """One field of a behaviour's events, paired explicitly with a field of the candidate.

    It needs no `hist_` prefix and no entry in `history_feature_list`. To a stock model it is an
    ordinary `VarLenSparseFeat`, whose arguments come first.

    Args:
        maxlen: The most events in a row, or None for any number.
        candidate: The name of the column it is compared with. None for a field that only
            describes past events, such as a rating.
        behaviour: Fields with the same behaviour describe the same events, and share one
            activation unit.
        values_per_event: Slots for a multi-valued field, pooled within the event by `combiner`.
            The input is `(rows, maxlen * values_per_event)`, event by event. The plugin's models
            also take `(rows, maxlen, values_per_event)`.

    >>> carts = SparseFeat("carted", 1000, 8, embedding_name="item")
    >>> HistoryFeat(carts, maxlen=20, candidate="item", behaviour="cart").maxlen
    20
    """

    candidate: str | None
    behaviour: str
    values_per_event: int
    event_length_name: str | None

    def __new__(
        cls,
        sparsefeat: SparseFeat,
        maxlen: int | None,
        combiner: str = "mean",
        length_name: str | None = None,
        weight_name: str | None = None,
        weight_norm: bool = True,
        *,
        candidate: str | None = None,
        behaviour: str = DEFAULT_BEHAVIOUR,
        values_per_event: int = 1,
    ) -> HistoryFeat:
        if values_per_event < 1:
            raise DinError(f"`values_per_event` must be 1 or more. Received: {values_per_event}.")
        column = super().__new__(
            cls,
            sparsefeat,
            None if maxlen is None else maxlen * values_per_event,
            combiner,
            # A stock model would take a number of events for a number of slots.
            length_name if values_per_event == 1 else None,
            weight_name,
            weight_norm,
        )
        column.candidate = candidate
        column.behaviour = behaviour
        column.values_per_event = values_per_event
        column.event_length_name = length_name
        return column


class HistoryDenseFeat(_KeepsAttributes, DenseFeat):
    """Numbers for each event of a behaviour, such as a price. They feed its activation unit.

    The input is `(rows, maxlen * dimension)`, which a stock model reads as a plain `DenseFeat`.
    The plugin's models also take `(rows, maxlen, dimension)`.

    >>> HistoryDenseFeat("prices", maxlen=20, behaviour="cart").dimension
    20
    """

    behaviour: str
    values_per_event: int

    def __new__(
        cls,
        name: str,
        maxlen: int | None,
        dimension: int = 1,
        dtype: str = "float32",
        transform_fn: Any = None,
        *,
        behaviour: str = DEFAULT_BEHAVIOUR,
    ) -> HistoryDenseFeat:
        slots = None if maxlen is None else maxlen * dimension
        column = super().__new__(cls, name, slots, dtype, transform_fn)
        column.behaviour = behaviour
        column.values_per_event = dimension
        return column


class AdaptedFeat(_KeepsAttributes, SparseFeat):
    """A `SparseFeat` that carries its table's training counts. `adapt_columns` makes these."""

    counts: np.ndarray
    strength: float | None
