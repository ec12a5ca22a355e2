"""A trained model with everything that it needs to read raw rows, in one folder."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from din_plugin.atomic import atomic_folder
from din_plugin.data import Encoder
from din_plugin.data.files import Tabular
from din_plugin.data.scoring import Rows, open_rows
from din_plugin.errors import DinError
from din_plugin.models.model import InterestModel
from din_plugin.serving.blueprint import describe, named_weights, rebuild
from din_plugin.serving.manifest import read_manifest, write_manifest

_BLOCK_CELLS = 1 << 24


@dataclass(frozen=True, eq=False)
class Bundle:
    """A model, the encoder of the samples it was trained on, and `details` of its training.

    >>> import din_plugin, pandas as pd
    >>> samples = din_plugin.prepare("shop")
    >>> bundle = Bundle(din_plugin.DIN(samples.columns(), []), samples.encoder)
    >>> row = {"user": "u0001", "item": "i007", "time": "2024-07-01", "history": "i001|i002"}
    >>> bundle.score(pd.DataFrame([row])).shape
    (1,)
    """

    model: InterestModel
    encoder: Encoder
    details: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.model, InterestModel):
            raise DinError(
                "A bundle holds only the plugin's own models. Use din-plus, din or base, or in "
                "Python convert a stock DIN with `from_deepctr`."
            )
        sizes = {each.name: each.size for each in self.model.network.plan.id_fields()}
        inputs = self.encoder.inputs
        wanted = {each.name: each.transform.size for each in inputs if not each.transform.dense}
        if sizes != wanted or set(self.model.input_names) != {each.name for each in inputs}:
            raise DinError(
                "The model's inputs or table sizes differ from the encoder's. Build the model "
                "from `samples.columns()`, and pass the same samples' `encoder`."
            )

    def score(self, rows: Tabular, log: Tabular | None = None) -> np.ndarray:
        """A score for each raw row, in order. See `Encoder.encode` for the arguments."""
        with open_rows(self.encoder, rows, log) as opened:
            blocks = (scores for _, scores in self.score_blocks(opened))
            return np.concatenate([np.zeros(0, np.float32), *blocks])

    def score_blocks(self, rows: Rows) -> Iterator[tuple[dict[str, np.ndarray], np.ndarray]]:
        """The inputs and scores of opened rows, a block at a time so that memory is bounded."""
        cells = sum(each.maxlen * each.transform.width for each in self.encoder.inputs)
        step = max(1, _BLOCK_CELLS // cells)
        for first in range(0, rows.count, step):
            inputs = rows.take(slice(first, first + step))
            yield inputs, self.model.predict(inputs, verbose=0)[:, 0]

    def save(self, folder: str | Path) -> None:
        """Writes a new folder, which appears whole or not at all and holds no pickle."""
        with atomic_folder(folder) as draft:
            self.encoder.save(draft / "encoder")
            (draft / "spec.yaml").write_text(self.encoder.spec.to_yaml(), "utf-8")
            (draft / "model.json").write_text(json.dumps(describe(self.model), indent=1), "utf-8")
            weights: dict[str, Any] = {k: v.numpy() for k, v in named_weights(self.model).items()}
            np.savez(draft / "weights.npz", **weights)
            write_manifest(draft, self.details)

    @classmethod
    def load(cls, folder: str | Path) -> Bundle:
        """Reads what `save` wrote, once every file has passed its checksum."""
        folder = Path(folder)
        details = read_manifest(folder).details
        try:
            model = rebuild(json.loads((folder / "model.json").read_text("utf-8")))
            with np.load(folder / "weights.npz", allow_pickle=False) as saved:
                for name, variable in named_weights(model).items():
                    variable.assign(saved[name])
        except DinError:
            raise
        except (ValueError, TypeError, LookupError) as error:
            raise DinError(
                f"This release cannot build the model in {folder}: {str(error)[:200]}. Use the "
                "release that its bundle.json names, or train again."
            ) from None
        return cls(model, Encoder.load(folder / "encoder"), details)
