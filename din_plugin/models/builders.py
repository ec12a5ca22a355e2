"""`DIN`, `BaseModel` and `DINPlus`: functions from DeepCTR's feature columns to a Keras model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from din_plugin.layers.attention import LocalActivationUnit
from din_plugin.layers.base import derive_seed
from din_plugin.layers.head import MLP, Prediction
from din_plugin.layers.packer import InputPacker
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
    return _build(
        "din", dnn_feature_columns, history_feature_list, unit, head, l2_reg_embedding, seed
    )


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
    return _build(
        "base",
        dnn_feature_columns,
        history_feature_list,
        lambda name: EventPooling(pooling, name=name),
        head,
        l2_reg_embedding,
        seed,
    )


def DINPlus(
    dnn_feature_columns: Iterable[Any], history_feature_list: Sequence[str], **options: Any
) -> InterestModel:
    """`DIN` with the best defaults we could find."""
    defaults = {"att_weighting": "softmax", "att_recency": True}
    return DIN(dnn_feature_columns, history_feature_list, **(defaults | options))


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


def _build(
    name: str,
    feature_columns: Iterable[Any],
    history_feature_list: Sequence[str],
    unit: Callable[[str], keras.layers.Layer],
    head: list[keras.layers.Layer],
    l2: float,
    seed: int | None,
) -> InterestModel:
    columns = Columns(feature_columns)
    plan = columns.plan(history_feature_list)
    packer = InputPacker(plan, columns.transforms(), name=network.PACKER)
    tables = [table.layer(l2, seed) for table in columns.tables.values()]
    units = [unit(network.interest_layer_name(index)) for index in range(len(plan.behaviours))]
    return assemble(name, [packer, *tables, *units, *head])


def assemble(name: str, layers: list[keras.layers.Layer]) -> InterestModel:
    wiring = network.Network(layers)
    inputs = [keras.Input(s.shape, name=s.name, dtype=s.dtype) for s in wiring.plan.inputs]
    return InterestModel(inputs, wiring(wiring.packer(inputs)), name=name)
