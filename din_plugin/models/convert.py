"""Taking over a trained stock DIN."""

from __future__ import annotations

import os
from typing import Any

from din_plugin.errors import DinError
from din_plugin.layers.activations import SlotPReLU, describe_activation
from din_plugin.layers.attention import LocalActivationUnit
from din_plugin.layers.embedding import AdaptiveEmbedding
from din_plugin.layers.head import MLP, Prediction
from din_plugin.layers.normalization import Dice
from din_plugin.layers.packer import InputPacker
from din_plugin.layers.plan import Behaviour, DenseField, IdField, InputSlot, Plan
from din_plugin.models import network
from din_plugin.models.builders import assemble
from din_plugin.models.loading import load_model
from din_plugin.models.model import InterestModel
from din_plugin.models.resolve import as_layer
from din_plugin.models.stock_graph import maker, origin, sources

from deepctr import layers as stock
from tensorflow import keras

# Enough that the moving statistics taken over count as settled.
_SETTLED = 1000.0


def from_deepctr(model: keras.Model | str | os.PathLike[str], **loading: Any) -> InterestModel:
    """A trained `deepctr.models.DIN`, or the path of a saved one, as the plugin's model.

    It takes the same inputs and predicts the same. For that it keeps the rules that stock trained
    under, faults included: which slots count as padding, and which fields are compared. Compile it
    to go on training; the optimiser starts afresh. Other arguments go to `load_model`.
    """
    if not isinstance(model, keras.Model):
        model = load_model(model, compile=False, **loading)
    attention, dnn, logit, prediction = _main_layers(model)
    reader = _Reader(model)
    layers = [
        InputPacker(reader.plan(attention, dnn), reader.transforms, name=network.PACKER),
        *(_table(table) for table in reader.tables.values()),
        LocalActivationUnit(
            attention.att_hidden_units,
            _activation(attention.local_att.dnn, attention.input[1].shape[1]),
            "softmax" if attention.weight_normalization else "raw",
            name=network.interest_layer_name(0),
        ),
        MLP(
            dnn.hidden_units,
            _activation(dnn, None),
            dnn.use_bn,
            dnn.dropout_rate,
            dnn.l2_reg,
            dnn.seed,
            name=network.MLP,
        ),
        Prediction(prediction.task, name=network.PREDICTION),
    ]
    converted = assemble("din", layers)
    unit, mlp, output = layers[-3:]
    for name, table in reader.tables.items():
        converted.get_layer(name).embeddings.assign(table.embeddings)
    local = attention.local_att
    _assign(unit.kernels, [*local.dnn.kernels, local.kernel])
    _assign(unit.biases, [*local.dnn.bias, local.bias])
    _assign([product.kernel for product in mlp.products], dnn.kernels)
    _assign([product.bias for product in mlp.products], dnn.bias)
    _assign([output.kernel, output.bias], [logit.kernel, prediction.global_bias])
    for ours, theirs in zip(mlp.norms, getattr(dnn, "bn_layers", []), strict=True):
        _assign([ours.gamma, ours.beta], [theirs.gamma, theirs.beta])
        _copy_statistics(ours, theirs)
    stock_activations = [*local.dnn.activation_layers, *dnn.activation_layers]
    for ours, theirs in zip([*unit.activations, *mlp.activations], stock_activations, strict=True):
        _copy_activation(ours, theirs)
    return converted


def _main_layers(model: keras.Model) -> list[Any]:
    kinds = (
        stock.AttentionSequencePoolingLayer,
        stock.DNN,
        keras.layers.Dense,
        stock.PredictionLayer,
    )
    found = [[layer for layer in model.layers if type(layer) is kind] for kind in kinds]
    if any(len(layers) != 1 for layers in found):
        raise DinError(
            f"`from_deepctr` needs a model built by deepctr.models.DIN, and {model.name!r} is not "
            "one. Load a saved one with `din_plugin.load_model`."
        )
    attention, dnn, logit, prediction = (layers[0] for layers in found)
    chain = [(model.outputs[0], prediction), (prediction.input, logit), (logit.input, dnn)]
    if len(model.outputs) != 1 or any(maker(tensor) is not layer for tensor, layer in chain):
        raise DinError(f"{model.name!r} has layers that deepctr.models.DIN does not make.")
    return [attention, dnn, logit, prediction]


class _Reader:
    """Builds a plan from what stock's graph really does, whatever its columns meant."""

    def __init__(self, model: keras.Model) -> None:
        self.inputs = {
            name: InputSlot(name=name, shape=tuple(tensor.shape[1:]), dtype=tensor.dtype.name)
            for name, tensor in zip(model.input_names, model.inputs, strict=True)
        }
        self.tables: dict[str, Any] = {}
        self.vocabularies: dict[str, dict[str, int]] = {}
        self.transforms: dict[str, keras.layers.Layer] = {}

    def plan(self, attention: Any, dnn: Any) -> Plan:
        query, keys = attention.input
        parts = _parts(dnn.input)
        cut = [maker(part) for part in parts].index(attention)
        behaviour = Behaviour(
            name=origin(keys),
            maxlen=keys.shape[1],
            keys=tuple(self._ids(part, multi_valued=True) for part in _parts(keys)),
            queries=tuple(origin(part) for part in _parts(query)),
        )
        return Plan(
            inputs=tuple(self.inputs.values()),
            fields=tuple(self._field(part) for part in parts[:cut]),
            behaviours=(behaviour,),
            dense=tuple(self._dense(part) for part in parts[cut + 1 :]),
            vocabularies=self.vocabularies,
            stock_padding=True,
            stock_softmax=attention.weight_normalization,
        )

    def _field(self, tensor: Any) -> IdField:
        pooling = maker(tensor)
        if not isinstance(pooling, stock.SequencePoolingLayer):
            return self._ids(tensor)
        vectors, *length = sources(tensor)
        settings = {"combiner": pooling.mode, "length_name": origin(length[0]) if length else None}
        if isinstance(maker(vectors), stock.WeightedSequenceLayer):
            settings["weight_norm"] = maker(vectors).weight_normalization
            settings["weight_name"] = origin(sources(vectors)[-1])
            vectors = sources(vectors)[0]
        return self._ids(vectors, multi_valued=True, **settings)

    def _ids(self, vectors: Any, **settings: Any) -> IdField:
        table, (ids,) = maker(vectors), sources(vectors)
        if not isinstance(table, keras.layers.Embedding | AdaptiveEmbedding):
            raise DinError(f"The layer {table.name!r} is not one that deepctr.models.DIN makes.")
        self.tables[table.name] = table
        if isinstance(hasher := maker(ids), stock.Hash):
            settings["hashing"] = "reserve_zero" if hasher.mask_zero else "all_rows"
            if hasher.vocabulary_path:
                tokens, rows = (part.numpy().tolist() for part in hasher.hash_table.export())
                settings["vocabulary"] = key = str(hasher.vocabulary_path)
                self.vocabularies[key] = dict(zip(map(bytes.decode, tokens), rows, strict=True))
        slot = self.inputs[origin(ids)]
        return IdField(
            name=slot.name, table=table.name, size=table.input_dim, dtype=slot.dtype, **settings
        )

    def _dense(self, tensor: Any) -> DenseField:
        slot = self.inputs[origin(tensor)]
        if transformed := isinstance(maker(tensor), keras.layers.Lambda):
            self.transforms[slot.name] = as_layer(maker(tensor).function, slot)
        return DenseField(name=slot.name, width=slot.shape[0], transformed=transformed)


def _parts(tensor: Any) -> list[Any]:
    """What was joined to make a tensor, in order."""
    if isinstance(maker(tensor), stock.Concat | stock.NoMask | keras.layers.Flatten):
        return [part for source in sources(tensor) for part in _parts(source)]
    return [tensor]


def _table(table: Any) -> AdaptiveEmbedding:
    regularizer = table.embeddings_regularizer
    return AdaptiveEmbedding(
        table.input_dim,
        table.output_dim,
        counts=table.counts.numpy() if getattr(table, "has_counts", False) else None,
        strength=getattr(table, "strength", None),
        mask_zero=table.mask_zero,
        embeddings_initializer="zeros",
        embeddings_regularizer=regularizer if getattr(regularizer, "l2", 0) else None,
        trainable=table.trainable,
        name=table.name,
    )


def _activation(dnn: Any, slots: int | None) -> dict[str, Any]:
    layer = next(iter(dnn.activation_layers), None)
    if isinstance(layer, stock.Dice):
        layer = Dice(layer.epsilon)
    elif slots and isinstance(layer, keras.layers.PReLU):
        layer = SlotPReLU(slots)
    return describe_activation(layer)


def _copy_activation(ours: Any, theirs: Any) -> None:
    if isinstance(theirs, stock.Dice):
        ours.alpha.assign(theirs.alphas)
        _copy_statistics(ours, theirs.bn)
    elif [w.shape for w in ours.weights] == [w.shape for w in theirs.weights]:
        ours.set_weights(theirs.get_weights())
    else:
        raise DinError(
            f"The activation {type(theirs).__name__} learned weights for each history slot, "
            "which packed events cannot carry over. Train the plugin's DIN afresh."
        )


def _copy_statistics(ours: Any, theirs: Any) -> None:
    _assign(
        [ours.moving_mean, ours.moving_variance, ours.updates_seen],
        [theirs.moving_mean, theirs.moving_variance, _SETTLED],
    )


def _assign(targets: list[Any], values: list[Any]) -> None:
    for target, value in zip(targets, values, strict=True):
        target.assign(value)
