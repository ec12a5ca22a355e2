"""A matcher's candidates for many events: re-ranking them, and judging their order."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from din_plugin.data import Split
from din_plugin.data.negatives import draw_from_lists
from din_plugin.errors import DinError

from tensorflow import keras


@dataclass(frozen=True, eq=False)
class Shortlists:
    """Item codes and their logits, `(rows, k)`, for `rows` of a split. Code 0 is an empty place."""

    split: Split
    rows: np.ndarray
    items: np.ndarray
    scores: np.ndarray

    def pairs(self, listed: int = 2, uniform: int = 0, seed: int = 0) -> Split:
        """Rows to train a ranker on: each event, and negatives from its list and from anywhere.

        Unlike `Split.with_negatives_from`, the draw does not spare the user's later items. Among
        so few candidates, sparing them would tell the ranker which ones are held out.
        """
        rng, real = np.random.default_rng(seed), self.items > 0
        own = self.split.candidates()[self.rows][:, None]
        usable = real & (self.items != own)
        lists = np.take_along_axis(self.items, np.argsort(~usable, axis=1, kind="stable"), axis=1)
        anywhere = rng.choice(np.unique(own), (len(own), listed + uniform))
        drawn = draw_from_lists(rng, usable.sum(axis=1), lists, anywhere[:, :listed])
        return self.split.with_candidates(self.rows, np.hstack([own, drawn, anywhere[:, listed:]]))

    def reranked(self, model: keras.Model) -> Shortlists:
        """The same items in the same places, with a ranking model's logits as their scores."""
        pairs = self.split.with_candidates(self.rows, self.items)
        chances = model.predict(pairs.dataset(4096), verbose=0).reshape(self.items.shape)
        chances = chances.astype(np.float64).clip(1e-30, 1 - 1e-9)
        return replace(self, scores=np.log(chances) - np.log1p(-chances))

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

    def quality(self, k: int = 10) -> dict[str, float]:
        """Recall and NDCG of the top `k`. A row whose item was not proposed counts as a miss."""
        ranks = self.ranks()
        gains = (ranks <= k) / np.log2(ranks + 1)
        return {"recall": float((ranks <= k).mean()), "ndcg": float(gains.mean())}
