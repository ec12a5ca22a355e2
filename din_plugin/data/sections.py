"""The sections of a feature spec."""

from __future__ import annotations

import re
from datetime import datetime, timezone
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, model_validator

Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]
Text = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(gt=0, lt=1)]
Paths = Text | Annotated[list[Text], Field(min_length=1)]


class Section(BaseModel):
    """A part of a spec: immutable, and strict about its keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _bare_key_takes_defaults(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return {} if value == "" else value
        groups = {name for name, field in cls.model_fields.items() if field.default == {}}
        return {key: {} if key in groups and each == "" else each for key, each in value.items()}


class Download(Section):
    """Where a file's makers publish it. `member` is its path inside a zip archive."""

    url: Annotated[str, Field(pattern=r"^https?://")]
    member: Text | None = None
    checksum: Annotated[str, Field(pattern=r"^(md5|sha1|sha256):[0-9a-f]+$")] | None = None


class Source(Section):
    """One file, or several with the same columns."""

    path: Paths | None = None
    format: Literal["csv", "jsonl", "parquet", "python"] | None = None
    separator: Annotated[str, Field(min_length=1, max_length=4)] | None = None
    quote: Annotated[str, Field(max_length=1)] | None = None
    columns: Annotated[list[Text], Field(min_length=1)] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: Literal["utf-8", "utf-16", "latin-1"] = "utf-8"
    download: Download | None = None


class Log(Source):
    """An event log: who did something to which item, and when."""

    user: Text
    item: Text
    time: Text | None = None
    time_format: Text | None = None
    type: Text | None = None


class ReadyMade(Log):
    """Rows that already hold their history. With `test`, `path` is the training file."""

    validation: Paths | None = None
    test: Paths | None = None


class Lookup(Source):
    """A table with one row for each item, or for each user."""

    key: Text
    title: Text | None = None
    duplicates: Literal["refuse", "keep_one"] = "refuse"


class Label(Section):
    """A 0/1 column, or a test on a column. Written `click`, `rating>=4` or `type=buy|cart`."""

    column: Text
    test: Literal[">=", ">", "<=", "<", "="] | None = None
    value: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        if not isinstance(value, str) or not value:
            return value
        column, *rest = re.split(r"(>=|<=|==|>|<|=)", value, maxsplit=1)
        if not rest:
            return {"column": value.strip()}
        test = rest[0].replace("==", "=")
        return {"column": column.strip(), "test": test, "value": rest[1].strip()}

    @model_validator(mode="after")
    def _check(self) -> Label:
        if (self.test is None) != (self.value is None):
            raise ValueError("give both `test` and `value`, or neither")
        if self.test not in (None, "=") and not re.fullmatch(r"-?\d*\.?\d+", self.value or ""):
            raise ValueError(f"{self.value!r} is not a number; write it like rating>=3.5")
        return self


class Negatives(Section):
    """How many items to draw against each positive, and how."""

    train: int = Field(default=1, ge=1, le=1000)
    evaluation: int = Field(default=10, ge=1, le=1000)
    by: Literal["uniform", "popularity"] = "uniform"
    fresh: bool = True


class Splitting(Section):
    """`validation` and `test` are shares, or with `by: time` the dates at which they begin."""

    by: Literal["last_event", "time", "user"] | None = None
    validation: Share | datetime = Field(default=0.1, union_mode="left_to_right")
    test: Share | datetime = Field(default=0.1, union_mode="left_to_right")

    @model_validator(mode="after")
    def _check(self) -> Splitting:
        if isinstance(self.validation, float) and isinstance(self.test, float):
            if self.validation + self.test >= 1:
                raise ValueError("`validation` and `test` leave nothing for training; lower them")
            return self
        # A bare number such as 10 was meant as a share, but reads as seconds since 1970.
        if self.by != "time" or len(self.dates) < 2 or min(self.dates) < 86_400:
            raise ValueError("give two shares between 0 and 1, or two dates with `by: time`")
        if self.dates[0] >= self.dates[1]:
            raise ValueError("`validation` must begin before `test`")
        return self

    @property
    def dates(self) -> list[float]:
        """The dates in seconds since 1970, read as UTC unless they have an offset."""
        given = (cut for cut in (self.validation, self.test) if isinstance(cut, datetime))
        return [date.replace(tzinfo=date.tzinfo or timezone.utc).timestamp() for date in given]


_OPTIONS = {
    "category": {"min_count", "hash_buckets", "pick", "separator"},
    "multi": {"min_count", "hash_buckets", "max_values", "separator", "flags"},
    "number": {"log"},
    "bucket": {"boundaries", "step", "quantiles"},
    "hour": {"utc_offset"},
    "weekday": {"utc_offset"},
}


class Feature(Section):
    """One column and how it is encoded. `column` defaults to the feature's name."""

    column: Text | None = None
    kind: Literal["category", "multi", "number", "bucket", "hour", "weekday"] = "category"
    known_before: bool = False
    min_count: int = Field(default=1, ge=1)
    hash_buckets: int | None = Field(default=None, ge=1, le=2**30)
    separator: Text = "|"
    pick: Literal["first", "last"] | None = None
    max_values: int = Field(default=5, ge=1, le=1000)
    flags: list[Text] | None = None
    log: bool = False
    boundaries: list[FiniteFloat] | None = None
    step: FiniteFloat | None = Field(default=None, gt=0)
    quantiles: int = Field(default=10, ge=2, le=10_000)
    utc_offset: float = Field(default=0, ge=-14, le=14)

    @model_validator(mode="after")
    def _check(self) -> Feature:
        given = set(self.model_dump(exclude_defaults=True)) - {"column", "kind", "known_before"}
        if stray := given - _OPTIONS[self.kind]:
            raise ValueError(f"`{min(stray)}` does not apply to kind {self.kind}; remove it")
        if self.kind == "category" and "separator" in given and not self.pick:
            raise ValueError("`separator` needs `kind: multi`, or `pick`")
        if (self.kind == "bucket" and len(given) > 1) or {"min_count", "hash_buckets"} <= given:
            raise ValueError(f"keep only one of {', '.join(sorted(given))}")
        if self.boundaries and sorted(set(self.boundaries)) != self.boundaries:
            raise ValueError("`boundaries` must rise; sort them")
        return self


class Behaviour(Section):
    """One history: which events it holds, and what describes each of them."""

    maxlen: int = Field(default=50, ge=1, le=10_000)
    features: list[Name] | None = None
    extra: dict[Name, Feature] = Field(default={})
    types: list[Text] | None = None
    keep: Literal["all", "positive", "negative"] = "all"
    column: Text | None = None
    lists: dict[Name, Text] = Field(default={})
    separator: Text = "|"
    padding: Text | None = None
    newest_first: bool = False
