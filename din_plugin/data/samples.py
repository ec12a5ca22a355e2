"""Prepared samples: three splits, their columns and their encoder."""

from __future__ import annotations

from typing import Any

import numpy as np

from din_plugin.data.encoder import Encoder
from din_plugin.data.negatives import is_positive, positives_of
from din_plugin.data.split import Split
from din_plugin.data.store import Store
from din_plugin.data.timeline import TEST, TRAIN, VALIDATION


class Samples:
    """What `prepare` returns. Every model gets the same rows from it.

    Attributes:
        train, validation, test: The three `Split`s.
        encoder: Everything fitted. `encoder.items.features` is the encoded catalogue.
        summary: What `din inspect` shows, as plain values.
        fingerprint: A hash of the encoded samples that ignores names, paths and file formats.
        history_features: The `history_feature_list` argument of `DIN`.
    """

    def __init__(self, store: Store, encoder: Encoder, summary: dict[str, Any]) -> None:
        self._store = store
        self.encoder, self.spec, self.summary = encoder, encoder.spec, summary
        self.fingerprint: str = summary["fingerprint"]
        self.history_features = encoder.history_features
        self.train = Split.of_part(store, encoder, TRAIN)
        self.validation = Split.of_part(store, encoder, VALIDATION)
        self.test = Split.of_part(store, encoder, TEST)

    def __repr__(self) -> str:
        sizes = (
            f"{len(self.train):,} train, {len(self.validation):,} validation, {len(self.test):,}"
        )
        return f"<Samples {self.spec.name}: {sizes} test rows>"

    def columns(self, width: int | None = None) -> list[Any]:
        """DeepCTR columns for the plugin's models and stock ones, DIN included, alike."""
        return self.encoder.columns(width)

    def counts(self) -> dict[str, np.ndarray]:
        """Each id's occurrences over one epoch of training rows, by embedding table."""
        return self.train.counts()

    @property
    def item_codes(self) -> np.ndarray:
        """The codes of the items that occur in the log."""
        counted = self._store["frequency"] > 0
        for name in ("validation", "test"):
            counted = counted | (self._store[f"pool.{name}"] > 0)
        return np.flatnonzero(counted).astype(np.int32)

    @property
    def item_frequencies(self) -> np.ndarray:
        """The number of training events of each item code."""
        return self._store["frequency"]

    def positives(self, user: int) -> np.ndarray:
        """The sorted item codes of a user code's positives, in all three splits."""
        return positives_of(self._store["positives"], int(user))

    def is_positive(self, users: Any, items: Any) -> np.ndarray:
        """Whether each item code is among its user's `positives`. The arrays broadcast."""
        return is_positive(self._store["positives"], np.asarray(users), np.asarray(items))
