"""Fits the encoder on the training events, and writes every input's values once for each event."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from din_plugin.data.database import Database
from din_plugin.data.encoder import Catalogue, Encoder
from din_plugin.data.entities import Entities
from din_plugin.data.files import File
from din_plugin.data.ingest import Ingest
from din_plugin.data.layout import Input
from din_plugin.data.log import require_clock
from din_plugin.data.selection import write_samples
from din_plugin.data.spec import FeatureSpec
from din_plugin.data.store import Store, blocks, count_codes
from din_plugin.data.timeline import TRAIN, training_counts, write_parts, write_windows
from din_plugin.data.transforms import FIRST_ID, UNKNOWN, Transform, look_up
from din_plugin.errors import DinError


def build(
    db: Database,
    spec: FeatureSpec,
    files: dict[str, list[File]],
    store: Store,
    earlier: Encoder | None,
    extend: bool,
) -> tuple[Encoder, dict[str, Any]]:
    """Fills `store`, and returns the encoder with an account of what was read and left out."""
    data = Ingest(db, spec, files, store, earlier.time_format if earlier else "")
    for transform in data.transforms.values():
        if transform.source == "time":
            require_clock(data.log, data.time_format, f"the feature {transform.name!r}")
    if spec.split.dates:
        require_clock(data.log, data.time_format, "a split at dates")
    write_windows(spec, store)
    write_parts(spec, store, data.entities["user"].ids)
    transforms = _fit(data, earlier, extend)
    _note_gaps(data)
    catalogues = {
        kind: _catalogue(kind, entities, transforms, getattr(earlier, f"{kind}s", None))
        for kind, entities in data.entities.items()
    }
    encoder = Encoder(spec, transforms, catalogues["item"], catalogues["user"], data.time_format)
    left_out = write_samples(spec, store, len(encoder.items))
    for each in encoder.inputs:
        if each.behaviour or each.transform.source in ("row", "time"):
            _write_input(data, encoder, each)
    for name, behaviour in spec.behaviour.items():
        store.append(f"events.{name}", np.zeros(behaviour.maxlen, np.int32))
    for name in list(store.shapes):
        if name.partition(".")[0] in ("raw", "member", "owner", "row", "file_part", "part"):
            store.remove(name)
    account = {"dropped": dict(+data.dropped), "history_only": dict(+left_out)}
    return encoder, {**data.totals, **account, "notes": dict(+data.notes)}


def _fit(data: Ingest, earlier: Encoder | None, extend: bool) -> dict[str, Transform]:
    store = data.store
    counts = {
        kind: training_counts(store, store[kind], FIRST_ID + len(entities.ids))
        for kind, entities in data.entities.items()
    }
    in_training = {
        name: (store["part"] == TRAIN)[store[f"owner.{name}"]] for name in data.histories
    }
    for name, weights in in_training.items():
        counts["item"] += count_codes(store[f"events.{name}"], len(counts["item"]), weights)
    if earlier and _outline(earlier.transforms) != _outline(data.transforms):
        raise DinError(
            "The spec's features, or the tables they come from, differ from the encoder's. "
            "Use the spec that the encoder was fitted with (`encoder.spec`), or drop the encoder."
        )
    fitted = {}
    for name, transform in (earlier.transforms if earlier else data.transforms).items():
        seen = []
        if (kind := transform.source.removesuffix("_id")) in counts:
            entities = data.entities[kind]
            seen.append((entities.raw.get(name, entities.ids), counts[kind][FIRST_ID:]))
        if name in data.distinct:
            distinct = data.distinct[name]
            seen.append((distinct, training_counts(store, store[f"raw.{name}"], len(distinct))))
        for each in data.inputs:
            if each.transform.name == name and each.behaviour and each.list_column:
                distinct, codes = data.distinct[each.name], store[f"raw.{each.name}"]
                seen.append(
                    (distinct, count_codes(codes, len(distinct), in_training[each.behaviour]))
                )
        # A trained model depends on the scalers and buckets, so only vocabularies may grow.
        if seen and (not earlier or (extend and transform.feature.kind in ("category", "multi"))):
            values, weights = zip(*seen, strict=True)
            transform = transform.fitted(pa.concat_arrays(values), np.concatenate(weights))
        fitted[name] = transform
    return fitted


def _note_gaps(data: Ingest) -> None:
    """Counts the events for which a feature has no value, or more than it keeps."""
    for name, transform in data.transforms.items():
        if transform.source in data.entities:
            raw = data.entities[transform.source].raw[name]
            counts = count_codes(data.store[transform.source], FIRST_ID + len(raw))[FIRST_ID:]
        elif name in data.distinct:
            raw = data.distinct[name]
            counts = count_codes(data.store[f"raw.{name}"], len(raw))
        else:
            continue
        multi = transform.feature.kind == "multi"
        sizes = pc.list_value_length(raw).fill_null(0) if multi else raw.is_valid().cast("int8")
        data.notes[f"events with no {name}"] = int(counts[sizes.to_numpy() == 0].sum())
        cut = int(counts[sizes.to_numpy() > transform.width].sum())
        data.notes[f"events whose {name} is cut to {transform.width} values"] = cut


def _outline(transforms: dict[str, Transform]) -> list[Any]:
    return [(t.name, t.group, t.source, t.feature.model_dump()) for t in transforms.values()]


def _catalogue(
    kind: str, entities: Entities, transforms: dict[str, Transform], earlier: Catalogue | None
) -> Catalogue:
    """Encodes every item or user, and keeps those that only an `earlier` catalogue has."""
    ids, titles, features = entities.ids, entities.titles, {}
    if earlier:
        gone = look_up(earlier.ids, ids) == UNKNOWN
        ids = pa.concat_arrays([ids, earlier.ids.filter(gone)])
        titles = titles and pa.concat_arrays([titles, earlier.titles.filter(gone)])
    for name, transform in transforms.items():
        if transform.source.removesuffix("_id") == kind:
            raw = entities.raw.get(name, entities.ids)
            unknown = transform.encode(pa.nulls(1, raw.type))
            rows = [np.zeros_like(unknown), unknown, transform.encode(raw)]
            rows += [earlier.features[name][FIRST_ID:][gone]] if earlier else []
            features[name] = np.concatenate(rows)
    return Catalogue(ids, pa.nulls(len(ids), ids.type) if titles is None else titles, features)


def _write_input(data: Ingest, encoder: Encoder, each: Input) -> None:
    store, transform = data.store, each.transform
    member = None
    table: np.ndarray | None
    if each.from_items:
        table, codes = encoder.items.features[transform.name], store[f"events.{each.behaviour}"]
    else:
        key = each.name if each.list_column else transform.name
        timed = transform.source == "time"
        table = None if timed else transform.encode(data.distinct[key])
        codes = store["time" if timed else f"raw.{key}"]
        if each.behaviour and not each.list_column:
            member = store[f"member.{each.behaviour}"]
    for block in blocks(len(codes)):
        chosen = codes[block] if member is None else codes[block][member[block]]
        encoded = transform.encode(pa.array(chosen)) if table is None else table[chosen]
        store.append(f"input.{each.name}", encoded)
    if each.behaviour:
        # Room for a window that starts at the very end.
        store.append(f"input.{each.name}", np.zeros((each.maxlen, transform.width), encoded.dtype))
