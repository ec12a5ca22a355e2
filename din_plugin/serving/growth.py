"""A bundle's model with room for the ids of newer data, and all that it has learned."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from din_plugin.data import Encoder, Samples
from din_plugin.errors import DinError
from din_plugin.models.model import InterestModel
from din_plugin.models.network import PACKER
from din_plugin.serving.blueprint import describe, named_weights, rebuild
from din_plugin.serving.bundle import Bundle


def grown_model(bundle: Bundle, samples: Samples) -> InterestModel:
    """A copy of the model for `prepare(..., encoder=bundle.encoder, extend=True)`.

    New ids get fresh rows at the end of their tables. Every other weight is the bundle's.
    """
    _require_extension(bundle.encoder, samples.encoder)
    transforms = {each.name: each.transform for each in samples.encoder.inputs}
    tables = {f.table: transforms[f.name] for f in bundle.model.network.plan.id_fields()}

    def resized(record: dict[str, Any]) -> dict[str, Any]:
        is_field = isinstance(record.get("table"), str)
        return record | {"size": tables[record["table"]].size} if is_field else record

    description = describe(bundle.model)
    for config in (layer["config"] for layer in description["layers"]):
        if config["name"] in tables:
            config["input_dim"] = tables[config["name"]].size
        elif config["name"] == PACKER:
            config["plan"] = json.dumps(json.loads(config["plan"], object_hook=resized))
    model, learned = rebuild(description), named_weights(bundle.model)
    for name, weight in named_weights(model).items():
        old = learned[name].numpy()
        same = weight.shape == old.shape
        weight.assign(old if same else np.concatenate([old, weight.numpy()[len(old) :]]))
    counts = samples.counts()
    for name, transform in tables.items():
        if (table := model.get_layer(name)).has_counts:
            # Counted on the new data alone, a once common id could seem rare and be pulled to
            # zero. A sum would count twice whatever the new data repeats.
            table.counts.assign(
                np.maximum(table.counts.numpy(), counts[transform.name]).astype("f")
            )
    return model


def _require_extension(old: Encoder, new: Encoder) -> None:
    def outline(encoder: Encoder) -> Any:
        return encoder.spec.width, [(e.name, e.behaviour, e.maxlen) for e in encoder.inputs]

    if outline(old) != outline(new):
        raise DinError(
            "The spec's `width`, features or behaviours differ from the bundle's. Start from the "
            "bundle's spec.yaml and change only the data, or train afresh."
        )
    for name, transform in old.transforms.items():
        known = transform.vocabulary
        if not new.transforms[name].vocabulary[: len(known)].equals(known):
            raise DinError(
                f"The ids of {name!r} are not in the bundle's rows. Make the samples with "
                "`prepare(..., encoder=bundle.encoder, extend=True)`."
            )
