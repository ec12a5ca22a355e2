"""Which columns are histories, which of them describe the same events, and what they pair with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from din_plugin.errors import DinError, near_match
from din_plugin.models.columns import DEFAULT_BEHAVIOUR, HistoryDenseFeat, HistoryFeat

from deepctr.feature_column import DenseFeat, SparseFeat, VarLenSparseFeat

PREFIX = "hist_"


@dataclass
class Member:
    column: Any
    candidate: Any = None
    values_per_event: int = 1

    @property
    def maxlen(self) -> int | None:
        slots = self.column.dimension if isinstance(self.column, DenseFeat) else self.column.maxlen
        return None if slots is None else slots // self.values_per_event

    @property
    def length_name(self) -> str | None:
        stock_name = getattr(self.column, "length_name", None)
        return getattr(self.column, "event_length_name", stock_name)


@dataclass
class History:
    name: str
    members: list[Member] = field(default_factory=list)
    values: list[Member] = field(default_factory=list)

    @property
    def maxlen(self) -> int | None:
        return self.members[0].maxlen

    @property
    def length_name(self) -> str | None:
        return next((member.length_name for member in self.members if member.length_name), None)


def find_histories(columns: dict[str, Any], listed: Sequence[str]) -> list[History]:
    explicit: dict[str, History] = {}
    for column in columns.values():
        if isinstance(column, HistoryFeat):
            candidate = column.candidate
            if candidate is None and column.name.removeprefix(PREFIX) in listed:
                candidate = column.name.removeprefix(PREFIX)
            paired = None if candidate is None else _candidate(columns, candidate, column.name)
            history = explicit.setdefault(column.behaviour, History(column.behaviour))
            history.members.append(Member(column, paired, column.values_per_event))

    covered = {m.candidate.name for h in explicit.values() for m in h.members if m.candidate}
    named = [_by_name(columns, name, covered) for name in dict.fromkeys(listed)]
    # The columns' own order, so that the order of `history_feature_list` changes nothing.
    order = {name: index for index, name in enumerate(columns)}
    members = sorted(filter(None, named), key=lambda member: order[member.column.name])
    histories = [*explicit.values()]
    for group in _same_events(members):
        default = explicit.get(DEFAULT_BEHAVIOUR)
        if default is not None and default.maxlen == group[0].maxlen and len(group) == len(members):
            default.members += group
        else:
            histories.append(History(group[0].column.name, group))
    if not histories:
        raise DinError(
            "There is no history. Name a candidate column in `history_feature_list`, with its "
            f"history as the VarLenSparseFeat '{PREFIX}<name>', or use a HistoryFeat."
        )
    for column in columns.values():
        if isinstance(column, DenseFeat):
            _attach_values(column, histories, listed)
    for history in histories:
        _check(history)
    return histories


def _candidate(columns: dict[str, Any], name: str, wanted_by: str) -> Any:
    usable = {
        column.name: column
        for column in columns.values()
        if isinstance(column, SparseFeat | VarLenSparseFeat) and not isinstance(column, HistoryFeat)
    }
    if name not in usable:
        others = [other for other in usable if not other.startswith(PREFIX)]
        raise DinError(
            f"{wanted_by} needs a categorical candidate column {name!r}, and there is none."
            f"{near_match(name, others)}"
        )
    return usable[name]


def _by_name(columns: dict[str, Any], name: str, covered: set[str]) -> Member | None:
    column = columns.get(PREFIX + name)
    if isinstance(column, DenseFeat | HistoryFeat) or (column is None and name in covered):
        return None
    candidate = _candidate(columns, name, "`history_feature_list`")
    if not isinstance(column, VarLenSparseFeat):
        sequences = [c.name for c in columns.values() if isinstance(c, VarLenSparseFeat)]
        raise DinError(
            f"`history_feature_list` names {name!r}, but there is no VarLenSparseFeat "
            f"{PREFIX + name!r}.{near_match(PREFIX + name, sequences)}"
        )
    return Member(column, candidate)


def _same_events(members: list[Member]) -> list[list[Member]]:
    """Groups by `maxlen` and `length_name`, and failing that by what the names say."""
    plain = {m.maxlen for m in members if not isinstance(m.candidate, VarLenSparseFeat)}
    for member in members:
        # A multi-valued candidate with K slots, whose history has K slots for each event.
        slots = getattr(member.candidate, "maxlen", None)
        if slots and member.maxlen not in plain and (member.maxlen or 1) / slots in plain:
            member.values_per_event = slots

    groups: dict[tuple[int | None, str | None], list[Member]] = {}
    for member in members:
        lengths = {m.length_name for m in members if m.maxlen == member.maxlen} - {None}
        length_name = member.length_name
        if length_name is None and len(lengths) == 1:
            owners = [m for m in members if m.maxlen == member.maxlen and m.length_name]
            if not _repeats_a_table([*owners, member]):
                (length_name,) = lengths
        groups.setdefault((member.maxlen, length_name), []).append(member)

    split: list[list[Member]] = []
    for (_, length_name), group in groups.items():
        if length_name is not None or not _repeats_a_table(group):
            split.append(group)
            continue
        # One event has one item: `hist_item` and `hist_buy_item` must be two behaviours.
        by_label: dict[str, list[Member]] = {}
        for member in group:
            label = member.column.name.removeprefix(PREFIX)
            label = label.replace(member.column.embedding_name, "").strip("_")
            by_label.setdefault(label, []).append(member)
        split += by_label.values()
    return split


def _repeats_a_table(members: list[Member]) -> bool:
    return len({member.column.embedding_name for member in members}) < len(members)


def _attach_values(column: DenseFeat, histories: list[History], listed: Sequence[str]) -> None:
    if isinstance(column, HistoryDenseFeat):
        owners = [history for history in histories if history.name == column.behaviour]
        if not owners and column.behaviour == DEFAULT_BEHAVIOUR and len(histories) == 1:
            owners = histories
        if not owners:
            raise DinError(
                f"Column {column.name!r} belongs to the behaviour {column.behaviour!r}, which has "
                f"no categorical field. The behaviours are {[h.name for h in histories]}."
            )
        owners[0].values.append(Member(column, None, column.values_per_event))
    elif column.name.startswith(PREFIX):
        owners = [history for history in histories if history.maxlen == column.dimension]
        asked = column.name.removeprefix(PREFIX) in listed
        # In a history of one slot, a plain number would pass for a value of each event.
        if len(owners) == 1 and (asked or column.dimension != 1):
            owners[0].values.append(Member(column))
        elif asked or (owners and column.dimension != 1):
            raise DinError(
                f"Cannot tell which history {column.name!r} describes: its dimension "
                f"{column.dimension} is the maxlen of {len(owners)} of them. Declare it as a "
                f"HistoryDenseFeat with one of the behaviours {[h.name for h in histories]}."
            )


def _check(history: History) -> None:
    first = history.members[0]
    for member in history.members[1:] + history.values:
        lengths = (member.length_name, history.length_name)
        if member.maxlen != first.maxlen or (lengths[0] and lengths[0] != lengths[1]):
            raise DinError(
                f"Columns {first.column.name!r} and {member.column.name!r} describe the events of "
                f"{history.name!r}, but differ in maxlen or length_name. Make them agree, or give "
                "each its own `behaviour`."
            )
    if not any(member.candidate for member in history.members):
        raise DinError(
            f"No field of the behaviour {history.name!r} is paired with the candidate. Set "
            f"`candidate=` on {first.column.name!r} or on another of its columns."
        )
