"""Simulated workloads: Zipf ids and geometric history lengths."""

from dataclasses import dataclass

import numpy as np

import din_plugin  # noqa: F401  (first, so that DeepCTR gets Keras 2)

from deepctr.feature_column import SparseFeat, VarLenSparseFeat

CATEGORIES = 801
HISTORY = ["item", "cate"]


@dataclass(frozen=True)
class Shape:
    items: int
    width: int
    maxlen: int
    mean_length: int
    batch: int

    def columns(self) -> list:
        sizes = {"item": self.items, "cate": CATEGORIES}
        candidate = [SparseFeat(name, size, self.width) for name, size in sizes.items()]
        history = [
            VarLenSparseFeat(
                SparseFeat(f"hist_{name}", size, self.width, embedding_name=name),
                self.maxlen,
                length_name="seq_length",
            )
            for name, size in sizes.items()
        ]
        return candidate + history

    def sample(self, rows: int, seed: int = 0) -> tuple[dict, np.ndarray]:
        rng = np.random.default_rng(seed)
        lengths = np.minimum(rng.geometric(1 / self.mean_length, rows), self.maxlen)
        if self.mean_length == self.maxlen:
            lengths[:] = self.maxlen
        history = np.zeros((rows, self.maxlen), np.int32)
        history[np.arange(self.maxlen) < lengths[:, None]] = self._items(rng, lengths.sum())
        item = self._items(rng, rows)
        x = {
            "item": item,
            "cate": _category(item),
            "hist_item": history,
            "hist_cate": _category(history),
            "seq_length": lengths.astype(np.int32),
        }
        return x, rng.integers(0, 2, rows).astype(np.float32)

    def _items(self, rng: np.random.Generator, count: int) -> np.ndarray:
        # Log-uniform ranks are Zipf's law with exponent 1.
        ranks = np.exp(rng.random(count) * np.log(self.items)).astype(np.int32)
        return np.clip(ranks, 1, self.items - 1)


def _category(items: np.ndarray) -> np.ndarray:
    return np.where(items > 0, items % (CATEGORIES - 1) + 1, 0).astype(np.int32)


SHAPES = {
    "short": Shape(63_002, 64, 100, 8, 512),
    "narrow": Shape(63_002, 16, 50, 8, 1024),
    "full": Shape(27_000, 16, 50, 50, 1024),
    "wide": Shape(2_000_000, 16, 100, 30, 1024),
    "batch-32": Shape(40_000, 32, 50, 10, 32),
    "batch-8192": Shape(40_000, 16, 50, 10, 8192),
    "maxlen-1000": Shape(100_000, 16, 1000, 50, 256),
}
