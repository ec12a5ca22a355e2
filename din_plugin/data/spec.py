"""The feature spec: the data, the label, the split and the four feature groups."""

from __future__ import annotations

import html
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, TypeVar

import yaml
from pydantic import Field, PrivateAttr, ValidationError, field_validator, model_validator

from din_plugin.data.messages import suggestion
from din_plugin.data.sections import (
    Behaviour,
    Feature,
    Label,
    Log,
    Lookup,
    Name,
    Negatives,
    ReadyMade,
    Section,
    Splitting,
)
from din_plugin.errors import DinError

SPEC_VERSION = 1
_Section = TypeVar("_Section", bound=Section)


class FeatureSpec(Section):
    """Describes a data set and the inputs that every model gets from it.

    >>> spec = FeatureSpec.from_dict({
    ...     "events": {"path": "log.csv", "user": "who", "item": "what", "time": "when"},
    ...     "candidate": {"item": {"column": "what"}},
    ...     "behaviour": {"history": {"maxlen": 20}},
    ... })
    >>> spec.updated({"negatives": {"fresh": False}}).sampling
    Negatives(train=1, evaluation=10, by='uniform', fresh=False)
    """

    version: int = SPEC_VERSION
    name: str = "data"
    simulated: Literal["shop"] | None = None
    events: Log | None = None
    samples: ReadyMade | None = None
    items: Lookup | None = None
    users: Lookup | None = None
    label: Label | None = None
    negatives: Negatives | None = None
    split: Splitting = Splitting()
    ties: Literal["simultaneous", "file_order"] = "simultaneous"
    min_history: int = Field(default=0, ge=0)
    width: int = Field(default=16, ge=1, le=4096)
    seed: int = Field(default=0, ge=0, lt=2**32)
    user: dict[Name, Feature] = Field(default={})
    behaviour: dict[Name, Behaviour] = Field(default={})
    candidate: dict[Name, Feature] = Field(min_length=1)
    context: dict[Name, Feature] = Field(default={})

    _folder: Path | None = PrivateAttr(None)

    @classmethod
    def from_dict(cls, content: Any, origin: str = "The spec") -> FeatureSpec:
        """Checks a spec's content; `origin` names it in errors."""
        return validated(cls, content, origin)

    def to_dict(self) -> dict[str, Any]:
        """The content as plain values, without the keys that are at their defaults."""
        return {"version": self.version, **self.model_dump(mode="json", exclude_defaults=True)}

    def to_yaml(self) -> str:
        """The text of a spec file that `load_spec` reads back."""
        return yaml.safe_dump(self.to_dict(), sort_keys=False, allow_unicode=True)

    def updated(self, changes: dict[str, Any]) -> FeatureSpec:
        """A copy with nested `changes` merged in. `None` removes a key."""
        spec = self.from_dict(merged(self.to_dict(), changes))
        spec._folder = self._folder
        return spec

    @property
    def log(self) -> Log:
        """The main table: `events` or `samples`."""
        log = self.events or self.samples
        assert log is not None
        return log

    @property
    def sampling(self) -> Negatives | None:
        """How negatives are drawn, or None when the label supplies them."""
        return self.negatives or (None if self.label else Negatives())

    @property
    def split_by(self) -> str:
        """The kind of split. One labelled event has no AUC, so labelled logs default to time."""
        default = "user" if not self.log.time else "last_event" if self.sampling else "time"
        return self.split.by or default

    def features(self) -> Iterator[tuple[str, str, Feature]]:
        """Every feature as (group, name, feature)."""
        groups = [("user", self.user), ("candidate", self.candidate), ("context", self.context)]
        groups += [("behaviour", behaviour.extra) for behaviour in self.behaviour.values()]
        seen = set()
        for group, features in groups:
            for name, feature in features.items():
                # Behaviours may repeat one extra, which then shares its table.
                if (key := (group, name, feature.model_dump_json())) not in seen:
                    seen.add(key)
                    yield group, name, feature

    @field_validator("version")
    @classmethod
    def _check_version(cls, version: int) -> int:
        if version != SPEC_VERSION:
            raise ValueError(
                f"this release reads version {SPEC_VERSION}, not {version}; upgrade din-plugin"
            )
        return version

    @model_validator(mode="after")
    def _check(self) -> FeatureSpec:
        if (self.events is None) == (self.samples is None):
            raise ValueError("give either `events` (a log) or `samples` (ready-made rows)")
        if self.events and not self.events.time:
            raise ValueError("`events.time` is missing; name the column that orders the events")
        if self.samples and self.samples.validation and not self.samples.test:
            raise ValueError("`samples.validation` needs `samples.test` too")
        if self.samples and not self.samples.time:
            if self.split_by != "user":
                raise ValueError("samples without a `time` column need `split: {by: user}`")
            if self.samples.time_format:
                raise ValueError("`samples.time_format` needs `samples.time`")
        if self.split_by == "last_event" and (self.split.validation, self.split.test) != (0.1, 0.1):
            raise ValueError("`split.validation` and `split.test` need `by: time` or `by: user`")
        if self.min_history > max((b.maxlen for b in self.behaviour.values()), default=0):
            raise ValueError("`min_history` is above every behaviour's `maxlen`; lower it")
        for name, count in Counter(name.lower() for _, name, _ in self.features()).items():
            if count > 1:
                raise ValueError(f"two features are called {name!r}; rename one")
        for name, behaviour in self.behaviour.items():
            self._check_behaviour(f"`behaviour.{name}`", behaviour)
        return self

    def _check_behaviour(self, key: str, behaviour: Behaviour) -> None:
        for name in [*(behaviour.features or []), *behaviour.lists]:
            if name not in self.candidate:
                hint = suggestion(name, self.candidate)
                raise ValueError(f"{key} names {name!r}, which is not a candidate feature. {hint}")
        given = set(behaviour.model_dump(exclude_defaults=True))
        list_keys = {"column", "lists", "separator", "padding", "newest_first"}
        if stray := given & (list_keys if self.events else {"types", "keep"}):
            section = "events" if self.events else "samples"
            raise ValueError(f"{key}: `{min(stray)}` does not apply to `{section}`; remove it")
        if self.samples and not behaviour.column:
            raise ValueError(f"{key} needs `column`, the column with the history's item ids")
        if behaviour.types and not self.log.type:
            raise ValueError(f"{key} has `types`; name their column in `events.type`")
        if behaviour.keep != "all" and not self.label:
            raise ValueError(f"{key} has `keep`, which needs a `label`")

    def _repr_html_(self) -> str:
        rows: list[tuple[str, ...]] = [
            (group, name, f.column or name, f.kind) for group, name, f in self.features()
        ]
        for name, behaviour in self.behaviour.items():
            fields = ", ".join([*(behaviour.features or self.candidate), *behaviour.extra])
            rows.append(("behaviour", name, fields, f"last {behaviour.maxlen} events"))
        head = "".join(f"<th>{text}</th>" for text in ("Group", "Name", "From", "Kind"))
        body = "".join(
            "<tr>" + "".join(f"<td>{html.escape(text)}</td>" for text in row) + "</tr>"
            for row in rows
        )
        return f"<table><caption>{html.escape(self.name)}</caption><tr>{head}</tr>{body}</table>"


def validated(section: type[_Section], content: Any, origin: str) -> _Section:
    """A section made from `content`, or one error about its first problem."""
    try:
        return section.model_validate(content)
    except ValidationError as error:
        raise DinError(f"{origin}: {_explain(error)}") from None


def merged(base: Any, changes: Any) -> Any:
    """`base` with nested `changes`, in which None removes a key."""
    if not isinstance(changes, dict):
        return changes
    base = base if isinstance(base, dict) else {}
    both = base | {key: merged(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in both.items() if value is not None}


def _explain(error: ValidationError) -> str:
    # A misspelt key also leaves the right one missing; the misspelling is the useful report.
    first = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    path = [str(part) for part in first["loc"] if not any(mark in str(part) for mark in "[-")]
    key = ".".join(path)
    if first["type"] == "extra_forbidden":
        *parents, last = map(str, first["loc"])
        hint = suggestion(last, _keys_at(parents))
        return f"unknown key `{'.'.join([*parents, last])}`. {hint}"
    if first["type"] == "missing":
        return f"the key `{key}` is missing. Add it."
    message = first["msg"].removeprefix("Value error, ").rstrip(".")
    if first["type"] == "model_type":
        message = "expected `key: value` pairs"
    if first["type"] != "value_error" and isinstance(first["input"], str | int | float):
        message += f", not {str(first['input'])[:80]!r}"
    return f"`{key}`: {message}." if key else f"{message}."


def _keys_at(path: list[str]) -> list[str]:
    sections: dict[str, type[Section]] = {
        "events": Log,
        "samples": ReadyMade,
        "items": Lookup,
        "users": Lookup,
        "label": Label,
        "negatives": Negatives,
        "split": Splitting,
    }
    if not path:
        return list(FeatureSpec.model_fields)
    if path[0] in sections:
        return ["url", "member", "checksum"] if path[1:] else list(sections[path[0]].model_fields)
    return list((Behaviour if path[0] == "behaviour" and len(path) == 2 else Feature).model_fields)
