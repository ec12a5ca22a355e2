"""One part of the samples, which makes its rows on demand."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np

from din_plugin.data import negatives
from din_plugin.data.batching import Batch, Epoch, batch_sizes
from din_plugin.data.counts import count_ids
from din_plugin.data.encoder import Encoder
from din_plugin.data.store import Store
from din_plugin.data.timeline import PARTS, TRAIN
from din_plugin.data.windows import cut_windows
from din_plugin.errors import DinError


class Split:
    """Rows for training or evaluation, as groups of `group_size` that share one event.

    With sampled negatives a group is a positive and then its negatives, which share its user,
    history and context. Otherwise every row is its own group. Rows are sorted by user and time.
    """

    def __init__(
        self,
        store: Store,
        encoder: Encoder,
        part: int,
        events: np.ndarray,
        group_size: int,
        choose: Callable[[int], np.ndarray],
    ) -> None:
        self._store, self._encoder, self._part, self._events = store, encoder, part, events
        self._inputs = encoder.inputs
        self._choose = lru_cache(maxsize=1)(choose)
        self.group_size = group_size
        sampling = encoder.spec.sampling
        self._fresh = bool(part == TRAIN and sampling and sampling.fresh)

    @classmethod
    def of_part(cls, store: Store, encoder: Encoder, part: int) -> Split:
        """The training, validation or test rows of prepared data."""
        events, sampling = store[f"rows.{PARTS[part]}"], encoder.spec.sampling
        count = 0 if not sampling else sampling.train if part == TRAIN else sampling.evaluation

        def choose(epoch: int) -> np.ndarray:
            drawn = _draw(store, encoder, part, events, count, epoch)
            return np.column_stack([store["item"][events], drawn])

        return cls(store, encoder, part, events, 1 + count, choose)

    def __len__(self) -> int:
        return len(self._events) * self.group_size

    def candidates(self, epoch: int = 0) -> np.ndarray:
        """Each row's item code. Only fresh training negatives depend on the epoch."""
        codes = self._choose(epoch if self._fresh else 0).reshape(-1)
        codes.flags.writeable = False
        return codes

    @property
    def labels(self) -> np.ndarray:
        return self._labels(np.repeat(self._events, self.group_size), self.candidates())

    @property
    def users(self) -> np.ndarray:
        """Each row's user code, for GAUC."""
        return self._per_row("user")

    @property
    def times(self) -> np.ndarray:
        """Each row's time in seconds since 1970, or its place if the log has only an order."""
        return self._per_row("time")

    @property
    def history_lengths(self) -> np.ndarray:
        """The number of events in each row's first behaviour, which is at most its `maxlen`."""
        for name in self._encoder.spec.behaviour:
            return self._per_row(f"length.{name}").astype(np.int32)
        return np.zeros(len(self), np.int32)

    @property
    def item_frequencies(self) -> np.ndarray:
        """How many training events each row's candidate has."""
        return self._store["frequency"][self.candidates()]

    @property
    def event_rows(self) -> np.ndarray:
        """The first row of each group: the event that really happened."""
        return np.arange(0, len(self), self.group_size)

    def history_items(self, rows: Any, behaviour: str | None = None) -> np.ndarray:
        """The item codes in the rows' histories, shaped (n, maxlen)."""
        behaviours = self._encoder.spec.behaviour
        name = behaviour or next(iter(behaviours), "")
        if name not in behaviours:
            raise DinError(f"There is no behaviour {name!r}. The spec has {list(behaviours)}.")
        events = self._events[self._checked(rows) // self.group_size]
        starts, lengths = (self._store[f"{key}.{name}"][events] for key in ("start", "length"))
        return cut_windows(self._store[f"events.{name}"], starts, lengths, behaviours[name].maxlen)

    def take(self, rows: Any, epoch: int = 0) -> Batch:
        """The inputs and labels of the given row numbers."""
        return self._take(self.candidates(epoch), self._checked(rows))

    def arrays(self, epoch: int = 0) -> Batch:
        """The inputs and labels of every row, in memory at once."""
        return self.take(np.arange(len(self)), epoch)

    def batches(
        self,
        batch_size: int,
        shuffle: bool = False,
        seed: int = 0,
        epoch: int = 0,
        shard: tuple[int, int] = (0, 1),
    ) -> Iterator[Batch]:
        """One epoch of (inputs, labels). The same arguments always give the same batches.

        `shard=(index, count)` takes every `count`-th row, in batches of `batch_size`.
        """
        return iter(self._epoch(batch_size, shuffle, seed, epoch, shard))

    def dataset(
        self,
        batch_size: int,
        shuffle: bool = False,
        seed: int = 0,
        epoch: int = 0,
        shard: tuple[int, int] = (0, 1),
    ) -> Any:
        """`batches` as a `tf.data.Dataset`. Make one for each epoch: a second pass repeats it."""
        return self._epoch(batch_size, shuffle, seed, epoch, shard).dataset()

    def with_candidates(self, rows: Any, candidates: Any) -> Split:
        """Each of `rows` paired with its own row of item codes in `candidates`, shaped (n, k).

        A new row's label is 1 where its candidate is the item of a positive event.
        """
        events = self._events[self._checked(rows) // self.group_size]
        codes = self._checked_codes(candidates, len(events))
        return Split(
            self._store, self._encoder, self._part, events, codes.shape[1], lambda _: codes
        )

    def counts(self) -> dict[str, np.ndarray]:
        """Each id's occurrences in epoch 0, by embedding table. Padding counts as 0."""
        return count_ids(self._store, self._encoder, self._events, self.candidates())

    def _epoch(
        self, batch_size: int, shuffle: bool, seed: int, epoch: int, shard: tuple[int, int]
    ) -> Epoch:
        sizes = batch_sizes(len(self), batch_size, shard)
        order = np.arange(len(self), dtype=np.int32 if len(self) < 2**31 else np.int64)
        if shuffle:
            if seed < 0:
                raise DinError(f"`seed` is {seed}. Use 0 or more.")
            np.random.default_rng([seed, epoch]).shuffle(order)
        take = partial(self._take, self.candidates(epoch))
        return Epoch(take, order[shard[0] :: shard[1]], sizes)

    def _take(self, candidates: np.ndarray, rows: np.ndarray) -> Batch:
        store, encoder = self._store, self._encoder
        events, items = self._events[rows // self.group_size], candidates[rows]
        windows = {
            name: (store[f"start.{name}"][events], store[f"length.{name}"][events])
            for name in encoder.spec.behaviour
        }
        inputs = {}
        for each in self._inputs:
            if each.behaviour:
                stored = store[f"input.{each.name}"]
                inputs[each.name] = cut_windows(stored, *windows[each.behaviour], each.maxlen)
            elif each.from_items:
                inputs[each.name] = encoder.items.features[each.name].take(items, axis=0)
            elif each.name in encoder.users.features:
                inputs[each.name] = encoder.users.features[each.name][store["user"][events]]
            else:
                inputs[each.name] = store[f"input.{each.name}"].take(events, axis=0)
        return inputs, self._labels(events, items)

    def _labels(self, events: np.ndarray, items: np.ndarray) -> np.ndarray:
        happened = self._store["item"][events] == items
        return (happened & self._store["label"][events]).astype(np.float32)

    def _per_row(self, name: str) -> np.ndarray:
        return np.repeat(self._store[name][self._events], self.group_size)

    def _checked(self, rows: Any) -> np.ndarray:
        rows = np.atleast_1d(rows)
        if rows.size and not (_within(rows, len(self)) and rows.ndim == 1):
            raise DinError(f"`rows` must be a list of row numbers from 0 to {len(self) - 1}.")
        return rows.astype(np.int64)

    def _checked_codes(self, codes: Any, rows: int) -> np.ndarray:
        for transform in self._encoder.transforms.values():
            if transform.group == "candidate" and transform.source == "row":
                raise DinError(
                    f"The candidate feature {transform.name!r} comes from each row, so other "
                    "candidates have no value for it. Move it to an `items` table."
                )
        codes, size = np.asarray(codes), len(self._encoder.items)
        if codes.ndim != 2 or len(codes) != rows or not codes.shape[1] or not _within(codes, size):
            raise DinError(
                f"Expected item codes below {size} in shape ({rows}, k); got {codes.dtype} in "
                f"shape {codes.shape}. `encoder.items.codes(ids)` turns raw ids into codes."
            )
        return codes.astype(np.int32)


def _within(numbers: np.ndarray, size: int) -> bool:
    return numbers.dtype.kind in "iu" and bool(((numbers >= 0) & (numbers < size)).all())


def _draw(
    store: Store, encoder: Encoder, part: int, events: np.ndarray, count: int, epoch: int
) -> np.ndarray:
    users = np.repeat(store["user"][events], count)
    if len(users):
        rng = np.random.default_rng([encoder.spec.seed, part, epoch])
        users = negatives.draw(rng, users, store[f"pool.{PARTS[part]}"], store["positives"])
    return users.reshape(len(events), count)
