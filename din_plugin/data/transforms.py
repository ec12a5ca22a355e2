"""A fitted feature: a small record that turns raw values into ids or scaled numbers."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from din_plugin.data.sections import Feature
from din_plugin.errors import DinError

PADDING, UNKNOWN, FIRST_ID = 0, 1, 2
MAX_BUCKETS = 10_000
HASH_PRIME = 2**31 - 1
HASH_WEIGHTS = np.array([pow(950_706_376, i + 1, HASH_PRIME) for i in range(256)], np.int64)
# Seconds in a step, steps in a cycle, and the step at time 0, which was a Thursday.
CYCLES = {"hour": (3600, 24, 0), "weekday": (86_400, 7, 3)}

Origin = Literal["item_id", "item", "user_id", "user", "row", "time"]


def strings(values: list[str]) -> pa.Array:
    return pa.array(values, pa.large_string())


def hash_strings(values: pa.Array) -> np.ndarray:
    """`Σ byte[i] · HASH_WEIGHTS[i mod 256] mod HASH_PRIME` over each value's UTF-8 bytes.

    >>> hash_strings(strings(["a"])).tolist() == [97 * int(HASH_WEIGHTS[0]) % HASH_PRIME]
    True
    """
    hashes = np.zeros(len(values), np.int64)
    for first in range(0, len(values), 1 << 16):
        encoded = [text.encode() for text in values[first : first + (1 << 16)].to_pylist()]
        lengths = np.array([len(text) for text in encoded])
        ends = lengths.cumsum()
        positions = np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)
        terms = np.frombuffer(b"".join(encoded), np.uint8) * HASH_WEIGHTS[positions % 256]
        sums = np.concatenate([[0], (terms % HASH_PRIME).cumsum()])
        hashes[first : first + len(encoded)] = (sums[ends] - sums[ends - lengths]) % HASH_PRIME
    return hashes


def look_up(values: pa.Array, known: pa.Array) -> np.ndarray:
    """`FIRST_ID` plus each value's place in `known`, or `UNKNOWN`."""
    places = pc.index_in(values.cast(pa.large_string()), known).fill_null(UNKNOWN - FIRST_ID)
    return places.to_numpy().astype(np.int32) + FIRST_ID


@dataclass(frozen=True, eq=False)
class Transform:
    """How one feature is encoded. Missing and unseen values get `UNKNOWN`, or 0.0 for `number`.

    | `feature.kind` | Result |
    |---|---|
    | category | 2 + place in `vocabulary`, or 2 + `hash_strings` mod `feature.hash_buckets` |
    | multi | The same for the first `feature.max_values` values, then zeros; none gives `[1]` |
    | number | `(x − mean) / scale`, after `sign(x) · log1p(abs(x))` if `feature.log` |
    | bucket | 2 + the number of `boundaries` that are at most `x` |
    | hour, weekday | 2 + the hour or the weekday (Monday is 0) at `feature.utc_offset` |

    `source` says where the raw value is: the item or user id itself, the item or user table,
    the row's own `column`, or its time.
    """

    name: str
    group: str
    source: Origin
    feature: Feature
    vocabulary: pa.Array = field(default_factory=lambda: strings([]))
    boundaries: tuple[float, ...] = ()
    mean: float = 0.0
    scale: float = 1.0

    @property
    def column(self) -> str:
        return self.feature.column or self.name

    @property
    def columns(self) -> list[str]:
        """The raw columns that it reads."""
        return self.feature.flags or [self.column]

    @property
    def dense(self) -> bool:
        return self.feature.kind == "number"

    @property
    def width(self) -> int:
        """Values for each row or event."""
        return self.feature.max_values if self.feature.kind == "multi" else 1

    @property
    def size(self) -> int:
        """Rows in its embedding table, padding and unknown included."""
        if self.feature.kind in CYCLES:
            return FIRST_ID + CYCLES[self.feature.kind][1]
        if self.feature.kind == "bucket":
            return FIRST_ID + len(self.boundaries) + 1
        return FIRST_ID + (self.feature.hash_buckets or len(self.vocabulary))

    def encode(self, values: pa.Array) -> np.ndarray:
        """Tokens, lists of tokens or numbers as an array of shape (n, `width`)."""
        kind = self.feature.kind
        if kind == "multi":
            tokens, rows, places = self._flatten(values)
            encoded = np.zeros((len(values), self.width), np.int32)
            encoded[:, 0] = UNKNOWN
            encoded[rows, places] = self._ids(tokens)
            return encoded
        if kind == "category":
            return self._ids(values)[:, None]
        numbers = self._numbers(values)
        missing = np.isnan(numbers)
        numbers = np.where(missing, self.mean, numbers)
        if self.dense:
            return ((numbers - self.mean) / self.scale).astype(np.float32)[:, None]
        if kind == "bucket":
            steps = np.searchsorted(self.boundaries, numbers, side="right")
        else:
            length, cycle, start = CYCLES[kind]
            steps = ((numbers + self.feature.utc_offset * 3600) // length + start) % cycle
        return np.where(missing, UNKNOWN, FIRST_ID + steps).astype(np.int32)[:, None]

    def fitted(self, values: pa.Array, counts: np.ndarray) -> Transform:
        """Fitted to `values` that occur `counts` times in training. Known ids keep their rows."""
        if self.feature.kind in ("number", "bucket"):
            numbers = self._numbers(values)
            used = (counts > 0) & ~np.isnan(numbers)
            return self._fit_numbers(numbers[used], counts[used]) if used.any() else self
        if self.feature.hash_buckets:
            return self
        if self.feature.kind == "multi":
            values, rows, _ = self._flatten(values)
            counts = counts[rows]
        seen = pa.table({"value": values.cast(pa.large_string()), "count": counts}).drop_null()
        seen = seen.group_by("value").aggregate([("count", "sum")])
        kept = seen.filter(pc.field("count_sum") >= self.feature.min_count)
        new = kept.sort_by("value")["value"].combine_chunks()
        new = new.filter(look_up(new, self.vocabulary) == UNKNOWN)
        return replace(self, vocabulary=pa.concat_arrays([self.vocabulary, new]))

    def _fit_numbers(self, numbers: np.ndarray, counts: np.ndarray) -> Transform:
        if self.dense:
            mean = float(np.average(numbers, weights=counts))
            spread = float(np.average((numbers - mean) ** 2, weights=counts)) ** 0.5
            return replace(self, mean=mean, scale=spread if np.ptp(numbers) and spread else 1.0)
        if self.feature.boundaries:
            return replace(self, boundaries=tuple(self.feature.boundaries))
        if step := self.feature.step:
            low, high = numbers.min() // step, numbers.max() // step
            if not high - low < MAX_BUCKETS:
                raise DinError(
                    f"`step: {step}` cuts feature {self.name!r} into over {MAX_BUCKETS:,} "
                    "buckets. Raise it, or use `quantiles`."
                )
            edges = np.arange(low + 1, high + 1) * step
        else:
            order = np.argsort(numbers)
            below = counts[order].cumsum()
            shares = np.arange(1, self.feature.quantiles) / self.feature.quantiles
            edges = np.unique(numbers[order][np.searchsorted(below, shares * below[-1], "right")])
            edges = edges[edges > numbers.min()]
        return replace(self, boundaries=tuple(edges.tolist()))

    def _numbers(self, values: pa.Array) -> np.ndarray:
        numbers = values.cast(pa.float64()).to_numpy(zero_copy_only=False)
        return np.sign(numbers) * np.log1p(np.abs(numbers)) if self.feature.log else numbers

    def _ids(self, tokens: pa.Array) -> np.ndarray:
        if not self.feature.hash_buckets:
            return look_up(tokens, self.vocabulary)
        hashed = FIRST_ID + hash_strings(tokens.fill_null("")) % self.feature.hash_buckets
        missing = tokens.is_null().to_numpy(zero_copy_only=False)
        return np.where(missing, UNKNOWN, hashed).astype(np.int32)

    def _flatten(self, lists: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        """The first `width` values of every list, with the row and the place of each."""
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        rows = np.repeat(np.arange(len(lists)), lengths)
        places = np.arange(len(rows)) - (lengths.cumsum() - lengths)[rows]
        kept = places < self.width
        return lists.flatten().filter(kept), rows[kept], places[kept]
