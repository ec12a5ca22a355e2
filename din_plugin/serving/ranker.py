"""Scoring many candidates for one user."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from din_plugin.errors import DinError, near_match
from din_plugin.layers.checks import plain_errors
from din_plugin.models import arrays
from din_plugin.models.model import InterestModel
from din_plugin.models.stepping import layers_compile
from din_plugin.ops.context import call_directly, ops_in_sequence
from din_plugin.serving.crossing import BLOCK_CANDIDATES, Crossing

import tensorflow as tf

_CANDIDATES_IN_A_CALL = 32 * BLOCK_CANDIDATES
# Below this, filling a block costs more than compiling saves.
_FEW_CANDIDATES = BLOCK_CANDIDATES // 4


def score_candidates(
    model: InterestModel, user: Mapping[str, tf.Tensor], candidates: Mapping[str, tf.Tensor]
) -> tf.Tensor:
    """`Ranker.score` as plain ops, for graphs of your own. `user`'s tensors have one row."""
    return Crossing(model.network, compiled=False)(dict(user), dict(candidates))


class Ranker:
    """Scores candidates as `model.predict` would, but handles the user's history once.

    It is thread-safe, and reads the model's current weights. The first request warms it up; no
    later history length or candidate count needs more. Memory does not grow with the candidates.

    >>> from deepctr.feature_column import SparseFeat, VarLenSparseFeat
    >>> from din_plugin import DIN
    >>> item = SparseFeat("item", 100, 8)
    >>> history = VarLenSparseFeat(SparseFeat("hist_item", 100, 8, embedding_name="item"), 50)
    >>> ranker = Ranker(DIN([item, history], ["item"]))
    >>> ranker.score({"hist_item": [4, 9]}, {"item": [1, 2, 3]}).shape
    (3,)
    """

    def __init__(self, model: InterestModel) -> None:
        if not isinstance(model, InterestModel):
            raise DinError(
                "Ranker needs a model from the plugin's DIN, DINPlus or BaseModel. "
                "Convert a stock DIN with `from_deepctr`."
            )
        self.model = model
        plan = model.network.plan
        self._slots = {slot.name: slot for slot in plan.inputs}
        self._events = plan.event_id_names
        self._hashed = {field.name for field in plan.id_fields() if field.hashing}
        self._dense = {field.name for field in plan.dense}
        self._functions: dict[Any, tuple[Callable, Callable]] = {}
        self._warming = threading.Lock()
        self._not_warming = tf.constant(False)

    def score(self, user: Mapping[str, Any], candidates: Any) -> np.ndarray:
        """One score for each candidate.

        Args:
            user: Input names to one row's values. A history may be padded or not.
            candidates: The other input names to N values each, as a dict or a DataFrame.
        """
        for name in self._slots:
            if (name in user) == (name in candidates):
                unused = [str(key) for key in (*user, *candidates) if key not in self._slots]
                problem = "in both" if name in user else "in neither of"
                raise DinError(
                    f"The input {name!r} is {problem} `user` and `candidates`; it belongs in one."
                    f"{near_match(name, unused)}"
                )
        rows = {name: candidates[name] for name in self._slots if name in candidates}
        if not rows:
            raise DinError("`candidates` holds none of the model's inputs.")
        rows = {name: self._typed(name, values) for name, values in arrays.to_arrays(rows).items()}
        row = {name: self._one_row(name, user[name]) for name in self._slots if name in user}
        count = arrays.count_rows(rows)
        scores = np.empty(count, np.float32)
        with plain_errors():
            for start in range(0, count, _CANDIDATES_IN_A_CALL):
                part = slice(start, start + _CANDIDATES_IN_A_CALL)
                chunk = {name: values[part] for name, values in rows.items()}
                scores[part] = self._run(row, chunk, few=count - start < _FEW_CANDIDATES)
        return scores

    def top_k(
        self, user: Mapping[str, Any], candidates: Any, k: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The positions and scores of the best `k` candidates, best first; ties stay in order."""
        if k < 0:
            raise DinError(f"`k` must be 0 or more. Received: {k}.")
        scores = self.score(user, candidates)
        best = np.argsort(-scores, kind="stable")[:k]
        return best, scores[best]

    def score_many(self, requests: Iterable[tuple[Mapping[str, Any], Any]]) -> list[np.ndarray]:
        """`score` for each `(user, candidates)` pair."""
        return [self.score(user, candidates) for user, candidates in requests]

    def _one_row(self, name: str, value: Any) -> np.ndarray:
        row = self._typed(name, arrays.to_array([value], name))
        # Events with several values have an axis of their own. A leading 1 is just the row's.
        if name in self._events and row.ndim > 2 and row.shape[1] != 1:
            return row
        return row[0] if name in self._events and row.ndim == 4 else row.reshape(1, -1)

    def _typed(self, name: str, values: Any) -> np.ndarray:
        """One type and rank for each input, so that no way of writing it needs another trace."""
        if isinstance(values, tf.RaggedTensor):
            values = values.to_tensor().numpy()
        values = values[:, None] if values.ndim == 1 else values
        dtype = tf.as_dtype(self._slots[name].dtype)
        if values.size == 0:
            values = values.astype(dtype.as_numpy_dtype)
        if dtype.is_floating and name not in self._hashed and values.dtype.kind in "biu":
            return values.astype(np.float64)
        wide = {"i": np.int64, "u": np.int64, "b": np.int64}.get(values.dtype.kind, values.dtype)
        if dtype.is_floating and values.dtype.kind == "f":
            wide = np.float64
        return values.astype(wide, copy=False)

    def _run(self, row: arrays.Arrays, rows: arrays.Arrays, few: bool) -> np.ndarray:
        inputs = row | rows
        key = (len(row), *((name, values.dtype, values.ndim) for name, values in inputs.items()))
        key += tuple(inputs[name].shape[1:] for name in self._dense)
        tensors = [
            tf.constant(v, tf.string if v.dtype == object else None) for v in inputs.values()
        ]
        if key not in self._functions:
            with self._warming:
                if key not in self._functions:
                    self._functions[key] = self._warm_up(list(row), list(rows), tensors)
        plain, compiled = self._functions[key]
        with ops_in_sequence():
            return call_directly(plain if few else compiled, [self._not_warming, *tensors]).numpy()

    def _warm_up(
        self, user: list[str], candidates: list[str], tensors: list[tf.Tensor]
    ) -> tuple[Callable, Callable]:
        specs = []
        for name, tensor in zip(user + candidates, tensors, strict=True):
            widths = tensor.shape[1:] if name in self._dense else [None] * (tensor.shape.rank - 1)
            specs.append(tf.TensorSpec([1 if name in user else None, *widths], tensor.dtype))

        def traced(compiled: bool) -> Callable:
            def run(warming: tf.Tensor, *inputs: tf.Tensor) -> tf.Tensor:
                row = dict(zip(user, inputs, strict=False))
                rows = dict(zip(candidates, inputs[len(user) :], strict=True))
                return Crossing(self.model.network, compiled, compiled and warming)(row, rows)

            flag = tf.TensorSpec((), tf.bool)
            with ops_in_sequence():
                function = tf.function(run, autograph=False).get_concrete_function(flag, *specs)
                function(tf.constant(True), *tensors)
            return function

        plain = traced(False)
        return plain, traced(True) if layers_compile(self.model.network) else plain
