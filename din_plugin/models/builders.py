"""`DIN`, `BaseModel` and `DINPlus`: functions from DeepCTR's feature columns to a Keras model."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from din_plugin.layers.affinity import Affinity
from din_plugin.layers.attention import LocalActivationUnit
from din_plugin.layers.base import derive_seed
from din_plugin.layers.dropout import Dropout
from din_plugin.layers.head import MLP, Prediction
from din_plugin.layers.next_event import NextEvent
from din_plugin.layers.packer import InputPacker
from din_plugin.layers.plan import Plan
from din_plugin.layers.pooling import EventPooling
from din_plugin.models import network
from din_plugin.models.model import InterestModel
from din_plugin.models.resolve import Columns

from tensorflow import keras


def DIN(
    dnn_feature_columns: Iterable[Any],
    history_feature_list: Sequence[str],
    dnn_use_bn: bool = False,
    dnn_hidden_units: Sequence[int] = (256, 128, 64),
    dnn_activation: Any = "relu",
    att_hidden_size: Sequence[int] = (80, 40),
    att_activation: Any = "dice",
    att_weight_normalization: bool = False,
    l2_reg_dnn: float = 0,
    l2_reg_embedding: float = 1e-6,
    dnn_dropout: float = 0,
    seed: int | None = 1024,
    task: str = "binary",
    *,
    att_weighting: str | None = None,
    att_interaction: str = "product",
    att_recency: bool = False,
    affinity: bool = False,
    next_event: float | None = None,
    embedding_dropout: float = 0,
    embedding_scale: float | None = None,
) -> InterestModel:
    """The Deep Interest Network (Zhou et al., 2018, arXiv 1706.06978), with stock's arguments.

    Args:
        dnn_feature_columns: DeepCTR's columns, or the plugin's subclasses of them.
        history_feature_list: Candidate columns whose histories are named `hist_<name>`. A
            `HistoryFeat` needs no entry.
        dnn_use_bn: Whether the final network has batch normalisation.
        dnn_hidden_units: The final network's layers.
        dnn_activation: "dice", "prelu", a Keras activation, or a layer class.
        att_hidden_size: The activation unit's layers.
        att_activation: As `dnn_activation`, for the activation unit.
        att_weight_normalization: Whether a softmax makes each history's weights sum to 1.
        l2_reg_dnn: L2 on the final network's kernels.
        l2_reg_embedding: L2 on whole tables. Adapted columns get their own penalty instead.
        dnn_dropout: The final network's dropout rate.
        seed: Decides every initial weight.
        task: "binary" or "regression".
        att_weighting: "raw", "softmax" or "scaled_softmax". Overrides `att_weight_normalization`.
        att_interaction: "product" or "outer"; see `LocalActivationUnit`.
        att_recency: Whether the activation unit sees how recent each event is. Histories must
            then run from oldest to newest.
        affinity: Whether the candidate's dot products with the interest, and with a mean of the
            history weighted by recency, are added to the logit.
        next_event: The weight of a second task, to guess each history's last event from the
            earlier ones; see `NextEvent`. Histories must then run from oldest to newest.
        embedding_dropout: The dropout rate on every looked-up vector.
        embedding_scale: The initial standard deviation of tables with no initialiser of their own.

    >>> from deepctr.feature_column import SparseFeat, VarLenSparseFeat
    >>> item = SparseFeat("item", 100, 8)
    >>> history = VarLenSparseFeat(SparseFeat("hist_item", 100, 8, embedding_name="item"), 3)
    >>> model = DIN([item, history], ["item"])
    >>> model.predict({"item": [5, 6], "hist_item": [[1, 2], []]}, verbose=0).shape
    (2, 1)
    """

    def unit(name: str) -> LocalActivationUnit:
        return LocalActivationUnit(
            att_hidden_size,
            att_activation,
            att_weighting or ("softmax" if att_weight_normalization else "raw"),
            att_interaction,
            att_recency,
            seed=derive_seed(seed, name),
            name=name,
        )

    head = _head(dnn_hidden_units, dnn_activation, dnn_use_bn, dnn_dropout, l2_reg_dnn, task, seed)
    columns = Columns(dnn_feature_columns)
    plan = columns.plan(history_feature_list)
    layers = _inputs_and_tables(columns, plan, l2_reg_embedding, seed, embedding_scale) + head
    by_name = {layer.name: layer for layer in layers}
    for index, behaviour in enumerate(plan.behaviours):
        layers.append(unit(network.interest_layer_name(index)))
        if affinity:
            layers.append(Affinity(name=network.affinity_layer_name(index)))
        if next_event is not None:
            widths = [by_name[key.table].output_dim for key in behaviour.keys]
            layers.append(NextEvent(widths, next_event, name=network.next_event_layer_name(index)))
    if embedding_dropout:
        layers.append(
            Dropout(embedding_dropout, derive_seed(seed, "vectors"), name=network.DROPOUT)
        )
    return assemble("din", layers)


def BaseModel(
    dnn_feature_columns: Iterable[Any],
    history_feature_list: Sequence[str],
    *,
    pooling: str = "sum",
    dnn_use_bn: bool = False,
    dnn_hidden_units: Sequence[int] = (256, 128, 64),
    dnn_activation: Any = "relu",
    l2_reg_dnn: float = 0,
    l2_reg_embedding: float = 1e-6,
    dnn_dropout: float = 0,
    seed: int | None = 1024,
    task: str = "binary",
) -> InterestModel:
    """The paper's base model: `DIN` with each history pooled whatever the candidate.

    `pooling` is "sum", "mean" or "max". The other arguments are those of `DIN`.
    """
    head = _head(dnn_hidden_units, dnn_activation, dnn_use_bn, dnn_dropout, l2_reg_dnn, task, seed)
    columns = Columns(dnn_feature_columns)
    plan = columns.plan(history_feature_list)
    pools = [
        EventPooling(pooling, name=network.interest_layer_name(index))
        for index in range(len(plan.behaviours))
    ]
    return assemble(
        "base", _inputs_and_tables(columns, plan, l2_reg_embedding, seed) + head + pools
    )


_PLUS_DEFAULTS: dict[str, Any] = {
    "dnn_hidden_units": (128, 64),
    "att_hidden_size": (32, 16),
    "att_weight_normalization": True,
    "att_recency": True,
    "next_event": 0.3,
    "l2_reg_dnn": 1e-4,
    "embedding_dropout": 0.2,
    "embedding_scale": 0.02,
}


def DINPlus(
    dnn_feature_columns: Iterable[Any], history_feature_list: Sequence[str], **options: Any
) -> InterestModel:
    """`DIN` with the best defaults we could find, for adapted columns and `LazyAdam`.

    It has softmax weights, recency, the `next_event` task, embedding dropout and smaller networks.
    Histories must run from oldest to newest. Any of `DIN`'s arguments can be given by keyword.
    """
    return DIN(dnn_feature_columns, history_feature_list, **(_PLUS_DEFAULTS | options))


def _head(
    units: Sequence[int],
    activation: Any,
    use_bn: bool,
    dropout: float,
    l2: float,
    task: str,
    seed: int | None,
) -> list[keras.layers.Layer]:
    return [
        MLP(units, activation, use_bn, dropout, l2, derive_seed(seed, "dnn"), name=network.MLP),
        Prediction(task, derive_seed(seed, "prediction"), name=network.PREDICTION),
    ]


def _inputs_and_tables(
    columns: Columns, plan: Plan, l2: float, seed: int | None, scale: float | None = None
) -> list[keras.layers.Layer]:
    packer = InputPacker(plan, columns.transforms(), name=network.PACKER)
    return [packer, *(table.layer(l2, seed, scale) for table in columns.tables.values())]


def assemble(name: str, layers: list[keras.layers.Layer]) -> InterestModel:
    wiring = network.Network(layers)
    inputs = [keras.Input(s.shape, name=s.name, dtype=s.dtype) for s in wiring.plan.inputs]
    return InterestModel(inputs, wiring(wiring.packer(inputs)), name=name)
