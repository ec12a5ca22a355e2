"""Inputs as DeepCTR feature columns."""

from __future__ import annotations

from typing import Any

from din_plugin.data.layout import Input
from din_plugin.errors import DinError


def feature_columns(inputs: list[Input], width: int) -> list[Any]:
    """One column for each input. A history field shares its candidate field's table."""
    from din_plugin.models.columns import HistoryDenseFeat, HistoryFeat

    from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat

    def column(each: Input) -> Any:
        transform = each.transform
        if transform.dense:
            if each.behaviour:
                return HistoryDenseFeat(each.name, each.maxlen, behaviour=each.behaviour)
            return DenseFeat(each.name)
        sparse = SparseFeat(each.name, transform.size, width, embedding_name=transform.name)
        if each.behaviour:
            return HistoryFeat(
                sparse,
                each.maxlen,
                candidate=transform.name if transform.group == "candidate" else None,
                behaviour=each.behaviour,
                values_per_event=transform.width,
            )
        return VarLenSparseFeat(sparse, transform.width) if transform.width > 1 else sparse

    if width < 1:
        raise DinError(f"`width` is {width}. An embedding needs a width of at least 1.")
    return [column(each) for each in inputs]


def history_features(inputs: list[Input]) -> list[str]:
    """The candidate fields that stock DIN can attend with: the first behaviour's single ids."""
    return [
        each.transform.name
        for each in inputs
        if each.name == f"hist_{each.transform.name}"
        and each.transform.group == "candidate"
        and each.transform.width == 1
        and not each.transform.dense
    ]
