"""Arrays on disk: written a block at a time, and read through memory maps."""

from __future__ import annotations

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from din_plugin.data import database


class Store:
    """Named arrays in a folder. `shapes` has each one's dtype and shape, and reopens it."""

    def __init__(self, folder: Path, shapes: dict[str, Any] | None = None) -> None:
        self.folder = folder
        self.shapes: dict[str, Any] = shapes or {}
        self._open: dict[str, np.ndarray] = {}

    def append(self, name: str, block: np.ndarray) -> None:
        _, shape = self.shapes.setdefault(name, [block.dtype.str, [0, *block.shape[1:]]])
        with self._path(name).open("ab") as stream:
            stream.write(np.ascontiguousarray(block, self.shapes[name][0]).data)
        shape[0] += len(block)
        self._open.pop(name, None)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._open:
            dtype, shape = self.shapes[name]
            self._open[name] = (
                np.asarray(np.memmap(self._path(name), dtype, "r", shape=tuple(shape)))
                if math.prod(shape)
                else np.zeros(shape, dtype)
            )
        return self._open[name]

    def remove(self, name: str) -> None:
        self._open.pop(name, None)
        del self.shapes[name]
        self._path(name).unlink()

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.bin"


def blocks(length: int) -> Iterator[slice]:
    """Slices that cover `length` rows in bounded memory. There is always at least one."""
    step = database.BLOCK_ROWS
    return (slice(first, min(first + step, length)) for first in range(0, max(length, 1), step))


def user_blocks(users: np.ndarray) -> Iterator[slice]:
    """Like `blocks`, over sorted user codes, but never cutting through a user."""
    cuts = np.unique(np.searchsorted(users, users[:: database.BLOCK_ROWS])).tolist()
    return map(slice, cuts, [*cuts[1:], len(users)])


def count_codes(codes: np.ndarray, size: int, weights: np.ndarray | None = None) -> np.ndarray:
    """`np.bincount` in blocks, as int64. Each row's weight applies to all of its columns."""
    counts = np.zeros(size, np.int64)
    for block in blocks(len(codes)):
        for column in np.atleast_2d(codes[block].T):
            weight = None if weights is None else weights[block]
            counts += np.bincount(column, weight, size).astype(np.int64)
    return counts
