"""Everything fitted on the training data, which a trained model needs to read raw rows."""

from __future__ import annotations

import hashlib
import json
import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from din_plugin.atomic import atomic_folder
from din_plugin.data.columns import feature_columns, history_features
from din_plugin.data.files import Tabular
from din_plugin.data.layout import Input, list_inputs
from din_plugin.data.spec import FeatureSpec
from din_plugin.data.transforms import FIRST_ID, Transform, look_up, strings
from din_plugin.errors import DinError

ENCODER_VERSION = 1


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Every known item, or user. Code `2 + i` is `ids[i]`; 0 is padding and 1 is unknown.

    `features` has an array of shape (`len(self)`, width) for each feature, indexed by code. A code
    is not an embedding row: an item seen only after training has a code, but an unknown id.
    """

    ids: pa.Array
    titles: pa.Array
    features: dict[str, np.ndarray] = field(repr=False)

    def __len__(self) -> int:
        return FIRST_ID + len(self.ids)

    def codes(self, ids: Iterable[object]) -> np.ndarray:
        """The codes of raw ids."""
        return look_up(strings([str(each).strip() for each in ids]), self.ids)

    def raw_ids(self, codes: Iterable[int]) -> list[str | None]:
        """The raw ids of codes, with None for padding and unknown."""
        return [self.ids[c - FIRST_ID].as_py() if c >= FIRST_ID else None for c in map(int, codes)]

    def names(self, codes: Iterable[int]) -> list[str]:
        """Text to show for each code: its title, or else its id."""
        return [
            self.titles[c - FIRST_ID].as_py() or self.ids[c - FIRST_ID].as_py()
            if c >= FIRST_ID
            else ("", "unknown")[c]
            for c in map(int, codes)
        ]


@dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """The spec, a `Transform` for each feature, and the encoded items and users."""

    spec: FeatureSpec
    transforms: dict[str, Transform]
    items: Catalogue
    users: Catalogue
    time_format: str

    @property
    def inputs(self) -> list[Input]:
        """The model's inputs, in the order of `columns`."""
        return list_inputs(self.spec, self.transforms)

    @property
    def history_features(self) -> list[str]:
        """The `history_feature_list` argument of `DIN`."""
        return history_features(self.inputs)

    def columns(self, width: int | None = None) -> list[Any]:
        """DeepCTR columns for the plugin's models and stock ones, DIN included, alike."""
        return feature_columns(self.inputs, self.spec.width if width is None else width)

    def encode(self, rows: Tabular, log: Tabular | None = None) -> dict[str, np.ndarray]:
        """Model inputs for raw rows, a DataFrame or a file, in their order.

        `rows` has the spec's item column, and its user, time and other columns if features use
        them. With `log`, a row's history is its user's strictly earlier events there, or all of
        them if `rows` has no time column. Without, a column named after each behaviour (for
        ready-made samples, the spec's) lists item ids, oldest first, and each field that comes
        from the log is a parallel list named after its input, such as `hist_rating`.
        """
        from din_plugin.data.scoring import encode_rows

        return encode_rows(self, rows, log)

    def digest(self) -> str:
        """A hash of everything that `save` writes."""
        digest = hashlib.sha256(json.dumps(self._record()).encode())
        for texts in self._texts().values():
            digest.update(json.dumps(texts.to_pylist()).encode())
        for table in self._tables().values():
            digest.update(table.tobytes())
        return digest.hexdigest()

    def save(self, folder: str | Path) -> None:
        """Writes JSON, Parquet and NumPy files, with no pickle, into a new or empty folder."""
        with atomic_folder(folder) as draft:
            (draft / "encoder.json").write_text(json.dumps(self._record(), indent=1), "utf-8")
            for name, texts in self._texts().items():
                with (draft / f"{name}.parquet").open("wb") as stream:
                    pq.write_table(pa.table({"text": texts}), stream, write_page_checksum=True)
            tables: dict[str, Any] = self._tables()
            np.savez(draft / "tables.npz", **tables)

    @classmethod
    def load(cls, folder: str | Path) -> Encoder:
        """Reads what `save` wrote."""
        try:
            return cls._read(Path(folder))
        except DinError:
            raise
        except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
            raise DinError(
                f"The encoder in {folder} is missing or damaged ({error}). "
                "Restore it from a copy, or train again."
            ) from None

    @classmethod
    def _read(cls, folder: Path) -> Encoder:
        def texts(name: str) -> pa.Array:
            with (folder / f"{name}.parquet").open("rb") as stream:
                table = pq.ParquetFile(stream, page_checksum_verification=True).read()
            return table["text"].combine_chunks()

        record = json.loads((folder / "encoder.json").read_text("utf-8"))
        if record["version"] != ENCODER_VERSION:
            raise DinError(
                f"The encoder in {folder} has format {record['version']}, and this release reads "
                f"format {ENCODER_VERSION}. Upgrade din-plugin."
            )
        spec = FeatureSpec.from_dict(record["spec"], str(folder / "encoder.json"))
        transforms = {}
        for group, name, feature in spec.features():
            source, boundaries, mean, scale = (record["transforms"][name][key] for key in _FITTED)
            vocabulary = texts(f"vocabulary.{name}")
            transforms[name] = Transform(
                name, group, source, feature, vocabulary, tuple(boundaries), mean, scale
            )
        with np.load(folder / "tables.npz", allow_pickle=False) as tables:
            items, users = (
                Catalogue(
                    texts(f"{kind}.ids"),
                    texts(f"{kind}.titles"),
                    {
                        name: tables[f"{kind}.{name}"]
                        for name, transform in transforms.items()
                        if transform.source.removesuffix("_id") == kind
                    },
                )
                for kind in ("item", "user")
            )
        return cls(spec, transforms, items, users, record["time_format"])

    def _record(self) -> dict[str, Any]:
        return {
            "version": ENCODER_VERSION,
            "spec": self.spec.to_dict(),
            "time_format": self.time_format,
            "transforms": {
                name: {key: getattr(transform, key) for key in _FITTED}
                for name, transform in self.transforms.items()
            },
        }

    def _texts(self) -> dict[str, pa.Array]:
        texts = {f"vocabulary.{name}": t.vocabulary for name, t in self.transforms.items()}
        for kind, catalogue in (("item", self.items), ("user", self.users)):
            texts |= {f"{kind}.ids": catalogue.ids, f"{kind}.titles": catalogue.titles}
        return texts

    def _tables(self) -> dict[str, np.ndarray]:
        return {
            f"{kind}.{name}": table
            for kind, catalogue in (("item", self.items), ("user", self.users))
            for name, table in catalogue.features.items()
        }


_FITTED = ("source", "boundaries", "mean", "scale")
