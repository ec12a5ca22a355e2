"""The models that can be compared, by name."""

from __future__ import annotations

import hashlib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from din_plugin.data import Samples
from din_plugin.errors import DinError, near_match
from din_plugin.experiments import stock
from din_plugin.experiments.factories import Factory, accepts, call_factory, import_factory
from din_plugin.models.adapt import with_counts
from din_plugin.models.builders import DIN, BaseModel, DINPlus

from tensorflow import keras

PENALTIES = ("strength", "l2")


@dataclass(frozen=True)
class Entry:
    """A model in a comparison.

    Attributes:
        name: As shown in the table.
        factory: Takes the columns and the history features; see `call_factory`.
        penalty: The option that sets its regulariser: "strength", "l2", or None.
        relative: The model whose tuned options it takes when it has none of its own.
        switches: Yes-or-no options to tune, each with the value to try first.
        source: Tells a user's factory from an edited one. Empty for a built-in model.
        earlier: The factories of its earlier revisions, which stored runs still need.
    """

    name: str
    factory: Factory
    penalty: str | None
    relative: str | None = None
    switches: Mapping[str, bool] = field(default_factory=dict)
    source: str = ""
    earlier: tuple[Factory, ...] = ()

    @property
    def stamp(self) -> dict[str, Any]:
        """What a run stores to tell this model from another of the same name."""
        revision = {"revision": len(self.earlier) + 1} if self.earlier else {}
        return {"source": self.source, **revision}

    def as_stamped(self, stored: Mapping[str, Any] | None) -> Entry:
        """The revision with which a stored run began, so that it goes on with the same model."""
        revision = (self.stamp if stored is None else stored).get("revision", 1)
        if revision > len(self.earlier):
            return self
        *earlier, factory = self.earlier[:revision]
        return replace(self, factory=factory, earlier=tuple(earlier))

    def build(
        self, samples: Samples, seed: int = 0, options: Mapping[str, Any] | None = None
    ) -> keras.Model:
        """A new model. `options` are as tuning finds them; the learning rate is the loop's."""
        chosen = {key: value for key, value in (options or {}).items() if key != "learning_rate"}
        return call_factory(self.name, self.factory, samples, seed, chosen)


def _adaptive(
    name: str, builder: Callable[..., keras.Model], relative: str | None = "din", **fixed: Any
) -> Entry:
    def factory(
        columns: Any, history: Any, samples: Samples, seed: int, strength: float | None = None
    ) -> keras.Model:
        counted = with_counts(columns, samples.counts(), strength)
        return builder(counted, history, seed=seed, **fixed)

    return Entry(name, factory, "strength", relative)


def _with_l2(name: str, activation: str) -> Entry:
    def factory(columns: Any, history: Any, seed: int, l2: float = 1e-6) -> keras.Model:
        options: dict[str, Any] = {"att_activation": activation, "dnn_activation": activation}
        return DIN(columns, history, l2_reg_embedding=l2, seed=seed, **options)

    return Entry(name, factory, "l2", "deepctr-din")


def _stock(name: str, builder: Callable[..., keras.Model], **more: Any) -> Entry:
    penalty = "l2" if stock.l2_arguments(builder) else None
    return Entry(name, partial(stock.build, builder), penalty, **{"relative": "deepfm", **more})


_FIRST_PLUS = partial(
    DIN,
    dnn_hidden_units=(128, 64),
    att_hidden_size=(32, 16),
    att_weight_normalization=True,
    att_recency=True,
    affinity=True,
    embedding_dropout=0.2,
    embedding_scale=0.05,
)
_BUILT_IN = [
    # A deep model makes up for strong L2 with larger layers. With its L2, LR would learn nothing.
    _stock("lr", stock.logistic_regression, relative=None),
    _adaptive("base", BaseModel),
    _stock("wdl", stock.MODELS["wdl"]),
    _stock("pnn", stock.MODELS["pnn"]),
    _stock("deepfm", stock.MODELS["deepfm"], relative="wdl"),
    _stock("deepctr-din", stock.MODELS["din"], switches={"att_weight_normalization": True}),
    _with_l2("din-paper", "prelu"),
    _with_l2("din-dice", "dice"),
    _adaptive("din-mba", DIN, dnn_activation="dice"),
    _adaptive("din", DIN, att_weighting="softmax"),
    replace(
        _adaptive("din-plus", DINPlus, relative=None),
        earlier=(_adaptive("din-plus", _FIRST_PLUS).factory,),
    ),
]
BUILT_IN = {entry.name: entry for entry in _BUILT_IN}


def find_models(models: str | Iterable[Any] | Mapping[str, Any]) -> list[Entry]:
    """Entries for "a,b", for a list of names and factories, or for a mapping of names to either."""
    if isinstance(models, Mapping):
        entries = [_named(str(name), model) for name, model in models.items()]
    else:
        listed = (
            filter(None, map(str.strip, models.split(","))) if isinstance(models, str) else models
        )
        entries = [
            find_model(model)
            if isinstance(model, str)
            else own_model(getattr(model, "__name__", "own"), model)
            for model in listed
        ]
    names = [entry.name for entry in entries]
    if not names or len(set(names)) < len(names):
        raise DinError(f"Name one or more models, each once. Received: {names}.")
    return entries


def _named(name: str, model: Any) -> Entry:
    if not isinstance(model, str):
        return own_model(name, model)
    entry = find_model(model)
    return entry if name == entry.name else replace(entry, name=name, source=entry.source or model)


def find_model(name: str) -> Entry:
    """A built-in model, any other of DeepCTR's, or a factory given as `module:function`."""
    if ":" in name:
        return own_model(name, import_factory(name))
    key = name.lower()
    if key in BUILT_IN:
        return BUILT_IN[key]
    if key in stock.MODELS:
        return _stock(key, stock.MODELS[key])
    raise DinError(
        f"There is no model {name!r}.{near_match(key, [*BUILT_IN, *stock.MODELS])} Choose from "
        f"{', '.join(BUILT_IN)}, name another DeepCTR model, or give `module:function`."
    )


def own_model(name: str, factory: Factory) -> Entry:
    """A user's factory. Tuning sets its `strength` or `l2` argument, if it has one."""
    if not callable(factory) or isinstance(factory, keras.Model):
        raise DinError(
            f"{name!r} must be a function (columns, history_features) that makes a new model, so "
            f"that each seed starts afresh. Received: {type(factory).__name__}."
        )
    penalty = next((option for option in PENALTIES if accepts(factory, option)), None)
    relative = {"strength": "din", "l2": "deepfm"}.get(penalty or "")
    source = hashlib.sha256(_text_of(factory).encode()).hexdigest()[:16]
    return Entry(name, factory, penalty, relative, source=source)


def _text_of(factory: Any) -> str:
    if isinstance(factory, partial):
        arguments = re.sub(r" at 0x\w+", "", repr((factory.args, factory.keywords)))
        return _text_of(factory.func) + arguments
    try:
        return inspect.getsource(factory)
    except (OSError, TypeError):
        return getattr(factory, "__qualname__", type(factory).__qualname__)
