"""A matcher's candidates for many events: re-ranking them, and judging their order."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from din_plugin.data import Split
from din_plugin.errors import DinError

from tensorflow import keras


@dataclass(frozen=True, eq=False)
class Shortlists:
    """Item codes and their logits, `(rows, k)`, for `rows` of a split. Code 0 is an empty place."""

    split: Split
    rows: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    def pairs(self, negatives: int = 3, seed: int = 0) -> Split:
        """Rows to train a ranker on: each event whose item is listed, and others from its list.

        Unlike the spec's negatives, the draw does not spare the user's later items. Among so few
        candidates, sparing them would tell the ranker which ones are held out.
        """
        own = self.split.candidates()[self.rows][:, None]
        others = (self.items > 0) & (self.items != own)
        kept = np.isfinite(self.ranks()) & others.any(axis=1)
        if negatives < 1 or not kept.any():
            raise DinError(
                f"Got negatives={negatives}, and {kept.sum()} lists with their own item and "
                "another. Both must be 1 or more: train the matcher, or raise `k`."
            )
        first = np.argsort(~others[kept], axis=1, kind="stable")
        counts = others[kept].sum(axis=1, keepdims=True)
        places = np.random.default_rng(seed).integers(counts, size=(len(counts), negatives))
        drawn = np.take_along_axis(self.items[kept], np.take_along_axis(first, places, 1), 1)
        return self.split.with_candidates(self.rows[kept], np.hstack([own[kept], drawn]))

    def reranked(self, model: keras.Model, only_hits: bool = False) -> Shortlists:
        """The same items in the same places, with a ranking model's logits as their scores.

        `only_hits` skips the rows whose own item is not listed. No order changes their quality.
        """
        chosen = np.isfinite(self.ranks()) | (not only_hits)
        scores = self.scores.astype(np.float64)
        if chosen.any():
            pairs = self.split.with_candidates(self.rows[chosen], self.items[chosen])
            chances = model.predict(pairs.dataset(4096), verbose=0).reshape(chosen.sum(), -1)
            chances = chances.astype(np.float64).clip(1e-30, 1 - 1e-9)
            scores[chosen] = np.log(chances) - np.log1p(-chances)
        return replace(self, scores=scores)

    def blended(self, other: Shortlists, share: float) -> Shortlists:
        """A weighted mean of two scorings of the same items; `share` is the weight of `other`."""
        if not np.array_equal(self.items, other.items):
            raise DinError("The two shortlists hold different items. Make one by `reranked`.")
        ours, theirs = (np.where(self.items > 0, each.scores, 0) for each in (self, other))
        return replace(self, scores=(1 - share) * ours + share * theirs)

    def ranks(self) -> np.ndarray:
        """The place of each row's own item, from 1, or infinity. It loses every tie."""
        listed = self.items == self.split.candidates()[self.rows][:, None]
        own = np.where(listed, self.scores, -np.inf).max(axis=1, keepdims=True)
        ahead = (~(self.scores < own) & (self.items > 0)).sum(axis=1)
        return np.where(listed.any(axis=1), ahead, np.inf)

    def gains(self, k: int = 10) -> np.ndarray:
        """Each row's NDCG in the top `k`: `1 / log2(rank + 1)`, or 0 further down."""
        ranks = self.ranks()
        return (ranks <= k) / np.log2(ranks + 1)

    def quality(self, k: int = 10) -> dict[str, float]:
        """Recall and NDCG of the top `k`. A row whose item was not proposed counts as a miss."""
        gains = self.gains(k)
        return {"recall": float((gains > 0).mean()), "ndcg": float(gains.mean())}
