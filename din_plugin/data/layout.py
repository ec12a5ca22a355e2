"""Where each feature comes from, and the model inputs it makes. The leakage rules live here."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from din_plugin.data.formats import plain
from din_plugin.data.messages import suggestion
from din_plugin.data.sections import Feature
from din_plugin.data.spec import FeatureSpec
from din_plugin.data.table import Table
from din_plugin.data.transforms import CYCLES, Origin, Transform
from din_plugin.errors import DinError


class Input(NamedTuple):
    """One model input, of shape (n, `maxlen` · `transform.width`).

    A history input has a `behaviour`. In ready-made samples, `list_column` holds its raw values
    unless they follow from the history's item ids.
    """

    name: str
    transform: Transform
    behaviour: str | None = None
    maxlen: int = 1
    list_column: str | None = None

    @property
    def from_items(self) -> bool:
        """Whether an item's id is enough to find its values."""
        return self.transform.source in ("item", "item_id") and not self.list_column


def plan(spec: FeatureSpec, log: Table, lookups: dict[str, Table]) -> dict[str, Transform]:
    """An unfitted transform for each feature. `lookups` has the "item" and "user" tables."""
    return {
        name: Transform(name, group, _source(spec, log, lookups, group, name, feature), feature)
        for group, name, feature in spec.features()
    }


def _source(
    spec: FeatureSpec,
    log: Table,
    lookups: dict[str, Table],
    group: str,
    name: str,
    feature: Feature,
) -> Origin:
    key, column = f"The {group} feature {name!r}", (feature.flags or [feature.column or name])[0]
    if feature.kind in CYCLES:
        if group == "candidate" or feature.column or not spec.log.time:
            raise DinError(f"{key} is made from the log's `time`. Put it under `context`, bare.")
        if spec.samples and group == "behaviour":
            raise DinError(f"{key} needs the times of past events, which `samples` lack.")
        return "time"
    if group == "behaviour":
        return "row"
    if plain(column) in (plain(spec.log.item), plain(spec.log.user)):
        is_item = plain(column) == plain(spec.log.item)
        if group != ("candidate" if is_item else "user"):
            raise DinError(f"{key} is an id. Move it to `{'candidate' if is_item else 'user'}`.")
        if feature.kind != "category" or feature.pick:
            raise DinError(f"{key} is an id, so it is a plain category. Remove its options.")
        return "item_id" if is_item else "user_id"
    lookup = lookups.get({"candidate": "item", "user": "user"}.get(group, ""))
    if lookup and lookup.has(column):
        return "item" if group == "candidate" else "user"
    if not log.has(column):
        tables = [log, lookup] if lookup else [log]
        hint = suggestion(column, [name for table in tables for name in table.header])
        where = " or ".join(table.label for table in tables)
        raise DinError(f"{key}: there is no column {column!r} in {where}. {hint}")
    if spec.label and plain(spec.label.column) in map(plain, feature.flags or [column]):
        raise DinError(
            f"{key} reads {column!r}, the label's source, and would give the answer away. "
            "It may describe past events: move it to a behaviour's `extra`."
        )
    if spec.events and not feature.known_before:
        raise DinError(
            f"{key} reads the log's column {column!r}, which may be known only after the event "
            "and so leak the label. Move it to a behaviour's `extra`, or add "
            "`known_before: true` if it is known beforehand."
        )
    # A sampled negative has no row of its own, so its features must belong to the item.
    return "item" if group == "candidate" and spec.sampling else "row"


def list_inputs(spec: FeatureSpec, transforms: dict[str, Transform]) -> list[Input]:
    """The model's inputs. The first behaviour's are named `hist_*`, as stock DIN expects."""
    inputs = [Input(t.name, t) for t in transforms.values() if t.group != "behaviour"]
    for number, (name, behaviour) in enumerate(spec.behaviour.items()):
        chosen = spec.candidate if behaviour.features is None else behaviour.features
        # Stock DIN pairs history and candidate fields by position, so keep the candidate's order.
        features = [f for f in spec.candidate if f in chosen or f in behaviour.lists]
        count = len(inputs)
        for feature in [*features, *behaviour.extra]:
            transform, column = transforms[feature], behaviour.lists.get(feature)
            if spec.samples and feature in behaviour.extra:
                column = transform.column
            if spec.samples and transform.source == "row" and not column:
                if behaviour.features is None:
                    continue
                raise DinError(
                    f"`behaviour.{name}` has no values for {feature!r}. Name their column "
                    "under `lists`, or give an `items` table that has the feature."
                )
            if column and transform.feature.flags:
                raise DinError(
                    f"{feature!r} has `flags`, so it needs an `items` table, not a list."
                )
            prefix = name if number else "hist"
            inputs.append(Input(f"{prefix}_{feature}", transform, name, behaviour.maxlen, column))
        if len(inputs) == count:
            raise DinError(f"`behaviour.{name}` has no features. Add the item id to `candidate`.")
    for name, count in Counter(each.name.lower() for each in inputs).items():
        if count > 1:
            raise DinError(f"Two inputs would be called {name!r}. Rename a feature or behaviour.")
    return inputs
