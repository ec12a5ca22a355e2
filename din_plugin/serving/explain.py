"""One user's history under several candidates: which events each candidate activates."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from din_plugin.atomic import atomic_file
from din_plugin.data import Encoder, Samples, Split
from din_plugin.data.files import Tabular
from din_plugin.data.scoring import open_rows
from din_plugin.data.transforms import FIRST_ID, Transform
from din_plugin.errors import DinError, require_one_of
from din_plugin.models.model import InterestModel
from din_plugin.models.weights import attention_weights
from din_plugin.serving import picture

MAX_CANDIDATES = 12
_READABLE_LENGTH = 14
_POOL = 500
_CODE = "explained_item_code"


@dataclass(frozen=True, eq=False)
class Explanation:
    """The weights, `(candidates, events)`, of a history that runs from oldest to newest.

    A notebook shows it as a picture.

    >>> shown = Explanation(["coat", "pan"], ["hat"], np.array([[0.9, 0.1]]), np.array([0.7]))
    >>> shown.table()["hat"].to_dict()
    {'coat': 0.9, 'pan': 0.1}
    """

    history: list[str]
    candidates: list[str]
    weights: np.ndarray
    scores: np.ndarray
    user: str | None = None

    def table(self) -> pd.DataFrame:
        """The weights, with a row for each event and a column for each candidate."""
        return pd.DataFrame(self.weights.T, self.history, self.candidates)

    def figure(self) -> Figure:
        """The picture, as a matplotlib figure that pyplot does not know of."""
        captions = (f"score {score:.2f}" for score in self.scores)
        headings = list(zip(self.candidates, captions, strict=True))
        return picture.draw(self.history, headings, self.weights)

    def svg(self) -> str:
        """The picture as an `<svg>` element, with its text escaped, to put into a web page."""
        text = picture.render(self.figure(), "svg").decode()
        return text[text.index("<svg") :]

    def save(self, path: str | Path) -> None:
        """Writes the picture as PNG, SVG or PDF, by the path's suffix."""
        kind = require_one_of("the file's suffix", Path(path).suffix[1:].lower(), picture.FORMATS)
        with atomic_file(path) as draft:
            draft.write_bytes(picture.render(self.figure(), kind))

    def _repr_png_(self) -> bytes:
        return picture.render(self.figure(), "png")


def explain(
    model: InterestModel,
    samples: Samples,
    user: object = None,
    candidates: Sequence[object] | None = None,
    behaviour: str | None = None,
) -> Explanation:
    """The attention over a user's history at their last sample.

    Args:
        model: A DIN trained on `samples`.
        samples: From `prepare`.
        user: A raw id. By default, a test user whose history is short enough to read.
        candidates: Raw item ids. By default, the sample's own item, and the well-scored popular
            item whose weights differ most from it.
        behaviour: By default, the spec's first.
    """
    encoder = samples.encoder
    name = _behaviour(encoder, behaviour)
    split, row = _find_sample(samples, user, name)
    history = split.history_items([row], name)[0]
    if candidates is None:
        codes = _contrasting(model, samples, split, row, name)
    else:
        _check_count(len(candidates))
        codes = encoder.items.codes(candidates)
        for raw, code in zip(candidates, codes, strict=True):
            if code < FIRST_ID:
                raise DinError(f"There is no item {raw!r} in the data. Give ids, not titles.")
    inputs, _ = split.with_candidates([row], [codes]).arrays()
    shown = _explanation(model, encoder, inputs, name, history, codes)
    return replace(shown, user=encoder.users.raw_ids([split.users[row]])[0])


def explain_rows(
    model: InterestModel,
    encoder: Encoder,
    rows: Tabular,
    log: Tabular | None = None,
    behaviour: str | None = None,
) -> Explanation:
    """The attention for raw rows, as `Encoder.encode` takes them, that share one history."""
    name = _behaviour(encoder, behaviour)
    coded = _with_item_codes(encoder, name)
    with open_rows(coded, rows, log) as opened:
        _check_count(opened.count)
        inputs = opened.take(slice(None))
    codes, histories = (inputs.pop(e.name) for e in coded.inputs if e.transform.name == _CODE)
    if (histories != histories[0]).any():
        raise DinError("The rows have different histories. Keep the rows of one user and time.")
    return _explanation(model, encoder, inputs, name, histories[0], codes[:, 0])


def _explanation(
    model: InterestModel,
    encoder: Encoder,
    inputs: dict[str, np.ndarray],
    behaviour: str,
    history: np.ndarray,
    candidates: np.ndarray,
) -> Explanation:
    real = history > 0
    if not real.any():
        raise DinError(f"The behaviour {behaviour!r} has no events here. Choose another user.")
    weights = attention_weights(model, inputs)[behaviour][:, real]
    names = encoder.items.names
    return Explanation(names(history[real]), names(candidates), weights, _scores(model, inputs))


def _scores(model: InterestModel, inputs: dict[str, np.ndarray]) -> np.ndarray:
    return model.predict(inputs, verbose=0)[:, 0]


def _behaviour(encoder: Encoder, name: str | None) -> str:
    known = list(encoder.spec.behaviour)
    if not known:
        raise DinError("The spec has no `behaviour`, so there is no history to explain. Add one.")
    return known[0] if name is None else require_one_of("behaviour", name, known)


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_CANDIDATES:
        raise DinError(f"Got {count:,} candidates. A picture takes 1 to {MAX_CANDIDATES}.")


def _find_sample(samples: Samples, user: object, behaviour: str) -> tuple[Split, int]:
    if user is None:
        split = samples.test
        rows = np.flatnonzero(split.labels)[:_POOL]
        lengths = (split.history_items(rows, behaviour) > 0).sum(axis=1)
        distances = np.where(lengths > 0, np.abs(lengths - _READABLE_LENGTH), np.inf)
        if len(rows):
            return split, int(rows[distances.argmin()])
        raise DinError("The test split has no positive sample to explain. Name a user.")
    (code,) = samples.encoder.users.codes([user])
    for split in (samples.test, samples.validation, samples.train):
        rows = split.event_rows[split.users[split.event_rows] == code]
        if len(rows):
            return split, int(rows[-1])
    raise DinError(f"The user {user!r} has no samples in the data. Check the id.")


def _contrasting(
    model: InterestModel, samples: Samples, split: Split, row: int, behaviour: str
) -> np.ndarray:
    own = split.candidates()[row]
    popular = np.argsort(-samples.item_frequencies, kind="stable")[:_POOL]
    others = np.setdiff1d(popular[popular >= FIRST_ID], [own])
    unseen = np.setdiff1d(others, split.history_items([row], behaviour))
    codes = np.append(own, unseen if len(unseen) else others)
    inputs, _ = split.with_candidates([row], [codes]).arrays()
    weights = attention_weights(model, inputs)[behaviour]
    liked = 1 + np.argsort(-_scores(model, inputs)[1:], kind="stable")[: len(codes) // 20 + 1]
    contrast = np.abs(weights[liked] - weights[0]).sum(axis=1)
    return codes[[0, *liked[np.argsort(-contrast)[:1]]]]


def _with_item_codes(encoder: Encoder, behaviour: str) -> Encoder:
    """An encoder with one more feature, the item's code: a model's ids do not lead to titles."""
    spec = encoder.spec
    features: dict[str, dict[str, list[str]]] = {name: {"features": []} for name in spec.behaviour}
    for each in encoder.inputs:
        if each.behaviour and each.transform.group == "candidate":
            features[each.behaviour]["features"].append(each.transform.name)
    features[behaviour]["features"].append(_CODE)
    spec = spec.updated({"candidate": {_CODE: {"column": spec.log.item}}, "behaviour": features})
    code = Transform(_CODE, "candidate", "item_id", spec.candidate[_CODE], encoder.items.ids)
    return replace(encoder, spec=spec, transforms={**encoder.transforms, _CODE: code})
